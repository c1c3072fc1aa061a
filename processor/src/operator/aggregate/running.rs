//! The aggregates of one key that rows can join and leave.
//!
//! One entry holds the row count and the accumulators. `DISTINCT`, and `MIN` and `MAX` where rows can leave,
//! need every value: each has an entry of its own, named in sorted order, that counts its occurrences.
//! Where rows can leave, `FIRST_VALUE` and `LAST_VALUE` keep each occurrence twice: by its arrival, and by its value.

use skidway_plan::{AggregateCall, AggregateFunction, RowType};

use super::{Accumulator, Slot, accumulator, argument};
use crate::column::Value;
use crate::operator::keyed::order::{misfit, take_number, write_sortable};
use crate::operator::keyed::{Bucket, Input};
use crate::{Failure, key};

const SUMMARY: [u8; 1] = [0xf0];
const COUNTED: u8 = 0xf1;
/// After a call's prefix.
const BY_ARRIVAL: u8 = 0;
const BY_VALUE: u8 = 1;

pub(super) struct Running {
    calls: Vec<Call>,
    retracts: bool,
    rows: i64,
    name: Vec<u8>,
    value: Vec<u8>,
}

struct Call {
    spec: AggregateCall,
    /// What the names of its counted values begin with, if it has any.
    prefix: Option<[u8; 5]>,
    /// `None` if the result is one of those values.
    accumulator: Option<Box<dyn Accumulator>>,
}

fn is_by_arrival(call: &AggregateCall) -> bool {
    matches!(call.function, AggregateFunction::FirstValue | AggregateFunction::LastValue)
}

/// Adds an occurrence of `value`, or removes its earliest.
fn change_arrivals(bucket: &mut Bucket, prefix: &[u8], value: Value<'_>, adds: bool) {
    let (by_arrival, mut by_value) = ([prefix, &[BY_ARRIVAL]].concat(), [prefix, &[BY_VALUE]].concat());
    write_sortable(value, false, false, &mut by_value);
    if adds {
        let mut encoded = Vec::new();
        key::encode(value, &mut encoded);
        bucket.push(&by_arrival, &encoded, false);
        if let Some(added) = bucket.last(&by_arrival) {
            by_value.extend_from_slice(&added.name()[by_arrival.len()..]);
        }
        bucket.put(&by_value, &[]);
    } else if let Some(earliest) = bucket.pop(&by_value) {
        bucket.remove(&[&by_arrival, &earliest.name()[by_value.len()..]].concat());
    }
}

impl Running {
    pub fn new<'a>(calls: impl IntoIterator<Item = &'a AggregateCall>, input: &RowType, retracts: bool) -> Self {
        let call = |(spec, number): (&AggregateCall, u32)| {
            let picks = is_by_arrival(spec) || matches!(spec.function, AggregateFunction::Min | AggregateFunction::Max);
            let [a, b, c, d] = number.to_be_bytes();
            let plain = AggregateCall { distinct: false, ..spec.clone() };
            Call {
                spec: spec.clone(),
                prefix: if picks { retracts } else { spec.distinct }.then_some([COUNTED, a, b, c, d]),
                accumulator: (!(picks && retracts)).then(|| accumulator(&plain, input)),
            }
        };
        Self {
            calls: calls.into_iter().zip(0..).map(call).collect(),
            retracts,
            rows: 0,
            name: Vec::new(),
            value: Vec::new(),
        }
    }

    /// How many rows the loaded key has.
    pub fn rows(&self) -> i64 {
        self.rows
    }

    pub fn load(&mut self, bucket: &Bucket) -> Result<(), Failure> {
        let mut saved = bucket.get(&SUMMARY);
        self.rows = saved.as_mut().map_or(Ok(0), take_number)?;
        for accumulator in self.calls.iter_mut().flat_map(|call| &mut call.accumulator) {
            accumulator.reset(Slot::FIRST);
            saved.as_mut().map_or(Some(()), |saved| accumulator.merge(Slot::FIRST, saved)).ok_or_else(misfit)?;
        }
        Ok(())
    }

    pub fn store(&mut self, bucket: &mut Bucket) {
        self.rows.to_le_bytes().as_slice().clone_into(&mut self.value);
        let accumulators = self.calls.iter().flat_map(|call| &call.accumulator);
        accumulators.for_each(|accumulator| accumulator.save(Slot::FIRST, &mut self.value));
        bucket.put(&SUMMARY, &self.value);
    }

    /// Applies these changes to the loaded key. If they leave it no row, they leave nothing in its bucket.
    pub fn update(&mut self, bucket: &mut Bucket, input: &Input<'_>, rows: &[usize]) -> Result<(), Failure> {
        for &row in rows {
            let adds = !input.kind(row).is_retraction();
            // A key that has expired, or was never seen, has nothing to take back.
            if adds || self.rows > 0 {
                self.apply(bucket, |column| input.value(column, row), adds)?;
            }
            if self.rows == 0 {
                bucket.clear();
                self.load(bucket)?;
            }
        }
        Ok(())
    }

    /// Adds a row, or takes it back.
    pub fn apply<'a>(
        &mut self,
        bucket: &mut Bucket,
        row: impl Fn(usize) -> Value<'a>,
        adds: bool,
    ) -> Result<(), Failure> {
        let step = if adds { 1 } else { -1 };
        self.rows += step;
        for call in &mut self.calls {
            let Some(value) = argument(&call.spec, &row) else { continue };
            if let Some(prefix) = &call.prefix {
                if is_by_arrival(&call.spec) {
                    change_arrivals(bucket, prefix, value, adds);
                    continue;
                }
                prefix.as_slice().clone_into(&mut self.name);
                write_sortable(value, call.spec.function == AggregateFunction::Max, false, &mut self.name);
                let before = bucket.get(&self.name).as_mut().map_or(Ok(0), take_number)?;
                if before + step > 0 {
                    (before + step).to_le_bytes().as_slice().clone_into(&mut self.value);
                    if call.accumulator.is_none() {
                        key::encode(value, &mut self.value);
                    }
                    // Where no row leaves, one occurrence is as good as many, and the entry need not change.
                    if before == 0 || self.retracts {
                        bucket.put(&self.name, &self.value);
                    }
                } else {
                    bucket.remove(&self.name);
                }
                if (before > 0) == (before + step > 0) {
                    continue;
                }
            }
            match &mut call.accumulator {
                Some(accumulator) if adds => accumulator.add(Slot::FIRST, value),
                Some(accumulator) => accumulator.retract(Slot::FIRST, value),
                None => {}
            }
        }
        Ok(())
    }

    /// Appends the result of the call at this position, encoded.
    pub fn result(&self, call: usize, bucket: &Bucket, out: &mut Vec<u8>) {
        let Call { accumulator, prefix, spec } = &self.calls[call];
        if let Some(accumulator) = accumulator {
            return key::encode(accumulator.result(Slot::FIRST), out);
        }
        let prefix = prefix.unwrap_or_default();
        let by_arrival = || [&prefix[..], &[BY_ARRIVAL]].concat();
        let (picked, count_bytes) = match spec.function {
            AggregateFunction::FirstValue => (bucket.first(&by_arrival()), 0),
            AggregateFunction::LastValue => (bucket.last(&by_arrival()), 0),
            _ => (bucket.first(&prefix), size_of::<i64>()),
        };
        match picked {
            Some(picked) => out.extend(picked.value().iter().skip(count_bytes)),
            None => key::encode(Value::Null, out),
        }
    }

    /// Replaces the contents of `out` with all the results, unless the key has no row.
    pub fn results<'a>(&self, bucket: &Bucket, out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        out.clear();
        (0..self.calls.len()).for_each(|call| self.result(call, bucket, out));
        (self.rows > 0).then_some(out)
    }
}
