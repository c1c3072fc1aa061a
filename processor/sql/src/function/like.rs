//! `LIKE`. Only the `ESCAPE` clause gives a pattern an escape character.

use std::sync::Arc;

use arrow::compute::kernels::comparison::like as arrow_like;

use super::Typed;
use crate::expression::arrays::{datum, from_arrow, map_strings, strings};
use crate::expression::{Expr, Outcome, fail};
use crate::types::Type;

/// The text and the pattern as strings, and the escape character.
pub(super) fn operands(
    operator: &str,
    text: Expr,
    pattern: Expr,
    escape: Option<Expr>,
) -> Typed<([Expr; 2], Option<char>)> {
    let escape = match escape.as_ref().map(|escape| escape.as_str().and_then(|text| text.parse().ok())) {
        Some(None) => return Err("ESCAPE takes one quoted character".into()),
        given => given.flatten(),
    };
    let [text, pattern] = [text, pattern].map(|operand| match operand.ty {
        Type::String => Ok(operand),
        Type::Null => Ok(Expr::null(Type::String)),
        other => Err(format!("{operator} takes strings, not {other}; convert with CAST")),
    });
    Ok(([text?, pattern?], escape))
}

pub(crate) fn like(text: Expr, pattern: Expr, escape: Option<Expr>) -> Typed {
    let ([text, pattern], escape) = operands("LIKE", text, pattern, escape)?;
    if let Some(constant) = pattern.as_str() {
        translate(constant, escape, &mut String::new()).map_err(|error| error.0)?;
    }
    let translated = Expr::call(format!("ESCAPE {escape:?}"), Type::String, vec![pattern], move |arguments| {
        let patterns = strings(&arguments[0]);
        map_strings(arguments, |row, translated| translate(patterns.at(row), escape, translated).map(Some))
    });
    Ok(Expr::call("LIKE", Type::Boolean, vec![text, translated], |arguments| {
        Ok(Arc::new(from_arrow(arrow_like(&*datum(&arguments[0]), &*datum(&arguments[1])))?))
    }))
}

/// Writes a pattern as Arrow reads it, with a backslash as the escape.
fn translate(pattern: &str, escape: Option<char>, translated: &mut String) -> Outcome<()> {
    let mut characters = pattern.chars();
    while let Some(mut character) = characters.next() {
        let is_escaped = Some(character) == escape;
        if is_escaped {
            match characters.next().filter(|&next| matches!(next, '%' | '_') || Some(next) == escape) {
                Some(next) => character = next,
                None => return fail(format!("in a LIKE pattern, '{character}' must be followed by %, _ or itself")),
            }
        }
        if character == '\\' || (is_escaped && matches!(character, '%' | '_')) {
            translated.push('\\');
        }
        translated.push(character);
    }
    Ok(())
}
