//! Dates, times and timestamps as readings of one wall clock.
//!
//! A *wall time* is nanoseconds since 1970-01-01 00:00 on a clock with no zone. A `TIMESTAMP_LTZ` is
//! read on the job's zone's clock, and a `TIME` on 1 January 1970.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Span, Timestamp};

use crate::expression::{Outcome, fail};
use crate::types::Type;

pub(crate) const MILLISECOND: i128 = 1_000_000;
pub(crate) const SECOND: i128 = 1_000 * MILLISECOND;
pub(crate) const MINUTE: i128 = 60 * SECOND;
pub(crate) const HOUR: i128 = 60 * MINUTE;
pub(crate) const DAY: i128 = 24 * HOUR;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Converts between the numbers in one temporal type's arrays and wall times.
#[derive(Clone, Debug)]
pub(crate) struct Clock {
    ty: Type,
    /// The nanoseconds in one of the array's units.
    pub tick: i128,
    zone: Option<TimeZone>,
}

impl Clock {
    pub(crate) fn new(ty: &Type, zone: &TimeZone) -> Self {
        let tick = match ty {
            Type::Date => DAY,
            Type::Timestamp(4..=6) | Type::TimestampLtz(4..=6) => 1_000,
            Type::Timestamp(7..) | Type::TimestampLtz(7..) => 1,
            _ => MILLISECOND,
        };
        let zone = (matches!(ty, Type::TimestampLtz(_)) && !is_utc(zone)).then(|| zone.clone());
        Self { ty: ty.clone(), tick, zone }
    }

    pub(crate) fn wall(&self, value: i64) -> i128 {
        let instant = i128::from(value) * self.tick;
        let Some(zone) = &self.zone else { return instant };
        let second = instant.div_euclid(SECOND) as i64;
        let nearest =
            Timestamp::from_second(second).unwrap_or(if second < 0 { Timestamp::MIN } else { Timestamp::MAX });
        instant + i128::from(zone.to_offset(nearest).seconds()) * SECOND
    }

    /// A skipped wall time moves forward and a repeated one is the earlier, as in Java.
    pub(crate) fn value(&self, mut wall: i128) -> Outcome<i64> {
        if let Some(zone) = &self.zone {
            let (AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. }
            | AmbiguousOffset::Fold { before: offset, .. }) = zone.to_ambiguous_timestamp(civil(wall)?).offset();
            wall -= i128::from(offset.seconds()) * SECOND;
        }
        let ticks = if self.ty == Type::Time { wall.rem_euclid(DAY) } else { wall }.div_euclid(self.tick);
        match i64::try_from(ticks) {
            Ok(ticks) if self.ty != Type::Date || i32::try_from(ticks).is_ok() => Ok(ticks),
            _ if self.tick == 1 => fail(format!("a {} holds only the years 1678 to 2261; use precision 6", self.ty)),
            _ => fail(format!("a time is out of the range of {}", self.ty)),
        }
    }

    /// Like [`Self::value`], without the digits beyond the type's precision.
    pub(crate) fn truncated(&self, wall: i128) -> Outcome<i64> {
        let step = match self.ty {
            Type::Timestamp(precision) | Type::TimestampLtz(precision) => 10_i128.pow(9 - u32::from(precision)),
            Type::Time => SECOND,
            _ => 1,
        };
        self.value(wall - wall.rem_euclid(step))
    }
}

pub(crate) fn is_utc(zone: &TimeZone) -> bool {
    zone.to_offset(Timestamp::UNIX_EPOCH).seconds() == 0 && zone.following(Timestamp::MIN).next().is_none()
}

/// A zone by its name, such as `Europe/Paris`, or as `GMT+08:00`.
pub(crate) fn time_zone(name: &str) -> Option<TimeZone> {
    let Some(offset) = name.strip_prefix("GMT").filter(|offset| offset.contains(':')) else {
        return if name == "UTC" {
            Some(TimeZone::UTC)
        } else {
            TimeZone::get(name).ok().filter(|zone| !zone.is_unknown())
        };
    };
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(offset).ok()
}

pub(crate) fn civil(wall: i128) -> Outcome<DateTime> {
    let moment = SignedDuration::try_from_nanos_i128(wall).and_then(|since| EPOCH.checked_add(since).ok());
    moment.map_or_else(|| fail("a time is outside the years -9999 to 9999"), Ok)
}

pub(crate) fn wall(moment: DateTime) -> i128 {
    moment.duration_since(EPOCH).as_nanos()
}

/// Stops at the last day of a shorter month.
pub(crate) fn add_months(start: i128, months: i64) -> Outcome<i128> {
    let start = civil(start)?;
    let moved = Span::new().try_months(months).and_then(|months| start.checked_add(months));
    moved.map_or_else(|_| fail("a time is outside the years -9999 to 9999"), |moved| Ok(wall(moved)))
}
