//! Between instants and the wall-clock times, also in milliseconds, that windows are cut in.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use skidway_plan::{RowType, SqlType, Time};

use crate::Failure;
use crate::rows::Watermark;

/// Times and window sizes stay this far inside 64 bits, so that no sum of a few of them overflows.
pub(super) const MAX_MS: i64 = 1 << 60;
const MAX_OFFSET_MS: i64 = 27 * 3_600_000;

/// `None` where the two are the same.
#[derive(Clone)]
pub(super) struct Zone(Option<TimeZone>);

impl Zone {
    pub fn new(zone: &TimeZone, time: Time, input: &RowType) -> Self {
        let has_instants = matches!(time.sql_type(input), Some(SqlType::TimestampLtz(_)));
        Self((has_instants && zone.to_fixed_offset().ok() != Some(Offset::UTC)).then(|| zone.clone()))
    }

    pub fn is_utc(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub fn local(&self, instant: i64) -> Result<i64, Failure> {
        if !(-MAX_MS..MAX_MS).contains(&instant) {
            return Err(Failure::Fatal(format!("the event time {instant} ms is in no window")));
        }
        Ok(instant + self.0.as_ref().map_or(0, |zone| millis(zone.to_offset(timestamp(instant)))))
    }

    /// The last instant of a window with this end, which is when it fires. It never falls as `end` rises.
    pub fn trigger(&self, end: i64) -> i64 {
        let (last, Some(zone)) = (end - 1, &self.0) else { return end - 1 };
        match offset_at(zone, last) {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { after: offset, .. } => {
                last - millis(offset)
            }
            AmbiguousOffset::Gap { after, .. } => {
                let transition = zone.following(timestamp(last - millis(after))).next();
                transition.map_or(last, |transition| transition.timestamp().as_millisecond() - 1)
            }
        }
    }

    /// The least end that a window can have if it is not to have fired at `clock`.
    pub fn first_open_end(&self, Watermark(clock): Watermark) -> i64 {
        let clock = clock.clamp(-4 * MAX_MS, 4 * MAX_MS);
        if self.is_utc() {
            return clock + 2;
        }
        let (mut fired, mut open) = (clock - MAX_OFFSET_MS, clock + MAX_OFFSET_MS);
        while open - fired > 1 {
            let middle = fired.midpoint(open);
            *(if self.trigger(middle) <= clock { &mut fired } else { &mut open }) = middle;
        }
        open
    }

    /// `window_start`, `window_end` and `window_time`. As in Flink, an end in a repeated hour is its first instant.
    pub fn labels(&self, start: i64, end: i64) -> [i64; 3] {
        let offset = self.0.as_ref().map_or(Offset::UTC, |zone| match offset_at(zone, end) {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
        });
        [start, end, end - millis(offset) - 1]
    }
}

fn offset_at(zone: &TimeZone, local: i64) -> AmbiguousOffset {
    zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(timestamp(local))).offset()
}

/// The whole second that holds the time, since offsets change only at whole seconds.
fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_second(millis.div_euclid(1_000)).unwrap_or(if millis < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

fn millis(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1_000
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> i64 {
        format!("{text}Z").parse::<Timestamp>().unwrap().as_millisecond()
    }

    #[test]
    fn a_window_fires_after_a_repeated_hour_and_at_the_start_of_a_skipped_one() {
        let zone = Zone(Some(TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap()));
        for (end, fires) in [
            ("2024-11-03T01:00", "2024-11-03T05:00"),
            ("2024-11-03T01:30", "2024-11-03T06:30"),
            ("2024-11-03T02:00", "2024-11-03T07:00"),
            ("2024-03-10T02:00", "2024-03-10T07:00"),
            ("2024-03-10T02:30", "2024-03-10T07:00"),
            ("2024-03-10T04:00", "2024-03-10T08:00"),
        ] {
            assert_eq!(zone.trigger(at(end)), at(fires) - 1, "{end}");
            assert!(zone.first_open_end(Watermark(at(fires) - 2)) <= at(end), "{end}");
            assert!(zone.first_open_end(Watermark(at(fires) - 1)) > at(end), "{end}");
        }
        assert_eq!(zone.local(at("2024-11-03T05:30")), zone.local(at("2024-11-03T06:30")));
    }
}
