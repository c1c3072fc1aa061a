//! JSON that is not one value to a line: indented values one after another, or one array of them.
//!
//! Each record is its value as written, less the white space, so fields keep their order and numbers their digits.

use std::io::Read;

use anyhow::{Context, Result};
use serde_json::value::RawValue;

use super::Misplaced;

/// Whether a file that begins with `start` is an array of objects, or has a first value that goes on past its line.
pub fn span_lines(start: &[u8]) -> bool {
    let start = start.trim_ascii_start();
    let first_line = start.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default().trim_ascii();
    matches!(first_line, b"{" | b"[")
        || start.strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"))
}

pub fn each(input: impl Read, mut handle: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut values = serde_json::Deserializer::from_reader(input).into_iter::<Box<RawValue>>().peekable();
    let (mut number, mut compact) = (0, Vec::new());
    let mut hand_over = |value: &RawValue| {
        number += 1;
        strip_spaces(value.get(), &mut compact);
        handle(&compact).map_err(|error| Misplaced { place: format!("value {number}"), error })
    };
    let mut is_first = true;
    while let Some(value) = values.next() {
        let value = value.context("it is not JSON")?;
        if is_first && value.get().starts_with('[') && values.peek().is_none() {
            serde_json::from_str::<Vec<&RawValue>>(value.get())?.into_iter().try_for_each(&mut hand_over)?;
        } else {
            hand_over(&value)?;
        }
        is_first = false;
    }
    Ok(())
}

fn strip_spaces(json: &str, compact: &mut Vec<u8>) {
    let (mut in_string, mut escaped) = (false, false);
    compact.clear();
    compact.extend(json.bytes().filter(|&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        in_string || !byte.is_ascii_whitespace()
    }));
}
