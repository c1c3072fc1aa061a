//! Places in a topic: the positions that the commands take, and the cursors that continue a listing.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use skidway_broker::{Broker, OffsetQuery, Refusal};
use skidway_protocol::{Isolation, PartitionId};

use crate::observe::Marks;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Position {
    Start,
    End,
    Offset(i64),
    BeforeEnd(i64),
    /// The first record at or after this time, or the end if there is none.
    Time(i64),
}

pub(crate) enum Start {
    At(Position),
    /// An offset for each partition. One that it lacks has been added since, and starts at its start.
    Cursor(BTreeMap<i32, i64>),
}

impl FromStr for Position {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time =
            |time: &str| time.parse().ok().or_else(|| Some(time.parse::<jiff::Timestamp>().ok()?.as_millisecond()));
        let position = match (text, text.parse::<i64>()) {
            ("start", _) => Some(Self::Start),
            ("end", _) => Some(Self::End),
            (_, Ok(number)) if text.starts_with('-') => Some(Self::BeforeEnd(number.saturating_neg())),
            (_, Ok(offset)) => Some(Self::Offset(offset)),
            _ => text.strip_prefix('@').and_then(time).map(|time_ms| Self::Time(time_ms.max(0))),
        };
        position.ok_or_else(|| {
            format!(
                "{text:?} is no position: give start, end, 42, -10, @2026-01-02T03:04:05Z, or @ and epoch milliseconds"
            )
        })
    }
}

impl Position {
    /// The end is the last stable offset, so that no transaction is entered half way. A number is not checked.
    pub async fn resolve(self, broker: &Arc<Broker>, id: PartitionId, marks: Marks) -> Result<i64, Refusal> {
        Ok(match self {
            Self::Start => marks.start,
            Self::End => marks.last_stable,
            Self::Offset(offset) => offset,
            Self::BeforeEnd(distance) => marks.last_stable.saturating_sub(distance).max(marks.start),
            Self::Time(time_ms) => {
                let found = broker.find_offset(id, OffsetQuery::Timestamp(time_ms), Isolation::ReadCommitted).await?;
                found.map_or(marks.last_stable, |offset| offset.0)
            }
        })
    }
}

impl Start {
    pub fn from_cursor(text: &str) -> Result<Self, String> {
        let place = |place: &str| {
            let (partition, offset) = place.split_once(':')?;
            Some((partition.parse().ok()?, offset.parse().ok()?))
        };
        let places = text.split_terminator(',').map(place).collect::<Option<_>>();
        places.map(Self::Cursor).ok_or_else(|| "the cursor is not one that this API gave".to_owned())
    }
}

pub(super) fn cursor(places: &BTreeMap<i32, i64>) -> String {
    Vec::from_iter(places.iter().map(|(partition, offset)| format!("{partition}:{offset}"))).join(",")
}
