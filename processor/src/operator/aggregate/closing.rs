//! A window aggregate of updating rows: a key is one window of one group, and has its result emitted once.

use skidway_plan::{GroupAggregateSpec, RowKind, RowType, Time};

use super::running::Running;
use crate::Failure;
use crate::operator::keyed::order::{time_of, timed};
use crate::operator::keyed::{Bucket, Context, Input, Logic, Traits};

/// Before the window's time, in the name of an entry without a value.
const CLOSES: u8 = 0;

pub(in crate::operator) struct ClosingAggregate {
    running: Running,
    time: Time,
    results: Vec<u8>,
}

impl ClosingAggregate {
    pub fn new(spec: &GroupAggregateSpec, time_column: usize, input: &RowType) -> Self {
        let running = Running::new(&spec.aggregates, input, true);
        Self { running, time: Time::Event(time_column), results: Vec::new() }
    }
}

impl Logic for ClosingAggregate {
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
        let time = input.time(self.time, rows[0])?;
        if time <= cx.clock.0 {
            // The retraction of a row whose window is over belongs to a record that may well be on time.
            let added = rows.iter().filter(|row| !input.kind(**row).is_retraction());
            added.for_each(|row| cx.drop_late(input, *row));
            return Ok(());
        }
        self.running.load(bucket)?;
        self.running.update(bucket, input, rows)?;
        if self.running.rows() > 0 {
            self.running.store(bucket);
            bucket.put(&timed(CLOSES, time), &[]);
        }
        Ok(())
    }

    fn next_due(&self, bucket: &Bucket) -> Option<i64> {
        bucket.first(&[CLOSES]).map(|entry| time_of(entry.name()))
    }

    fn fire(&mut self, _due: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        self.running.load(bucket)?;
        if let Some(results) = self.running.results(bucket, &mut self.results) {
            cx.row.encoded(cx.key)?.encoded(results)?;
            cx.emit(RowKind::Insert)?;
        }
        bucket.clear();
        Ok(())
    }
}
