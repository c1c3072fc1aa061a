//! Between upserts, in which a row replaces the last of its key, and streams that retract whole rows.

use skidway_plan::RowKind;

use super::keyed::{Bucket, Context, Entry, Expiry, Input, Logic, Traits};
use crate::Failure;

const ROW: [u8; 1] = [0];
const TRAITS: Traits =
    Traits { processing_time: false, takes_retractions: [true; 2], output_delay_ms: 0, expiry: Expiry::PerKey };

/// Remembers each key's row, to retract it when the next arrives.
pub(super) struct Normalize {
    row: Vec<u8>,
    /// Under a time to live, a repeated row keeps the state after this operator alive.
    repeats_rows: bool,
}

impl Normalize {
    pub fn new(has_ttl: bool) -> Self {
        Self { row: Vec::new(), repeats_rows: has_ttl }
    }
}

impl Logic for Normalize {
    fn traits(&self) -> Traits {
        TRAITS
    }

    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        for &row in rows {
            let (old, new) =
                (bucket.get(&ROW), (!input.kind(row).is_retraction()).then(|| input.encode(row, &[], &mut self.row)));
            if old != new || self.repeats_rows {
                cx.emit_change(old, new, |out, row| out.encoded(row).map(drop))?;
            }
            match new {
                Some(new) => bucket.put(&ROW, new),
                None => drop(bucket.remove(&ROW)),
            }
        }
        Ok(())
    }
}

/// Keeps all of a key's rows, because a new one can overtake the retraction of the old on its way through other tasks.
#[derive(Default)]
pub(super) struct Materialize {
    row: Vec<u8>,
}

impl Logic for Materialize {
    fn traits(&self) -> Traits {
        TRAITS
    }

    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let old = bucket.last(&ROW).map(|entry| entry.value().to_vec());
        for &row in rows {
            let encoded = input.encode(row, &[], &mut self.row);
            if input.kind(row).is_retraction() {
                let same = bucket.prefixed(&ROW).find(|entry| entry.value() == encoded);
                same.map(|entry| entry.name().to_vec()).map(|name| bucket.remove(&name));
            } else {
                bucket.push(&ROW, encoded, false);
            }
        }
        let (row, kind) = match (old.as_deref(), bucket.last(&ROW).map(Entry::value)) {
            (None, Some(new)) => (new, RowKind::Insert),
            (Some(old), Some(new)) if old != new => (new, RowKind::UpdateAfter),
            (Some(old), None) => (old, RowKind::Delete),
            _ => return Ok(()),
        };
        cx.row.encoded(row)?;
        cx.emit(kind)
    }
}
