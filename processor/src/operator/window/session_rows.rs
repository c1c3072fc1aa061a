//! `SESSION` without an aggregate: rows wait until their session has ended, and leave with its bounds.
//!
//! A key has an entry for each open session, named by its end and holding its start, and one for each row, named by
//! its time. Sessions merge, and rows are late, as for an aggregate.

use skidway_plan::{RowKind, RowType, Time, WindowAssignSpec};

use super::write_window;
use super::zone::{MAX_MS, Zone};
use crate::Failure;
use crate::operator::keyed::order::{take_number, time_of, timed};
use crate::operator::keyed::{Bucket, Context, Entry, Input, Logic, Traits};

const SESSION: u8 = 0;
const ROW: u8 = 1;

pub(in crate::operator) struct SessionRows {
    gap_ms: i64,
    zone: Zone,
    time: Time,
    row: Vec<u8>,
}

impl SessionRows {
    pub fn new(spec: &WindowAssignSpec, gap_ms: i64, input: &RowType) -> Self {
        let zone = Zone::new(&spec.zone, spec.time, input);
        Self { gap_ms: gap_ms.min(MAX_MS), zone, time: spec.time, row: Vec::new() }
    }
}

fn start_of(session: &Entry) -> Result<i64, Failure> {
    take_number(&mut session.value())
}

impl Logic for SessionRows {
    fn traits(&self) -> Traits {
        Traits { processing_time: self.time == Time::Processing, ..Traits::default() }
    }

    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        for &row in rows {
            let Ok(time) = input.time(self.time, row) else {
                cx.out.effects.drop_timeless(input.rows, row);
                continue;
            };
            let time = self.zone.local(time)?;
            let (mut start, mut end) = (time, time + self.gap_ms);
            let touches = |entry: &Entry| {
                entry.name()[0] == SESSION && start_of(entry).is_ok_and(|start| start <= time + self.gap_ms)
            };
            while let Some(session) = bucket.pop_if(&timed(SESSION, time), touches) {
                (start, end) = (start.min(start_of(&session)?), end.max(time_of(session.name())));
            }
            if self.zone.trigger(end) <= cx.clock.0 {
                cx.drop_late(input, row);
            } else {
                bucket.put(&timed(SESSION, end), &start.to_le_bytes());
                bucket.push(&timed(ROW, time), input.encode(row, &[], &mut self.row), false);
            }
        }
        Ok(())
    }

    fn next_due(&self, bucket: &Bucket) -> Option<i64> {
        bucket.first(&[SESSION]).map(|entry| self.zone.trigger(time_of(entry.name())))
    }

    fn fire(&mut self, _due: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        let Some(session) = bucket.pop(&[SESSION]) else { return Ok(()) };
        let end = time_of(session.name());
        let labels = self.zone.labels(start_of(&session)?, end);
        while let Some(row) = bucket.pop_if(&[ROW], |row| row.name()[0] == ROW && time_of(row.name()) < end) {
            write_window(cx.row, row.value(), labels, &[])?;
            cx.emit(RowKind::Insert)?;
        }
        Ok(())
    }
}
