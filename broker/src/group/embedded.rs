//! The subscriptions and assignments that consumers embed in the classic protocol's opaque bytes.
//!
//! These bytes come from clients unchecked. A newer version only appends fields, so it reads as the newest known.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;

use crate::coordinator::wire::{Malformed, Reader, Style, Writer};

pub(super) const PROTOCOL_TYPE: &str = "consumer";

/// Partition indexes under their topic's name.
pub(super) type NamedPartitions = Vec<(Arc<str>, Vec<i32>)>;

pub(super) struct Subscription {
    pub topics: BTreeSet<Arc<str>>,
    /// What a cooperative consumer still holds. An eager one has given up everything before it joins.
    pub owned: NamedPartitions,
    pub rack: Option<Arc<str>>,
}

pub(super) struct Assignment {
    pub partitions: NamedPartitions,
    pub user_data: Bytes,
}

pub(super) fn read_topics(bytes: &[u8]) -> Result<BTreeSet<Arc<str>>, Malformed> {
    Reader::open_fixed(bytes)?.1.array(Reader::string)
}

fn read_partitions(reader: &mut Reader<'_>) -> Result<NamedPartitions, Malformed> {
    reader.array(|topic| Ok((topic.string()?, topic.array(Reader::i32)?)))
}

pub(super) fn read_subscription(bytes: &[u8]) -> Result<Subscription, Malformed> {
    let (version, mut reader) = Reader::open_fixed(bytes)?;
    let topics = reader.array(Reader::string)?;
    let _user_data = reader.bytes()?;
    let owned = if version >= 1 { read_partitions(&mut reader)? } else { Vec::new() };
    let rack = if version >= 3 { reader.i32().and_then(|_generation| reader.nullable_string())? } else { None };
    Ok(Subscription { topics, owned, rack })
}

/// A member that the leader left out has no bytes at all.
pub(super) fn read_assignment(bytes: &[u8]) -> Result<Assignment, Malformed> {
    if bytes.is_empty() {
        return Ok(Assignment { partitions: Vec::new(), user_data: Bytes::new() });
    }
    let (_, mut reader) = Reader::open_fixed(bytes)?;
    Ok(Assignment { partitions: read_partitions(&mut reader)?, user_data: reader.bytes()? })
}

/// Every version has this layout, so the oldest serves every client.
pub(super) fn write_assignment(partitions: &NamedPartitions) -> Bytes {
    let mut writer = Writer::new(0, Style::Fixed);
    writer
        .array(partitions, |writer, (topic, indexes)| writer.string(topic).array(indexes.iter().copied(), Writer::i32));
    writer.null().finish().expect("a topic's name is at most 249 bytes").into()
}
