//! Changes to the changelog between two runs of a job.
//!
//! They take as many epochs as they need and are harmless to repeat, so the job must not run until all are done.

use serde::{Deserialize, Serialize};
use skidway_plan::StateName;
use skidway_protocol::Offset;

use super::scan::{Scan, Standing, each_record};
use crate::source::enumerate;
use crate::state::{Changes, Entry, Split, SplitState};
use crate::{Failure, Host, Job, Log, OffsetAt, Progress, Ticket, Transaction};

const EPOCH_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chores {
    /// State to delete.
    pub discard: Vec<StateName>,
    /// Positions to find as a new job would, by their tables' startup modes.
    #[serde(default)]
    pub start: Vec<StateName>,
    /// Whether to end every split where its partition now ends, so that the job fires its windows and finishes.
    pub end_input: bool,
}

impl Chores {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

pub async fn do_chores(log: &dyn Log, host: &dyn Host, job: &Job, chores: &Chores) -> Result<(), Failure> {
    let (changelog, ticket) = (&job.changelog, log.fence().await?);
    let Standing { progress: Some(progress), mut splits } = Standing::read(log, host, changelog).await? else {
        return Ok(());
    };
    let mut epoch = Epoch { ticket, progress, changes: Changes::new(changelog, log.now_ms()), bytes: 0 };

    for index in (0..changelog.topic.partitions).filter(|_| !chores.discard.is_empty()) {
        let mut scan = Scan::of_all(log, changelog.topic.partition(index)).await?;
        while let Some((fetched, offsets)) = scan.next(log, host).await? {
            each_record(&fetched, &offsets, |_, record| {
                let key = record.key.unwrap_or_default();
                if record.value.is_some() && Entry::parse(key)?.is_of(&chores.discard) {
                    epoch.bytes += key.len();
                    epoch.changes.put_entry(key, None)?;
                }
                Ok(())
            })?;
            if epoch.bytes >= EPOCH_BYTES {
                epoch.commit(log).await?;
            }
        }
    }
    splits.retain(|split, _| !Entry::Split(split.clone()).is_of(&chores.discard));
    if !chores.start.is_empty() {
        // Splits that look finished are left alone: whether they can go on is for the run to find out.
        let known =
            splits.iter().map(|(split, state)| (split.clone(), SplitState { end: Some(Offset::ZERO), ..*state }));
        let known = known.collect();
        for (split, state) in enumerate(log, &job.plan, &known, true, job.skip_lost).await? {
            if !splits.contains_key(&split) && Entry::Split(split.clone()).is_of(&chores.start) {
                epoch.changes.put_split(&split, Some(&state))?;
                splits.insert(split, state);
            }
        }
    }
    if chores.end_input {
        splits.extend(enumerate(log, &job.plan, &splits, false, job.skip_lost).await?);
        for (split, state) in splits {
            let end = present_end(log, &split, &state).await?.min(state.end.unwrap_or(Offset::MAX));
            epoch.changes.put_split(&split, Some(&SplitState { end: Some(end), ..state }))?;
        }
    }
    epoch.commit(log).await
}

/// A generator, and a topic that is gone, have nothing more.
async fn present_end(log: &dyn Log, split: &Split, state: &SplitState) -> Result<Offset, Failure> {
    match log.topic(&split.topic) {
        Some(topic) if topic.id == state.topic => log.offset(state.partition(split), OffsetAt::End).await,
        _ => Ok(state.position.offset),
    }
}

struct Epoch {
    ticket: Ticket,
    progress: Progress,
    changes: Changes,
    bytes: usize,
}

impl Epoch {
    /// Like every epoch it writes the progress, by which a savepoint finds the last one.
    async fn commit(&mut self, log: &dyn Log) -> Result<(), Failure> {
        (self.progress.epochs, self.bytes) = (self.progress.epochs + 1, 0);
        self.changes.put_progress(&self.progress)?;
        let (mut batches, mut transaction) = (Vec::new(), Transaction::default());
        self.changes.drain_into(&mut batches);
        for (partition, batch) in batches {
            transaction.batches.entry(partition).or_default().push(batch);
        }
        self.ticket = transaction.commit(log, self.ticket).await?;
        Ok(())
    }
}
