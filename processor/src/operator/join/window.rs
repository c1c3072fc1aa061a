//! A join within windows: both sides wait until their window is complete, and then meet once.
//!
//! An entry's name is its side and its `window_time`, and its value is its row.

use skidway_plan::{RowKind, Time};

use super::{Joiner, LEFT, RIGHT};
use crate::Failure;
use crate::operator::keyed::order::{time_of, timed};
use crate::operator::keyed::{Bucket, Context, Input, Logic, Traits};

pub(in crate::operator) struct WindowJoin {
    joiner: Joiner,
    time_columns: [usize; 2],
    row: Vec<u8>,
}

impl WindowJoin {
    pub fn new(joiner: Joiner, time_columns: [usize; 2]) -> Self {
        Self { joiner, time_columns, row: Vec::new() }
    }
}

impl Logic for WindowJoin {
    fn traits(&self) -> Traits {
        Traits::default()
    }

    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let (side, can_match) = (input.side, !self.joiner.has_null_key(input, rows[0]));
        for &row in rows {
            let time = input.time(Time::Event(self.time_columns[side]), row)?;
            let encoded = input.encode(row, &[], &mut self.row);
            if time <= cx.clock.0 {
                cx.drop_late(input, row);
            } else if can_match {
                bucket.push(&timed(side as u8, time), encoded, false);
            } else {
                self.joiner.emit_alone(side, encoded, false, RowKind::Insert, cx)?;
            }
        }
        Ok(())
    }

    fn next_due(&self, bucket: &Bucket) -> Option<i64> {
        [LEFT, RIGHT]
            .into_iter()
            .filter_map(|side| bucket.first(&[side as u8]).map(|entry| time_of(entry.name())))
            .min()
    }

    fn fire(&mut self, due: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        let rights: Vec<_> = std::iter::from_fn(|| bucket.pop(&timed(RIGHT as u8, due))).collect();
        let lefts: Vec<_> = std::iter::from_fn(|| bucket.pop(&timed(LEFT as u8, due))).collect();
        let mut matched_rights = vec![false; rights.len()];
        // Proposing a share at a time bounds the verdicts that are held.
        for lefts in lefts.chunks(1024) {
            for left in lefts {
                rights.iter().try_for_each(|right| self.joiner.propose(LEFT, left.value(), right.value()))?;
            }
            for left in lefts {
                let mut matched = false;
                for (right, matched_right) in rights.iter().zip(&mut matched_rights) {
                    if self.joiner.next_verdict(RowKind::Insert, cx)? {
                        (matched, *matched_right) = (true, true);
                        self.joiner.emit_pair(LEFT, left.value(), right.value(), RowKind::Insert, cx)?;
                    }
                }
                self.joiner.emit_alone(LEFT, left.value(), matched, RowKind::Insert, cx)?;
            }
        }
        let mut rights = rights.iter().zip(matched_rights);
        rights
            .try_for_each(|(right, matched)| self.joiner.emit_alone(RIGHT, right.value(), matched, RowKind::Insert, cx))
    }
}
