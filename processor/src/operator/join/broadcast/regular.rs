//! A broadcast join without a time bound. Only rows of the big side can be in the result by themselves.
//!
//! A small row's entry is named by its key and the row, and counts its copies. A big row's is named by the row, and
//! counts its copies and its matches.

use skidway_plan::RowKind::{Delete, Insert};

use super::{BroadcastLogic, Table, join_key, plain_row};
use crate::Failure;
use crate::operator::join::Joiner;
use crate::operator::keyed::order::take_number;
use crate::operator::keyed::{Bucket, Context, Input, KeyId, Logic, Store, Traits};
use crate::rows::Watermark;

pub(in crate::operator) struct BroadcastRegular {
    joiner: Joiner,
    small_side: usize,
    table: Table,
    row: Vec<u8>,
}

fn counts(mut value: &[u8]) -> Result<[i64; 2], Failure> {
    Ok([take_number(&mut value)?, take_number(&mut value)?])
}

impl BroadcastRegular {
    pub fn new(joiner: Joiner, small_side: usize) -> Self {
        Self { joiner, small_side, table: Table::default(), row: Vec::new() }
    }

    fn add_big(
        &mut self,
        input: &Input<'_>,
        row: usize,
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let (own, mut matches) = (plain_row(input, row, &mut self.row), 0);
        for (small, mut copies) in self.table.of_key(join_key(input, row)) {
            if self.joiner.next_verdict(Insert, cx)? {
                let copies = take_number(&mut copies)?;
                (0..copies).try_for_each(|_| self.joiner.emit_pair(input.side, own, small, Insert, cx))?;
                matches += copies;
            }
        }
        if !self.joiner.has_null_key(input, row) {
            let [copies, _] = bucket.get(own).map_or(Ok([0; 2]), counts)?;
            bucket.put(own, [copies + 1, matches].map(i64::to_le_bytes).as_flattened());
        }
        self.joiner.emit_alone(input.side, own, matches > 0, Insert, cx)
    }

    fn apply_small(
        &mut self,
        input: &Input<'_>,
        row: usize,
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let (joiner, own, big_side) = (&mut self.joiner, plain_row(input, row, &mut self.row), 1 - input.side);
        let (step, kind) = if input.kind(row).is_retraction() { (-1, Delete) } else { (1, Insert) };
        bucket.edit_from(&[], |entry| {
            if !joiner.next_verdict(kind, cx)? {
                return Ok(true);
            }
            let [copies, before] = counts(entry.value())?;
            let flips = joiner.tracks(big_side) && (before > 0) != (before + step > 0);
            for _ in 0..copies {
                if flips {
                    joiner.emit_alone(big_side, entry.name(), before > 0, Delete, cx)?;
                }
                joiner.emit_pair(input.side, own, entry.name(), kind, cx)?;
                if flips {
                    joiner.emit_alone(big_side, entry.name(), before + step > 0, Insert, cx)?;
                }
            }
            if joiner.tracks(big_side) {
                entry.value_mut().copy_from_slice([copies, before + step].map(i64::to_le_bytes).as_flattened());
            }
            Ok(true)
        })
    }
}

impl Logic for BroadcastRegular {
    fn traits(&self) -> Traits {
        Traits { takes_retractions: [0, 1].map(|side| side == self.small_side), ..Traits::default() }
    }

    fn key_names_group(&self) -> bool {
        true
    }

    fn prepare(&mut self, input: &Input<'_>, keys: &[(KeyId, &[usize])], store: &Store) -> Result<(), Failure> {
        if !self.joiner.has_condition() {
            return Ok(());
        }
        for (id, row) in keys.iter().flat_map(|(id, rows)| rows.iter().map(move |row| (*id, *row))) {
            let own = plain_row(input, row, &mut self.row);
            let mut propose = |other: &[u8]| self.joiner.propose(input.side, own, other);
            match input.side == self.small_side {
                true => store.bucket(id).from(&[]).try_for_each(|big| propose(big.name()))?,
                false => self.table.of_key(join_key(input, row)).try_for_each(|(small, _)| propose(small))?,
            }
        }
        Ok(())
    }

    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let apply = if input.side == self.small_side { Self::apply_small } else { Self::add_big };
        rows.iter().try_for_each(|row| apply(self, input, *row, bucket, cx))
    }
}

impl BroadcastLogic for BroadcastRegular {
    fn restore(&mut self, name: &[u8], value: &[u8]) {
        self.table.restore(name, value);
    }

    fn change(&mut self, key: &[u8], input: &Input<'_>, row: usize) -> Result<bool, Failure> {
        let name = input.encode(row, key, &mut self.row);
        let before = self.table.get(name).as_mut().map_or(Ok(0), take_number)?;
        let copies = before + if input.kind(row).is_retraction() { -1 } else { 1 };
        // A row that was never seen cannot be taken back.
        let counts = copies >= 0 && !self.joiner.has_null_key(input, row);
        if counts {
            self.table.set(name, (copies > 0).then_some(&copies.to_le_bytes()[..]));
        }
        Ok(counts)
    }

    fn table(&self) -> &Table {
        &self.table
    }

    fn settle(&mut self, _watermark: Watermark) -> &mut Table {
        &mut self.table
    }
}
