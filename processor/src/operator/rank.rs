//! Top-N and deduplication.
//!
//! A key's rows are entries named by their sort key and then their arrival, so the bucket's order is the ranking.
//! Where no row can be retracted, those beyond the last wanted rank are dropped.

use skidway_plan::{RankMode, RankSpec, RowKind, Time};

use super::keyed::order::{time_of, timed, write_sortable};
use super::keyed::{Bucket, Context, Expiry, Input, Logic, RowBuilder, Traits};
use crate::Failure;
use crate::column::Value;

const RANKED: u8 = 0;
/// Present once a key's first row has been emitted.
const EMITTED: [u8; 1] = [1];

pub(super) struct Rank {
    spec: RankSpec,
    /// The sort key of the row at hand, after what all rows that it competes with begin with.
    name: Vec<u8>,
    row: Vec<u8>,
}

impl Rank {
    pub fn new(spec: &RankSpec) -> Self {
        Self { spec: spec.clone(), name: Vec::new(), row: Vec::new() }
    }

    fn name_row(&mut self, head: &[u8], input: &Input<'_>, row: usize) {
        head.clone_into(&mut self.name);
        for key in &self.spec.order {
            write_sortable(input.value(key.column, row), key.descending, key.nulls_first, &mut self.name);
        }
    }

    /// The name of the row at the last wanted rank among those whose names begin with `scope`, if there are so many.
    fn last_ranked<'a>(&self, bucket: &'a Bucket, scope: &[u8]) -> Option<&'a [u8]> {
        let name = bucket.from(scope).nth(*self.spec.ranks.end() as usize - 1)?.name();
        name.starts_with(scope).then_some(name)
    }

    /// Whether the named row would get one of the wanted ranks, or an earlier one.
    fn qualifies(&self, bucket: &Bucket, scope: &[u8]) -> bool {
        self.last_ranked(bucket, scope)
            .is_none_or(|last| if last.starts_with(&self.name) { self.spec.latest_first } else { *self.name < *last })
    }

    /// Adds the named row, which qualifies, in place of the one that it pushes out.
    fn admit(&mut self, input: &Input<'_>, row: usize, bucket: &mut Bucket, scope: &[u8]) {
        if let Some(last) = self.last_ranked(bucket, scope).map(Vec::from) {
            bucket.remove(&last);
        }
        bucket.push(&self.name, input.encode(row, &[], &mut self.row), self.spec.latest_first);
    }

    fn ranking(&self, bucket: &Bucket) -> Vec<Vec<u8>> {
        let rows = bucket.prefixed(&[RANKED]).take(*self.spec.ranks.end() as usize);
        rows.skip(*self.spec.ranks.start() as usize - 1).map(|entry| entry.value().to_vec()).collect()
    }

    fn update(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let keeps_all = self.spec.mode == RankMode::Updating { input_retracts: true };
        let mut old = None;
        for &row in rows {
            self.name_row(&[RANKED], input, row);
            if !keeps_all && !self.qualifies(bucket, &[RANKED]) {
                continue;
            }
            old.get_or_insert_with(|| self.ranking(bucket));
            if !keeps_all {
                self.admit(input, row, bucket, &[RANKED]);
                continue;
            }
            let encoded = input.encode(row, &[], &mut self.row);
            if input.kind(row).is_retraction() {
                let same = bucket.prefixed(&self.name).find(|entry| entry.value() == encoded);
                same.map(|entry| entry.name().to_vec()).map(|name| bucket.remove(&name));
            } else {
                bucket.push(&self.name, encoded, self.spec.latest_first);
            }
        }
        old.map_or(Ok(()), |old| self.emit_changes(old, self.ranking(bucket), cx))
    }

    fn emit_changes(
        &self,
        mut old: Vec<Vec<u8>>,
        mut new: Vec<Vec<u8>>,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        if self.spec.emits_rank || self.spec.ranks.start() == self.spec.ranks.end() {
            for (place, rank) in (0..old.len().max(new.len())).zip(self.spec.ranks.clone()) {
                let (old, new) = (old.get(place).map(Vec::as_slice), new.get(place).map(Vec::as_slice));
                if old != new {
                    cx.emit_change(old, new, |out, row| self.write(out, row, rank))?;
                }
            }
            return Ok(());
        }
        // Without their ranks, rows that only moved have not changed. All that leave go before any that come.
        old.sort_unstable();
        new.retain(|row| old.binary_search(row).map(|place| old.remove(place)).is_err());
        let changes = old.iter().map(|row| (row, RowKind::Delete)).chain(new.iter().map(|row| (row, RowKind::Insert)));
        for (row, kind) in changes {
            cx.row.encoded(row)?;
            cx.emit(kind)?;
        }
        Ok(())
    }

    fn write(&self, out: &mut RowBuilder, row: &[u8], rank: u64) -> Result<(), Failure> {
        out.encoded(row)?;
        if self.spec.emits_rank {
            out.value(Value::Int(rank.cast_signed()));
        }
        Ok(())
    }
}

impl Logic for Rank {
    fn traits(&self) -> Traits {
        Traits {
            takes_retractions: [self.spec.mode == RankMode::Updating { input_retracts: true }; 2],
            expiry: if let RankMode::Window { .. } = self.spec.mode { Expiry::Never } else { Expiry::PerKey },
            ..Traits::default()
        }
    }

    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let (RankMode::Window { time_column } | RankMode::FirstByTime { time_column }) = self.spec.mode else {
            // A deduplicated stream may be the versions of a table, so none of its changes is folded into the next.
            let folded = if *self.spec.ranks.end() == 1 { 1 } else { rows.len() };
            return rows.chunks(folded).try_for_each(|rows| self.update(input, rows, bucket, cx));
        };
        let windowed = matches!(self.spec.mode, RankMode::Window { .. });
        for &row in rows {
            let time = input.time(Time::Event(time_column), row)?;
            if time < cx.clock.0 || windowed && time == cx.clock.0 {
                cx.drop_late(input, row);
            } else if bucket.get(&EMITTED).is_none() {
                let head = timed(RANKED, time);
                let scope = if windowed { &head[..] } else { &head[..1] };
                self.name_row(&head, input, row);
                if self.qualifies(bucket, scope) {
                    self.admit(input, row, bucket, scope);
                }
            }
        }
        Ok(())
    }

    fn next_due(&self, bucket: &Bucket) -> Option<i64> {
        let waits = !matches!(self.spec.mode, RankMode::Updating { .. });
        waits.then(|| bucket.first(&[RANKED]).map(|entry| time_of(entry.name())))?
    }

    fn fire(&mut self, due: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        for (entry, rank) in std::iter::from_fn(|| bucket.pop(&timed(RANKED, due))).zip(1..) {
            if self.spec.ranks.contains(&rank) {
                self.write(cx.row, entry.value(), rank)?;
                cx.emit(RowKind::Insert)?;
            }
        }
        if let RankMode::FirstByTime { .. } = self.spec.mode {
            bucket.put(&EMITTED, &[]);
        }
        Ok(())
    }
}
