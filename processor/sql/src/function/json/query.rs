//! Looking into JSON text: `JSON_VALUE`, `JSON_QUERY`, `JSON_EXISTS` and `IS JSON`.
//!
//! The arguments are those that `syntax::json` lays out, with each clause's words as a constant string.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};

use super::document::{Json, write_array};
use super::path::{Found, Path};
use crate::expression::arrays::{broadcast, map_booleans, map_strings, row_count, strings};
use crate::expression::{Expr, Outcome, fail};
use crate::function::Parameter::Text;
use crate::function::by_row::{self, Row, Written, put_some};
use crate::function::cast::convert;
use crate::function::prepared::Prepared;
use crate::function::regex::text_lists;
use crate::function::{Call, Typed};
use crate::types::Type;

/// A call's path, and what it does where that leads nowhere.
struct Lookup {
    name: &'static str,
    path: Prepared<Path>,
    on_empty: String,
    on_error: String,
}

/// Which of the two clauses applies, because the path gave nothing usable.
#[derive(Clone, Copy)]
enum Miss {
    Empty,
    Error,
}

impl Lookup {
    fn new(call: &mut Call) -> Typed<Self> {
        for argument in &mut call.arguments[..2] {
            let wrong = format!("{} takes JSON and a path as strings, not {}", call.name, argument.ty);
            *argument = Text.accept(argument).ok_or(wrong)?;
        }
        let [on_empty, on_error] = [2, 3].map(|clause| call.arguments[clause].as_str().unwrap_or_default().to_owned());
        Ok(Self { name: call.name, path: Prepared::new(&call.arguments[1], Path::new)?, on_empty, on_error })
    }

    /// Passes what the row's path finds to `take`, which gives `None` if it cannot use that.
    fn run<T>(&self, row: Row, take: impl FnOnce(Found) -> Option<T>) -> Result<T, Miss> {
        let outcome = self.path.with(row.text(1), |path| {
            let document = Json::parse(row.text(0));
            let found = document.as_ref().map_or(Found::Nothing, |document| path.find(document));
            take(found).ok_or(if path.is_lax { Miss::Empty } else { Miss::Error })
        });
        outcome.unwrap_or(Err(Miss::Error))
    }

    /// The words of the clause that applies, unless it asks to fail.
    fn clause(&self, miss: Miss, row: Row) -> Outcome<&str> {
        match if let Miss::Empty = miss { &*self.on_empty } else { &*self.on_error } {
            "ERROR" => fail(format!("{} found nothing that it can use at the path {:?}", self.name, row.text(1))),
            words => Ok(words),
        }
    }
}

/// `(json, path, on empty, on error, default on empty, default on error, a NULL of the result's type)`.
pub(super) fn value(mut call: Call) -> Typed {
    let (lookup, zone) = (Lookup::new(&mut call)?, call.zone);
    let ty = call.arguments.remove(6).ty;
    if !(ty.is_numeric() || matches!(ty, Type::Null | Type::String | Type::Boolean)) {
        return Err(format!("JSON_VALUE returns a string, a number or a BOOLEAN, not {ty}; convert with CAST"));
    }
    for default in &mut call.arguments[4..] {
        *default = convert(default.clone(), &Type::String, zone)?;
    }
    let text = call.kernel(Type::String, move |arguments| {
        let required = [broadcast(&arguments[0], row_count(arguments))?, arguments[1].clone()];
        map_strings(&required, |index, out| {
            let row = Row { arguments, index };
            let written = lookup.run(row, |found| match found {
                Found::One(value) => value.is_scalar().then(|| value.write_plain(out)),
                Found::Count(count) => write!(out, "{count}").ok(),
                _ => None,
            });
            let Err(miss) = written else { return Ok(Some(())) };
            lookup.clause(miss, row)?;
            put_some(out, strings(&arguments[4 + miss as usize]).get(index))
        })
    })?;
    if ty == Type::Null { Ok(text) } else { convert(text, &ty, zone) }
}

/// `(json, path, on empty, on error, wrapper, a NULL of the result's type)`.
pub(super) fn query(mut call: Call) -> Typed {
    let lookup = Lookup::new(&mut call)?;
    let wrapper = call.arguments[4].as_str().unwrap_or_default().to_owned();
    let write = move |row: Row, out: &mut String| -> Written {
        let Err(miss) = lookup.run(row, |found| write_found(found, &wrapper, out)) else { return Ok(Some(())) };
        let stand_ins = [("EMPTY ARRAY", "[]"), ("EMPTY OBJECT", "{}")];
        let clause = lookup.clause(miss, row)?;
        put_some(out, stand_ins.into_iter().find(|(words, _)| *words == clause).map(|(_, json)| json))
    };
    match call.arguments.remove(5).ty {
        Type::Null | Type::String => by_row::text(call, write),
        ty if ty == Type::array(Type::String) => {
            let target = ty.to_arrow();
            call.kernel(ty, move |arguments| {
                text_lists(arguments, &target, |row, [texts]| {
                    let mut json = String::new();
                    let Some(Json::Array(elements)) = write(row, &mut json)?.and(Json::parse(&json)) else {
                        return Ok(None);
                    };
                    for element in elements {
                        let mut text = String::new();
                        element.write_plain(&mut text);
                        texts.append_option((element != Json::Null).then_some(text));
                    }
                    Ok(Some(()))
                })
            })
        }
        other => Err(format!("JSON_QUERY returns STRING or ARRAY<STRING>, not {other}")),
    }
}

fn write_found(found: Found, wrapper: &str, out: &mut String) -> Option<()> {
    let is_array = matches!(found, Found::Several(_) | Found::One(Json::Array(_)));
    let wraps = wrapper == "UNCONDITIONAL" || (wrapper == "CONDITIONAL" && !is_array);
    if matches!(found, Found::Nothing) || !(wraps || is_array || matches!(found, Found::One(Json::Object(_)))) {
        return None;
    }
    out.extend(wraps.then_some('['));
    match found {
        Found::One(value) => value.write(out),
        Found::Several(values) => write_array(values, out, Json::write),
        Found::Count(count) => out.push_str(&count.to_string()),
        Found::Nothing => {}
    }
    out.extend(wraps.then_some(']'));
    Some(())
}

/// `(json, path, on empty, on error)`.
pub(super) fn exists(mut call: Call) -> Typed {
    let lookup = Lookup::new(&mut call)?;
    call.kernel(Type::Boolean, move |arguments| {
        map_booleans(arguments, |index| {
            let row = Row { arguments, index };
            match lookup.run(row, |found| (!matches!(found, Found::Nothing)).then_some(())) {
                Ok(()) => Ok(Some(true)),
                Err(miss) => lookup.clause(miss, row).map(|words| (words != "UNKNOWN").then_some(words == "TRUE")),
            }
        })
    })
}

/// `IS JSON kind`, which is never NULL.
pub(crate) fn is_json(text: Expr, kind: String) -> Typed {
    let text = Text.accept(&text).ok_or_else(|| format!("IS JSON takes a string, not {}", text.ty))?;
    Ok(Expr::call(format!("IS JSON {kind}"), Type::Boolean, vec![text], move |arguments| {
        let is_of_kind = |json: Json| match &*kind {
            "SCALAR" => json.is_scalar(),
            "ARRAY" => matches!(json, Json::Array(_)),
            "OBJECT" => matches!(json, Json::Object(_)),
            _ => true,
        };
        let answers =
            arguments[0].as_string::<i32>().iter().map(|text| text.and_then(Json::parse).is_some_and(is_of_kind));
        Ok(Arc::new(BooleanArray::from(answers.collect::<Vec<_>>())) as ArrayRef)
    }))
}
