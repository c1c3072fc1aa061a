//! A join without a time bound: both sides are kept, and every change to either changes the result at once.
//!
//! An entry's name is its side and its row, so equal rows share one.

use skidway_plan::RowKind;

use super::Joiner;
use crate::Failure;
use crate::operator::keyed::order::take_number;
use crate::operator::keyed::{Bucket, Context, Expiry, Input, KeyId, Logic, Store, Traits};

pub(in crate::operator) struct RegularJoin {
    joiner: Joiner,
    ttls_ms: [Option<i64>; 2],
    name: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    copies: i64,
    /// How many rows of the other side it matches. Kept only where that matters.
    matches: i64,
    written_ms: i64,
}

impl Tally {
    fn parse(mut value: &[u8]) -> Result<Self, Failure> {
        let value = &mut value;
        Ok(Self { copies: take_number(value)?, matches: take_number(value)?, written_ms: take_number(value)? })
    }

    fn to_bytes(self) -> [[u8; 8]; 3] {
        [self.copies, self.matches, self.written_ms].map(i64::to_le_bytes)
    }
}

impl RegularJoin {
    /// The operator's own time to live must be the shorter of the sides'.
    pub fn new(joiner: Joiner, ttls_ms: [Option<i64>; 2]) -> Self {
        Self { joiner, ttls_ms, name: Vec::new() }
    }

    fn apply(
        &mut self,
        input: &Input<'_>,
        row: usize,
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let (joiner, side, other_side) = (&mut self.joiner, input.side, 1 - input.side);
        let name = input.encode(row, &[side as u8], &mut self.name);
        let (own, mut tally) = (&name[1..], bucket.get(name).map_or(Ok(Tally::default()), Tally::parse)?);
        let (step, kind) = if input.kind(row).is_retraction() { (-1, RowKind::Delete) } else { (1, RowKind::Insert) };
        // A row that has expired, or was never seen, cannot be taken back.
        let is_known = tally.copies + step >= 0;

        let mut matches = 0;
        bucket.edit_from(&[other_side as u8], |entry| {
            if entry.name()[0] != other_side as u8 {
                return Ok(false);
            }
            if !joiner.next_verdict(kind, cx)? || !is_known {
                return Ok(true);
            }
            let (other, before) = (&entry.name()[1..], Tally::parse(entry.value())?);
            let after = Tally { matches: 0.max(before.matches + step), ..before };
            let flips = joiner.tracks(other_side) && (before.matches > 0) != (after.matches > 0);
            for _ in 0..before.copies {
                if flips {
                    joiner.emit_alone(other_side, other, before.matches > 0, RowKind::Delete, cx)?;
                }
                joiner.emit_pair(side, own, other, kind, cx)?;
                if flips {
                    joiner.emit_alone(other_side, other, after.matches > 0, RowKind::Insert, cx)?;
                }
            }
            matches += before.copies;
            if joiner.tracks(other_side) {
                entry.value_mut().copy_from_slice(after.to_bytes().as_flattened());
            }
            Ok(true)
        })?;
        if !is_known {
            return Ok(());
        }

        // What was emitted for a row goes by its tally, which can differ from `matches` once matches have expired.
        if tally.copies == 0 && joiner.tracks(side) {
            tally.matches = matches;
        }
        joiner.emit_alone(side, own, tally.matches > 0, kind, cx)?;
        tally = Tally { copies: tally.copies + step, written_ms: cx.out.effects.now_ms, ..tally };
        match tally.copies {
            0 => drop(bucket.remove(name)),
            _ => bucket.put(name, tally.to_bytes().as_flattened()),
        }
        Ok(())
    }
}

impl Logic for RegularJoin {
    fn traits(&self) -> Traits {
        Traits { takes_retractions: [true; 2], expiry: Expiry::PerEntry, ..Traits::default() }
    }

    fn prepare(&mut self, input: &Input<'_>, keys: &[(KeyId, &[usize])], store: &Store) -> Result<(), Failure> {
        if !self.joiner.has_condition() {
            return Ok(());
        }
        for (id, rows) in keys {
            for &row in *rows {
                let own = input.encode(row, &[], &mut self.name);
                for other in store.bucket(*id).prefixed(&[1 - input.side as u8]) {
                    self.joiner.propose(input.side, own, &other.name()[1..])?;
                }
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
        if !self.joiner.has_null_key(input, rows[0]) {
            return rows.iter().try_for_each(|row| self.apply(input, *row, bucket, cx));
        }
        rows.iter().try_for_each(|&row| {
            let kind = if input.kind(row).is_retraction() { RowKind::Delete } else { RowKind::Insert };
            self.joiner.emit_alone(input.side, input.encode(row, &[], &mut self.name), false, kind, cx)
        })
    }

    fn expire(&mut self, bucket: &mut Bucket, cutoff_ms: i64) -> Result<Option<i64>, Failure> {
        let (mut expired, mut oldest) = (Vec::new(), None);
        let shorter_ms = self.ttls_ms.into_iter().flatten().min().unwrap_or(0);
        for entry in bucket.from(&[]) {
            let Some(ttl_ms) = self.ttls_ms[usize::from(entry.name()[0])] else { continue };
            // A row that lives longer counts as written later, but not later than now, when another may come.
            match Tally::parse(entry.value())?.written_ms + ttl_ms - shorter_ms {
                written_ms if written_ms <= cutoff_ms => expired.push(entry.name().to_vec()),
                written_ms => oldest = Some(written_ms.min(oldest.unwrap_or(cutoff_ms + shorter_ms))),
            }
        }
        expired.iter().for_each(|name| drop(bucket.remove(name)));
        Ok(oldest)
    }
}
