//! `CAST` and `TRY_CAST`.
//!
//! Narrowing never fails: integers wrap, floats saturate at `INT` or `BIGINT` and then wrap, and a
//! decimal that does not fit is NULL. Text that spells no value fails, or is NULL under `TRY_CAST`.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::compute;
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type, Int64Type};
use jiff::tz::TimeZone;

use super::Typed;
use super::clock::{Clock, MILLISECOND};
use super::decimal::{Exact, exacts, map_decimals};
use super::members::{convert_members, spell};
use super::spelling;
use crate::expression::arrays::{
    Values, check_text_bytes, from_arrow, from_longs, longs, map, map_booleans, map_longs, map_strings, numbers,
    resize_bytes, strings,
};
use crate::expression::{Expr, Outcome, fail};
use crate::types::{Length, Type};

/// What becomes of a value that has no counterpart in the target type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnFailure {
    Fail,
    Null,
}

impl OnFailure {
    fn check<T>(self, converted: Option<T>, value: &str, to: &Type) -> Outcome<Option<T>> {
        const SHOWN_CHARACTERS: usize = 100;
        if converted.is_some() || self == Self::Null {
            return Ok(converted);
        }
        let shown: String = value.chars().take(SHOWN_CHARACTERS).flat_map(char::escape_debug).collect();
        fail(format!("cannot cast '{shown}' to {to}; TRY_CAST gives NULL for such a value"))
    }
}

/// A cast that the planner adds.
pub(crate) fn convert(value: Expr, to: &Type, zone: &TimeZone) -> Typed {
    between_types(value, to, OnFailure::Fail, zone)
}

/// A cast that the script asks for.
pub(crate) fn cast(value: Expr, to: &Type, on_failure: OnFailure, zone: &TimeZone) -> Typed {
    between_types(value, to, on_failure, zone)
}

/// Cuts or pads a string or bytes `to` a length, unless it is a column whose `declared` length fits.
pub(crate) fn resize(value: Expr, declared: Option<Length>, to: Option<Length>) -> Expr {
    let Some(to) = to.filter(|to| declared.is_none_or(|declared| !to.admits(declared))) else { return value };
    let (is_text, length) = (value.ty == Type::String, to.most as usize);
    Expr::call(format!("RESIZE {to:?}"), value.ty.clone(), vec![value], move |arguments| {
        if is_text { resize_text(arguments, length, to.padded) } else { resize_bytes(&arguments[0], length, to.padded) }
    })
}

fn between_types(value: Expr, to: &Type, on_failure: OnFailure, zone: &TimeZone) -> Typed {
    let from = value.ty.clone();
    let name = if on_failure == OnFailure::Fail { "CAST" } else { "TRY_CAST" };
    let member = |value, to: &Type| between_types(value, to, on_failure, zone);
    let is_number_like = |ty: &Type| ty.is_numeric() || *ty == Type::Boolean;
    let run: fn(&Conversion, &[ArrayRef]) -> Outcome = match (&from, to) {
        _ if from == *to => return Ok(value),
        (Type::Null, _) => return Ok(Expr::null(to.clone())),
        (_, Type::String) if from.is_nested() => return spell(value, member),
        (Type::Array(_), Type::Array(_)) | (Type::Map(..), Type::Map(..)) | (Type::Row(_), Type::Row(_))
            if from.members().len() == to.members().len() =>
        {
            return convert_members(name, value, to, on_failure == OnFailure::Null, member);
        }
        (Type::String, Type::Bytes) => Conversion::by_arrow,
        (_, Type::String) => Conversion::print,
        (Type::String, _) if is_number_like(to) || to.is_temporal() => Conversion::parse,
        (Type::Boolean, Type::Decimal(..)) => return convert(convert(value, &Type::Int, zone)?, to, zone),
        (Type::Boolean, _) if to.is_numeric() => Conversion::by_arrow,
        _ if from.is_numeric() && is_number_like(to) => Conversion::number,
        (Type::Date, Type::Time) | (Type::Time, Type::Date) => return Err(format!("cannot cast {from} to {to}")),
        _ if from.is_temporal() && to.is_temporal() => Conversion::temporal,
        _ if from.is_numeric() && to.is_timestamp() => {
            return Err(format!("cannot cast {from} to {to}; for epoch milliseconds write TO_TIMESTAMP_LTZ(value, 3)"));
        }
        _ if from.is_timestamp() && to.is_numeric() => {
            return Err(format!(
                "cannot cast {from} to {to}; for epoch seconds write UNIX_TIMESTAMP(CAST(value AS STRING))"
            ));
        }
        _ => return Err(format!("cannot cast {from} to {to}")),
    };
    // Between instants no zone is involved, and going through one would merge a repeated hour.
    let both_instants = matches!((&from, to), (Type::TimestampLtz(_), Type::TimestampLtz(_)));
    let zone = if both_instants { &TimeZone::UTC } else { zone };
    let (from_clock, to_clock) = (Clock::new(&from, zone), Clock::new(to, zone));
    let conversion = Conversion { from, to: to.clone(), on_failure, from_clock, to_clock };
    Ok(Expr::call(name, to.clone(), vec![value], move |arguments| run(&conversion, arguments)))
}

struct Conversion {
    from: Type,
    to: Type,
    on_failure: OnFailure,
    from_clock: Clock,
    to_clock: Clock,
}

impl Conversion {
    /// For the pairs on which Arrow agrees with Flink.
    fn by_arrow(&self, arguments: &[ArrayRef]) -> Outcome {
        from_arrow(compute::cast(&arguments[0], &self.to.to_arrow()))
    }

    fn number(&self, arguments: &[ArrayRef]) -> Outcome {
        let target = self.to.to_arrow();
        if self.from.is_float() {
            return self.float(arguments);
        }
        match self.to {
            _ if self.from.is_integer() && self.to.is_integer() => Ok(from_longs(&longs(&arguments[0]), &target)),
            Type::Boolean | Type::Float | Type::Double if self.from.is_integer() => self.by_arrow(arguments),
            _ => {
                let exact = exacts(&arguments[0]);
                match self.to {
                    Type::Decimal(precision, scale) => {
                        map_decimals(arguments, (precision, scale), |row| Ok(Some(exact(row))))
                    }
                    Type::Boolean => map_booleans(arguments, |row| Ok(Some(exact(row).signum() != 0))),
                    Type::Float | Type::Double => {
                        let doubles = map::<Float64Type>(arguments, |row| Ok(Some(exact(row).to_double())))?;
                        self.by_arrow(&[Arc::new(doubles)])
                    }
                    _ => map_longs(arguments, &target, |row| Ok(Some(exact(row).to_long()))),
                }
            }
        }
    }

    fn float(&self, arguments: &[ArrayRef]) -> Outcome {
        let doubles = from_arrow(compute::cast(&arguments[0], &Type::Double.to_arrow()))?;
        let doubles = doubles.as_primitive::<Float64Type>();
        match self.to {
            Type::Decimal(precision, scale) => {
                map_decimals(arguments, (precision, scale), |row| match Exact::from_double(doubles.value(row)) {
                    None => self.on_failure.check(None, &doubles.value(row).to_string(), &self.to),
                    finite => Ok(finite),
                })
            }
            Type::Boolean | Type::Float | Type::Double => self.by_arrow(arguments),
            Type::BigInt => Ok(Arc::new(doubles.unary::<_, Int64Type>(|value| value as i64))),
            _ => Ok(from_longs(&doubles.unary(|value| i64::from(value as i32)), &self.to.to_arrow())),
        }
    }

    fn temporal(&self, arguments: &[ArrayRef]) -> Outcome {
        let values = longs(&arguments[0]);
        map_longs(arguments, &self.to.to_arrow(), |row| {
            self.to_clock.truncated(self.from_clock.wall(values.value(row))).map(Some)
        })
    }

    fn parse(&self, arguments: &[ArrayRef]) -> Outcome {
        fn floats<T: ArrowPrimitiveType<Native: std::str::FromStr>>(
            cast: &Conversion,
            arguments: &[ArrayRef],
        ) -> Outcome {
            Ok(Arc::new(map::<T>(arguments, cast.reading(arguments, spelling::parse_float))?))
        }
        let target = self.to.to_arrow();
        let moments = |parse: fn(&str) -> Option<i128>| {
            let read = self.reading(arguments, parse);
            map_longs(arguments, &target, |row| read(row)?.map(|wall| self.to_clock.truncated(wall)).transpose())
        };
        let integers = |least: i64, most: i64| {
            let parse = |text: &str| spelling::parse_integer(text).filter(|value| (least..=most).contains(value));
            map_longs(arguments, &target, self.reading(arguments, parse))
        };
        match self.to {
            Type::Boolean => map_booleans(arguments, self.reading(arguments, spelling::parse_boolean)),
            Type::TinyInt => integers(i8::MIN.into(), i8::MAX.into()),
            Type::SmallInt => integers(i16::MIN.into(), i16::MAX.into()),
            Type::Int => integers(i32::MIN.into(), i32::MAX.into()),
            Type::BigInt => integers(i64::MIN, i64::MAX),
            Type::Float => floats::<Float32Type>(self, arguments),
            Type::Double => floats::<Float64Type>(self, arguments),
            Type::Decimal(precision, scale) => {
                let fits = |value: &Exact| value.fit(precision, scale).is_some();
                let parse = |text: &str| Exact::parse(spelling::trimmed(text)).filter(fits);
                map_decimals(arguments, (precision, scale), self.reading(arguments, parse))
            }
            Type::Date => moments(spelling::parse_date),
            Type::Time => moments(spelling::parse_time),
            _ => moments(spelling::parse_timestamp),
        }
    }

    fn reading<T>(
        &self,
        arguments: &[ArrayRef],
        parse: impl Fn(&str) -> Option<T>,
    ) -> impl Fn(usize) -> Outcome<Option<T>> {
        let texts = strings(&arguments[0]);
        move |row| self.on_failure.check(parse(texts.at(row)), texts.at(row), &self.to)
    }

    fn print(&self, arguments: &[ArrayRef]) -> Outcome {
        let array = &arguments[0];
        let each = |write: &dyn Fn(usize, &mut String)| {
            map_strings(arguments, |row, text| {
                write(row, text);
                Ok(Some(()))
            })
        };
        match self.from {
            Type::Boolean => {
                each(&|row, text| text.push_str(if array.as_boolean().value(row) { "TRUE" } else { "FALSE" }))
            }
            Type::Float => each(&|row, text| spelling::write_float(numbers::<Float32Type>(array).at(row), text)),
            Type::Double => each(&|row, text| spelling::write_float(numbers::<Float64Type>(array).at(row), text)),
            Type::Decimal(_, scale) => {
                each(&|row, text| spelling::write_decimal(numbers::<Decimal128Type>(array).at(row), scale, text))
            }
            Type::Bytes => {
                let bytes = Values::new(array.as_binary::<i32>());
                each(&|row, text| text.push_str(&String::from_utf8_lossy(bytes.at(row))))
            }
            _ if self.from.is_integer() => self.by_arrow(arguments),
            _ => {
                let values = longs(array);
                map_strings(arguments, |row, text| self.print_temporal(values.value(row), text).map(Some))
            }
        }
    }

    fn print_temporal(&self, value: i64, text: &mut String) -> Outcome<()> {
        let wall = self.from_clock.wall(value);
        match self.from {
            Type::YearMonth => spelling::write_months(value, text),
            Type::DayTime => spelling::write_duration(i128::from(value) * MILLISECOND, text),
            Type::Time => spelling::write_time(wall, 0, text),
            Type::Timestamp(precision) | Type::TimestampLtz(precision) => {
                spelling::write_date(wall, text)?;
                text.push(' ');
                spelling::write_time(wall, precision, text);
            }
            _ => spelling::write_date(wall, text)?,
        }
        Ok(())
    }
}

fn resize_text(arguments: &[ArrayRef], length: usize, padded: bool) -> Outcome {
    let texts = strings(&arguments[0]);
    map_strings(arguments, |row, text| {
        text.extend(texts.at(row).chars().take(length));
        if padded {
            check_text_bytes(length)?;
            text.extend(std::iter::repeat_n(' ', length - text.chars().count()));
        }
        Ok(Some(()))
    })
}
