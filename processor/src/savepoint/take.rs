//! Copying one epoch out of a changelog that is being written and compacted.
//!
//! Every epoch writes partition 0, and is known in the others by its producer and that producer's epoch. A round
//! reads partition 0 to the end of a transaction, and the others up to the first batch of a later one. That is one
//! epoch exactly, unless the round met another producer, whose place in time it cannot tell, or a gap, where
//! compaction may have removed a value for the sake of a later epoch's. Then a further round reads on to a newer epoch.

use skidway_plan::StateName;
use skidway_protocol::batch::{BatchHeader, batches, read_committed};
use skidway_protocol::{Offset, ProducerEpoch, ProducerId};

use super::{Framer, Summary};
use crate::maintenance::scan::{Scan, each_record};
use crate::state::{Entry, damaged, deserialize};
use crate::{Changelog, Failure, Host, Log, OffsetAt, Pending, Progress};

const MAX_ROUNDS: usize = 20;

/// Takes the file's next bytes.
pub type Outlet<'a> = dyn Fn(Vec<u8>) -> Pending<'static, ()> + Sync + 'a;

/// Writes the entries of one epoch that is no older than the call, but for those of `omitted`.
pub async fn take(
    log: &dyn Log,
    host: &dyn Host,
    changelog: &Changelog,
    omitted: &[StateName],
    (framer, send): (&mut Framer, &Outlet<'_>),
) -> Result<Summary, Failure> {
    let (started_ms, mut cursors) = (log.now_ms(), Vec::new());
    for index in 0..changelog.topic.partitions {
        let start = log.offset(changelog.topic.partition(index), OffsetAt::Start).await?;
        cursors.push(Cursor { index, start, next: start, values: 0 });
    }
    let writer = (ProducerId::NONE, ProducerEpoch::NONE);
    let mut copier = Copier { log, host, changelog, omitted, framer, send, writer, progress: None, is_exact: false };
    for _ in 0..MAX_ROUNDS {
        copier.is_exact = true;
        for cursor in &mut cursors {
            copier.read_on(cursor).await?;
        }
        if copier.is_exact {
            break;
        }
    }
    let was_slow = log.now_ms() - started_ms >= Changelog::TOMBSTONE_RETENTION_MS / 2;
    if !copier.is_exact || was_slow && !copier.still_holds(&cursors).await? {
        return Err(Failure::Transient("the changelog was compacted while it was being read; try again".into()));
    }
    match copier.progress {
        None => Err(Failure::Fatal("the job has committed nothing yet".into())),
        Some(Progress { finished: true, .. }) => Err(Failure::Fatal("the job has finished meanwhile".into())),
        Some(Progress { epochs, counters, .. }) => Ok(Summary { epoch: epochs, counters }),
    }
}

struct Cursor {
    index: i32,
    start: Offset,
    next: Offset,
    /// How many records that are not tombstones lie between the two.
    values: u64,
}

struct Copier<'a> {
    log: &'a dyn Log,
    host: &'a dyn Host,
    changelog: &'a Changelog,
    omitted: &'a [StateName],
    framer: &'a mut Framer,
    send: &'a Outlet<'a>,
    /// Of the last epoch that has been read in partition 0.
    writer: (ProducerId, ProducerEpoch),
    progress: Option<Progress>,
    is_exact: bool,
}

impl Copier<'_> {
    async fn read_on(&mut self, cursor: &mut Cursor) -> Result<(), Failure> {
        let partition = self.changelog.topic.partition(cursor.index);
        let end = self.log.offset(partition, OffsetAt::End).await?;
        let mut scan = Scan { partition, unread: cursor.next..Offset::MAX };
        let mut is_done = cursor.next >= end;
        while !is_done && let Some((fetched, _)) = scan.next(self.log, self.host).await? {
            let committed = read_committed(&fetched.records, fetched.aborted.iter().copied());
            let committed: Vec<_> = committed.map_while(Result::ok).map(|batch| batch.header.base_offset).collect();
            let from = cursor.next;
            for batch in batches(&fetched.records) {
                let header = batch.map_err(damaged)?.header;
                self.is_exact &= header.base_offset == cursor.next && header.record_count > header.last_offset_delta;
                is_done = committed.binary_search(&header.base_offset).is_ok() && !self.admits(cursor.index, &header);
                if !is_done {
                    cursor.next = header.next_offset();
                    let in_transaction = header.is_transactional() && !header.is_control();
                    is_done = cursor.next >= end && !(cursor.index == 0 && in_transaction);
                }
                if is_done {
                    break;
                }
            }
            each_record(&fetched, &(from..cursor.next), |_, record| {
                cursor.values += u64::from(record.value.is_some());
                self.copy(record.key.unwrap_or_default(), record.value)
            })?;
            (self.send)(self.framer.drain()).await?;
        }
        Ok(())
    }

    /// Whether a committed batch belongs in the savepoint.
    fn admits(&mut self, partition: i32, header: &BatchHeader) -> bool {
        if partition == 0 {
            self.writer = (header.producer_id, header.producer_epoch);
        }
        let (producer, epoch) = self.writer;
        self.is_exact &= header.producer_id == producer;
        header.producer_id != producer || header.producer_epoch <= epoch
    }

    fn copy(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Failure> {
        match Entry::parse(key)? {
            Entry::Progress => self.progress = value.map(deserialize).transpose()?,
            Entry::Mark(_) => {}
            entry if entry.is_of(self.omitted) => {}
            _ => self.framer.entry(key, value),
        }
        Ok(())
    }

    /// A slow reader can copy a value and then miss its tombstone. The value is gone by then too, which this notices.
    async fn still_holds(&self, cursors: &[Cursor]) -> Result<bool, Failure> {
        for cursor in cursors {
            let partition = self.changelog.topic.partition(cursor.index);
            let (mut scan, mut values) = (Scan { partition, unread: cursor.start..cursor.next }, 0);
            while let Some((fetched, offsets)) = scan.next(self.log, self.host).await? {
                each_record(&fetched, &offsets, |_, record| {
                    values += u64::from(record.value.is_some());
                    Ok(())
                })?;
            }
            if values != cursor.values {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
