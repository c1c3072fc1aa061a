//! Numbers as text, read and spelled as Java does.

use std::fmt::UpperExp;
use std::io::Write;

/// An optional sign and digits, within 64 bits.
#[inline]
pub(super) fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = split_sign(text);
    if digits.is_empty() {
        return None;
    }
    let cannot_overflow = digits.len() <= u64::MAX.ilog10() as usize;
    let magnitude = digits.iter().try_fold(0u64, |value, digit| {
        let digit = digit.is_ascii_digit().then(|| u64::from(digit - b'0'))?;
        if cannot_overflow { Some(value * 10 + digit) } else { value.checked_mul(10)?.checked_add(digit) }
    })?;
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// What `Double.parseDouble` takes, but for hexadecimal.
pub(super) fn parse_float<F: std::str::FromStr>(text: &[u8]) -> Option<F> {
    let (_, unsigned) = split_sign(text);
    let text = match unsigned {
        b"NaN" | b"Infinity" => text,
        [b'0'..=b'9' | b'.', .., b'd' | b'D' | b'f' | b'F'] => &text[..text.len() - 1],
        [b'0'..=b'9' | b'.', ..] => text,
        _ => return None,
    };
    str::from_utf8(text).ok()?.parse().ok()
}

/// The unscaled value, rounded half up: `None` for text that is no number, `Some(None)` on overflow.
pub(super) fn parse_decimal(text: &[u8], precision: u8, scale: u8) -> Option<Option<i128>> {
    let (negative, text) = split_sign(text);
    let (mantissa, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        Some(at) => (&text[..at], i32::try_from(parse_integer(&text[at + 1..])?).ok()?),
        None => (text, 0),
    };
    let point = mantissa.iter().position(|&byte| byte == b'.').unwrap_or(mantissa.len());
    let (whole, fraction) = (&mantissa[..point], mantissa.get(point + 1..).unwrap_or_default());
    let mut digits = whole.iter().chain(fraction);
    if whole.len() + fraction.len() == 0 || !digits.clone().all(u8::is_ascii_digit) {
        return None;
    }

    // The unscaled value is the first `kept` digits, padded with zeros; the next digit rounds it.
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let Ok(kept) = usize::try_from(kept) else { return Some(Some(0)) };
    let padding = kept.saturating_sub(whole.len() + fraction.len()).min(39);
    let push = |value: i128, digit: &u8| value.checked_mul(10)?.checked_add(i128::from(digit - b'0'));
    let cut = digits.by_ref().take(kept).chain(std::iter::repeat_n(&b'0', padding)).try_fold(0, push);
    let rounded = cut.and_then(|value| value.checked_add(i128::from(digits.next() >= Some(&b'5'))));
    Some(
        rounded
            .filter(|value| *value < 10i128.pow(precision.into()))
            .map(|value| if negative { -value } else { value }),
    )
}

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// A finite number, as `Double.toString` and `Float.toString` spell it.
pub(super) fn write_float<F: ryu::Float + UpperExp + Into<f64>>(value: F, out: &mut Vec<u8>) {
    let magnitude = value.into().abs();
    if magnitude == 0.0 || (1e-3..1e7).contains(&magnitude) {
        return out.extend_from_slice(ryu::Buffer::new().format_finite(value).as_bytes());
    }
    let start = out.len();
    write!(out, "{value:E}").expect("a vector takes any bytes");
    if let Some(at) = out[start..].iter().position(|byte| matches!(byte, b'.' | b'E'))
        && out[start + at] == b'E'
    {
        out.splice(start + at..start + at, *b".0");
    }
}

/// As `BigDecimal` spells it: `toPlainString`, or else `toString` without trailing zeros.
pub(super) fn write_decimal(unscaled: i128, scale: u8, plain: bool, out: &mut Vec<u8>) {
    if unscaled < 0 {
        out.push(b'-');
    }
    let mut buffer = itoa::Buffer::new();
    let all = buffer.format(unscaled.unsigned_abs());
    let digits = if plain { all } else { all.trim_end_matches('0') }.as_bytes();
    let Some((first, rest)) = digits.split_first() else { return out.push(b'0') };
    let whole = all.len() as isize - isize::from(scale);

    if !plain && (whole > digits.len() as isize || whole < -5) {
        out.push(*first);
        if !rest.is_empty() {
            out.push(b'.');
            out.extend_from_slice(rest);
        }
        write!(out, "E{:+}", whole - 1).expect("a vector takes any bytes");
    } else if whole <= 0 {
        out.extend_from_slice(b"0.");
        out.extend(std::iter::repeat_n(b'0', whole.unsigned_abs()));
        out.extend_from_slice(digits);
    } else {
        let (whole, fraction) = digits.split_at(whole.unsigned_abs());
        out.extend_from_slice(whole);
        if !fraction.is_empty() {
            out.push(b'.');
            out.extend_from_slice(fraction);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn decimals_round_half_up_and_overflow_to_null() {
        for (text, expected) in [
            ("2.345", Some(Some(235))),
            ("-2.345", Some(Some(-235))),
            ("2.3449", Some(Some(234))),
            (".005", Some(Some(1))),
            ("5e-4", Some(Some(0))),
            ("1E+2", Some(Some(10_000))),
            ("0e2000000000", Some(Some(0))),
            ("1e2000000000", Some(None)),
            ("999.995", Some(None)),
            ("1.2.3", None),
            ("e5", None),
            ("", None),
        ] {
            assert_eq!(parse_decimal(text.as_bytes(), 5, 2), expected, "{text}");
        }
    }

    #[test]
    fn decimals_are_spelled_as_java_spells_them() {
        for (unscaled, scale, short, plain) in [
            (1000, 2, "1E+1", "10.00"),
            (1990, 2, "19.9", "19.90"),
            (-1, 10, "-1E-10", "-0.0000000001"),
            (12, 7, "0.0000012", "0.0000012"),
            (12, 8, "1.2E-7", "0.00000012"),
            (0, 2, "0", "0.00"),
            (7, 0, "7", "7"),
        ] {
            assert_eq!(written(|out| write_decimal(unscaled, scale, false, out)), short);
            assert_eq!(written(|out| write_decimal(unscaled, scale, true, out)), plain);
        }
    }

    #[test]
    fn floats_are_spelled_as_java_spells_them() {
        for (value, text) in [(1e7, "1.0E7"), (9999999.0, "9999999.0"), (0.001, "0.001"), (-1.25e-300, "-1.25E-300")] {
            assert_eq!(written(|out| write_float::<f64>(value, out)), text);
        }
        assert_eq!(written(|out| write_float(0.1f32, out)), "0.1");
    }
}
