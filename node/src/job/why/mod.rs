//! `job why`: the facts of a job's tasks and of their partitions, put into sentences.
//!
//! The node that is asked gets the facts from the job's coordinator, and the partitions' ends from their leaders.

mod input;
mod progress;
mod time;

use std::fmt;

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skidway_broker::OffsetQuery;
use skidway_processor::Counters;
use skidway_processor::facts::{Facts, SourceFacts, SplitFacts};
use skidway_protocol::{Isolation, Offset, PartitionId};

use super::{JobError, JobState, JobView, Jobs};

const OFFSET_TIMEOUT_MS: u64 = 2_000;
/// Of partitions or tasks with one cause, only so many are named.
const MAX_NAMED: usize = 5;

/// The answer to `GET /api/v1/jobs/NAME/why`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub name: String,
    pub state: JobState,
    /// The likeliest first.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub cause: Cause,
    pub text: String,
    /// With `partition`, if it is about one.
    pub topic: Option<String>,
    pub partition: Option<i32>,
}

/// In the order in which they are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    NotRunning,
    NoAnswer,
    SlowCommit,
    Backpressure,
    NoInput,
    OpenTransaction,
    Watermark,
    NextWindow,
    Alignment,
    Behind,
    LateRows,
    BadRecords,
    NoResult,
    LastCommit,
}

/// One partition as one table reads it.
struct Split<'a> {
    source: &'a SourceFacts,
    facts: &'a SplitFacts,
    /// `None` for a generator, or if the leader did not answer.
    edges: Option<Edges>,
}

#[derive(Clone, Copy)]
struct Edges {
    start: Offset,
    last_stable: Offset,
    end: Offset,
}

impl Jobs {
    pub async fn why(&self, name: &str) -> Result<Explanation, JobError> {
        let job = self.describe(name).await?;
        let facts = if job.state == JobState::Running { self.ask_facts(&self.find(name)?.0).await } else { None };
        let facts = facts.unwrap_or_default();
        let sources = facts.tasks.iter().filter_map(|task| task.observed.as_ref()?.source.as_ref());
        let splits = sources.flat_map(|source| source.splits.iter().map(move |facts| (source, facts)));
        let splits: Vec<_> = splits.map(|(source, facts)| self.measure(source, facts)).collect();
        let findings = explain(&job, &facts, &join_all(splits).await, self.broker.host().wall_ms());
        Ok(Explanation { name: job.name, state: job.state, findings })
    }

    async fn measure<'a>(&self, source: &'a SourceFacts, facts: &'a SplitFacts) -> Split<'a> {
        let edges = match facts.id {
            Some(id) => self.broker.host().timeout(OFFSET_TIMEOUT_MS, self.edges(id)).await.flatten(),
            None => None,
        };
        Split { source, facts, edges }
    }

    async fn edges(&self, id: PartitionId) -> Option<Edges> {
        let find = async |query, isolation| self.broker.find_offset(id, query, isolation).await.ok().flatten();
        // The end comes first, so that a record written meanwhile does not pass for an open transaction.
        let end = find(OffsetQuery::Latest, Isolation::ReadUncommitted).await?;
        let last_stable = find(OffsetQuery::Latest, Isolation::ReadCommitted).await?;
        Some(Edges { start: find(OffsetQuery::Earliest, Isolation::ReadCommitted).await?, last_stable, end })
    }
}

fn explain(job: &JobView, facts: &Facts, splits: &[Split<'_>], now_ms: i64) -> Vec<Finding> {
    let mut findings = Vec::from_iter(progress::state(job, facts));
    findings.extend(progress::pressure(facts, now_ms));
    findings.extend(input::findings(job, facts, splits));
    findings.extend(time::findings(facts, splits, now_ms));
    findings.extend(progress::dropped(job, facts));
    if findings.is_empty() && job.counters.records_in > 0 && !has_any(job, facts, |counters| counters.records_out) {
        let read = count(job.counters.records_in, "record");
        let text =
            format!("The job has read {read} and waits for nothing: its filters and joins have let no row through.");
        findings.push(Finding::new(Cause::NoResult, text));
    }
    findings.push(progress::last_commit(job, facts.commits, now_ms));
    findings.sort_by_key(|finding| finding.cause);
    findings
}

/// Whether a counter is above zero, if only in an epoch that has yet to commit.
fn has_any(job: &JobView, facts: &Facts, counter: fn(&Counters) -> u64) -> bool {
    let of_tasks = facts.tasks.iter().filter_map(|task| Some(&task.observed.as_ref()?.meters.counters));
    of_tasks.chain([&job.counters]).any(|counters| counter(counters) > 0)
}

impl Finding {
    /// Names and samples come from users, and must not act on a terminal.
    fn new(cause: Cause, text: impl AsRef<str>) -> Self {
        let shown = |ch: char| if ch.is_control() { ch.escape_default().to_string() } else { ch.into() };
        Self { cause, text: text.as_ref().chars().map(shown).collect(), topic: None, partition: None }
    }

    fn about(self, split: &Split<'_>) -> Self {
        let partition = split.facts.id.map(|id| id.index);
        Self { topic: partition.map(|_| split.facts.topic.clone()), partition, ..self }
    }
}

impl Split<'_> {
    fn is_finished(&self) -> bool {
        self.facts.bound.is_some_and(|bound| self.facts.position >= bound)
    }

    /// How many offsets it could read now.
    fn readable(&self) -> u64 {
        let end = self.edges.map(|edges| edges.last_stable.min(self.facts.bound.unwrap_or(Offset::MAX)));
        end.map_or(0, |end| (end.0 - self.facts.position.0).max(0).unsigned_abs())
    }

    fn is_behind_transaction(&self) -> bool {
        !self.is_finished() && self.readable() == 0 && self.edges.is_some_and(|edges| edges.last_stable < edges.end)
    }
}

impl fmt::Display for Split<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.facts.id {
            Some(id) => write!(f, "partition {} of topic {}", id.index, self.facts.topic),
            None => write!(f, "the generator of table {}", self.source.table),
        }
    }
}

/// A line for each finding.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.findings.iter().map(|finding| &*finding.text)).join("\n"))
    }
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn duration(millis: i64) -> String {
    match millis.max(0) {
        millis @ ..1_000 => format!("{millis} ms"),
        millis @ ..120_000 => format!("{} s", millis / 1_000),
        millis @ ..7_200_000 => format!("{} min", millis / 60_000),
        millis => format!("{} h", millis / 3_600_000),
    }
}

#[cfg(test)]
mod tests;
