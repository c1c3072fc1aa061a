//! Why a job's sources are not reading.

use skidway_processor::facts::Facts;

use super::{Cause, Finding, JobView, MAX_NAMED, Split, count, has_any};

pub(super) fn findings(job: &JobView, facts: &Facts, splits: &[Split<'_>]) -> Vec<Finding> {
    let sources = facts.tasks.iter().filter_map(|task| task.observed.as_ref()?.source.as_ref());
    let unmatched = sources.filter(|source| source.awaits_topics).map(|source| {
        let text = format!(
            "No topic matches the pattern of table {}. New ones are found every 'scan.topic-partition-discovery.interval'.",
            source.table
        );
        Finding::new(Cause::NoInput, text)
    });
    let blocked = splits.iter().filter(|split| split.is_behind_transaction()).take(MAX_NAMED).map(|split| {
        let text = format!(
            "A transaction is open at offset {} in {split}, and the job cannot read on until it ends. \
             `skidway txn list` shows its producer.",
            split.edges.map_or(split.facts.position, |edges| edges.last_stable)
        );
        Finding::new(Cause::OpenTransaction, text).about(split)
    });
    let paused = splits.iter().filter(|split| split.readable() > 0).filter_map(|split| {
        let text = format!(
            "The job has paused {split}, which is more than 'scan.watermark.alignment.max-drift' ahead of the slowest \
             partition of alignment group {}.",
            split.facts.ahead_of.as_ref()?
        );
        Some(Finding::new(Cause::Alignment, text).about(split))
    });
    unmatched
        .chain(blocked)
        .chain(paused.take(MAX_NAMED))
        .chain(behind(splits))
        .chain(unread(job, facts, splits))
        .collect()
}

pub(super) fn behind(splits: &[Split<'_>]) -> Option<Finding> {
    let reading = || splits.iter().filter(|split| split.readable() > 0 && split.facts.ahead_of.is_none());
    let most = reading().max_by_key(|split| split.readable())?;
    let all = count(reading().map(Split::readable).sum(), "offset");
    let text = format!("The job has {all} left to read, {} of them in {most}.", most.readable());
    Some(Finding::new(Cause::Behind, text).about(most))
}

/// For a job that has read nothing, and has nothing to read.
fn unread(job: &JobView, facts: &Facts, splits: &[Split<'_>]) -> Option<Finding> {
    let is_at_end = |split: &Split<'_>| split.edges.is_some_and(|edges| split.facts.position >= edges.end);
    if has_any(job, facts, |counters| counters.records_in) || splits.is_empty() || !splits.iter().all(is_at_end) {
        return None;
    }
    Some(match splits.iter().find(|split| split.edges.is_some_and(|edges| edges.start < edges.end)) {
        Some(split) => {
            let text = format!(
                "No record has come since the job started, at offset {} of {split}. To read earlier ones, submit it \
                 with 'scan.startup.mode' = 'earliest-offset'.",
                split.facts.position
            );
            Finding::new(Cause::NoInput, text).about(split)
        }
        None => Finding::new(Cause::NoInput, format!("The job's input is empty: {}.", job.sources.join(", "))),
    })
}
