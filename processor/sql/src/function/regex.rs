//! Functions of regular expressions, and those that split a string into a collection.
//!
//! A computed pattern that is not valid gives NULL, or for `REGEXP` false, as in Flink.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayBuilder, ArrayRef, StringBuilder};
use arrow::datatypes::{DataType, Int32Type};

use super::Parameter::{Integer, Text};
use super::by_row::{Row, Written, append, put, put_some, text};
use super::java_regex::JavaRegex;
use super::prepared::Prepared;
use super::{Call, Function, Typed};
use crate::expression::arrays::{check_text_bytes, map, map_booleans, nulls, row_count};
use crate::expression::nested::{ListEnds, struct_array};
use crate::expression::{Expr, Outcome, fail};
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("REGEXP", &[Text, Text], is_found),
    Function::new("REGEXP_REPLACE", &[Text, Text, Text], |call| written(call, replace)),
    Function::new("REGEXP_EXTRACT", &[Text, Text, Integer], |call| written(call, extract)).requiring(2),
    Function::new("REGEXP_SUBSTR", &[Text, Text], |call| written(call, extract)),
    Function::new("REGEXP_EXTRACT_ALL", &[Text, Text, Integer], extract_all).requiring(2),
    Function::new("REGEXP_COUNT", &[Text, Text], |call| {
        counted(call, |regex, text| regex.matches(text).try_fold(0, |count, found| found.map(|_| count + 1)))
    }),
    Function::new("REGEXP_INSTR", &[Text, Text], |call| {
        counted(call, |regex, text| {
            let first = regex.matches(text).next().transpose()?.and_then(|groups| groups.get(0));
            Ok(first.map_or(0, |found| text[..found.start()].encode_utf16().count() + 1))
        })
    }),
    Function::new("SPLIT", &[Text, Text], split),
    Function::new("STR_TO_MAP", &[Text, Text, Text], text_to_map).requiring(1),
];

fn prepare(call: &Call, argument: usize) -> Typed<Prepared<JavaRegex>> {
    let name = call.name;
    Prepared::new(&call.arguments[argument], move |pattern| {
        JavaRegex::new(pattern).map_err(|cause| format!("the regular expression of {name} is not valid: {cause}"))
    })
}

fn is_found(call: Call) -> Typed {
    let pattern = prepare(&call, 1)?;
    call.kernel(Type::Boolean, move |arguments| {
        map_booleans(arguments, |index| {
            let row = Row { arguments, index };
            pattern.with(row.text(1), |regex| regex.is_found(row.text(0))).unwrap_or(Ok(false)).map(Some)
        })
    })
}

fn written(call: Call, write: fn(&JavaRegex, Row, &mut String) -> Written) -> Typed {
    let pattern = prepare(&call, 1)?;
    text(call, move |row, out| pattern.with(row.text(1), |regex| write(regex, row, out)).unwrap_or(Ok(None)))
}

fn counted(call: Call, count: fn(&JavaRegex, &str) -> Outcome<usize>) -> Typed {
    let pattern = prepare(&call, 1)?;
    call.kernel(Type::Int, move |arguments| {
        Ok(Arc::new(map::<Int32Type>(arguments, |index| {
            let row = Row { arguments, index };
            pattern.with(row.text(1), |regex| count(regex, row.text(0)).map(|count| count as i32)).ok().transpose()
        })?))
    })
}

/// Replaces every match. The replacement is plain text, in which `$1` means nothing.
fn replace(regex: &JavaRegex, row: Row, out: &mut String) -> Written {
    let (text, mut kept_from) = (row.text(0), 0);
    for groups in regex.matches(text) {
        if let Some(found) = groups?.get(0) {
            out.push_str(&text[kept_from..found.start()]);
            append(out, row.text(2), 1)?;
            kept_from = found.end();
        }
    }
    put(out, &text[kept_from..])
}

fn extract(regex: &JavaRegex, row: Row, out: &mut String) -> Written {
    let first = regex.matches(row.text(0)).next().transpose()?;
    let group = first.and_then(|groups| groups.get(usize::try_from(row.optional(2).unwrap_or(0)).ok()?));
    put_some(out, group.map(|group| group.as_str()))
}

fn extract_all(call: Call) -> Typed {
    let pattern = prepare(&call, 1)?;
    text_array(call, move |row, pieces| {
        let all = pattern.with(row.text(1), |regex| {
            let group = usize::try_from(row.optional(2).unwrap_or(1)).ok().filter(|&group| group < regex.groups());
            let Some(group) = group else { return Ok(None) };
            for groups in regex.matches(row.text(0)) {
                pieces.append_option(groups?.get(group).map(|group| group.as_str()));
            }
            Ok(Some(()))
        });
        all.unwrap_or(Ok(None))
    })
}

/// The separator is plain text. An empty one separates all characters.
fn split(call: Call) -> Typed {
    text_array(call, |row, pieces| {
        match (row.text(0), row.text(1)) {
            ("", _) => {}
            (text, "") => pieces.extend(text.split_inclusive(|_| true).map(Some)),
            (text, separator) => pieces.extend(text.split(separator).map(Some)),
        }
        Ok(Some(()))
    })
}

fn text_array(call: Call, fill: impl Fn(Row, &mut StringBuilder) -> Written + Send + Sync + 'static) -> Typed {
    let ty = Type::array(Type::String);
    let target = ty.to_arrow();
    call.kernel(ty, move |arguments| text_lists(arguments, &target, |row, [pieces]| fill(row, pieces)))
}

/// Arrays of strings, or with two builders maps. `fill` adds a row's elements.
pub(super) fn text_lists<const SIDES: usize>(
    arguments: &[ArrayRef],
    target: &DataType,
    fill: impl Fn(Row, &mut [StringBuilder; SIDES]) -> Written,
) -> Outcome {
    let (nulls, mut ends) = (nulls(arguments), ListEnds::new());
    let mut sides = std::array::from_fn(|_| StringBuilder::new());
    for index in 0..row_count(arguments) {
        let is_known = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index));
        let is_present = is_known && fill(Row { arguments, index }, &mut sides)?.is_some();
        ends.end_row(sides[0].len(), is_present)?;
        check_text_bytes(sides.iter().map(|side| side.values_slice().len()).sum())?;
    }
    let mut sides: Vec<_> = sides.iter_mut().map(|side| Arc::new(side.finish()) as ArrayRef).collect();
    ends.finish(target, if SIDES == 1 { sides.remove(0) } else { struct_array(target, sides, None)? })
}

/// Both separators are regular expressions. A pair without the second has a NULL value.
fn text_to_map(call: Call) -> Typed {
    let call = call.or_default(1, Expr::string(",")).or_default(2, Expr::string("="));
    let (between_pairs, within_pair) = (prepare(&call, 1)?, prepare(&call, 2)?);
    let ty = Type::map(Type::String, Type::String);
    let target = ty.to_arrow();
    call.kernel(ty, move |arguments| {
        text_lists(arguments, &target, |row, [keys, values]| {
            let mut entries: Vec<(&str, Option<&str>)> = Vec::new();
            let mut places = HashMap::new();
            let pairs = between_pairs.with(row.text(1), |regex| regex.split(row.text(0), None));
            for pair in pairs.or_else(fail)??.into_iter().filter(|_| !row.text(0).is_empty()) {
                let parts = within_pair.with(row.text(2), |regex| regex.split(pair, Some(2)));
                let parts = parts.or_else(fail)??;
                let place = *places.entry(parts[0]).or_insert(entries.len());
                entries.resize(places.len(), (parts[0], None));
                entries[place].1 = parts.get(1).copied();
            }
            keys.extend(entries.iter().map(|entry| Some(entry.0)));
            values.extend(entries.iter().map(|entry| entry.1));
            Ok(Some(()))
        })
    })
}

/// `SIMILAR TO`: a regular expression for the whole text, with `%` and `_` as in `LIKE`.
pub(crate) fn similar(text: Expr, pattern: Expr, escape: Option<Expr>) -> Typed {
    let (operands, escape) = super::like::operands("SIMILAR TO", text, pattern, escape)?;
    let prepared = Prepared::new(&operands[1], move |pattern| {
        JavaRegex::new(&similar_to_regex(pattern, escape)?)
            .map_err(|cause| format!("the pattern of SIMILAR TO is not valid: {cause}"))
    })?;
    Ok(Expr::call(format!("SIMILAR {escape:?}"), Type::Boolean, operands.into(), move |arguments| {
        map_booleans(arguments, |index| {
            let row = Row { arguments, index };
            prepared.with(row.text(1), |regex| regex.is_found(row.text(0))).or_else(fail)?.map(Some)
        })
    }))
}

fn similar_to_regex(pattern: &str, escape: Option<char>) -> Typed<String> {
    const CLASSES: [(&str, &str); 7] = [
        ("[:ALPHA:]", "a-zA-Z"),
        ("[:UPPER:]", "A-Z"),
        ("[:LOWER:]", "a-z"),
        ("[:DIGIT:]", "0-9"),
        ("[:SPACE:]", r"\x20"),
        ("[:WHITESPACE:]", r"\s"),
        ("[:ALNUM:]", "a-zA-Z0-9"),
    ];
    let (mut regex, mut rest, mut in_class) = (String::from(r"\A(?:"), pattern.chars(), false);
    loop {
        let starts_with =
            |name: &str| rest.as_str().get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        if let Some((name, members)) = CLASSES.into_iter().find(|(name, _)| in_class && starts_with(name)) {
            regex.push_str(members);
            rest.nth(name.len() - 1);
            continue;
        }
        match rest.next() {
            None => return Ok(regex + r")\z"),
            character if character == escape => {
                let escaped = rest.next().filter(|&next| "[]()|^-+*_%?{}".contains(next) || Some(next) == escape);
                let escaped = escaped.ok_or("in SIMILAR TO, the escape must be followed by a special character")?;
                regex.extend((!escaped.is_alphanumeric()).then_some('\\').into_iter().chain([escaped]));
            }
            Some('%') if !in_class => regex.push_str("(?s:.*)"),
            Some('_') if !in_class => regex.push('.'),
            Some(special @ ('\\' | '$')) => regex.extend(['\\', special]),
            Some(character) => {
                in_class = character == '[' || (in_class && character != ']');
                regex.push(character);
            }
        }
    }
}
