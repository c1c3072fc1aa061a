//! What is waiting for a watermark or for the wall clock, and which partition holds that watermark back.

use std::collections::{BTreeMap, BTreeSet};

use skidway_processor::facts::{Facts, Wait, moment};

use super::{Cause, Finding, MAX_NAMED, Split, count, duration};

pub(super) fn findings(facts: &Facts, splits: &[Split<'_>], now_ms: i64) -> Vec<Finding> {
    let mut earliest = BTreeMap::<_, &Wait>::new();
    for wait in facts.tasks.iter().filter_map(|task| task.observed.as_ref()).flat_map(|observed| &observed.waits) {
        let known = earliest.entry(wait.timer.operator).or_insert(wait);
        *known = if wait.timer.due < known.timer.due { wait } else { known };
    }
    let mut waits = Vec::from_iter(earliest.into_values());
    waits.sort_by_key(|wait| wait.timer.due);
    let (mut findings, mut explained) = (Vec::new(), BTreeSet::new());
    for wait in waits.into_iter().take(MAX_NAMED) {
        findings.push(Finding::new(Cause::NextWindow, next(wait, now_ms)));
        if !wait.timer.by_wall_clock && explained.insert(&wait.tables) {
            findings.extend(holder(wait, splits));
        }
    }
    findings
}

fn next(Wait { timer, what, tables }: &Wait, now_ms: i64) -> String {
    let next = format!("The next {what} over {} is due", tables.join(" and "));
    match timer.watermark {
        _ if timer.by_wall_clock => format!("{next} in {}, by the wall clock.", duration(timer.due + 1 - now_ms)),
        Some(watermark) if watermark >= timer.due => format!("{next} now, and fires over several commits."),
        Some(watermark) => {
            format!("{next} when the watermark reaches {}; it is at {}.", moment(timer.due), moment(watermark))
        }
        None => format!("{next} when the watermark reaches {}; there is none yet.", moment(timer.due)),
    }
}

fn holder(wait: &Wait, splits: &[Split<'_>]) -> Option<Finding> {
    let open = || splits.iter().filter(|split| wait.tables.contains(&split.source.table) && !split.is_finished());
    let has_passed = |split: &&Split<'_>| split.facts.watermark >= Some(wait.timer.due);
    if open().next().is_some() && open().all(|split| split.facts.is_idle) {
        let text = "Every partition is idle, so the watermark stays where it is until a later record comes.";
        return Some(Finding::new(Cause::Watermark, text));
    }
    let holders = || open().filter(|split| !split.facts.is_idle && !has_passed(split));
    let slowest = holders().min_by_key(|split| split.facts.watermark)?;
    let standing = match slowest.facts.watermark {
        Some(watermark) => format!("is at {}", moment(watermark)),
        None => "has had no row with a time".into(),
    };
    let others = match holders().count() as u64 - 1 {
        0 => String::new(),
        others => format!(", and by {}", count(others, "other partition")),
    };
    let remedy = match slowest.source.idle_timeout_ms {
        _ if slowest.readable() > 0 || slowest.facts.id.is_none() => "It is still being read.".into(),
        _ if slowest.is_behind_transaction() => "It waits behind an open transaction, so it cannot become idle.".into(),
        _ if !open().any(|split| has_passed(&split)) => {
            "No partition is far enough on, so only a later record, or `skidway job stop --drain`, can release it."
                .into()
        }
        Some(timeout_ms) => {
            format!(
                "It stops counting once it has been silent for {}.",
                duration(timeout_ms.try_into().unwrap_or(i64::MAX))
            )
        }
        None => {
            "With SET 'table.exec.source.idle-timeout' = '10 s', a silent partition would stop counting.".to_owned()
        }
    };
    let text = format!("The watermark is held back by {slowest}, which {standing}{others}. {remedy}");
    Some(Finding::new(Cause::Watermark, text).about(slowest))
}
