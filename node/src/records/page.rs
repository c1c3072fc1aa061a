//! One page of a topic, its partitions merged by time.
//!
//! A page takes an unbroken run from each partition, so paging on never skips or repeats a record, even where
//! timestamps are out of order.

use schemars::JsonSchema;
use serde::Serialize;

use super::position::cursor;
use super::walk::{Walk, problem};
use super::{Direction, RecordView, Walks};

#[derive(Serialize, JsonSchema)]
pub(crate) struct Page {
    /// Oldest first.
    pub records: Vec<RecordView>,
    /// The cursor for the page before this one. Null at the start of the topic.
    pub older: Option<String>,
    /// The cursor for the page after this one. Null at the end of the topic.
    pub newer: Option<String>,
    /// The partitions that are left out, and why.
    pub warnings: Vec<String>,
}

pub(crate) async fn read_page(Walks { direction, mut walks, origins, mut problems }: Walks, limit: usize) -> Page {
    let is_newer = direction == Direction::Newer;
    let sign = if is_newer { 1 } else { -1 };
    let (mut chosen, mut places) = (Vec::<(i64, RecordView)>::new(), origins.clone());
    for walk in &mut walks {
        // A record ranks no earlier than the ones before it in its partition.
        let (mut rank, mut taken, mut is_outranked) = (i64::MIN, 0, false);
        while !walk.ahead.is_empty() && taken < limit && !is_outranked {
            let records = match walk.step(None, limit - taken).await {
                Ok(records) => records,
                Err(cause) => {
                    problems.push(problem(walk.id, cause));
                    break;
                }
            };
            taken += records.len();
            places.insert(walk.id.index, walk.place());
            for record in records {
                rank = rank.max(record.timestamp.saturating_mul(sign));
                chosen.push((rank, record));
            }
            chosen.sort_by_key(|(rank, _)| *rank);
            // The last to be put back is the one nearest to its partition's origin.
            for (_, record) in chosen.drain(limit.min(chosen.len())..).rev() {
                is_outranked |= record.partition == walk.id.index;
                places.insert(record.partition, record.offset.0 + i64::from(!is_newer));
            }
        }
    }
    let mut records = Vec::from_iter(chosen.into_iter().map(|(_, record)| record));
    let (before, after) = if is_newer { (origins, places) } else { (places, origins) };
    if !is_newer {
        records.reverse();
    }
    let any = |goes_on: &dyn Fn(&Walk) -> bool| walks.iter().any(goes_on);
    Page {
        records,
        older: any(&|walk| before[&walk.id.index] > walk.log.start).then(|| cursor(&before)),
        newer: any(&|walk| after[&walk.id.index] < walk.log.end).then(|| cursor(&after)),
        warnings: problems,
    }
}
