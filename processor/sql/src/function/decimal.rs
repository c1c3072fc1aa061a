//! Exact arithmetic on unscaled decimals. A result is rounded half up, and is `None` if it does not fit.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Decimal128Type, i256};

use crate::expression::Outcome;
use crate::expression::arrays::{longs, map};
use crate::types::{MAX_DECIMAL_DIGITS, Type};

/// The number `unscaled / 10^scale`, with room for the product of any two decimals.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exact {
    unscaled: i256,
    scale: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    HalfUp,
    TowardZero,
    Floor,
    Ceiling,
}

impl Exact {
    pub(crate) fn new(unscaled: i128, scale: u8) -> Self {
        Self { unscaled: i256::from_i128(unscaled), scale: scale.into() }
    }

    /// Reads what Java's `BigDecimal` does: a sign, digits with a point, an exponent.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        // More than any rounding to 38 digits looks at, and few enough to fit.
        const KEPT_DIGITS: usize = 70;
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
            None => (text, 0),
        };
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let significant = || digits().skip_while(|&digit| digit == b'0');
        let push = |value: i256, digit: u8| value * i256::from(10) + i256::from(i32::from(digit - b'0'));
        let unscaled = significant().take(KEPT_DIGITS).fold(i256::ZERO, push);
        let dropped = significant().count().saturating_sub(KEPT_DIGITS);
        let scale = fraction.len() as i64 - dropped as i64 - i64::from(exponent);
        let scale = scale.clamp(-1_000, 1_000) as i32;
        Some(Self { unscaled: if mantissa.starts_with('-') { -unscaled } else { unscaled }, scale })
    }

    /// The shortest decimal that reads back as this double; `None` for NaN and the infinities.
    pub(crate) fn from_double(value: f64) -> Option<Self> {
        Self::parse(&format!("{value:e}"))
    }

    /// Its digits, and how many of them are after the point.
    pub(crate) fn digits(self) -> (String, i32) {
        (self.unscaled.to_string(), self.scale)
    }

    pub(crate) fn to_double(self) -> f64 {
        // Both are exact as doubles, so their quotient is rounded once.
        if let Some(small) = self.unscaled.to_i128().filter(|unscaled| unscaled.unsigned_abs() < 1 << 53)
            && (0..=22).contains(&self.scale)
        {
            return small as f64 / 10_i128.pow(self.scale.cast_unsigned()) as f64;
        }
        format!("{}e{}", self.unscaled, -self.scale).parse().unwrap_or(f64::NAN)
    }

    /// Drops the digits beyond `scale`, which may be negative.
    pub(crate) fn round(self, scale: i32, rounding: Rounding) -> Self {
        if scale >= self.scale {
            return self;
        }
        let divisor = power_of_ten(self.scale.saturating_sub(scale)).unwrap_or(i256::MAX);
        Self { unscaled: divide(self.unscaled, divisor, rounding), scale }
    }

    fn unscaled_at(self, scale: i32) -> Option<i256> {
        let rounded = self.round(scale, Rounding::HalfUp);
        if rounded.scale == scale || rounded.unscaled == i256::ZERO {
            return Some(rounded.unscaled);
        }
        rounded.unscaled.checked_mul(power_of_ten(scale - rounded.scale)?)
    }

    /// The unscaled value as a `DECIMAL(precision, scale)`.
    pub(crate) fn fit(self, precision: u8, scale: u8) -> Option<i128> {
        let unscaled = self.unscaled_at(scale.into())?.to_i128()?;
        (unscaled.unsigned_abs() < 10_u128.pow(precision.into())).then_some(unscaled)
    }

    /// The low 64 bits of the whole part.
    pub(crate) fn to_long(self) -> i64 {
        self.round(0, Rounding::TowardZero).unscaled_at(0).map_or(0, |whole| whole.as_i128() as i64)
    }

    /// Both unscaled at the larger scale, and that scale.
    pub(crate) fn align(self, other: Self) -> Option<(i256, i256, i32)> {
        let scale = self.scale.max(other.scale);
        Some((self.unscaled_at(scale)?, other.unscaled_at(scale)?, scale))
    }

    pub(crate) fn plus(self, other: Self) -> Option<Self> {
        let (left, right, scale) = self.align(other)?;
        Some(Self { unscaled: left.checked_add(right)?, scale })
    }

    pub(crate) fn signum(self) -> i128 {
        self.unscaled.signum().as_i128()
    }

    pub(crate) fn negated(self) -> Self {
        Self { unscaled: -self.unscaled, ..self }
    }

    pub(crate) fn times(self, other: Self) -> Option<Self> {
        Some(Self { unscaled: self.unscaled.checked_mul(other.unscaled)?, scale: self.scale + other.scale })
    }

    /// The quotient at `scale`. The divisor is not zero.
    pub(crate) fn over(self, divisor: Self, scale: u8) -> Option<Self> {
        let scale = i32::from(scale);
        let (dividend, divisor, _) = Self { scale: self.scale - scale, ..self }.align(divisor)?;
        Some(Self { unscaled: divide(dividend, divisor, Rounding::HalfUp), scale })
    }

    /// Has the sign of `self`. The divisor is not zero.
    pub(crate) fn remainder(self, divisor: Self) -> Option<Self> {
        let (dividend, divisor, scale) = self.align(divisor)?;
        Some(Self { unscaled: dividend.checked_rem(divisor)?, scale })
    }
}

fn power_of_ten(exponent: i32) -> Option<i256> {
    let exponent = u32::try_from(exponent).ok()?;
    10_i128.checked_pow(exponent).map(i256::from_i128).or_else(|| i256::from(10).checked_pow(exponent))
}

fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> i256 {
    let (quotient, remainder) = match (dividend.to_i128(), divisor.to_i128()) {
        (Some(dividend), Some(divisor)) if divisor > 0 => {
            (i256::from_i128(dividend / divisor), i256::from_i128(dividend % divisor))
        }
        _ => (dividend / divisor, dividend % divisor),
    };
    let negative = dividend.is_negative() != divisor.is_negative();
    let remainder = remainder.wrapping_abs();
    let away_from_zero = match rounding {
        Rounding::HalfUp => remainder >= divisor.wrapping_abs() - remainder,
        Rounding::TowardZero => false,
        Rounding::Floor => negative && remainder != i256::ZERO,
        Rounding::Ceiling => !negative && remainder != i256::ZERO,
    };
    match (away_from_zero, negative) {
        (false, _) => quotient,
        (true, true) => quotient - i256::ONE,
        (true, false) => quotient + i256::ONE,
    }
}

/// The type for a result that wants these digits. Past 38, the scale gives way, down to 6.
pub(crate) fn adjusted(precision: u8, scale: u8) -> Type {
    if precision <= MAX_DECIMAL_DIGITS {
        return Type::Decimal(precision, scale);
    }
    Type::Decimal(MAX_DECIMAL_DIGITS, MAX_DECIMAL_DIGITS.saturating_sub(precision - scale).max(scale.min(6)))
}

/// A kernel's results as `DECIMAL(precision, scale)`, with NULL for those that do not fit.
pub(crate) fn map_decimals(
    arguments: &[ArrayRef],
    (precision, scale): (u8, u8),
    mut value: impl FnMut(usize) -> Outcome<Option<Exact>>,
) -> Outcome {
    let fitted = map::<Decimal128Type>(arguments, |row| Ok(value(row)?.and_then(|value| value.fit(precision, scale))))?;
    Ok(Arc::new(fitted.with_data_type(Type::Decimal(precision, scale).to_arrow())))
}

/// Reads an array of integers or decimals by row.
pub(crate) fn exacts(array: &ArrayRef) -> impl Fn(usize) -> Exact + use<> {
    let (values, scale) = match array.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) => (decimals.values().clone(), decimals.scale().cast_unsigned()),
        None => (longs(array).values().iter().map(|&long| i128::from(long)).collect(), 0),
    };
    let stride = usize::from(values.len() > 1);
    move |row| Exact::new(values[row * stride], scale)
}
