//! Values as bytes that sort as the values do, for the names of entries. No encoding is a prefix of another.

use crate::Failure;
use crate::column::Value;
use crate::state::damaged;

/// A tag, and then a time.
pub(crate) fn timed(tag: u8, time: i64) -> [u8; 9] {
    let mut name = [tag; 9];
    name[1..].copy_from_slice(&(time ^ i64::MIN).to_be_bytes());
    name
}

/// The time in a name that begins as [`timed`] makes it.
pub(crate) fn time_of(name: &[u8]) -> i64 {
    let bytes = name[1..].first_chunk().expect("the name was made with a time");
    i64::from_be_bytes(*bytes) ^ i64::MIN
}

/// Takes a little-endian number off the front of an entry's value.
pub(crate) fn take_number(value: &mut &[u8]) -> Result<i64, Failure> {
    crate::key::take(value).map(i64::from_le_bytes).ok_or_else(misfit)
}

pub(crate) fn misfit() -> Failure {
    damaged("an operator's state does not fit it")
}

/// NaN sorts as the greatest number.
pub(crate) fn write_sortable(value: Value<'_>, descending: bool, nulls_first: bool, out: &mut Vec<u8>) {
    out.push(u8::from(matches!(value, Value::Null) != nulls_first));
    let start = out.len();
    match value {
        Value::Null => {}
        Value::Int(value) => out.extend_from_slice(&(value ^ i64::MIN).to_be_bytes()),
        Value::Decimal(value) => out.extend_from_slice(&(value ^ i128::MIN).to_be_bytes()),
        Value::Float(value) => {
            let bits = if value.is_nan() { i64::MAX } else { value.to_bits().cast_signed() };
            out.extend_from_slice(&(bits ^ (bits >> 63 | i64::MIN)).to_be_bytes());
        }
        Value::Bytes(bytes) => {
            for run in bytes.split(|byte| *byte == 0) {
                out.extend_from_slice(run);
                out.extend_from_slice(&[0, 1]);
            }
            *out.last_mut().expect("even no bytes are one run") = 0;
        }
    }
    if descending {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

#[cfg(test)]
mod tests {
    use Value::{Bytes, Decimal, Float, Int, Null};

    use super::*;

    #[test]
    fn bytes_sort_as_their_values_with_nulls_at_either_end() {
        let floats = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1e-300, f64::INFINITY, -f64::NAN].map(Float);
        let texts = [&b""[..], b"\0", b"\0\0", b"\0\x01", b"a", b"a\0", b"ab", b"\xff"].map(Bytes);
        for ascending in [&[i64::MIN, -1, 0, 256].map(Int)[..], &[-1, 0, i128::MAX].map(Decimal), &floats, &texts] {
            for (descending, nulls_first) in [(false, false), (false, true), (true, false), (true, true)] {
                let mut values = ascending.to_vec();
                if descending {
                    values.reverse();
                }
                values.insert(if nulls_first { 0 } else { values.len() }, Null);
                let sortable = |value: &Value<'_>| {
                    let mut bytes = Vec::new();
                    write_sortable(*value, descending, nulls_first, &mut bytes);
                    bytes
                };
                let names: Vec<_> = values.iter().map(sortable).collect();
                assert!(names.is_sorted_by(|a, b| a < b && !b.starts_with(a)), "{values:?}");
            }
        }
    }
}
