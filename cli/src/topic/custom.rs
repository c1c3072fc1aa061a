//! `topic produce --custom-partitioner`: a module's partitioner, in a sandbox in this process.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use skidway_guest::{Exported, Layout, Partition, Partitioner};

use crate::client::Client;
use crate::envelope::{Envelope, bytes};
use crate::job::load_module;

/// A module's file, and the name of a partitioner in it.
#[derive(Clone)]
pub struct Named(PathBuf, String);

pub fn named(text: &str) -> Result<Named, &'static str> {
    let (file, name) = text.rsplit_once(':').ok_or("it must be FILE.wasm:NAME")?;
    Ok(Named(file.into(), name.into()))
}

pub struct Custom {
    partitioner: Arc<dyn Partitioner>,
    topic: String,
    partitions: usize,
}

impl Custom {
    /// The partitioner sees the topic as it is now.
    pub fn load(Named(file, name): &Named, client: &mut Client, topic: &str) -> Result<Self> {
        let (program, racks) = (load_module(file)?, client.retry(Client::racks)?);
        let place = |partition: &crate::client::Partition| {
            let rack = partition.leader.and_then(|leader| racks.get(&leader)).map(String::as_str);
            Partition::new(partition.index.cast_unsigned(), partition.leader, rack)
        };
        let placed: Vec<_> = client.topic(topic)?.partitions.iter().map(place).collect();
        let (partitions, layout): (_, Layout) = (placed.len(), Arc::new(move |_| placed.clone()));
        match program.find(name, &layout).with_context(|| format!("cannot use {}", file.display()))? {
            Exported::Partitioner(partitioner) => Ok(Self { partitioner, topic: topic.into(), partitions }),
            Exported::Scalar { .. } => bail!("'{name}' in {} is a SQL function, and no partitioner", file.display()),
        }
    }

    pub fn place<'a>(&self, record: Envelope<'a>) -> Result<Envelope<'a>> {
        let parts = [bytes(&record.key), bytes(&record.value)];
        let chosen = self.partitioner.partition(&self.topic, self.partitions, &[parts])?;
        Ok(Envelope { partition: Some(chosen[0] as i32), ..record })
    }
}
