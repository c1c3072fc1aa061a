//! Searching a topic for a text. The partitions take turns, and the search stops as soon as nobody listens.

use std::time::{Duration, Instant};

use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::mpsc::Sender;
use tokio::sync::mpsc::error::SendError;

use super::position::cursor;
use super::walk::{Walk, problem};
use super::{RecordView, Walks};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// One line of a search's answer.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum SearchEvent {
    Match {
        record: RecordView,
    },
    Progress {
        scanned_records: u64,
        scanned_bytes: u64,
        /// The share of the offsets that is done, from 0 to 1.
        done: f64,
    },
    /// The last line.
    End {
        /// Where to go on, if the search stopped at its limit.
        cursor: Option<String>,
        /// The partitions that are left out, and why.
        warnings: Vec<String>,
    },
}

pub(crate) async fn search(
    Walks { mut walks, mut origins, mut problems, .. }: Walks,
    pattern: Regex,
    mut wanted: usize,
    events: Sender<SearchEvent>,
) -> Result<(), SendError<SearchEvent>> {
    let total = remaining(&walks);
    let progress = |walks: &[Walk]| SearchEvent::Progress {
        scanned_records: walks.iter().map(|walk| walk.scanned.records).sum(),
        scanned_bytes: walks.iter().map(|walk| walk.scanned.bytes).sum(),
        done: if total > 0.0 { 1.0 - remaining(walks) / total } else { 1.0 },
    };
    let mut turns: std::collections::VecDeque<_> = (0..walks.len()).collect();
    let mut reported = Instant::now();
    events.send(progress(&walks)).await?;
    while let Some(turn) = turns.pop_front().filter(|_| wanted > 0 && !events.is_closed()) {
        let walk = &mut walks[turn];
        if walk.ahead.is_empty() {
            continue;
        }
        match walk.step(Some(&pattern), wanted).await {
            Err(cause) => problems.push(problem(walk.id, cause)),
            Ok(records) => {
                wanted -= records.len();
                origins.insert(walk.id.index, walk.place());
                turns.push_back(turn);
                for record in records {
                    events.send(SearchEvent::Match { record }).await?;
                }
            }
        }
        if reported.elapsed() >= PROGRESS_INTERVAL {
            reported = Instant::now();
            events.send(progress(&walks)).await?;
        }
    }
    events.send(progress(&walks)).await?;
    events
        .send(SearchEvent::End { cursor: (remaining(&walks) > 0.0).then(|| cursor(&origins)), warnings: problems })
        .await
}

fn remaining(walks: &[Walk]) -> f64 {
    walks.iter().map(|walk| (walk.ahead.end - walk.ahead.start) as f64).sum()
}
