//! A join with the version of a table that held at each row's time.
//!
//! Left rows wait for the watermark, after which no earlier version can come. An entry's name is its side and its
//! time, and its value the row's kind, then the row. A version is dropped once a later one is in force.

use skidway_plan::{RowKind, Time};

use super::{Joiner, LEFT, RIGHT};
use crate::Failure;
use crate::operator::keyed::order::{misfit, time_of, timed};
use crate::operator::keyed::{Bucket, Context, Entry, Input, Logic, Traits};

const PROBE: u8 = LEFT as u8;
const VERSION: u8 = RIGHT as u8;
/// In the order of their saved numbers.
const KINDS: [RowKind; 4] = [RowKind::Insert, RowKind::UpdateBefore, RowKind::UpdateAfter, RowKind::Delete];

pub(in crate::operator) struct TemporalJoin {
    joiner: Joiner,
    time_columns: [usize; 2],
    value: Vec<u8>,
}

impl TemporalJoin {
    pub fn new(joiner: Joiner, time_columns: [usize; 2]) -> Self {
        Self { joiner, time_columns, value: Vec::new() }
    }
}

fn kind_of(entry: &Entry) -> Result<RowKind, Failure> {
    entry.value().first().and_then(|number| KINDS.get(usize::from(*number))).copied().ok_or_else(misfit)
}

/// When the oldest version stops mattering: when the next begins, or at once if it is a deletion.
fn oldest_version_ends(bucket: &Bucket) -> Option<i64> {
    let mut versions = bucket.prefixed(&[VERSION]);
    let end = versions.next().filter(|oldest| kind_of(oldest) == Ok(RowKind::Delete)).or_else(|| versions.next())?;
    Some(time_of(end.name()))
}

impl Logic for TemporalJoin {
    fn traits(&self) -> Traits {
        Traits { takes_retractions: [true; 2], ..Traits::default() }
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
            let (kind, time) = (input.kind(row), input.time(Time::Event(self.time_columns[side]), row));
            let number = KINDS.iter().take_while(|other| **other != kind).count() as u8;
            let value = input.encode(row, &[number], &mut self.value);
            match (side, kind) {
                (LEFT, _) if can_match => bucket.push(&timed(PROBE, time?), value, false),
                (LEFT, _) => self.joiner.emit_alone(LEFT, &value[1..], false, kind, cx)?,
                (_, RowKind::UpdateBefore) => {}
                _ if !can_match => {}
                // A tombstone has no value to take a time from, so it ends the latest version, as in Flink.
                (_, RowKind::Delete) if time.is_err() => {
                    if let Some(latest) = bucket.last(&[VERSION]).map(|entry| time_of(entry.name())) {
                        bucket.put(&timed(VERSION, latest), value);
                    }
                }
                _ => bucket.put(&timed(VERSION, time?), value),
            }
        }
        Ok(())
    }

    fn next_due(&self, bucket: &Bucket) -> Option<i64> {
        bucket.first(&[PROBE]).map(|probe| time_of(probe.name())).into_iter().chain(oldest_version_ends(bucket)).min()
    }

    fn fire(&mut self, due: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        let probes: Vec<_> = std::iter::from_fn(|| bucket.pop(&timed(PROBE, due))).collect();
        let version = bucket.last_up_to(&timed(VERSION, due)).filter(|entry| entry.name()[0] == VERSION);
        let version = version.filter(|entry| kind_of(entry) != Ok(RowKind::Delete)).map(|entry| &entry.value()[1..]);
        if let Some(version) = version {
            probes.iter().try_for_each(|probe| self.joiner.propose(LEFT, &probe.value()[1..], version))?;
        }
        for probe in &probes {
            let (kind, row) = (kind_of(probe)?, &probe.value()[1..]);
            match version {
                Some(version) if self.joiner.next_verdict(kind, cx)? => {
                    self.joiner.emit_pair(LEFT, row, version, kind, cx)?
                }
                _ => self.joiner.emit_alone(LEFT, row, false, kind, cx)?,
            }
        }
        while oldest_version_ends(bucket).is_some_and(|end| end <= due) {
            bucket.pop(&[VERSION]);
        }
        Ok(())
    }
}
