//! Drives a machine in tests as the shell does, over a log of encoded records and clocks that move when told.

use std::cell::Cell;
use std::sync::Arc;

use skidway_protocol::batch::Outcome;
use skidway_protocol::{LeaderEpoch, Offset, ProducerId, TopicId};
use uuid::Uuid;

use super::machine::{Encoded, Machine, Now, Position, Record, Step, TopicChange};
use crate::metadata::{Image, PartitionState, Topic};

#[derive(Clone)]
enum Entry {
    Record(Encoded, Option<ProducerId>),
    Marker(ProducerId, Outcome),
    Compacted,
}

pub(crate) struct Bench<M> {
    pub machine: M,
    pub now: Now,
    pub image: Image,
    /// While set, appends fail.
    pub is_read_only: bool,
    new_machine: Box<dyn Fn() -> M>,
    log: Vec<Entry>,
    uuids: Cell<u128>,
}

impl<M: Machine> Bench<M> {
    pub fn new(new_machine: impl Fn() -> M + 'static) -> Self {
        let mut bench = Self {
            machine: new_machine(),
            now: Now { monotonic_ms: 0, wall_ms: 1_700_000_000_000 },
            image: Image::default(),
            is_read_only: false,
            new_machine: Box::new(new_machine),
            log: Vec::new(),
            uuids: Cell::new(0),
        };
        bench.fail_over();
        bench
    }

    /// Creates a topic, or grows it. The machine is not told.
    pub fn put_topic(&mut self, name: &str, partitions: usize) -> TopicId {
        let fresh = TopicId(Uuid::from_u128(self.uuids.replace(self.uuids.get() + 1) + 1));
        let id = *self.image.topic_ids.entry(name.into()).or_insert(fresh);
        let state = Arc::new(PartitionState {
            replicas: Vec::new(),
            reassignment: None,
            leader: None,
            leader_epoch: LeaderEpoch(0),
            partition_epoch: 0,
            isr: Vec::new(),
            min_isr: 1,
            elr: Vec::new(),
            last_known_elr: Vec::new(),
        });
        let topic = Topic { id, name: name.into(), configs: Arc::default(), partitions: vec![state; partitions] };
        self.image.topics.insert(id, Arc::new(topic));
        id
    }

    /// The machine is not told.
    pub fn delete_topic(&mut self, name: &str) {
        let id = self.image.topic_ids.remove(name).unwrap();
        self.image.topics.remove(&id);
    }

    pub fn announce_topics(&mut self) {
        self.machine.topics_changed(TopicChange::SomeDeleted, self.now);
        self.advance(0);
    }

    pub fn step<T>(&mut self, decide: impl FnOnce(&mut M, &mut Step<'_, M::Record>) -> T) -> T {
        self.step_in(None, decide)
    }

    pub fn step_in<T>(
        &mut self,
        transaction: Option<ProducerId>,
        decide: impl FnOnce(&mut M, &mut Step<'_, M::Record>) -> T,
    ) -> T {
        let uuid = || Uuid::from_u128(self.uuids.replace(self.uuids.get() + 1) + 1);
        let mut step = Step { now: self.now, image: &self.image, uuid: &uuid, records: Vec::new() };
        let reply = decide(&mut self.machine, &mut step);
        let records = step.records;
        for record in records.into_iter().filter(|_| !self.is_read_only).collect::<Vec<_>>() {
            self.append(Entry::Record(record.encode().unwrap(), transaction));
        }
        reply
    }

    pub fn mark(&mut self, producer: ProducerId, outcome: Outcome) {
        self.append(Entry::Marker(producer, outcome));
    }

    fn append(&mut self, entry: Entry) {
        self.log.push(entry);
        self.replay(self.log.len() - 1);
    }

    fn replay(&mut self, index: usize) {
        match self.log[index].clone() {
            Entry::Record(Encoded { key, value }, transaction) => {
                let record = M::Record::decode(&key, value.as_deref()).unwrap().unwrap();
                assert_eq!(record.encode().unwrap(), Encoded { key, value });
                self.machine.replay(record, Position { offset: Offset(index as i64), transaction }, self.now);
            }
            Entry::Marker(producer, outcome) => self.machine.replay_marker(producer, outcome),
            Entry::Compacted => {}
        }
    }

    /// Lets time pass, stopping at each deadline on the way.
    pub fn advance(&mut self, duration_ms: u64) {
        let until_ms = self.now.monotonic_ms + duration_ms;
        for _ in 0..100_000 {
            let due_ms = self.machine.next_deadline().filter(|due_ms| *due_ms <= until_ms);
            let passed_ms = due_ms.unwrap_or(until_ms).saturating_sub(self.now.monotonic_ms);
            self.now.monotonic_ms += passed_ms;
            self.now.wall_ms += passed_ms as i64;
            if due_ms.is_none() {
                return;
            }
            self.step(M::handle_deadline);
        }
        panic!("a deadline stays due however often it is handled");
    }

    /// A new machine loads the log.
    pub fn fail_over(&mut self) {
        self.machine = (self.new_machine)();
        (0..self.log.len()).for_each(|index| self.replay(index));
        self.machine.activate(self.now);
    }

    /// Keeps each key's last record. The log must hold no aborted or open transaction.
    pub fn compact(&mut self) {
        let mut seen = std::collections::BTreeSet::new();
        for entry in self.log.iter_mut().rev() {
            if matches!(entry, Entry::Record(record, _) if !seen.insert(record.key.clone())) {
                *entry = Entry::Compacted;
            }
        }
    }

    pub fn log_length(&self) -> usize {
        self.log.len()
    }

    /// How many keys would outlive compaction.
    pub fn live_keys(&mut self) -> usize {
        self.compact();
        self.log.iter().filter(|entry| matches!(entry, Entry::Record(record, _) if record.value.is_some())).count()
    }
}
