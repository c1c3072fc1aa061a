//! The keyed entries of some changelog partitions, as a restore leaves them for the tasks to load.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_plan::OperatorId;

use super::buffer::Sorted;
use super::changelog::{Entry, keyed_range, operator_range};
use super::range::{KeyRange, Visit};
use super::table::Table;
use crate::Failure;

#[derive(Clone)]
pub(super) enum Source {
    /// So little that it is sure to fit the budget.
    Memory(Arc<Sorted>),
    Disk(Arc<Table>),
}

impl Source {
    fn scan(&self, range: &KeyRange, visit: Visit<'_>) -> Result<(), Failure> {
        match self {
            Self::Memory(sorted) => sorted.scan(range, visit),
            Self::Disk(table) => table.scan(range, visit),
        }
    }
}

/// By partition.
#[derive(Default)]
pub(super) struct Snapshot(pub BTreeMap<i32, Source>);

impl Snapshot {
    pub fn of(&self, partitions: &BTreeSet<i32>) -> Self {
        let source = |index: &i32| self.0.get(index).expect("a task with keyed state runs where its key groups are");
        Self(partitions.iter().map(|index| (*index, source(index).clone())).collect())
    }

    pub fn tables(&self) -> BTreeMap<i32, Arc<Table>> {
        let table = |(index, source): (&i32, &Source)| match source {
            Source::Memory(_) => None,
            Source::Disk(table) => Some((*index, table.clone())),
        };
        self.0.iter().filter_map(table).collect()
    }

    /// `visit` stops the scan only of the partition that it is in.
    pub fn scan(&self, range: &KeyRange, visit: Visit<'_>) -> Result<(), Failure> {
        self.0.values().try_for_each(|source| source.scan(range, visit))
    }

    pub fn operators(&self) -> Result<BTreeSet<OperatorId>, Failure> {
        let (mut operators, mut rest) = (BTreeSet::new(), keyed_range());
        loop {
            let mut firsts = Vec::new();
            self.scan(&rest, &mut |key, _| {
                if let Entry::Keyed(operator, ..) = Entry::parse(key)? {
                    firsts.push(operator);
                }
                Ok(false)
            })?;
            let Some(least) = firsts.into_iter().min() else { return Ok(operators) };
            operators.insert(least);
            rest.start = operator_range(least).end;
        }
    }
}
