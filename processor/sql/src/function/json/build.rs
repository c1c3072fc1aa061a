//! Making JSON text: `JSON_OBJECT`, `JSON_ARRAY` and `JSON_STRING`.
//!
//! A string is quoted, unless it comes straight from `JSON_OBJECT`, `JSON_ARRAY` or `JSON`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::tz::TimeZone;

use super::document::{write_array, write_number, write_object, write_text};
use crate::expression::arrays::{broadcast, map_strings, row_count, strings};
use crate::expression::nested::Lists;
use crate::expression::{Expr, Outcome, fail};
use crate::function::cast::convert;
use crate::function::{Call, Typed};
use crate::types::Type;

/// Writes the value at some position of one array.
type Writer = Box<dyn Fn(usize, &mut String)>;

/// `(on null, value, ...)`.
pub(super) fn array(mut call: Call) -> Typed {
    let keeps_nulls = call.arguments[0].as_str() == Some("NULL");
    for value in &mut call.arguments[1..] {
        *value = embedded(value.clone())?;
    }
    call.kernel(Type::String, move |arguments| {
        let values: Vec<_> = arguments[1..].iter().map(strings).collect();
        map_strings(&[broadcast(&arguments[0], row_count(arguments))?], |row, out| {
            let values = values.iter().filter_map(|values| values.get(row).or(keeps_nulls.then_some("null")));
            write_array(values, out, |value, out| out.push_str(value));
            Ok(Some(()))
        })
    })
}

/// `(on null, key, value, ...)`. It is NULL if a key is.
pub(super) fn object(mut call: Call) -> Typed {
    let keeps_nulls = call.arguments[0].as_str() == Some("NULL");
    for pair in call.arguments[1..].chunks_exact_mut(2) {
        if pair[0].ty != Type::String {
            return Err(format!("the keys of JSON_OBJECT are strings, not {}; convert with CAST", pair[0].ty));
        }
        pair[1] = embedded(pair[1].clone())?;
    }
    call.kernel(Type::String, move |arguments| {
        let pairs: Vec<_> = arguments[1..].chunks_exact(2).map(|pair| (strings(&pair[0]), strings(&pair[1]))).collect();
        let mut required = vec![broadcast(&arguments[0], row_count(arguments))?];
        required.extend(arguments[1..].iter().step_by(2).cloned());
        map_strings(&required, |row, out| {
            let members = pairs
                .iter()
                .filter_map(|(keys, values)| Some((keys.at(row), values.get(row).or(keeps_nulls.then_some("null"))?)));
            write_object(members, out, |value, out| out.push_str(value));
            Ok(Some(()))
        })
    })
}

/// An object of an array of rows, each a key and JSON text. Of two equal keys the last wins.
pub(crate) fn object_of_pairs(pairs: Expr) -> Expr {
    Expr::call("JSON_OBJECT", Type::String, vec![pairs], |arguments| {
        let pairs = Lists::new(&arguments[0]);
        let [keys, values] = [0, 1].map(|field| pairs.elements().as_struct().column(field).as_string::<i32>());
        map_strings(arguments, |row, out| {
            let members = pairs.get(row).unwrap_or_default().map(|pair| (keys.value(pair), values.value(pair)));
            write_object(members, out, |value, out| out.push_str(value));
            Ok(Some(()))
        })
    })
}

/// The JSON text that stands for a value within an array or an object.
pub(crate) fn embedded(value: Expr) -> Typed {
    let is_json = ["JSON_OBJECT", "JSON_ARRAY", "JSON"].iter().any(|name| value.operands_of(name).is_some());
    if is_json { Ok(value) } else { to_json(value) }
}

/// `JSON_STRING`.
pub(super) fn to_json(value: Expr) -> Typed {
    let ty = value.ty.clone();
    check(&ty)?;
    Ok(Expr::call("JSON_STRING", Type::String, vec![value], move |arguments| {
        let write = writer(&ty, &arguments[0])?;
        map_strings(arguments, |row, out| {
            write(row, out);
            Ok(Some(()))
        })
    }))
}

fn check(ty: &Type) -> Typed<()> {
    match ty {
        Type::Map(key, _) if **key != Type::String => Err(format!("the keys of a JSON object are strings, not {key}")),
        _ if ty.is_interval() => Err(format!("JSON has no {ty}; convert with CAST")),
        _ => ty.members().into_iter().try_for_each(check),
    }
}

fn writer(ty: &Type, array: &ArrayRef) -> Outcome<Writer> {
    let values = Arc::clone(array);
    let write: Writer = match ty {
        Type::Array(element) => {
            let write = writer(element, Lists::new(array).elements())?;
            Box::new(move |row, out| write_array(Lists::new(&values).get(row).unwrap_or_default(), out, &write))
        }
        Type::Map(_, value) => {
            let entries = Lists::new(array).elements().as_struct();
            let (keys, write) = (entries.column(0).clone(), writer(value, entries.column(1))?);
            Box::new(move |row, out| {
                let entries = Lists::new(&values).get(row).unwrap_or_default();
                write_object(entries.map(|entry| (strings(&keys).get(entry).unwrap_or("null"), entry)), out, &write);
            })
        }
        Type::Row(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            let fields = columns.map(|((name, ty), column)| Ok((name.clone(), writer(ty, column)?)));
            let fields = fields.collect::<Outcome<Vec<_>>>()?;
            Box::new(move |row, out| {
                write_object(fields.iter().map(|(name, write)| (&**name, write)), out, |write, out| write(row, out));
            })
        }
        Type::Bytes => {
            Box::new(move |row, out| write_text(&BASE64_STANDARD.encode(values.as_binary::<i32>().value(row)), out))
        }
        _ => {
            let (texts, ty) = (scalar_texts(ty, array)?, ty.clone());
            Box::new(move |row, out| write_scalar(&ty, strings(&texts).at(row), out))
        }
    };
    let values = Arc::clone(array);
    Ok(Box::new(move |row, out| if values.is_null(row) { out.push_str("null") } else { write(row, out) }))
}

fn scalar_texts(ty: &Type, array: &ArrayRef) -> Outcome {
    let widened = if *ty == Type::Float { &Type::Double } else { ty };
    let value = convert(Expr::column(0, ty.clone()), widened, &TimeZone::UTC);
    value.and_then(|value| convert(value, &Type::String, &TimeZone::UTC)).or_else(fail)?.evaluate_on(array)
}

/// `text` is what `CAST` makes of the value.
fn write_scalar(ty: &Type, text: &str, out: &mut String) {
    match ty {
        Type::Boolean => out.push_str(&text.to_ascii_lowercase()),
        _ if ty.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit()) => write_number(text, out),
        _ if ty.is_timestamp() => {
            let text = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
            let zone = if matches!(ty, Type::TimestampLtz(_)) { "Z" } else { "" };
            out.extend(["\"", &text.replace(' ', "T"), zone, "\""]);
        }
        _ => write_text(text, out),
    }
}
