//! A `SELECT` for one caller: a job with no record, no changelog and no topic, which lives as long as its answer.
//!
//! It only reads the cluster, so whatever ends it, nothing is left to clean up. With no saved state it
//! cannot restart either, and fails where a job would.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use skidway_plan::DEFAULT_KEY_GROUPS;
use skidway_processor::{
    Appended, Changelog, Control, Failure, Fetch, Fetched, Job, Log, OffsetAt, Outcome, Pending, Phase, Position, Site,
    Ticket, Topic,
};
use skidway_protocol::batch::ValidBatch;
use skidway_protocol::{LeaderEpoch, Offset, PartitionId, TopicId};
use skidway_sql::{Cells, Query};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use uuid::Uuid;

use super::access::check_reads;
use super::log::BrokerLog;
use super::placement::{MAX_CHANGELOG_BATCH_BYTES, limits};
use super::submit::{check_sources, checked_parallelism};
use super::view::{QueryColumn, QueryLine};
use super::{JobError, Jobs, QueryRequest};
use crate::caller::Caller;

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
    pub async fn query(
        &self,
        caller: &Caller,
        QueryRequest { sql, as_text, preview }: QueryRequest,
    ) -> Result<Answer, JobError> {
        let cells = if as_text { Cells::Text } else { Cells::Json };
        let permit = self.queries.clone().try_acquire_owned().map_err(|_| {
            JobError::Unavailable(format!("this node is already running {MAX_QUERIES} queries; end one of them"))
        })?;
        let compile = if preview { skidway_sql::compile_preview } else { skidway_sql::compile_query };
        let compiled = tokio::task::spawn_blocking(move || compile(&sql, cells)).await;
        let compiled = compiled.map_err(|error| JobError::Invalid(format!("cannot compile the query: {error}")))?;
        let Query { mut plan, columns, updating, limit } =
            compiled.map_err(|error| JobError::Invalid(error.to_string()))?;

        self.catch_up().await?;
        let (image, node) = (self.broker.image(), self.broker.node_id());
        if !image.brokers.get(&node).is_some_and(|own| own.profile.runs_jobs) {
            return Err(JobError::Invalid(format!("node {node} runs no jobs, and so no queries; ask another node")));
        }
        check_reads(&self.rights_of(caller, "a query"), &plan)?;
        check_sources(&plan, &image)?;
        let parallelism = checked_parallelism(&plan, None)?;
        if let Some(topic) = &mut plan.settings.dead_letter_topic {
            *topic = NOWHERE.into();
        }

        let columns = columns
            .columns
            .iter()
            .map(|column| QueryColumn { name: column.name.to_string(), sql_type: column.sql_type.to_string() });
        let heading = QueryLine::Heading { columns: columns.collect(), updating, notices: plan.notices.clone() };
        let (sender, lines) = mpsc::channel(QUEUED_BATCHES);
        let control = Arc::new(Control::new(|| ()));
        let log = QueryLog {
            cluster: BrokerLog::for_reading(&self.broker, caller, None),
            result_name: plan.sinks().flat_map(|sink| sink.topics.clone()).collect(),
            result: imaginary_topic(),
            unsent: Mutex::new(Unsent { heading: Some(heading), batches: Vec::new() }),
            lines: sender,
            rows_left: Mutex::new(limit.unwrap_or(u64::MAX)),
            control: control.clone(),
            nowhere: imaginary_topic(),
            has_started: AtomicBool::new(false),
        };
        let key_groups = plan.settings.key_groups.unwrap_or(DEFAULT_KEY_GROUPS);
        let changelog = Changelog { topic: log.nowhere.clone(), key_groups };
        let limits = limits(&self.broker.settings());
        let job = Job { name: "(query)".into(), plan, parallelism, changelog, skip_lost: false, limits };
        let started = self.site.host.spawn("query".into(), Box::pin(run(job, self.site.clone(), log, permit)));
        started.map_err(|failure| JobError::Unavailable(failure.to_string()))?;
        Ok(Answer { lines, control })
    }
}

async fn run(job: Job, site: Arc<Site>, log: QueryLog, _permit: OwnedSemaphorePermit) {
    let (control, lines) = (log.control.clone(), log.lines.clone());
    tracing::info!("a query has started");
    let last = match job.run(&site, &(Arc::new(log) as Arc<dyn Log>), &control).await {
        Outcome::Finished | Outcome::Stopped => QueryLine::End { finished: true },
        Outcome::Failed(cause) => QueryLine::Error { error: cause },
        Outcome::Abandoned => QueryLine::Error { error: "the query was stopped".into() },
    };
    // The caller may have gone.
    let _ = lines.send(encode(&last)).await;
    tracing::info!("a query has ended");
}

fn imaginary_topic() -> Topic {
    Topic { id: TopicId(Uuid::new_v4()), partitions: 1, max_batch_bytes: MAX_CHANGELOG_BATCH_BYTES }
}

/// The cluster's topics for reading, and two imaginary ones for writing.
struct QueryLog {
    cluster: BrokerLog,
    result_name: String,
    result: Topic,
    unsent: Mutex<Unsent>,
    lines: mpsc::Sender<Vec<u8>>,
    /// Of the query's `LIMIT`. Using it up is the only reason for a stop.
    rows_left: Mutex<u64>,
    control: Arc<Control>,
    /// Takes the changelog and the dead letters, and stays empty.
    nowhere: Topic,
    has_started: AtomicBool,
}

/// What goes to the caller with the next commit.
#[derive(Default)]
struct Unsent {
    /// The first commit fixes where the query starts to read.
    heading: Option<QueryLine>,
    batches: Vec<ValidBatch>,
}

impl Log for QueryLog {
    fn topic(&self, name: &str) -> Option<Topic> {
        match name {
            NOWHERE => Some(self.nowhere.clone()),
            _ if name == self.result_name => Some(self.result.clone()),
            _ => self.cluster.topic(name),
        }
    }

    fn topic_names(&self) -> Vec<String> {
        self.cluster.topic_names()
    }

    fn offset(&self, partition: PartitionId, at: OffsetAt) -> Pending<'_, Offset> {
        if partition.topic == self.nowhere.id { done(Offset::ZERO) } else { self.cluster.offset(partition, at) }
    }

    fn end_of_epoch(&self, partition: PartitionId, epoch: LeaderEpoch) -> Pending<'_, (LeaderEpoch, Offset)> {
        self.cluster.end_of_epoch(partition, epoch)
    }

    fn group_offset<'a>(&'a self, group: &'a str, partition: PartitionId) -> Pending<'a, Option<Offset>> {
        self.cluster.group_offset(group, partition)
    }

    fn fetch(&self, fetch: Fetch) -> Pending<'static, Fetched> {
        self.cluster.fetch(fetch)
    }

    /// A second attempt would begin again from nothing, and repeat rows.
    fn fence(&self) -> Pending<'_, Ticket> {
        if !self.has_started.swap(true, Ordering::Relaxed) {
            return done(Ticket::default());
        }
        Box::pin(ready(Err(Failure::Fatal(match self.control.status().phase {
            Phase::Restarting(cause) => format!("{cause}; run the query again"),
            _ => "a table has new partitions; run the query again".into(),
        }))))
    }

    fn begin(&self, _: Ticket, _: Vec<PartitionId>) -> Pending<'_, ()> {
        done(())
    }

    fn append(&self, _: Ticket, partition: PartitionId, batches: Vec<ValidBatch>) -> Pending<'_, Appended> {
        if partition.topic == self.result.id {
            self.unsent.lock().batches.extend(batches);
        }
        done(Appended::Whole)
    }

    fn make_durable(&self, _: PartitionId, _: Position) -> Pending<'_, ()> {
        done(())
    }

    fn commit(&self, ticket: Ticket) -> Pending<'_, Ticket> {
        let Unsent { heading, batches } = std::mem::take(&mut *self.unsent.lock());
        Box::pin(async move {
            if let Some(heading) = heading {
                self.send(encode(&heading)).await?;
            }
            let mut rows = 0;
            for batch in batches {
                self.send(lines_of(&batch)?).await?;
                rows += batch.header.record_count as u64;
            }
            let mut rows_left = self.rows_left.lock();
            *rows_left = rows_left.saturating_sub(rows);
            if *rows_left == 0 {
                self.control.stop();
            }
            Ok(ticket)
        })
    }

    fn mirror(&self, _: Vec<(PartitionId, Position)>) -> Pending<'_, ()> {
        done(())
    }

    fn now_ms(&self) -> i64 {
        self.cluster.now_ms()
    }
}

impl QueryLog {
    async fn send(&self, lines: Vec<u8>) -> Result<(), Failure> {
        self.lines.send(lines).await.map_err(|_| Failure::Fatal("the caller has gone".into()))
    }
}

fn encode(line: &QueryLine) -> Vec<u8> {
    let mut text = serde_json::to_vec(line).expect("a line has only strings as keys");
    text.push(b'\n');
    text
}

fn lines_of(batch: &ValidBatch) -> Result<Vec<u8>, Failure> {
    let (mut records, mut lines) = (batch.records(), Vec::new());
    while let Some(record) = records.next_record().map_err(|error| Failure::Fatal(error.to_string()))? {
        let (kind, row) = (record.key.unwrap_or_default(), record.value.unwrap_or_default());
        lines.extend([b"{\"kind\":\"", kind, b"\",\"row\":", row, b"}\n"].into_iter().flatten());
    }
    Ok(lines)
}

fn done<T: Send + 'static>(value: T) -> Pending<'static, T> {
    Box::pin(ready(Ok(value)))
}
