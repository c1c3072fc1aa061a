//! A log as a plain list of batches, driven beside a real one and compared with it.

use std::collections::BTreeMap;

use fastrand::Rng;
use skidway_protocol::batch::{Batch, BatchBuilder, BatchHeader, Outcome, ValidBatch, batches};
use skidway_protocol::{Codec, Offset, ProducerEpoch, ProducerId};
use skidway_storage::{AppendError, Log};

use crate::batches::{Row, all_bytes, committed_rows, marker, rows_of, stamped, table};
use crate::fixture::Replica;

#[derive(Clone)]
struct Entry {
    header: BatchHeader,
    bytes: Vec<u8>,
    rows: Vec<Row>,
    outcome: Option<Outcome>,
}

/// A producer's epoch, last sequence and open transaction.
type Producer = (i16, i32, Option<i64>);

#[derive(Clone)]
pub struct Model {
    entries: Vec<Entry>,
    /// The log must outlive any crash up to here.
    pub flushed: Offset,
    /// Nothing below this is ever truncated.
    pub committed: Offset,
    /// After a crash, the start must lie between these.
    starts: (Offset, Offset),
    /// Never used twice, so that a record that should be gone cannot pass for a later one.
    next_value: u64,
}

impl Model {
    pub fn new() -> Self {
        let zero = Offset::ZERO;
        Self { entries: Vec::new(), flushed: zero, committed: zero, starts: (zero, zero), next_value: 0 }
    }

    pub fn end(&self) -> Offset {
        self.entries.last().map_or(Offset::ZERO, |entry| entry.header.next_offset())
    }

    /// A batch that the log must accept: plain, idempotent, transactional or a marker.
    fn next_batch(&mut self, random: &mut Rng) -> ValidBatch {
        let id = random.i64(-1..4);
        let (mut epoch, last_sequence, open) = self.producers(Offset::MAX).get(&id).copied().unwrap_or((0, -1, None));
        if open.is_some() && random.bool() {
            return marker(id, epoch + random.i16(0..2), if random.bool() { Outcome::Commit } else { Outcome::Abort });
        }
        let mut sequence = last_sequence + 1;
        if open.is_none() && random.u8(..10) == 0 {
            (epoch, sequence) = (epoch + 1, 0);
        }
        let builder = BatchBuilder::new(if random.u8(..8) == 0 { Codec::Snappy } else { Codec::None });
        let mut builder = match id {
            -1 => builder,
            0 | 1 => builder.producer(ProducerId(id), ProducerEpoch(epoch), sequence),
            _ => builder.transactional(ProducerId(id), ProducerEpoch(epoch), sequence),
        };
        for _ in 0..random.u8(1..4) {
            self.next_value += 1;
            let value = format!("{:1$}", self.next_value, if random.u8(..10) == 0 { 400 } else { 0 });
            let timestamp = self.next_value as i64 * 5 + random.i64(0..40);
            builder.push(timestamp, Some(&[random.u8(b'a'..b'g')]), (random.u8(..5) > 0).then_some(value.as_bytes()));
        }
        builder.finish()
    }

    /// Appends as a leader, or several batches as a follower. The model keeps what a failed append may have left.
    pub fn append(&mut self, replica: &mut Replica, random: &mut Rng) -> Result<(), AppendError> {
        let (as_leader, mut fetched) = (random.bool(), Vec::new());
        for _ in 0..random.u8(1..4) {
            let (batch, base) = (self.next_batch(random), self.end());
            let bytes = stamped(&batch, base.0, replica.epoch.0);
            let parsed = Batch::parse(&bytes).unwrap();
            let outcome = parsed.marker().unwrap().map(|marker| marker.outcome);
            self.entries.push(Entry { header: parsed.header, rows: rows_of(&parsed), outcome, bytes: bytes.clone() });
            if as_leader {
                return replica
                    .try_append(&batch)
                    .map(|appended| assert_eq!((appended.base_offset, appended.duplicate), (base, false)));
            }
            fetched.extend(bytes);
        }
        replica.log.append_as_follower(&fetched, replica.now_ms)
    }

    /// Forgets the batches that reach `offset`.
    pub fn truncate(&mut self, offset: Offset) {
        self.entries.retain(|entry| entry.header.last_offset() < offset);
        let end = self.end();
        for offset in [&mut self.flushed, &mut self.committed, &mut self.starts.0, &mut self.starts.1] {
            *offset = end.min(*offset);
        }
    }

    /// A truncation is about to begin. If it is interrupted, any of what it removes may remain.
    pub fn allow_truncation(&mut self, offset: Offset) {
        let boundary = self.boundary_below(offset);
        self.flushed = self.flushed.min(boundary);
        self.starts.0 = self.starts.0.min(boundary);
    }

    pub fn boundary_below(&self, offset: Offset) -> Offset {
        self.entries.iter().map(|entry| entry.header.next_offset()).rfind(|end| *end <= offset).unwrap_or(Offset::ZERO)
    }

    /// Takes the log's word for what it has promised.
    pub fn note_promises(&mut self, log: &Log) {
        if !log.is_fenced() {
            self.flushed = self.flushed.max(log.flushed_offset());
        }
        self.committed = self.committed.max(log.high_watermark());
        self.starts = (self.starts.0.max(log.flushed_start_offset()), self.starts.1.max(log.start_offset()));
    }

    /// Checks that a reopened log kept its promises, and forgets what it was free to lose.
    pub fn check_recovered(&mut self, log: &Log) {
        let (start, end) = (log.start_offset(), log.end_offset());
        assert!(end >= self.flushed, "the log ends at {end}, but was flushed to {}", self.flushed);
        assert!(self.starts.0 <= start && start <= self.starts.1, "start {start} is outside {:?}", self.starts);
        assert!(log.high_watermark() <= self.committed);
        self.truncate(end);
        self.check(log);
    }

    fn producers(&self, upto: Offset) -> BTreeMap<i64, Producer> {
        let mut producers = BTreeMap::new();
        for header in self
            .entries
            .iter()
            .map(|entry| &entry.header)
            .filter(|header| header.has_producer_id() && header.base_offset < upto)
        {
            let (epoch, sequence, open) = producers.entry(header.producer_id.0).or_insert((0, -1, None));
            if *epoch != header.producer_epoch.0 {
                (*epoch, *sequence) = (header.producer_epoch.0, -1);
            }
            if header.is_control() {
                *open = None;
            } else {
                *sequence = header.last_sequence();
                *open = open.or(header.is_transactional().then_some(header.base_offset.0));
            }
        }
        producers
    }

    fn committed_rows(&self, start: Offset, upto: Offset) -> Vec<Row> {
        let mut rows = Vec::new();
        for (at, entry) in self.entries.iter().enumerate().filter(|(_, entry)| entry.header.last_offset() < upto) {
            let mut own =
                self.entries[at..].iter().filter(|later| later.header.producer_id == entry.header.producer_id);
            let is_aborted =
                entry.header.is_transactional() && own.find_map(|later| later.outcome) == Some(Outcome::Abort);
            if !entry.header.is_control() && !is_aborted {
                rows.extend(entry.rows.iter().filter(|row| row.offset >= start.0).cloned());
            }
        }
        rows
    }

    pub fn check(&self, log: &Log) {
        let (start, end) = (log.start_offset(), log.end_offset());
        assert_eq!(end, self.end());
        let offsets = [start, log.last_stable_offset(), log.high_watermark(), end];
        assert!(offsets.is_sorted() && log.flushed_offset() <= end, "{offsets:?}");

        let producers = self.producers(end);
        let found =
            log.producers().map(|p| (p.id.0, (p.epoch.0, p.last_sequence, p.transaction_start.map(|offset| offset.0))));
        assert_eq!(found.collect::<BTreeMap<_, _>>(), producers);
        let stable_below = |upto| {
            self.producers(upto).values().filter_map(|producer| producer.2).min().map_or(upto, Offset).max(start)
        };
        assert_eq!(log.last_stable_offset(), stable_below(log.high_watermark()));
        let stable = stable_below(end);

        let visible: Vec<_> = self.entries.iter().filter(|entry| entry.header.last_offset() >= start).collect();
        for entry in &visible {
            assert_eq!(log.epoch_at(entry.header.last_offset()), Some(entry.header.leader_epoch));
        }
        let (bytes, rows, expected) = (all_bytes(log), committed_rows(log, stable), self.committed_rows(start, stable));
        if log.settings().cleanup_policy.compact {
            let last = batches(&bytes).last().map_or(start, |batch| batch.unwrap().header.next_offset());
            assert_eq!(last, end, "a reader must be able to reach the end");
            let mut originals = expected.iter();
            assert!(
                rows.iter().all(|row| originals.any(|original| original == row)),
                "{rows:?} are not among {expected:?}"
            );
            assert_eq!(table(rows), table(expected));
        } else {
            assert!(bytes.iter().eq(visible.iter().flat_map(|entry| &entry.bytes)), "the log's bytes differ");
            assert_eq!(rows, expected);
        }
        let mut from = start;
        while let Some(scrub) = log.plan_scrub(from).unwrap() {
            from = scrub.run().unwrap();
        }
    }

    /// Compares a random read and random lookups with a plain search of the log's bytes.
    pub fn check_searches(log: &Log, random: &mut Rng) {
        let bytes = all_bytes(log);
        let stored: Vec<_> = batches(&bytes).map(Result::unwrap).collect();
        let mut offset = || Offset(random.i64(log.start_offset().0..=log.end_offset().0));
        let (from, upto, max_bytes) = (offset(), offset(), random.usize(..600));
        let mut wanted =
            stored.iter().filter(|batch| from < upto && (from..upto).contains(&batch.header.last_offset()));
        match log.read(from, upto, max_bytes, true).unwrap() {
            None => assert!(wanted.next().is_none()),
            Some(slice) => {
                let read = slice.read_to_bytes().unwrap();
                assert!(batches(&read).all(|batch| Some(batch.unwrap().bytes()) == wanted.next().map(Batch::bytes)));
                assert!(batches(&read).count() == 1 || (1..=max_bytes).contains(&read.len()));
                assert!(batches(&read).all(|batch| batch.unwrap().header.last_offset() < slice.next_offset));
                assert!(wanted.next().is_none_or(|next| next.header.base_offset >= slice.next_offset));
            }
        }
        let rows = stored.iter().flat_map(rows_of).filter(|row| (log.start_offset().0..upto.0).contains(&row.offset));
        let rows: Vec<_> = rows.map(|row| (row.offset, row.timestamp)).collect();
        let latest = rows.iter().map(|row| row.1).max();
        let first_at = |timestamp| rows.iter().copied().find(|row| row.1 >= timestamp);
        let timestamp = random.i64(0..=latest.unwrap_or(0) + 5);
        let found = log.offset_for_timestamp(timestamp, upto).unwrap().run().unwrap();
        assert_eq!(found.map(|found| (found.offset.0, found.timestamp)), first_at(timestamp));
        let found = log.offset_of_max_timestamp(upto).unwrap().run().unwrap();
        assert_eq!(found.map(|found| (found.offset.0, found.timestamp)), latest.and_then(first_at));
    }
}
