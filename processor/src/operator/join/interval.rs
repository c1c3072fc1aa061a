//! A join of rows that are close in time.
//!
//! An entry's name is its side and its time, and its value a flag for whether it has matched, then its row. A
//! row is kept until the clock has passed every time that could match it, and only then is it padded. A late
//! row still meets what is there.

use std::ops::RangeInclusive;

use skidway_plan::{RowKind, Time};

use super::{Joiner, LEFT, RIGHT};
use crate::Failure;
use crate::operator::keyed::order::{time_of, timed};
use crate::operator::keyed::{Bucket, Context, Input, KeyId, Logic, Store, Traits};

pub(in crate::operator) struct IntervalJoin {
    joiner: Joiner,
    times: [Time; 2],
    /// For a row of each side, the least and the most by which a match's time may exceed its own.
    reach_ms: [(i64, i64); 2],
    value: Vec<u8>,
}

impl IntervalJoin {
    pub fn new(joiner: Joiner, times: [Time; 2], lower_ms: i64, upper_ms: i64) -> Self {
        let reach_ms = [(lower_ms, upper_ms), (upper_ms.saturating_neg(), lower_ms.saturating_neg())];
        Self { joiner, times, reach_ms, value: Vec::new() }
    }

    /// The beginnings of the names of the entries that a row could match.
    fn candidates(&self, side: usize, time: i64) -> RangeInclusive<[u8; 9]> {
        let (other, (least, most)) = (1 - side as u8, self.reach_ms[side]);
        timed(other, time.saturating_add(least))..=timed(other, time.saturating_add(most))
    }

    fn expiry(&self, side: usize, time: i64) -> i64 {
        time.saturating_add(self.reach_ms[side].1).saturating_add(1)
    }
}

fn is_within(name: &[u8], candidates: &RangeInclusive<[u8; 9]>) -> bool {
    name.first_chunk().is_some_and(|head| candidates.contains(head))
}

impl Logic for IntervalJoin {
    fn traits(&self) -> Traits {
        let processing_time = self.times[LEFT] == Time::Processing;
        let reach_ms = self.reach_ms[LEFT].1.max(self.reach_ms[RIGHT].1).max(0).saturating_add(1);
        Traits { processing_time, output_delay_ms: if processing_time { 0 } else { reach_ms }, ..Traits::default() }
    }

    fn prepare(&mut self, input: &Input<'_>, keys: &[(KeyId, &[usize])], store: &Store) -> Result<(), Failure> {
        if !self.joiner.has_condition() {
            return Ok(());
        }
        for (id, rows) in keys {
            for &row in *rows {
                let candidates = self.candidates(input.side, input.time(self.times[input.side], row)?);
                let own = input.encode(row, &[], &mut self.value);
                for other in store.bucket(*id).from(candidates.start()).take_while(|e| is_within(e.name(), &candidates))
                {
                    self.joiner.propose(input.side, own, &other.value()[1..])?;
                }
            }
        }
        Ok(())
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
            let time = input.time(self.times[side], row)?;
            let (candidates, expiry) = (self.candidates(side, time), self.expiry(side, time));
            let (own, mut matched) = (&input.encode(row, &[0], &mut self.value)[1..], false);
            bucket.edit_from(candidates.start(), |other| {
                let is_candidate = is_within(other.name(), &candidates);
                if is_candidate && self.joiner.next_verdict(RowKind::Insert, cx)? {
                    matched = true;
                    self.joiner.emit_pair(side, own, &other.value()[1..], RowKind::Insert, cx)?;
                    if self.joiner.tracks(1 - side) && other.value()[0] == 0 {
                        other.value_mut()[0] = 1;
                    }
                }
                Ok(is_candidate)
            })?;
            if can_match && expiry > cx.clock.0 {
                self.value[0] = matched.into();
                bucket.push(&timed(side as u8, time), &self.value, false);
            } else {
                self.joiner.emit_alone(side, own, matched, RowKind::Insert, cx)?;
            }
        }
        Ok(())
    }

    fn next_due(&self, bucket: &Bucket) -> Option<i64> {
        let first_expiry = |side| bucket.first(&[side as u8]).map(|entry| self.expiry(side, time_of(entry.name())));
        [LEFT, RIGHT].into_iter().filter_map(first_expiry).min()
    }

    fn fire(&mut self, due: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        for side in [LEFT, RIGHT] {
            let has_expired = |name: &[u8]| name[0] == side as u8 && self.expiry(side, time_of(name)) <= due;
            while let Some(entry) = bucket.pop_if(&[side as u8], |entry| has_expired(entry.name())) {
                self.joiner.emit_alone(side, &entry.value()[1..], entry.value()[0] != 0, RowKind::Insert, cx)?;
            }
        }
        Ok(())
    }
}
