//! A source task's input: which calls to the log it has outstanding, and what has come back.
//!
//! Each split has one fetch outstanding. They are read in the order in which they complete, but for those of splits
//! that alignment holds back, and those that the [`Pace`] favours.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use skidway_protocol::batch::batches;
use skidway_protocol::{LeaderEpoch, Offset, PartitionId};

use super::crew::Crew;
use super::layout::TaskId;
use super::message::Report;
use super::pace::Pace;
use crate::operator::Output;
use crate::rows::Watermark;
use crate::source::SourceReader;
use crate::{Failure, Fetch, Fetched, Log, OffsetAt, Pending, Position};

/// What a source task may have fetched and not yet read, shared among its splits within these bounds. A round of
/// all splits should be short: the watermark trails by a round, and keeps that much more state open.
const PREFETCH_BYTES: usize = 4 << 20;
const MIN_FETCH_BYTES: usize = 16 << 10;
const MAX_FETCH_BYTES: usize = 1 << 20;

/// Each is for the split at an index.
pub(super) enum Call {
    Fetch(usize, Fetch, Position),
    End(usize, PartitionId),
}

pub(super) enum Reply {
    Fetched(usize, Fetched),
    End(usize, Offset),
}

pub(super) struct Feed {
    pub reader: SourceReader,
    pub calls: Vec<Call>,
    unread: VecDeque<(usize, Fetched)>,
    ends: Vec<(usize, Offset)>,
    /// As the coordinator knows it.
    is_lagging: bool,
    /// As the alignment group knows it.
    least: Option<Watermark>,
    pace: Option<Pace>,
    /// As the source's other tasks know it.
    position: Watermark,
}

impl Feed {
    pub fn new(reader: SourceReader, pace: Option<Pace>) -> Self {
        let (calls, unread, ends) = Default::default();
        let mut feed =
            Self { reader, calls, unread, ends, is_lagging: false, least: None, pace, position: Watermark::END };
        (0..feed.reader.splits()).for_each(|index| feed.fetch(index));
        feed
    }

    pub fn handle_reply(&mut self, reply: Reply) {
        match reply {
            Reply::Fetched(index, fetched) => self.unread.push_back((index, fetched)),
            Reply::End(index, end) => self.ends.push((index, end)),
        }
    }

    /// Reads one fetch if the epoch has room, and does what the time asks for. Says whether there was anything to do.
    /// The task has passed this many `barriers`.
    pub fn step(&mut self, crew: &Crew, barriers: u64, out: &mut Output<'_>) -> Result<bool, Failure> {
        let mut has_worked = !self.ends.is_empty() || self.reader.deadline().is_some_and(|at| at <= out.effects.now);
        if let Some((index, fetched)) = self.take_unread(crew, out.effects.now) {
            let (bytes, began) = (fetched.records.len(), out.effects.now);
            self.reader.read(index, fetched, &|| crew.barriers() > barriers, out)?;
            self.fetch(index);
            if let Some(pace) = &mut self.pace {
                let slowest = if self.reader.is_lagging() { crew.slowest(pace.source) } else { Watermark::END };
                pace.handle_read(bytes, self.reader.emitted, slowest, [began, crew.host().now()]);
            }
            has_worked = true;
        }
        for (index, end) in self.ends.drain(..) {
            self.reader.handle_end(index, end, out)?;
        }
        let silent = self.reader.handle_time(out)?;
        self.calls.extend(silent.into_iter().map(|(index, partition)| Call::End(index, partition)));
        Ok(has_worked)
    }

    /// When [`Self::step`] next has something to do, if no reply comes.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.reader.deadline().into_iter().chain(self.rests_until(now)).min()
    }

    /// Tells the coordinator, the alignment group and the source's other tasks what has changed for them.
    pub fn publish(&mut self, crew: &Crew, task: TaskId) {
        if self.is_lagging != self.reader.is_lagging() {
            self.is_lagging = !self.is_lagging;
            crew.report(Report::Lag(self.is_lagging));
        }
        if let Some((group, least)) = self.reader.alignment()
            && self.least.replace(least) != Some(least)
        {
            crew.align(group, task, least);
        }
        if let Some(pace) = &self.pace
            && self.position != pace.position(self.is_lagging)
        {
            self.position = pace.position(self.is_lagging);
            crew.pace(pace.source, task, self.position);
        }
    }

    fn rests_until(&self, now: Instant) -> Option<Instant> {
        self.pace.as_ref()?.rests_until(now)
    }

    fn take_unread(&mut self, crew: &Crew, now: Instant) -> Option<(usize, Fetched)> {
        if self.reader.is_full() || self.rests_until(now).is_some() {
            return None;
        }
        let splits = self.unread.iter().map(|(index, _)| *index);
        // Alignment holds back the split that is furthest behind only if it holds back all.
        let first = self.reader.first_aligned(splits.clone(), |group| crew.least_aligned(group))?;
        let favours_laggard = self.pace.as_ref().is_some_and(Pace::favours_laggard);
        self.unread.remove(if favours_laggard { self.reader.furthest_behind(splits)? } else { first })
    }

    fn fetch(&mut self, index: usize) {
        if let Some((partition, position)) = self.reader.next_read(index) {
            let max_bytes = (PREFETCH_BYTES / self.reader.splits()).clamp(MIN_FETCH_BYTES, MAX_FETCH_BYTES);
            self.calls.push(Call::Fetch(index, Fetch { partition, offset: position.offset, max_bytes }, position));
        }
    }
}

impl Call {
    pub fn make(self, log: Arc<dyn Log>) -> Pending<'static, Reply> {
        match self {
            Self::End(index, partition) => {
                Box::pin(async move { Ok(Reply::End(index, log.offset(partition, OffsetAt::End).await?)) })
            }
            Self::Fetch(index, fetch, position) => {
                let fetching = log.fetch(fetch);
                Box::pin(async move {
                    let fetched = fetching.await?;
                    check_continuity(&*log, fetch.partition, position, &fetched).await?;
                    Ok(Reply::Fetched(index, fetched))
                })
            }
        }
    }
}

/// Fails if a new leader has replaced records that were read. The restart then finds out whether any was committed.
async fn check_continuity(log: &dyn Log, id: PartitionId, read: Position, fetched: &Fetched) -> Result<(), Failure> {
    let first = batches(&fetched.records).next().and_then(Result::ok).map(|batch| batch.header.leader_epoch);
    if read.leader_epoch != LeaderEpoch::NONE
        && first.is_some_and(|epoch| epoch != read.leader_epoch)
        && !read.survives(log.end_of_epoch(id, read.leader_epoch).await?)
    {
        return Err(Failure::Transient(format!("an input partition was truncated below offset {}", read.offset)));
    }
    Ok(())
}
