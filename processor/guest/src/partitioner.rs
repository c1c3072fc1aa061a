//! A module's partitioner.

use std::sync::Arc;

use skidway_plan::{GuestError, KeyAndValue, Partitioner};
use skidway_sdk::Partition;
use skidway_sdk::interface::{Reader, Writer, request};

use crate::Program;
use crate::code::{Pool, malformed};

/// Says where a topic's partitions are now. It is asked for each batch.
pub type Layout = Arc<dyn Fn(&str) -> Vec<Partition> + Send + Sync>;

struct Custom {
    pool: Pool,
    index: u32,
    layout: Layout,
}

pub(crate) fn new(program: &Program, index: u32, layout: &Layout) -> Arc<dyn Partitioner> {
    Arc::new(Custom { pool: Pool::new(&program.code), index, layout: layout.clone() })
}

impl Partitioner for Custom {
    fn partition(&self, topic: &str, partitions: usize, records: &[KeyAndValue<'_>]) -> Result<Vec<usize>, GuestError> {
        let (mut request, layout) = (Vec::new(), (self.layout)(topic));
        Writer(&mut request).u8(request::PARTITION).u32(self.index).bytes(topic.as_bytes()).u32(partitions as u32);
        for partition in (0..partitions).map(|index| layout.get(index)) {
            let leader = partition.and_then(|partition| partition.leader).unwrap_or(-1);
            let rack = partition.and_then(|partition| partition.rack.as_deref());
            Writer(&mut request).u32(leader.cast_unsigned()).optional(rack.map(str::as_bytes));
        }
        for [key, value] in records {
            Writer(&mut request).optional(*key).optional(*value);
        }
        let reply = self.pool.call(&request).map_err(|error| GuestError(format!("the partitioner: {error}")))?;
        let mut reply = Reader(&reply);
        let chosen = records.iter().map(|_| match reply.u32().map_err(malformed)? as usize {
            index if index < partitions => Ok(index),
            index => Err(GuestError(format!(
                "the partitioner chose partition {index} of topic {topic}, whose last is {}",
                partitions - 1
            ))),
        });
        chosen.collect()
    }
}

impl std::fmt::Debug for Custom {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "partitioner {}", self.index)
    }
}
