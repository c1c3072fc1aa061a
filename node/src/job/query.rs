//! A `SELECT` for one caller: a job with no record, no changelog and no topic, which lives as long as its answer.
//!
//! It only reads the cluster, so whatever ends it, nothing is left to clean up. With no saved state it
//! cannot restart either, and fails where a job would.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use skidway_plan::DEFAULT_KEY_GROUPS;
use skidway_processor::{
    Changelog, Control, Failure, Fetch, FetchDone, Job, Log, OffsetAt, Outcome, PendingFetch, Phase, Position, Topic,
    Transaction, Writer,
};
use skidway_protocol::{LeaderEpoch, Offset, PartitionId, TopicId};
use skidway_sql::{Cells, Query};
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use uuid::Uuid;

use super::log::BrokerLog;
use super::placement::{MAX_CHANGELOG_BATCH_BYTES, limits};
use super::submit::{check_sources, checked_parallelism};
use super::{JobError, Jobs, QueryRequest};

/// On one node, at a time.
pub(super) const MAX_QUERIES: usize = 32;
/// A write is how either end finds out that the other has gone.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// Batches of rows on their way to the caller. Beyond them, the query waits.
const QUEUED_BATCHES: usize = 4;
/// The name of a topic whose records are dropped. No real topic can have it.
const NOWHERE: &str = "(nowhere)";

/// The lines of a query's answer. Dropping it ends the query.
pub(crate) struct Answer {
    lines: mpsc::Receiver<Vec<u8>>,
    control: Arc<Control>,
    _cancel: watch::Sender<()>,
}

impl Answer {
    /// Whole lines, or an empty one if there has been nothing to say for a while.
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        tokio::time::timeout(HEARTBEAT, self.lines.recv()).await.unwrap_or_else(|_| Some(b"\n".into()))
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        self.control.abandon();
    }
}

impl Jobs {
    pub async fn query(&self, QueryRequest { sql, as_text }: QueryRequest) -> Result<Answer, JobError> {
        let cells = if as_text { Cells::Text } else { Cells::Json };
        let permit = self.queries.clone().try_acquire_owned().map_err(|_| {
            JobError::Unavailable(format!("this node is already running {MAX_QUERIES} queries; end one of them"))
        })?;
        let compiled = tokio::task::spawn_blocking(move || skidway_sql::compile_query(&sql, cells)).await;
        let compiled = compiled.map_err(|error| JobError::Invalid(format!("cannot compile the query: {error}")))?;
        let Query { mut plan, columns, updating, limit } =
            compiled.map_err(|error| JobError::Invalid(error.to_string()))?;

        self.catch_up().await?;
        let (image, node) = (self.broker.image(), self.broker.node_id());
        if !image.brokers.get(&node).is_some_and(|own| own.profile.runs_jobs) {
            return Err(JobError::Invalid(format!("node {node} runs no jobs, and so no queries; ask another node")));
        }
        check_sources(&plan, &image)?;
        let parallelism = checked_parallelism(&plan, None)?;
        if let Some(topic) = &mut plan.settings.dead_letter_topic {
            *topic = NOWHERE.into();
        }

        let columns =
            columns.columns.iter().map(|column| json!({ "name": column.name, "type": column.sql_type.to_string() }));
        let heading = json!({ "columns": Vec::from_iter(columns), "updating": updating, "notices": plan.notices });
        let ((sender, lines), (cancel, cancelled)) = (mpsc::channel(QUEUED_BATCHES), watch::channel(()));
        let control = Arc::new(Control::new(|| ()));
        let log = QueryLog {
            cluster: BrokerLog::for_reading(&self.broker, cancelled),
            result_name: plan.sinks().flat_map(|sink| sink.topics.clone()).collect(),
            writer: RowWriter {
                result: imaginary_topic(),
                heading: Some(heading),
                lines: sender,
                rows_left: limit.unwrap_or(u64::MAX),
                control: control.clone(),
            },
            nowhere: imaginary_topic(),
            has_started: AtomicBool::new(false),
        };
        let key_groups = plan.settings.key_groups.unwrap_or(DEFAULT_KEY_GROUPS);
        let changelog = Changelog { topic: log.nowhere.clone(), key_groups };
        let limits = limits(&self.broker.settings());
        let job = Job { name: "(query)".into(), plan, parallelism, changelog, skip_lost: false, limits };
        let thread = std::thread::Builder::new().name("query".into()).spawn(move || run(&job, log, permit));
        thread.map_err(|error| JobError::Unavailable(format!("cannot start a thread for the query: {error}")))?;
        Ok(Answer { lines, control, _cancel: cancel })
    }
}

fn run(job: &Job, log: QueryLog, _permit: OwnedSemaphorePermit) {
    let (control, lines) = (log.writer.control.clone(), log.writer.lines.clone());
    tracing::info!("a query has started");
    let last = match job.run(&(Arc::new(log) as Arc<dyn Log>), &control) {
        Outcome::Finished | Outcome::Stopped => json!({ "finished": true }),
        Outcome::Failed(cause) => json!({ "error": cause }),
        Outcome::Abandoned => json!({ "error": "the query was stopped" }),
    };
    // The caller may have gone.
    let _ = lines.blocking_send(format!("{last}\n").into());
    tracing::info!("a query has ended");
}

fn imaginary_topic() -> Topic {
    Topic { id: TopicId(Uuid::new_v4()), partitions: 1, max_batch_bytes: MAX_CHANGELOG_BATCH_BYTES }
}

/// The cluster's topics for reading, and two imaginary ones for writing.
struct QueryLog {
    cluster: BrokerLog,
    result_name: String,
    writer: RowWriter,
    /// Takes the changelog and the dead letters, and stays empty.
    nowhere: Topic,
    has_started: AtomicBool,
}

impl Log for QueryLog {
    fn topic(&self, name: &str) -> Option<Topic> {
        match name {
            NOWHERE => Some(self.nowhere.clone()),
            _ if name == self.result_name => Some(self.writer.result.clone()),
            _ => self.cluster.topic(name),
        }
    }

    fn topic_names(&self) -> Vec<String> {
        self.cluster.topic_names()
    }

    fn offset(&self, partition: PartitionId, at: OffsetAt) -> Result<Offset, Failure> {
        if partition.topic == self.nowhere.id { Ok(Offset::ZERO) } else { self.cluster.offset(partition, at) }
    }

    fn end_of_epoch(&self, partition: PartitionId, epoch: LeaderEpoch) -> Result<(LeaderEpoch, Offset), Failure> {
        self.cluster.end_of_epoch(partition, epoch)
    }

    fn group_offset(&self, group: &str, partition: PartitionId) -> Result<Option<Offset>, Failure> {
        self.cluster.group_offset(group, partition)
    }

    fn fetch(&self, fetch: Fetch, done: FetchDone) -> PendingFetch {
        self.cluster.fetch(fetch, done)
    }

    /// A second attempt would begin again from nothing, and repeat rows.
    fn fence(&self) -> Result<Box<dyn Writer>, Failure> {
        if !self.has_started.swap(true, Ordering::Relaxed) {
            return Ok(Box::new(self.writer.clone()));
        }
        Err(Failure::Fatal(match self.writer.control.status().phase {
            Phase::Restarting(cause) => format!("{cause}; run the query again"),
            _ => "a table has new partitions; run the query again".into(),
        }))
    }

    fn mirror(&self, _: &[(PartitionId, Position)]) -> Result<(), Failure> {
        Ok(())
    }

    fn now_ms(&self) -> i64 {
        self.cluster.now_ms()
    }
}

#[derive(Clone)]
struct RowWriter {
    result: Topic,
    /// Goes out with the first commit, which fixes where the query starts to read.
    heading: Option<serde_json::Value>,
    lines: mpsc::Sender<Vec<u8>>,
    /// Of the query's `LIMIT`. Using it up is the only reason for a stop.
    rows_left: u64,
    control: Arc<Control>,
}

impl Writer for RowWriter {
    fn commit(&mut self, mut transaction: Transaction) -> Result<(), Failure> {
        let send = |lines| self.lines.blocking_send(lines).map_err(|_| Failure::Fatal("the caller has gone".into()));
        if let Some(heading) = self.heading.take() {
            send(format!("{heading}\n").into())?;
        }
        for batch in transaction.batches.remove(&self.result.partition(0)).unwrap_or_default() {
            let (mut records, mut lines) = (batch.records(), Vec::new());
            while let Some(record) = records.next_record().map_err(|error| Failure::Fatal(error.to_string()))? {
                let (kind, row) = (record.key.unwrap_or_default(), record.value.unwrap_or_default());
                lines.extend([b"{\"kind\":\"", kind, b"\",\"row\":", row, b"}\n"].into_iter().flatten());
            }
            send(lines)?;
            self.rows_left = self.rows_left.saturating_sub(batch.header.record_count as u64);
        }
        if self.rows_left == 0 {
            self.control.stop();
        }
        Ok(())
    }
}
