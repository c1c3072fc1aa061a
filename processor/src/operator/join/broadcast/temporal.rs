//! A temporal join whose versions are broadcast.
//!
//! A version's entry is named by its key and its time, and holds a flag for whether it is a deletion, then its row.
//! A left row waits for the watermark in an entry named by its time.

use std::collections::BTreeSet;

use skidway_plan::{RowKind, Time};

use super::{BroadcastLogic, Table, plain_row};
use crate::Failure;
use crate::operator::join::{Joiner, LEFT, RIGHT};
use crate::operator::keyed::order::{time_of, timed};
use crate::operator::keyed::{Bucket, Context, Input, Logic, Traits};
use crate::rows::Watermark;

const DELETED: u8 = 1;
const TIME_BYTES: usize = 9;

pub(in crate::operator) struct BroadcastTemporal {
    joiner: Joiner,
    times: [Time; 2],
    table: Table,
    /// The times and keys of the versions that have yet to come into force, and so to end those before them.
    coming: BTreeSet<(i64, Vec<u8>)>,
    row: Vec<u8>,
}

fn version_name(key: &[u8], time: i64) -> Vec<u8> {
    [key, &timed(0, time)].concat()
}

impl BroadcastTemporal {
    pub fn new(joiner: Joiner, time_columns: [usize; 2]) -> Self {
        let times = time_columns.map(Time::Event);
        Self { joiner, times, table: Table::default(), coming: BTreeSet::new(), row: Vec::new() }
    }
}

impl Logic for BroadcastTemporal {
    fn traits(&self) -> Traits {
        Traits::default()
    }

    fn key_names_group(&self) -> bool {
        true
    }

    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        for &row in rows {
            let own = plain_row(input, row, &mut self.row);
            match self.joiner.has_null_key(input, row) {
                true => self.joiner.emit_alone(LEFT, own, false, RowKind::Insert, cx)?,
                false => bucket.push(&timed(0, input.time(self.times[LEFT], row)?), own, false),
            }
        }
        Ok(())
    }

    fn next_due(&self, bucket: &Bucket) -> Option<i64> {
        bucket.first(&[0]).map(|row| time_of(row.name()))
    }

    fn fire(&mut self, due: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        let rows: Vec<_> = std::iter::from_fn(|| bucket.pop(&timed(0, due))).collect();
        let key = &cx.key[size_of::<u16>()..];
        let version = self.table.last_up_to(key, &version_name(key, due)).and_then(|(_, value)| value.split_first());
        let version = version.filter(|(flag, _)| **flag != DELETED).map(|(_, row)| row);
        if let Some(version) = version {
            rows.iter().try_for_each(|row| self.joiner.propose(LEFT, row.value(), version))?;
        }
        for row in &rows {
            match version {
                Some(version) if self.joiner.next_verdict(RowKind::Insert, cx)? => {
                    self.joiner.emit_pair(LEFT, row.value(), version, RowKind::Insert, cx)?;
                }
                _ => self.joiner.emit_alone(LEFT, row.value(), false, RowKind::Insert, cx)?,
            }
        }
        Ok(())
    }
}

impl BroadcastLogic for BroadcastTemporal {
    fn restore(&mut self, name: &[u8], value: &[u8]) {
        self.table.restore(name, value);
        if let Some((key, time)) = name.split_last_chunk::<TIME_BYTES>() {
            self.coming.insert((time_of(time), key.into()));
        }
    }

    fn change(&mut self, key: &[u8], input: &Input<'_>, row: usize) -> Result<bool, Failure> {
        let kind = input.kind(row);
        if kind == RowKind::UpdateBefore || self.joiner.has_null_key(input, row) {
            return Ok(false);
        }
        let time = match input.time(self.times[RIGHT], row) {
            // A tombstone has no value to take a time from, so it ends the latest version, as in Flink.
            Err(_) if kind == RowKind::Delete => self.table.of_key(key).last().map(|(time, _)| time_of(time)),
            time => Some(time?),
        };
        if let Some(time) = time {
            let flag = if kind == RowKind::Delete { DELETED } else { 0 };
            self.table.set(&version_name(key, time), Some(input.encode(row, &[flag], &mut self.row)));
            self.coming.insert((time, key.into()));
        }
        Ok(false)
    }

    fn table(&self) -> &Table {
        &self.table
    }

    fn settle(&mut self, watermark: Watermark) -> &mut Table {
        while self.coming.first().is_some_and(|(time, _)| *time <= watermark.0)
            && let Some((_, key)) = self.coming.pop_first()
        {
            let begun = self.table.of_key(&key).map(|(time, value)| (time_of(time), value.first() == Some(&DELETED)));
            let mut ended: Vec<_> = begun.take_while(|(time, _)| *time <= watermark.0).collect();
            ended.pop_if(|(_, is_deletion)| !*is_deletion);
            ended.into_iter().for_each(|(time, _)| self.table.set(&version_name(&key, time), None));
        }
        &mut self.table
    }
}
