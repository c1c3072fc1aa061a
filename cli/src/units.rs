//! Durations, sizes and times as people write them.

use std::time::Duration;

const DURATION_UNITS_MS: [(&str, u64); 6] =
    [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000), ("w", 604_800_000)];
const SIZE_UNITS: [(&str, u64); 10] = [
    ("", 1),
    ("B", 1),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("TiB", 1 << 40),
    ("KB", 1000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("TB", 1_000_000_000_000),
];

/// `500ms`, `30s`, `5m`, `2h`, `7d` or `1w`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let milliseconds = scaled(text, |unit| DURATION_UNITS_MS.iter().find(|(name, _)| *name == unit));
    milliseconds
        .map(Duration::from_millis)
        .ok_or_else(|| format!("{text:?} is not a duration such as 500ms, 30s or 7d"))
}

/// A number of bytes, or one with a unit such as `KiB` or `MB`.
pub fn size(text: &str) -> Result<u64, String> {
    let bytes = scaled(text, |unit| SIZE_UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)));
    bytes.ok_or_else(|| format!("{text:?} is not a size such as 4096, 10MB or 1GiB"))
}

/// Results fit an `i64`, which is what Kafka's fields hold.
fn scaled(text: &str, find: impl Fn(&str) -> Option<&'static (&'static str, u64)>) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    number.parse::<u64>().ok()?.checked_mul(find(unit.trim_start())?.1).filter(|value| i64::try_from(*value).is_ok())
}

pub fn format_size(bytes: i64) -> String {
    let unit = SIZE_UNITS[2..6].iter().rev().find(|(_, size)| bytes >= *size as i64);
    unit.map_or_else(|| format!("{bytes} B"), |(name, size)| format!("{:.1} {name}", bytes as f64 / *size as f64))
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// RFC 3339 in UTC, or `-` for Kafka's "no timestamp".
pub fn format_time(timestamp_ms: i64) -> String {
    match jiff::Timestamp::from_millisecond(timestamp_ms) {
        _ if timestamp_ms < 0 => "-".to_owned(),
        Ok(time) => format!("{time:.3}"),
        Err(_) => timestamp_ms.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_known_unit() {
        assert_eq!(duration("7d"), Ok(Duration::from_secs(7 * 86_400)));
        assert_eq!(duration("250ms"), Ok(Duration::from_millis(250)));
        for bad in ["", "30", "s", "-1s", "1.5h", "1M", "99999999999999999w"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn sizes_tell_binary_from_decimal_units() {
        assert_eq!([size("4096"), size("1GiB"), size("10mb")], [Ok(4096), Ok(1 << 30), Ok(10_000_000)]);
        assert!(size("1G").is_err());
        assert_eq!([format_size(1023), format_size(3 << 19)], ["1023 B", "1.5 MiB"]);
    }
}
