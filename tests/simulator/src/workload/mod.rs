//! Clients that write and read throughout a run, and note what they were told.

mod transactions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use skidway_protocol::batch::{BatchBuilder, read_committed};
use skidway_protocol::{Codec, ErrorCode, Isolation, Offset};

pub(crate) use transactions::committed_offset;

use crate::audit::{Row, rows_of};
use crate::client::Client;
use crate::cluster::START_OF_TIME_MS;

/// Two partitions that keep everything.
pub(crate) const EVENTS: &str = "events";
/// One compacted partition, in which tombstones and markers expire quickly.
pub(crate) const TABLE: &str = "table";
pub(crate) const PARTITIONS: [(&str, i32); 3] = [(EVENTS, 0), (EVENTS, 1), (TABLE, 0)];

#[derive(Clone)]
pub(crate) struct Workload {
    pub client: Client,
    pub notes: Arc<Mutex<Notes>>,
    ending: Arc<AtomicBool>,
}

#[derive(Default)]
pub(crate) struct Notes {
    /// What idempotent producers were told is committed, for each of [`PARTITIONS`].
    pub acknowledged: [Vec<Row>; 3],
    /// What a `read_committed` consumer of the first partition was given.
    pub consumed: Vec<Row>,
    /// By transactional id and number: whether it committed, if its producer found out.
    pub transactions: BTreeMap<(&'static str, i64), Option<bool>>,
}

impl Workload {
    pub fn new(client: Client) -> Self {
        Self { client, notes: Arc::default(), ending: Arc::default() }
    }

    /// Each client then completes one more write, which shows that the cluster has healed, and ends.
    pub fn wind_down(&self) {
        self.ending.store(true, Ordering::Relaxed);
    }

    fn is_ending(&self) -> bool {
        self.ending.load(Ordering::Relaxed)
    }

    async fn think(&self) {
        let world = &self.client.cluster.world;
        world.sleep(world.random(..350)).await;
    }

    /// Retries each batch until it is acknowledged. To the table it writes a few keys, and tombstones.
    pub async fn produce(self, target: usize) {
        let (client, partition) = (&self.client, PARTITIONS[target]);
        let world = &client.cluster.world;
        let (mut producer, mut sequence) = (client.new_producer().await, 0);
        let mut leader = client.leader(partition.0, partition.1).await;
        for number in 0.. {
            let is_last = self.is_ending();
            let row = |part| {
                let key = (partition.0 == TABLE).then(|| format!("key{}", world.random(..12)));
                Row {
                    offset: Offset(part),
                    value: (key.is_none() || world.chance(0.6)).then(|| format!("plain {number} {part}")),
                    key,
                }
            };
            let rows: Vec<_> = (0..world.random(1..4) as i64).map(row).collect();
            let mut batch = BatchBuilder::new(Codec::None).producer(producer.0, producer.1, sequence);
            rows.iter().for_each(|row| {
                batch.push(
                    START_OF_TIME_MS,
                    row.key.as_deref().map(str::as_bytes),
                    row.value.as_deref().map(str::as_bytes),
                )
            });
            let batch = batch.finish();
            let outcome = loop {
                match client.produce(leader, 11, partition, None, &batch).await {
                    Err(error) if error.is_retriable() => client.back_off().await,
                    // A deposed leader that is also a deposed controller cannot know better for a moment.
                    Err(ErrorCode::OutOfOrderSequenceNumber | ErrorCode::UnknownProducerId)
                        if client.cluster.state(partition.0, partition.1).leader != Some(leader) => {}
                    outcome => break outcome,
                }
                leader = client.leader(partition.0, partition.1).await;
            };
            match outcome {
                Ok(base) => {
                    sequence += rows.len() as i32;
                    self.notes.lock().acknowledged[target]
                        .extend(rows.into_iter().map(|row| Row { offset: base + row.offset.0, ..row }));
                    if is_last {
                        return;
                    }
                }
                Err(ErrorCode::OutOfOrderSequenceNumber | ErrorCode::UnknownProducerId)
                    if !client.cluster.spec.keeps_committed_records =>
                {
                    (producer, sequence) = (client.new_producer().await, 0);
                }
                Err(error) => {
                    panic!("an idempotent producer of {partition:?} got {error:?}\n{}", client.cluster.describe())
                }
            }
            self.think().await;
        }
    }

    pub async fn consume(self) {
        let (client, partition) = (&self.client, PARTITIONS[0]);
        let (mut offset, mut leader) = (Offset::ZERO, client.leader(partition.0, partition.1).await);
        while !self.is_ending() {
            match client.fetch(leader, partition, offset, Isolation::ReadCommitted).await {
                Ok((bytes, aborted)) => {
                    let mut batches = read_committed(&bytes, aborted);
                    self.notes
                        .lock()
                        .consumed
                        .extend(batches.by_ref().flat_map(|batch| rows_of(&batch.expect("a whole batch"))));
                    offset = batches.next_offset().unwrap_or(offset);
                    self.think().await;
                }
                Err(_) => {
                    client.back_off().await;
                    leader = client.leader(partition.0, partition.1).await;
                }
            }
        }
    }
}
