//! A join whose small side is sent to every task, so that its big side is not shuffled.
//!
//! Each task has the whole small side in memory. All have the same at a barrier, so only the first saves it. The big
//! side only inserts, and its rows are keyed state: a task files them under a *home*, which is a key group that it
//! owns, and their join key. After a rescale a task may have several homes, and a small row visits each.

mod regular;
mod table;
mod temporal;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::BinaryArray;
use arrow::datatypes::SchemaRef;
pub(in crate::operator) use regular::BroadcastRegular;
use skidway_plan::{Column, JoinSpec, OperatorId, RowType, SqlType};
use table::Table;
pub(in crate::operator) use temporal::BroadcastTemporal;

use crate::facts::Timer;
use crate::key::{self, KeyGroup, KeyGroups};
use crate::operator::keyed::{Input, KeyColumns, Keyed, Logic, Wiring};
use crate::operator::{Operator, Output, TaskContext};
use crate::rows::{Rows, Watermark};
use crate::state::Restored;
use crate::{Failure, Limits};

/// The first byte of the names of unkeyed entries: a home in use, or an entry of the small side.
const HOME: u8 = 0;
const SMALL: u8 = 1;

/// What one kind of join does with the big side's buckets, and with the small side's table.
pub(in crate::operator) trait BroadcastLogic: Logic {
    /// Takes an entry that the changelog has.
    fn restore(&mut self, name: &[u8], value: &[u8]);

    /// Applies a row of the small side to the table. Returns whether the big side's rows must hear of it.
    fn change(&mut self, key: &[u8], input: &Input<'_>, row: usize) -> Result<bool, Failure>;

    fn table(&self) -> &Table;

    /// Drops what no task needs at this watermark, and gives the table to be saved.
    fn settle(&mut self, watermark: Watermark) -> &mut Table;
}

pub(in crate::operator) struct BroadcastJoin<L> {
    id: OperatorId,
    big: Keyed<L>,
    small_side: usize,
    key_columns: [Vec<usize>; 2],
    /// Each side's, with one more column for the key of its bucket.
    schemas: [SchemaRef; 2],
    /// The least is where new rows go.
    homes: BTreeSet<u16>,
    /// The home to take if there is none yet.
    first_group: u16,
    saves_table: bool,
    watermark: Watermark,
}

impl<L: BroadcastLogic> BroadcastJoin<L> {
    pub fn new(
        mut logic: L,
        (id, spec, small_side): (OperatorId, &JoinSpec, usize),
        (inputs, output): ([&RowType; 2], &RowType),
        task: TaskContext<'_>,
        restored: &mut Restored,
    ) -> Result<Self, Failure> {
        let groups = KeyGroups(task.changelog.key_groups);
        let owns = |group: &u16| groups.owner(KeyGroup(*group), task.parallelism) == task.index;
        let mut homes = BTreeSet::new();
        for (name, value) in restored.unkeyed(id) {
            match name {
                &[HOME, high, low] => homes.extend(Some(u16::from_be_bytes([high, low])).filter(owns)),
                _ => logic.restore(name.get(1..).unwrap_or_default(), value),
            }
        }
        // The first task drops old versions for all, so none may be left with rows that the watermark has passed.
        let limits = Limits { firings_per_epoch: usize::MAX / 2, ..task.limits.clone() };
        let keys = inputs.map(|input| KeyColumns::Encoded(input.columns.len())).into();
        let wiring = Wiring { id, keys, output, ttl_ms: None };
        let with_key = |input: &RowType| {
            input.columns.iter().cloned().chain([Column::new("key", SqlType::Bytes)]).collect::<RowType>().to_arrow()
        };
        Ok(Self {
            id,
            big: Keyed::new(logic, wiring, TaskContext { limits: &limits, ..task }, restored)?,
            small_side,
            key_columns: <[Vec<usize>; 2]>::from(spec.keys.iter().map(|key| (key.left, key.right)).unzip()),
            schemas: inputs.map(with_key),
            homes,
            first_group: (0..groups.0).find(owns).expect("a job has no more tasks than key groups"),
            saves_table: task.index == 0,
            watermark: Watermark::START,
        })
    }

    fn visit(
        &mut self,
        home: u16,
        (side, rows, keys): (usize, &Rows, &[Vec<u8>]),
        out: &mut Output<'_>,
    ) -> Result<(), Failure> {
        let mut columns = rows.batch.columns().to_vec();
        let filed = keys.iter().map(|key| [&home.to_be_bytes()[..], key].concat());
        columns.push(Arc::new(BinaryArray::from_iter_values(filed)));
        self.big.process(side, rows.with_columns(&self.schemas[side], columns)?, out)
    }
}

impl<L: BroadcastLogic> Operator for BroadcastJoin<L> {
    fn process(&mut self, side: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        let input = Input::new(side, &rows, 0);
        let key_of = |row| {
            let mut key = Vec::new();
            self.key_columns[side].iter().for_each(|column| key::encode(input.value(*column, row), &mut key));
            key
        };
        let keys: Vec<_> = (0..rows.len()).map(key_of).collect();
        if side != self.small_side {
            let home = self.homes.first().copied().unwrap_or(self.first_group);
            if self.homes.insert(home) {
                out.effects.changes.put_unkeyed(self.id, &[&[HOME][..], &home.to_be_bytes()].concat(), Some(&[]))?;
            }
            return self.visit(home, (side, &rows, &keys), out);
        }
        let mut changes = Vec::new();
        for (row, key) in keys.into_iter().enumerate() {
            if self.big.logic_mut().change(&key, &input, row)? {
                changes.push((key, row as u32));
            }
        }
        let (keys, changed): (Vec<_>, Vec<_>) = changes.into_iter().unzip();
        if keys.is_empty() {
            return Ok(());
        }
        let rows = rows.take(changed)?;
        self.homes.clone().into_iter().try_for_each(|home| self.visit(home, (side, &rows, &keys), out))
    }

    fn advance(&mut self, watermark: Watermark, out: &mut Output<'_>) -> Result<(), Failure> {
        self.watermark = watermark;
        self.big.advance(watermark, out)
    }

    fn state_bytes(&self) -> usize {
        self.big.state_bytes() + self.big.logic().table().size()
    }

    fn timer(&self) -> Option<Timer> {
        self.big.timer()
    }

    fn open_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.big.open_epoch(out)
    }

    fn close_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        let table = self.big.logic_mut().settle(self.watermark);
        for name in table.take_changed().into_iter().filter(|_| self.saves_table) {
            out.effects.changes.put_unkeyed(self.id, &[&[SMALL][..], &name].concat(), table.get(&name))?;
        }
        self.big.close_epoch(out)
    }
}

/// The join key of a row that [`BroadcastJoin::visit`] has passed on.
fn join_key<'a>(input: &'a Input<'_>, row: usize) -> &'a [u8] {
    let filed = input.value(input.rows.batch.num_columns() - 1, row).bytes().unwrap_or_default();
    &filed[size_of::<u16>()..]
}

/// Such a row as it came, encoded, in place of what `out` held.
fn plain_row<'a>(input: &Input<'_>, row: usize, out: &'a mut Vec<u8>) -> &'a [u8] {
    out.clear();
    (0..input.rows.batch.num_columns() - 1).for_each(|column| key::encode(input.value(column, row), out));
    out
}
