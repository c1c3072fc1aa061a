//! Finding the record that has failed a job.
//!
//! Rows do not carry their position, which would cost every job for the sake of a few. Instead the input is read
//! again from the last commit, and tried on the operators that keep no state until a record fails as the job did.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use skidway_plan::{BadRecord, NodeIndex, Operator, Skip, SourceSpec};
use skidway_protocol::Offset;

use super::decode::RecordDecoder;
use crate::failure::contain_now;
use crate::maintenance::scan::{Scan, Standing, each_record};
use crate::operator::{Effects, Output, Probe, TaskContext};
use crate::state::Split;
use crate::{Failure, Fetched, Host, Job, Log, OffsetAt, skip};

/// Tasks are never more than this many epochs ahead of the last commit.
const EPOCHS_AHEAD: usize = 3;
/// The job is not shown as failed until the search has ended.
const MAX_SEARCH_MS: i64 = 30_000;
/// A split that waits behind an open transaction must not keep the others from being searched.
const TURN: Duration = Duration::from_secs(2);
const MAX_KEPT_CAUSE_BYTES: usize = 500;

/// Why a job failed, as well as is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub cause: String,
    /// What would get the job past it.
    pub culprit: Option<Skip>,
    /// Those of the job's skips that it has committed, and so needs no more.
    pub spent: Vec<Skip>,
}

impl Verdict {
    pub fn of(cause: &str) -> Self {
        Self { cause: cause.into(), culprit: None, spent: Vec::new() }
    }
}

impl Job {
    /// Must follow a run that ended with `cause`.
    pub async fn find_culprit(&self, log: &dyn Log, host: &dyn Host, cause: &str) -> Result<Verdict, Failure> {
        let Standing { splits, .. } = Standing::read(log, host, &self.changelog).await?;
        let topics = self.plan.written_topics().map(|name| Some((name.clone(), log.topic(name)?)));
        let Some(topics) = topics.collect::<Option<BTreeMap<_, _>>>() else { return Ok(Verdict::of(cause)) };
        let task = TaskContext { index: 0, parallelism: 1, changelog: &self.changelog, limits: &self.limits };
        let (probe, deadline_ms) = (Probe { plan: &self.plan, task, topics: &topics }, log.now_ms() + MAX_SEARCH_MS);

        let (mut verdict, mut turns) = (Verdict::of(cause), VecDeque::new());
        for (index, node) in self.plan.nodes().iter().enumerate() {
            let Operator::Source(spec) = &node.operator else { continue };
            for (split, state) in Vec::from_iter(splits.iter().filter(|(split, _)| split.source == node.id)) {
                let is_spent = |skip: &&Skip| matches!(skip, Skip::Record(bad) if is_in(bad, spec, split) && bad.offset < state.position.offset.0);
                verdict.spent.extend(self.plan.settings.skips.iter().filter(is_spent).cloned());
                if log.topic(&split.topic).is_some_and(|topic| topic.id == state.topic) {
                    let partition = state.partition(split);
                    let start = log.offset(partition, OffsetAt::Start).await?.max(state.position.offset);
                    let end = log.offset(partition, OffsetAt::End).await?.min(state.end.unwrap_or(Offset::MAX));
                    let trial =
                        Trial { log, host, probe: &probe, source: NodeIndex(index), spec, split, cause, deadline_ms };
                    turns.push_back((trial, Scan { partition, unread: start..end }, 0));
                }
            }
        }

        while let Some((trial, mut scan, bytes)) = turns.pop_front().filter(|_| log.now_ms() < deadline_ms) {
            let Some(next) = host.timeout(TURN, scan.next(log, host)).await else {
                turns.push_back((trial, scan, bytes));
                continue;
            };
            let Ok(Some((fetched, offsets))) = next else { continue };
            if let Some((offset, cause)) = trial.search(&fetched, offsets) {
                return Ok(Verdict { spent: verdict.spent, ..trial.verdict(offset, &cause) });
            }
            // What lies behind an open transaction was not read by the job either.
            scan.unread.end = scan.unread.end.min(fetched.last_stable);
            let bytes = bytes + fetched.records.len();
            if bytes < self.limits.epoch_bytes.saturating_mul(EPOCHS_AHEAD) {
                turns.push_back((trial, scan, bytes));
            }
        }
        Ok(Verdict { culprit: skip::of_row(cause), ..verdict })
    }
}

fn is_in(record: &BadRecord, spec: &SourceSpec, split: &Split) -> bool {
    record.table == spec.table && record.topic == split.topic && record.partition == split.partition
}

/// One split, and the failure that is looked for in it.
struct Trial<'a> {
    log: &'a dyn Log,
    host: &'a dyn Host,
    probe: &'a Probe<'a>,
    source: NodeIndex,
    spec: &'a SourceSpec,
    split: &'a Split,
    cause: &'a str,
    deadline_ms: i64,
}

impl Trial<'_> {
    /// The first record among `offsets` that fails in the same way, and its own cause.
    fn search(&self, fetched: &Fetched, offsets: Range<Offset>) -> Option<(Offset, String)> {
        if self.log.now_ms() >= self.deadline_ms {
            return None;
        }
        let cause = contain_now(|| self.run(fetched, &offsets)).err()?.to_string();
        let half = (offsets.end.0 - offsets.start.0) / 2;
        if half == 0 {
            return (skip::without_row(&cause) == skip::without_row(self.cause)).then_some((offsets.start, cause));
        }
        let middle = offsets.start + half;
        self.search(fetched, offsets.start..middle).or_else(|| self.search(fetched, middle..offsets.end))
    }

    fn run(&self, fetched: &Fetched, offsets: &Range<Offset>) -> Result<(), Failure> {
        let mut decoder = RecordDecoder::new(self.spec, &self.probe.plan.settings);
        let (mut links, mut effects) = (
            self.probe.after(self.source)?,
            Effects::new(self.probe.task.changelog, self.host.now(), self.log.now_ms()),
        );
        let mut pass_on = |decoder: &mut RecordDecoder, effects: &mut Effects| {
            let rows = decoder.finish()?;
            if let Some(watermark) = self.spec.watermark.as_ref().filter(|_| rows.len() > 0) {
                watermark.expression.evaluate(&rows.batch)?;
            }
            Output::new(&mut links, effects).rows(rows)
        };
        each_record(fetched, offsets, |header, record| {
            decoder.push(self.split, header, record, &mut effects)?;
            if decoder.is_full() { pass_on(&mut decoder, &mut effects) } else { Ok(()) }
        })?;
        pass_on(&mut decoder, &mut effects)
    }

    fn verdict(&self, offset: Offset, cause: &str) -> Verdict {
        let (split, error) = (self.split, skip::without_row(cause));
        let record = BadRecord {
            table: self.spec.table.clone(),
            topic: split.topic.clone(),
            partition: split.partition,
            offset: offset.0,
            cause: error[..error.floor_char_boundary(MAX_KEPT_CAUSE_BYTES)].into(),
        };
        let place = format!("the record at {split}, offset {offset}");
        let cause = if error.contains(&place) { error.into() } else { format!("{error}, in {place}") };
        Verdict { cause, culprit: Some(Skip::Record(record)), spent: Vec::new() }
    }
}
