//! Submitting a job with the state of a savepoint.
//!
//! The changelog is filled first, and the job's record is written only once all of it is checked and on disk. So
//! there is either no job, or one with the whole savepoint. A changelog without a job goes when its lease runs out.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{Stream, StreamExt};
use skidway_broker::Broker;
use skidway_processor::savepoint::{Loader, Parser, Part, SavepointError};
use skidway_processor::{Changelog, Failure, Log, OffsetAt};
use skidway_protocol::batch::ValidBatch;
use skidway_protocol::{PartitionId, TopicId};

use super::lease::Lease;
use crate::caller::Caller;
use crate::job::log::BrokerLog;
use crate::job::record::Stage;
use crate::job::submit::{check_size, new_record};
use crate::job::update::{Legacy, Successor, check_dropped};
use crate::job::{JobError, Jobs, Restoration, Submission, Submitted};

impl Jobs {
    pub async fn restore(
        &self,
        owner: &Caller,
        submission: Submission,
        Restoration { drop_state, skip_lost }: Restoration,
        pieces: impl Stream<Item = Result<Bytes, JobError>> + Unpin,
    ) -> Result<Submitted, JobError> {
        check_size(&submission.sql)?;
        let mut file = File { pieces, parser: Parser::default() };
        let Some(Part::Manifest(manifest)) = file.next().await? else { return Err(file.unfinished()) };
        self.catch_up().await?;
        let (states, stored_columns, key_groups) = (&manifest.states, &manifest.stored_columns, manifest.key_groups);
        let Successor { mut plan, kept_columns, succession, report } =
            self.succeed(&Legacy { states, stored_columns, key_groups, heir: owner }, &submission.sql).await?;
        check_dropped(&report, drop_state)?;

        plan.settings.key_groups = Some(key_groups);
        plan.settings.parallelism.get_or_insert(manifest.parallelism);
        let name = self.admit(owner, &submission, &plan).await?;
        let mut record = new_record(self.broker.host().uuid(), owner, submission.sql, &plan, submission.parallelism)?;
        (record.kept_columns, record.stage) = (kept_columns, Stage::Active { skip_lost });
        record.chores.start = succession.new_positions().collect();

        let changelog = *record.changelog.insert(self.create_changelog(&record, Lease::settings()).await?);
        let mut unfinished = Unfinished { broker: self.broker.clone(), topic: Some(changelog.topic) };
        let lease = Lease::take(&self.broker, record.changelog_name()).await?;
        let job = self.runtime_job(&name, &record, changelog, plan);
        let log = BrokerLog::for_reading(&self.broker, owner, Some(changelog.topic));
        let dropped = succession.dropped.into_iter().map(|state| state.name).collect();
        let mut loader = Loader::new(&job.changelog, dropped, log.now_ms());

        // Waits for the new partitions' leaders, as an append is tried only once.
        self.flush(&log, &job.changelog).await?;
        while let Some(Part::Entries(entries)) = file.next().await? {
            let misfit = |failure: Failure| JobError::Invalid(format!("the savepoint cannot be loaded: {failure}"));
            self.append(loader.add(&entries).map_err(misfit)?).await?;
        }
        file.parser.finish()?;
        let (batches, other_topics) = loader.finish(&log, skip_lost).await?;
        self.append(batches).await?;
        self.flush(&log, &job.changelog).await?;

        lease.renew().await?;
        // If the record's fate is unknown, the changelog must stay.
        unfinished.topic = None;
        let mut submitted = self.record_job(&name, record, &job.plan).await?;
        lease.release().await;
        submitted.notices.extend(other_topics.iter().map(|topic| {
            format!("topic {topic} is not the one that the savepoint read, and must have the same offsets")
        }));
        Ok(Submitted { state: Some(report), ..submitted })
    }

    async fn append(&self, batches: Vec<(PartitionId, ValidBatch)>) -> Result<(), JobError> {
        let mut by_partition = BTreeMap::<_, Vec<_>>::new();
        batches.into_iter().for_each(|(partition, batch)| by_partition.entry(partition).or_default().push(batch));
        let appends: Vec<_> = by_partition.into_iter().map(|(id, all)| self.broker.append(id, None, all)).collect();
        try_join_all(appends).await.map(drop).map_err(interrupted)
    }

    async fn flush(&self, log: &BrokerLog, changelog: &Changelog) -> Result<(), JobError> {
        for index in 0..changelog.topic.partitions {
            let partition = changelog.topic.partition(index);
            let end = log.offset(partition, OffsetAt::End).await?;
            self.broker.make_durable(partition, end, None).await.map_err(interrupted)?;
        }
        Ok(())
    }
}

fn interrupted(refusal: skidway_broker::Refusal) -> JobError {
    JobError::Unavailable(format!("cannot write the savepoint's state, so no job was made; try again: {refusal}"))
}

struct File<S> {
    pieces: S,
    parser: Parser,
}

impl<S: Stream<Item = Result<Bytes, JobError>> + Unpin> File<S> {
    /// `None` at the end of the input.
    async fn next(&mut self) -> Result<Option<Part>, JobError> {
        loop {
            if let Some(part) = self.parser.next_part()? {
                return Ok(Some(part));
            }
            let Some(piece) = self.pieces.next().await else { return Ok(None) };
            self.parser.feed(&piece?);
        }
    }

    fn unfinished(self) -> JobError {
        self.parser.finish().expect_err("a manifest comes before the end").into()
    }
}

/// Deletes a changelog that will get no job, also when the caller goes away.
struct Unfinished {
    broker: Arc<Broker>,
    topic: Option<TopicId>,
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let (Some(topic), broker) = (self.topic, self.broker.clone()) {
            tokio::spawn(async move { broker.delete_topic(topic).await });
        }
    }
}

impl From<SavepointError> for JobError {
    fn from(error: SavepointError) -> Self {
        Self::Invalid(error.to_string())
    }
}
