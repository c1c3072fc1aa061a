//! Choosing a record's partition.

use crate::interface::{Malformed, Reader, Writer};

pub(crate) type Choose = Box<dyn FnMut(&Outgoing<'_>, &[Partition]) -> u32 + Send>;

/// A record that is about to be written.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outgoing<'a> {
    pub topic: &'a str,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

impl<'a> Outgoing<'a> {
    pub fn new(topic: &'a str, key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Self {
        Self { topic, key, value }
    }
}

/// One of a topic's partitions, as the cluster has it now. A partitioner gets all of them, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partition {
    pub index: u32,
    /// The id of its leader's node, if it has a leader.
    pub leader: Option<i32>,
    /// That node's `broker.rack`.
    pub rack: Option<String>,
}

impl Partition {
    pub fn new(index: u32, leader: Option<i32>, rack: Option<&str>) -> Self {
        Self { index, leader, rack: rack.map(String::from) }
    }
}

pub(crate) fn answer(choose: &mut Choose, mut fields: Reader<'_>, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let (topic, mut partitions) = (fields.text()?, Vec::new());
    for index in 0..fields.u32()? {
        let leader = i32::try_from(fields.u32()?).ok();
        let rack = fields.optional()?.map(|rack| String::from_utf8_lossy(rack).into_owned());
        partitions.push(Partition { index, leader, rack });
    }
    while !fields.is_empty() {
        let record = Outgoing { topic, key: fields.optional()?, value: fields.optional()? };
        Writer(out).u32(choose(&record, &partitions));
    }
    Ok(())
}
