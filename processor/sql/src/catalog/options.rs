//! Typed reading of `'name' = 'value'`, with errors at the value.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::Table;
use crate::error::{Result, refuse};
use crate::limits::MAX_DURATION_MS;
use crate::syntax::Setting;

impl Table {
    /// The last one wins, as in Flink.
    pub(super) fn option(&self, key: &str) -> Option<&Setting> {
        self.options.iter().rfind(|option| option.key == key)
    }

    /// An option that another one makes necessary.
    pub(super) fn companion(&self, of: &Setting, key: &str) -> Result<&Setting> {
        let missing = || refuse(of.key_at, format!("'{}' = '{}' needs the option '{key}' too", of.key, of.value));
        self.option(key).map_or_else(missing, Ok)
    }
}

impl Setting {
    pub(super) fn invalid<T>(&self, expected: &str) -> Result<T> {
        refuse(self.value_at, format!("'{}' must be {expected}, not '{}'", self.key, self.value))
    }

    pub(super) fn unsupported<T>(&self, advice: &str) -> Result<T> {
        refuse(self.key_at, format!("'{}' = '{}' is not supported; {advice}", self.key, self.value))
    }

    /// One of `names`, in any case.
    pub(super) fn one_of(&self, names: &[&'static str]) -> Result<&'static str> {
        match (names.iter().find(|name| name.eq_ignore_ascii_case(&self.value)), names) {
            (Some(name), _) => Ok(name),
            (None, [others @ .., last]) if !others.is_empty() => {
                self.invalid(&format!("'{}' or '{last}'", others.join("', '")))
            }
            (None, _) => self.invalid(&format!("'{}'", names.concat())),
        }
    }

    pub(super) fn flag(&self) -> Result<bool> {
        Ok(self.one_of(&["true", "false"])? == "true")
    }

    pub(super) fn number<T: FromStr + PartialOrd + Display>(&self, range: RangeInclusive<T>) -> Result<T> {
        match self.value.trim().parse() {
            Ok(number) if range.contains(&number) => Ok(number),
            _ => self.invalid(&format!("a whole number from {} to {}", range.start(), range.end())),
        }
    }

    /// Flink's spelling of a duration; a bare number is milliseconds.
    pub(super) fn duration_ms(&self) -> Result<u64> {
        let text = self.value.trim().to_ascii_lowercase();
        let (count, unit) = text.split_at(text.find(|ch: char| !ch.is_ascii_digit()).unwrap_or(text.len()));
        let unit_ms = match unit.trim() {
            "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => Some(1),
            "s" | "sec" | "secs" | "second" | "seconds" => Some(1_000),
            "m" | "min" | "minute" | "minutes" => Some(60_000),
            "h" | "hour" | "hours" => Some(3_600_000),
            "d" | "day" | "days" => Some(86_400_000),
            _ => None,
        };
        let duration = count.parse::<u64>().ok().zip(unit_ms).and_then(|(count, unit_ms)| count.checked_mul(unit_ms));
        duration.map_or_else(|| self.invalid("a duration such as '500 ms', '30 s' or '1 h'"), Ok)
    }

    pub(crate) fn bounded_duration_ms(&self) -> Result<i64> {
        let duration = i64::try_from(self.duration_ms()?).ok().filter(|&duration| duration <= MAX_DURATION_MS);
        duration.map_or_else(|| self.invalid("at most 10,000 years"), Ok)
    }

    /// The items of a list separated by `;`.
    pub(super) fn items(&self) -> impl Iterator<Item = &str> {
        self.value.split(';').map(str::trim).filter(|item| !item.is_empty())
    }
}
