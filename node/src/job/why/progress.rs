//! Whether a job is running and committing, and what it has dropped.

use std::collections::BTreeSet;

use skidway_processor::TaskPlace;
use skidway_processor::facts::{Commits, Facts, Samples};

use super::{Cause, Finding, JobState, JobView, MAX_NAMED, count, duration};

/// An epoch that takes longer than this to end is worth a word.
const SLOW_COMMIT_MS: i64 = 2_000;

pub(super) fn state(job: &JobView, facts: &Facts) -> Option<Finding> {
    let cause = job.error.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
    let text = match job.state {
        JobState::Running if facts.tasks.is_empty() => {
            return Some(Finding::new(Cause::NoAnswer, "The job's coordinator did not say what its tasks are doing."));
        }
        JobState::Running => return None,
        JobState::Stopped => "The job is stopped. `skidway job resume` runs it again.".into(),
        JobState::Finished => "The job has finished: it has read all of its bounded input, or was drained.".into(),
        JobState::Restarting => format!("The job is starting or restoring its state{cause}."),
        JobState::Failed if job.can_skip => {
            format!("The job has failed{cause}. `skidway job resume --skip-record` passes over that record.")
        }
        JobState::Failed => format!("The job has failed{cause}."),
    };
    Some(Finding::new(Cause::NotRunning, text))
}

fn task(TaskPlace { operator, index, node, .. }: &TaskPlace) -> String {
    format!("task {index} of {operator} on node {node}")
}

pub(super) fn pressure(Facts { tasks, commits }: &Facts, now_ms: i64) -> Vec<Finding> {
    let full: BTreeSet<_> = tasks.iter().flat_map(|sender| &sender.held_back_by).collect();
    let slowest = full.iter().filter_map(|position| tasks.get(**position)).filter(|task| task.held_back_by.is_empty());
    let mut findings = Vec::from_iter(slowest.take(MAX_NAMED).map(|slow| {
        let text = format!(
            "Backpressure: {} takes rows more slowly than they come, which holds back the tasks before it. \
             `skidway job rescale` helps unless one key has most of the rows.",
            task(&slow.place)
        );
        Finding::new(Cause::Backpressure, text)
    }));
    let silent = tasks.iter().filter(|task| task.observed.is_none() && task.held_back_by.is_empty());
    findings.extend(silent.take(MAX_NAMED).map(|silent| {
        let text =
            format!("There was no answer from {}: it is in one long step, or out of reach.", task(&silent.place));
        Finding::new(Cause::NoAnswer, text)
    }));
    if let Some(taken_ms) = commits.under_way_since_ms.map(|since| now_ms - since).filter(|ms| *ms >= SLOW_COMMIT_MS) {
        let awaited = match commits.is_writing {
            true => "the brokers to store its records",
            false => "the tasks to work through the rows before it",
        };
        let text = format!("The commit under way has taken {} so far, and waits for {awaited}.", duration(taken_ms));
        findings.push(Finding::new(Cause::SlowCommit, text));
    }
    findings
}

pub(super) fn dropped(job: &JobView, facts: &Facts) -> Vec<Finding> {
    let sample = |kind: fn(&Samples) -> &Option<String>| {
        let found = facts.tasks.iter().find_map(|task| kind(&task.observed.as_ref()?.samples).as_ref());
        found.map(|sample| format!(", such as {sample}")).unwrap_or_default()
    };
    let (late, bad) = (job.counters.late_records, job.counters.bad_records);
    let late = (late > 0).then(|| {
        let text = format!(
            "The job has dropped {} as late{}. A longer delay in the WATERMARK, or 'skidway.allowed-lateness', \
             would count such rows.",
            count(late, "row"),
            sample(|samples| &samples.late)
        );
        Finding::new(Cause::LateRows, text)
    });
    let bad = (bad > 0).then(|| {
        let text = format!("The job has dropped {} as bad{}.", count(bad, "record"), sample(|samples| &samples.bad));
        Finding::new(Cause::BadRecords, text)
    });
    late.into_iter().chain(bad).collect()
}

pub(super) fn last_commit(job: &JobView, commits: Commits, now_ms: i64) -> Finding {
    let ago = |then_ms| duration(now_ms - then_ms);
    let last = match (commits.last_ms, commits.last_with_output_ms) {
        (Some(last), Some(output)) if last == output => format!("The last commit, {} ago, had output. ", ago(last)),
        (Some(last), Some(output)) => {
            format!("The last commit was {} ago, and the last with output {} ago. ", ago(last), ago(output))
        }
        (Some(last), None) => format!("The last commit, {} ago, had no output. ", ago(last)),
        (None, _) if job.state == JobState::Running => "The job has had nothing to commit since it started. ".into(),
        (None, _) => String::new(),
    };
    let (read, written) = (count(job.counters.records_in, "record"), job.counters.records_out);
    Finding::new(Cause::LastCommit, format!("{last}In all, the job has read {read} and written {written}."))
}
