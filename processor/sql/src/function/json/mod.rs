//! Functions of JSON that is held in strings.

mod build;
mod document;
mod path;
mod query;

use std::fmt::Write;

pub(crate) use build::{embedded, object_of_pairs};
pub(crate) use query::is_json;

use self::document::{Json, short_escape};
use super::Function;
use super::Parameter::{Any, Text};
use super::by_row::{Row, Written, put, text};
use crate::expression::fail;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("JSON_VALUE", &[Any; 7], query::value),
    Function::new("JSON_QUERY", &[Any; 6], query::query),
    Function::new("JSON_EXISTS", &[Any; 4], query::exists),
    Function::new("JSON_OBJECT", &[Any], build::object).variadic(),
    Function::new("JSON_ARRAY", &[Any], build::array).variadic(),
    Function::new("JSON_STRING", &[Any], |call| build::to_json(call.arguments[0].clone())),
    Function::new("JSON", &[Text], |call| text(call, normalize)),
    Function::new("JSON_QUOTE", &[Text], |call| text(call, quote)),
    Function::new("JSON_UNQUOTE", &[Text], |call| text(call, unquote)),
];

fn normalize(row: Row, out: &mut String) -> Written {
    match Json::parse(row.text(0)) {
        Some(json) => json.write(out),
        None if row.text(0).trim().is_empty() => return Ok(None),
        None => return fail("the function JSON got text that is not JSON; test it with IS JSON first"),
    }
    Ok(Some(()))
}

/// Unlike `JSON_STRING`, it escapes `/` and all that is not ASCII, and no control character without a letter.
fn quote(row: Row, out: &mut String) -> Written {
    out.push('"');
    for character in row.text(0).chars() {
        match short_escape(character).or((character == '/').then_some('/')) {
            Some(letter) => out.extend(['\\', letter]),
            None if character.is_ascii() => out.push(character),
            None => character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(out, "\\u{unit:04x}")),
        }
    }
    put(out, "\"")
}

/// What is not a JSON string stays as it is.
fn unquote(row: Row, out: &mut String) -> Written {
    let text = row.text(0);
    match (text.starts_with('"') && text.ends_with('"')).then(|| Json::parse(text)) {
        Some(Some(Json::Text(unquoted))) => put(out, &unquoted),
        _ => put(out, text),
    }
}
