//! Functions of strings. Positions count characters, from 1.

use arrow::array::{ArrayRef, AsArray};

use super::Parameter::{Any, Bytes, Integer, Text};
use super::by_row::{Row, Written, append, integer, put, test, text};
use super::{Call, Function, Typed};
use crate::expression::arrays::{broadcast, check_text_bytes, map_strings, row_count, strings};
use crate::expression::{Expr, Outcome};
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("CONCAT", &[Text], |call| {
        text(call, |row, out| (0..row.arguments.len()).try_for_each(|index| append(out, row.text(index), 1)).map(Some))
    })
    .variadic(),
    Function::new("CONCAT_WS", &[Text, Text], |call| call.kernel(Type::String, join)).variadic(),
    Function::new("UPPER", &[Text], |call| text(call, |row, out| put(out, &row.text(0).to_uppercase()))),
    Function::new("LOWER", &[Text], |call| text(call, |row, out| put(out, &row.text(0).to_lowercase()))),
    Function::new("INITCAP", &[Text], |call| text(call, capitalize)),
    Function::new("CHAR_LENGTH", &[Text], |call| integer(call, |row| length(row.text(0)))),
    Function::new("CHARACTER_LENGTH", &[Text], |call| integer(call, |row| length(row.text(0)))),
    Function::new("BTRIM", &[Text, Text], |call| trim(call, true, true)).requiring(1),
    Function::new("LTRIM", &[Text, Text], |call| trim(call, true, false)).requiring(1),
    Function::new("RTRIM", &[Text, Text], |call| trim(call, false, true)).requiring(1),
    Function::new("SUBSTRING", &[Text, Integer, Integer], |call| text(call, substring)).requiring(2),
    Function::new("LEFT", &[Text, Integer], |call| {
        text(call, |row, out| put(out, split(row.text(0), row.integer(1)).0))
    }),
    Function::new("RIGHT", &[Text, Integer], |call| {
        text(call, |row, out| put(out, split(row.text(0), length(row.text(0)).saturating_sub(row.integer(1))).1))
    }),
    Function::new("POSITION", &[Text, Text], |call| integer(call, |row| find(row.text(0), row.text(1), 1))),
    Function::new("INSTR", &[Text, Text, Integer, Integer], |call| integer(call, find_nth)).requiring(2),
    Function::new("LOCATE", &[Text, Text, Integer], |call| {
        integer(call, |row| find(row.text(0), row.text(1), row.optional(2).unwrap_or(1)))
    })
    .requiring(2),
    Function::new("REPLACE", &[Text, Text, Text], |call| text(call, replace)),
    Function::new("OVERLAY", &[Text, Text, Integer, Integer], |call| text(call, overlay)).requiring(3),
    Function::new("LPAD", &[Text, Integer, Text], |call| text(call, |row, out| pad(row, out, true))),
    Function::new("RPAD", &[Text, Integer, Text], |call| text(call, |row, out| pad(row, out, false))),
    Function::new("REPEAT", &[Text, Integer], |call| {
        text(call, |row, out| append(out, row.text(0), row.integer(1).max(0) as usize).map(Some))
    }),
    Function::new("REVERSE", &[Text], |call| {
        text(call, |row, out| put(out, &row.text(0).chars().rev().collect::<String>()))
    }),
    Function::new("SPLIT_INDEX", &[Text, Any, Integer], |call| text(with_text_separator(call)?, split_index)),
    Function::new("STARTSWITH", &[Bytes, Bytes], |call| test(call, |row| row.bytes(0).starts_with(row.bytes(1)))),
    Function::new("ENDSWITH", &[Bytes, Bytes], |call| test(call, |row| row.bytes(0).ends_with(row.bytes(1)))),
    Function::new("ASCII", &[Text], |call| {
        integer(call, |row| row.text(0).bytes().next().map_or(0, |byte| byte.cast_signed().into()))
    }),
    Function::new("CHR", &[Integer], |call| {
        text(call, |row, out| {
            out.extend((row.integer(0) >= 0).then(|| char::from(row.integer(0) as u8)));
            Ok(Some(()))
        })
    }),
];

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// The first `count` characters, and the rest.
fn split(text: &str, count: i64) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |(byte, _)| byte))
}

/// Skips NULL parts; only a NULL separator gives NULL.
fn join(arguments: &[ArrayRef]) -> Outcome {
    let separators = broadcast(&arguments[0], row_count(arguments))?;
    let parts: Vec<_> = arguments[1..].iter().map(strings).collect();
    map_strings(std::slice::from_ref(&separators), |row, out| {
        for (position, part) in parts.iter().filter_map(|part| part.get(row)).enumerate() {
            append(out, separators.as_string::<i32>().value(row), position.min(1))?;
            append(out, part, 1)?;
        }
        Ok(Some(()))
    })
}

/// A word is a run of ASCII letters and digits.
fn capitalize(row: Row, out: &mut String) -> Written {
    let mut in_word = false;
    for character in row.text(0).chars() {
        out.push(if in_word { character.to_ascii_lowercase() } else { character.to_ascii_uppercase() });
        in_word = character.is_ascii_alphanumeric();
    }
    Ok(Some(()))
}

fn trim(call: Call, leading: bool, trailing: bool) -> Typed {
    text(call.or_default(1, Expr::string(" ")), move |row, out| {
        let (text, characters) = (row.text(0), row.text(1));
        let text = text.trim_start_matches(|character| leading && characters.contains(character));
        put(out, text.trim_end_matches(|character| trailing && characters.contains(character)))
    })
}

/// Position 0 is position 1, and a negative one counts from the end.
fn substring(row: Row, out: &mut String) -> Written {
    let (text, start, count) = (row.text(0), row.integer(1), row.optional(2).unwrap_or(i64::MAX));
    let skipped = if start < 0 { length(text) + start } else { (start - 1).max(0) };
    match (count, skipped) {
        (..0, _) => Ok(None),
        (_, ..0) => Ok(Some(())),
        _ => put(out, split(split(text, skipped).1, count).0),
    }
}

fn find(wanted: &str, text: &str, from: i64) -> i64 {
    if wanted.is_empty() {
        return 1;
    }
    let (before, rest) = split(text, from.saturating_sub(1));
    rest.find(wanted).map_or(0, |byte| length(&text[..before.len() + byte]) + 1)
}

/// `INSTR(text, wanted, from, nth)`. From a negative position it searches backwards.
fn find_nth(row: Row) -> i64 {
    let (text, wanted, from, nth) =
        (row.text(0), row.text(1), row.optional(2).unwrap_or(1), row.optional(3).unwrap_or(1));
    let starts =
        text.char_indices().zip(1..).filter(|&((byte, _), _)| text[byte..].starts_with(wanted)).map(|(_, place)| place);
    let Ok(skipped) = usize::try_from(nth.saturating_sub(1)) else { return 0 };
    match from {
        0 => 0,
        _ if wanted.is_empty() => 1,
        1.. => starts.filter(|&place| place >= from).nth(skipped).unwrap_or(0),
        _ => {
            let last = length(text) + from + 2 - length(wanted);
            starts.take_while(|&place| place <= last).collect::<Vec<_>>().into_iter().nth_back(skipped).unwrap_or(0)
        }
    }
}

fn replace(row: Row, out: &mut String) -> Written {
    for (position, piece) in row.text(0).split(row.text(1)).enumerate() {
        append(out, row.text(2), position.min(1))?;
        out.push_str(piece);
    }
    Ok(Some(()))
}

fn overlay(row: Row, out: &mut String) -> Written {
    let (text, inserted, start) = (row.text(0), row.text(1), row.integer(2));
    if start <= 0 || start > length(text) {
        return put(out, text);
    }
    let count = row.optional(3).unwrap_or_else(|| length(inserted));
    let (before, rest) = split(text, start - 1);
    // Flink drops the rest when nothing is replaced.
    out.extend([before, inserted, if count > 0 { split(rest, count).1 } else { "" }]);
    Ok(Some(()))
}

fn pad(row: Row, out: &mut String, on_left: bool) -> Written {
    let (width, filler) = (row.integer(1), row.text(2));
    if width < 0 || filler.is_empty() {
        return Ok(None);
    }
    check_text_bytes(width as usize)?;
    let text = split(row.text(0), width).0;
    let filling = filler.chars().cycle().take((width - length(text)) as usize);
    if on_left {
        out.extend(filling.chain(text.chars()));
    } else {
        out.extend(text.chars().chain(filling));
    }
    Ok(Some(()))
}

/// A separator may be given by its character code.
fn with_text_separator(mut call: Call) -> Typed<Call> {
    let separator = &call.arguments[1];
    let by_code = separator.as_long().and_then(|code| u8::try_from(code).ok()).filter(|&code| code > 0);
    let by_code = by_code.map(|code| Expr::string(&char::from(code).to_string()));
    let wrong = "the separator of SPLIT_INDEX is a string, or a constant from 1 to 255";
    call.arguments[1] = by_code.or_else(|| Text.accept(separator)).ok_or(wrong)?;
    Ok(call)
}

/// Counts from 0. An empty separator stands for any white space.
fn split_index(row: Row, out: &mut String) -> Written {
    let (text, separator) = (row.text(0), row.text(1));
    let piece = usize::try_from(row.integer(2)).ok().filter(|_| !text.is_empty()).and_then(|index| {
        if separator.is_empty() { text.split(char::is_whitespace).nth(index) } else { text.split(separator).nth(index) }
    });
    piece.map_or(Ok(None), |piece| put(out, piece))
}
