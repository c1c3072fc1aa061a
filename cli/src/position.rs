//! The one language for a place in a partition, shared by consume, seek and trim.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Result, bail};
use skidway_protocol::Isolation;

use crate::client::{Client, EARLIEST, LATEST};
use crate::units;

pub const HELP: &str = "A POSITION is start, end, an offset (42), a distance back from the end (-10), or a time: \
                        @-1h, @2026-01-02T03:04:05Z, @2026-01-02, or @ and epoch milliseconds.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Start,
    End,
    Offset(i64),
    BeforeEnd(i64),
    /// The first record at or after this time, or the end if there is none.
    Time(i64),
}

impl FromStr for Position {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let position = match (text, text.parse::<i64>()) {
            ("start" | "earliest" | "beginning", _) => Some(Self::Start),
            ("end" | "latest", _) => Some(Self::End),
            (_, Ok(number)) if text.starts_with('-') => Some(Self::BeforeEnd(number.saturating_neg())),
            (_, Ok(offset)) => Some(Self::Offset(offset)),
            _ => text.strip_prefix('@').and_then(time_ms).map(|time| Self::Time(time.max(0))),
        };
        position.ok_or_else(|| HELP.to_owned())
    }
}

/// One position, or two around a colon. The first may be left out for the start, and the second for no end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub from: Position,
    pub until: Option<Position>,
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let side = |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
        // Times have colons of their own, so each colon is tried.
        let mut splits = text.match_indices(':').map(|(at, _)| Some((side(&text[..at])?, side(&text[at + 1..])?)));
        let (from, until) = match text.parse() {
            Ok(from) => (Some(from), None),
            Err(help) => splits.find_map(|sides| sides).ok_or(help)?,
        };
        match (from.unwrap_or(Position::Start), until) {
            (Position::Offset(from), Some(Position::Offset(until)))
            | (Position::Time(from), Some(Position::Time(until)))
                if until < from =>
            {
                Err("the range ends before it begins".to_owned())
            }
            (from, until) => Ok(Self { from, until }),
        }
    }
}

/// For `trim`, where a range must be all that lies before a position.
pub fn prefix(text: &str) -> Result<Position, String> {
    match text.parse()? {
        Range { from, until: None } if text.parse::<Position>().is_ok() => Ok(from),
        Range { from: Position::Start | Position::Offset(0), until: Some(until) } => Ok(until),
        _ => Err("a partition can be trimmed only from its start, as with start:20".to_owned()),
    }
}

fn time_ms(text: &str) -> Option<i64> {
    match text.strip_prefix('-') {
        Some(ago) => Some(units::now_ms() - units::duration(ago).ok()?.as_millis() as i64),
        None => text.parse().ok().or_else(|| {
            let time = text.parse::<jiff::Timestamp>().or_else(|_| format!("{text}T00:00:00Z").parse());
            Some(time.ok()?.as_millisecond())
        }),
    }
}

impl Position {
    /// The offset in each partition. One that was given as a number is returned unchecked.
    pub fn resolve(
        self,
        client: &mut Client,
        topic: &str,
        partitions: &[i32],
        isolation: Isolation,
    ) -> Result<BTreeMap<i32, i64>> {
        let mut look_up = |timestamp| client.offsets(topic, partitions, timestamp, isolation);
        Ok(match self {
            Self::Start => look_up(EARLIEST)?,
            Self::End => look_up(LATEST)?,
            Self::Offset(offset) => partitions.iter().map(|&partition| (partition, offset)).collect(),
            Self::BeforeEnd(distance) => {
                let starts = look_up(EARLIEST)?;
                look_up(LATEST)?.into_iter().map(|(index, end)| (index, (end - distance).max(starts[&index]))).collect()
            }
            Self::Time(timestamp) => {
                // The end is read first, so that a record appended between the two lookups is not skipped.
                let ends = look_up(LATEST)?;
                let found = look_up(timestamp)?.into_iter();
                found.map(|(index, offset)| (index, if offset < 0 { ends[&index] } else { offset })).collect()
            }
        })
    }

    /// Like [`Self::resolve`], and refuses a number that lies outside a partition.
    pub fn resolve_within_log(
        self,
        client: &mut Client,
        topic: &str,
        partitions: &[i32],
        isolation: Isolation,
    ) -> Result<BTreeMap<i32, i64>> {
        if let Self::Offset(offset) = self {
            let starts = client.offsets(topic, partitions, EARLIEST, isolation)?;
            for (partition, end) in client.offsets(topic, partitions, LATEST, Isolation::ReadUncommitted)? {
                let start = starts[&partition];
                if !(start..=end).contains(&offset) {
                    bail!("offset {offset} is outside {topic}-{partition}, which starts at {start} and ends at {end}");
                }
            }
        }
        self.resolve(client, topic, partitions, isolation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_reads() {
        let read = |text: &str| text.parse::<Position>().ok();
        assert_eq!(read("start"), Some(Position::Start));
        assert_eq!(read("42"), Some(Position::Offset(42)));
        assert_eq!(read("-10"), Some(Position::BeforeEnd(10)));
        assert_eq!(read("-0"), Some(Position::BeforeEnd(0)));
        assert_eq!(read("@1970-01-01T01:00:01+01:00"), Some(Position::Time(1000)));
        assert_eq!(read("@1500"), Some(Position::Time(1500)));
        assert_eq!(read("@-9999w"), Some(Position::Time(0)));
        assert_eq!([read("@2026-01-02T03:04:05"), read("soon"), read("@-1")], [None; 3]);
        assert_eq!(read("@1970-01-02"), Some(Position::Time(86_400_000)));
    }

    #[test]
    fn a_range_splits_at_the_colon_that_is_not_in_a_time() {
        let read = |text: &str| text.parse::<Range>().ok().map(|range| (range.from, range.until));
        assert_eq!(read("10:20"), Some((Position::Offset(10), Some(Position::Offset(20)))));
        assert_eq!(read(":-5"), Some((Position::Start, Some(Position::BeforeEnd(5)))));
        assert_eq!(read("10:"), Some((Position::Offset(10), None)));
        assert_eq!(
            read("@1970-01-01T01:00:01+01:00:@1970-01-01T00:00:02Z"),
            Some((Position::Time(1000), Some(Position::Time(2000))))
        );
        assert_eq!([read("20:10"), read("1:2:3"), read("")], [None; 3]);
        assert_eq!(
            [prefix("start:20").ok(), prefix("10:20").ok(), prefix("10:").ok()],
            [Some(Position::Offset(20)), None, None]
        );
    }
}
