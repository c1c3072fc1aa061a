//! Reading committed records in bounded memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use skidway_protocol::batch::{BatchHeader, Record, read_committed};
use skidway_protocol::{Offset, PartitionId};

use crate::state::{Entry, Split, SplitState, deserialize};
use crate::{Changelog, Failure, Fetch, Fetched, Host, Log, OffsetAt, Progress};

const FETCH_BYTES: usize = 1 << 20;
/// Everything that is asked for exists, so a fetch that takes this long is stuck.
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

/// What remains to be read of one partition.
pub(crate) struct Scan {
    pub partition: PartitionId,
    pub unread: Range<Offset>,
}

impl Scan {
    pub async fn of_all(log: &dyn Log, partition: PartitionId) -> Result<Self, Failure> {
        let unread = log.offset(partition, OffsetAt::Start).await?..log.offset(partition, OffsetAt::End).await?;
        Ok(Self { partition, unread })
    }

    /// The next batches, and which of their offsets are new. `None` at the end.
    pub async fn next(&mut self, log: &dyn Log, host: &dyn Host) -> Result<Option<(Fetched, Range<Offset>)>, Failure> {
        let Range { start: offset, end } = self.unread;
        if offset >= end {
            return Ok(None);
        }
        let fetch = log.fetch(Fetch { partition: self.partition, offset, max_bytes: FETCH_BYTES });
        let stuck = || Failure::Transient(format!("a partition is stuck at offset {offset}"));
        let fetched = host.timeout(FETCH_TIMEOUT, fetch).await.ok_or_else(stuck)??;

        let last = skidway_protocol::batch::batches(&fetched.records).map_while(Result::ok).last();
        let last = last.ok_or_else(|| unreadable(format!("there is no batch at offset {offset}")))?;
        self.unread.start = last.header.next_offset().min(end);
        Ok(Some((fetched, offset..self.unread.start)))
    }
}

pub(crate) fn each_record(
    fetched: &Fetched,
    offsets: &Range<Offset>,
    mut apply: impl FnMut(&BatchHeader, &Record<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    for batch in read_committed(&fetched.records, fetched.aborted.iter().copied()) {
        let batch = batch.map_err(unreadable)?;
        if batch.header.next_offset() <= offsets.start || batch.header.base_offset >= offsets.end {
            continue;
        }
        batch.verify_crc().map_err(unreadable)?;
        let mut records = batch.records();
        while let Some(record) = records.next_record().map_err(unreadable)? {
            if offsets.contains(&record.offset) {
                apply(&batch.header, &record)?;
            }
        }
    }
    Ok(())
}

/// What a changelog says of the job as a whole, and of its sources.
#[derive(Default)]
pub(crate) struct Standing {
    pub progress: Option<Progress>,
    pub splits: BTreeMap<Split, SplitState>,
}

impl Standing {
    /// Must follow a fence.
    pub async fn read(log: &dyn Log, host: &dyn Host, changelog: &Changelog) -> Result<Self, Failure> {
        let (mut standing, mut scan) = (Self::default(), Scan::of_all(log, changelog.topic.partition(0)).await?);
        while let Some((fetched, offsets)) = scan.next(log, host).await? {
            each_record(&fetched, &offsets, |_, record| {
                standing.apply(Entry::parse(record.key.unwrap_or_default())?, record.value)
            })?;
        }
        Ok(standing)
    }

    pub fn apply(&mut self, entry: Entry<'_>, value: Option<&[u8]>) -> Result<(), Failure> {
        match (entry, value) {
            (Entry::Progress, value) => self.progress = value.map(deserialize).transpose()?,
            (Entry::Split(split), Some(value)) => drop(self.splits.insert(split, deserialize(value)?)),
            (Entry::Split(split), None) => drop(self.splits.remove(&split)),
            _ => {}
        }
        Ok(())
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Failure {
    Failure::Fatal(format!("a batch cannot be read: {cause}"))
}
