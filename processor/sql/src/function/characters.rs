//! Functions that test, map or hash a string's characters.

use std::collections::HashMap;

use super::Parameter::Text;
use super::by_row::{integer, test, text};
use super::comparison::is_true;
use super::spelling::parse_float;
use super::{Call, Function, Typed};
use crate::expression::Expr;
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("IS_DIGIT", &[Text], |call| {
        test(call, |row| consists_of(row.text(0), |character| character.is_ascii_digit())).map(is_true)
    }),
    Function::new("IS_ALPHA", &[Text], |call| {
        test(call, |row| consists_of(row.text(0), char::is_alphabetic)).map(is_true)
    }),
    Function::new("IS_DECIMAL", &[Text], |call| {
        test(call, |row| parse_float::<f64>(row.text(0)).is_some()).map(is_true)
    }),
    Function::new("TRANSLATE", &[Text, Text, Text], translate),
    Function::new("HASH_CODE", &[Text], |call| {
        integer(call, |row| {
            let mix = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
            row.text(0).encode_utf16().fold(0, mix).wrapping_abs().into()
        })
    }),
];

fn consists_of(text: &str, is_wanted: fn(char) -> bool) -> bool {
    !text.is_empty() && text.chars().all(is_wanted)
}

/// A character that has no replacement is dropped. NULL for either list is an empty one.
fn translate(mut call: Call) -> Typed {
    for list in &mut call.arguments[1..] {
        *list = Expr::coalesce(Type::String, vec![list.clone(), Expr::string("")]);
    }
    text(call, |row, out| {
        let (mut replacements, mut targets) = (HashMap::new(), row.text(2).chars());
        for source in row.text(1).chars() {
            replacements.entry(source).or_insert(targets.next());
        }
        out.extend(row.text(0).chars().filter_map(|found| replacements.get(&found).copied().unwrap_or(Some(found))));
        Ok(Some(()))
    })
}
