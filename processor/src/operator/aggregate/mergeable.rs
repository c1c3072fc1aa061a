//! The aggregates of one window, slice or session, whose whole state is one value that can be merged with others.

use skidway_plan::{AggregateCall, RowType};

use super::{Accumulator, Slot, accumulator, argument};
use crate::operator::keyed::Input;
use crate::operator::keyed::order::misfit;
use crate::{Failure, key};

pub(in crate::operator) struct Mergeable {
    calls: Vec<(AggregateCall, Box<dyn Accumulator>)>,
}

impl Mergeable {
    /// It must be [`Self::reset`] before its first use.
    pub fn new(calls: &[AggregateCall], input: &RowType) -> Self {
        Self { calls: calls.iter().map(|call| (call.clone(), accumulator(call, input))).collect() }
    }

    pub fn reset(&mut self) {
        self.calls.iter_mut().for_each(|(_, accumulator)| accumulator.reset(Slot::FIRST));
    }

    pub fn add(&mut self, input: &Input<'_>, row: usize) {
        for (call, accumulator) in &mut self.calls {
            if let Some(value) = argument(call, |column| input.value(column, row)) {
                accumulator.add(Slot::FIRST, value);
            }
        }
    }

    pub fn merge(&mut self, mut saved: &[u8]) -> Result<(), Failure> {
        let merged = self.calls.iter_mut().try_for_each(|(_, accumulator)| accumulator.merge(Slot::FIRST, &mut saved));
        merged.filter(|()| saved.is_empty()).ok_or_else(misfit)
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        self.calls.iter().for_each(|(_, accumulator)| accumulator.save(Slot::FIRST, out));
    }

    /// Appends the results, encoded.
    pub fn results(&self, out: &mut Vec<u8>) {
        self.calls.iter().for_each(|(_, accumulator)| key::encode(accumulator.result(Slot::FIRST), out));
    }
}
