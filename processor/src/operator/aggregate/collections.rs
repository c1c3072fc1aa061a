//! The aggregates whose result is an array or a map, which they keep as [`crate::nested`] bytes.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use foldhash::HashSet;

use super::accumulator::Aggregate;
use crate::column::{Lane, Value};
use crate::key;

/// Takes one member off the front of a nested value, still encoded.
fn take_member<'a>(lane: Lane, members: &mut &'a [u8]) -> Option<&'a [u8]> {
    let whole = *members;
    key::decode(lane, members)?;
    Some(&whole[..whole.len() - members.len()])
}

/// Its own `distinct` keeps the order of arrival through a save.
pub(super) struct Gather {
    pub element: Lane,
    pub distinct: bool,
}

#[derive(Default)]
pub(super) struct Gathered {
    elements: Vec<u8>,
    seen: HashSet<Box<[u8]>>,
}

impl Aggregate for Gather {
    type State = Gathered;

    fn add(&self, gathered: &mut Gathered, array: Value<'_>) {
        let mut elements = array.bytes().unwrap_or_default();
        if !self.distinct {
            return gathered.elements.extend_from_slice(elements);
        }
        while let Some(element) = take_member(self.element, &mut elements) {
            if gathered.seen.insert(element.into()) {
                gathered.elements.extend_from_slice(element);
            }
        }
    }

    fn retract(&self, gathered: &mut Gathered, array: Value<'_>) {
        let mut rest = gathered.elements.as_slice();
        let mut elements = std::iter::from_fn(|| take_member(self.element, &mut rest));
        if let Some(found) = elements.find(|element| Some(*element) == array.bytes()) {
            let end = gathered.elements.len() - rest.len();
            let start = end - found.len();
            gathered.elements.drain(start..end);
        }
    }

    fn save(&self, gathered: &Gathered, out: &mut Vec<u8>) {
        key::encode(self.result(gathered), out);
    }

    fn merge(&self, gathered: &mut Gathered, saved: &mut &[u8]) -> Option<()> {
        self.add(gathered, key::decode(Lane::Bytes, saved)?);
        Some(())
    }

    fn result<'a>(&self, gathered: &'a Gathered) -> Value<'a> {
        if gathered.elements.is_empty() { Value::Null } else { Value::Bytes(&gathered.elements) }
    }
}

/// Its entries are in the order of their bytes, so that equal results are equal bytes.
pub(super) struct Collect {
    pub lane: Lane,
}

#[derive(Default)]
pub(super) struct Counted {
    counts: BTreeMap<Vec<u8>, i64>,
    map: OnceCell<Vec<u8>>,
}

impl Counted {
    fn change(&mut self, value: Value<'_>, step: i64) {
        let mut encoded = Vec::new();
        key::encode(value, &mut encoded);
        let count = self.counts.remove(&encoded).unwrap_or(0) + step;
        if count > 0 {
            self.counts.insert(encoded, count);
        }
        self.map.take();
    }
}

impl Aggregate for Collect {
    type State = Counted;

    fn add(&self, counted: &mut Counted, value: Value<'_>) {
        counted.change(value, 1);
    }

    fn retract(&self, counted: &mut Counted, value: Value<'_>) {
        counted.change(value, -1);
    }

    fn save(&self, counted: &Counted, out: &mut Vec<u8>) {
        key::encode(self.result(counted), out);
    }

    fn merge(&self, counted: &mut Counted, saved: &mut &[u8]) -> Option<()> {
        let mut entries = key::decode(Lane::Bytes, saved)?.bytes()?;
        while !entries.is_empty() {
            let value = key::decode(self.lane, &mut entries)?;
            let Value::Int(count) = key::decode(Lane::Int, &mut entries)? else { return None };
            counted.change(value, count);
        }
        Some(())
    }

    fn result<'a>(&self, counted: &'a Counted) -> Value<'a> {
        Value::Bytes(counted.map.get_or_init(|| {
            let mut map = Vec::new();
            for (value, count) in &counted.counts {
                map.extend_from_slice(value);
                key::encode(Value::Int(*count), &mut map);
            }
            map
        }))
    }
}
