//! `GROUP BY` without a window: each key's result, updated once per batch that changes it.

use skidway_plan::{GroupAggregateSpec, RowType};

use super::running::Running;
use crate::Failure;
use crate::operator::keyed::{Bucket, Context, Expiry, Input, Logic, Traits};

pub(in crate::operator) struct GroupAggregate {
    running: Running,
    input_retracts: bool,
    /// Under a time to live, a repeated result keeps the state after this operator alive.
    repeats_results: bool,
    old: Vec<u8>,
    new: Vec<u8>,
}

impl GroupAggregate {
    pub fn new(spec: &GroupAggregateSpec, input: &RowType, has_ttl: bool) -> Self {
        let running = Running::new(&spec.aggregates, input, spec.input_retracts);
        Self {
            running,
            input_retracts: spec.input_retracts,
            repeats_results: has_ttl,
            old: Vec::new(),
            new: Vec::new(),
        }
    }
}

impl Logic for GroupAggregate {
    fn traits(&self) -> Traits {
        Traits { takes_retractions: [self.input_retracts; 2], expiry: Expiry::PerKey, ..Traits::default() }
    }

    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        self.running.load(bucket)?;
        let old = self.running.results(bucket, &mut self.old);
        self.running.update(bucket, input, rows)?;
        let new = self.running.results(bucket, &mut self.new);
        if new.is_some() {
            self.running.store(bucket);
        }
        if old != new || self.repeats_results {
            let key = cx.key;
            cx.emit_change(old, new, |row, results| row.encoded(key)?.encoded(results).map(drop))?;
        }
        Ok(())
    }
}
