//! Joins. All of them share how pairs are judged, and what each kind of join emits for a pair or a lone row.

mod broadcast;
mod condition;
mod interval;
mod regular;
mod temporal;
mod window;

pub(super) use broadcast::{BroadcastJoin, BroadcastRegular, BroadcastTemporal};
pub(super) use interval::IntervalJoin;
pub(super) use regular::RegularJoin;
use skidway_plan::{JobSettings, JoinKind, JoinSpec, RowKind, RowType};
pub(super) use temporal::TemporalJoin;
pub(super) use window::WindowJoin;

use self::condition::Condition;
use super::keyed::{Context, Input, RowBuilder};
use crate::Failure;
use crate::column::Value;

const LEFT: usize = 0;
const RIGHT: usize = 1;

pub(super) struct Joiner {
    kind: JoinKind,
    widths: [usize; 2],
    /// For each side, the key columns in which NULL matches nothing.
    strict_keys: [Vec<usize>; 2],
    condition: Option<Condition>,
}

impl Joiner {
    pub fn new(spec: &JoinSpec, left: &RowType, right: &RowType, settings: &JobSettings) -> Self {
        let pair: RowType = left.columns.iter().chain(&right.columns).cloned().collect();
        let strict = spec.keys.iter().filter(|key| !key.nulls_match);
        Self {
            kind: spec.kind,
            widths: [left.columns.len(), right.columns.len()],
            strict_keys: <[Vec<usize>; 2]>::from(strict.map(|key| (key.left, key.right)).unzip()),
            condition: spec.condition.clone().map(|condition| Condition::new(condition, &pair, settings)),
        }
    }

    /// Whether the key of this row, and so of all rows with it, can match nothing.
    fn has_null_key(&self, input: &Input<'_>, row: usize) -> bool {
        self.strict_keys[input.side].iter().any(|column| matches!(input.value(*column, row), Value::Null))
    }

    fn has_condition(&self) -> bool {
        self.condition.is_some()
    }

    /// Queues a pair, of a row from `side` and one from the other, so that many are judged at once.
    fn propose(&mut self, side: usize, own: &[u8], other: &[u8]) -> Result<(), Failure> {
        self.condition.as_mut().map_or(Ok(()), |condition| condition.propose(side, own, other))
    }

    /// Whether the next of the proposed pairs, which a row of this kind has made, meets the condition.
    fn next_verdict(&mut self, kind: RowKind, cx: &mut Context<'_, '_>) -> Result<bool, Failure> {
        self.condition.as_mut().map_or(Ok(true), |condition| condition.next_verdict(kind, cx.out.effects))
    }

    fn emits_pairs(&self) -> bool {
        !matches!(self.kind, JoinKind::Semi | JoinKind::Anti)
    }

    fn emit_pair(
        &self,
        side: usize,
        own: &[u8],
        other: &[u8],
        kind: RowKind,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        if self.emits_pairs() {
            write_pair(cx.row, side, own, other)?;
            cx.emit(kind)?;
        }
        Ok(())
    }

    /// Whether a row from `side` is in the result by itself, given whether it has a match.
    fn shows_alone(&self, side: usize, matched: bool) -> bool {
        match (self.kind, side) {
            (JoinKind::Semi, LEFT) => matched,
            (JoinKind::Left | JoinKind::Anti, LEFT) | (JoinKind::Right, RIGHT) | (JoinKind::Full, _) => !matched,
            _ => false,
        }
    }

    /// Whether it matters to the result that a row from `side` has a match.
    fn tracks(&self, side: usize) -> bool {
        self.shows_alone(side, true) || self.shows_alone(side, false)
    }

    fn emit_alone(
        &self,
        side: usize,
        row: &[u8],
        matched: bool,
        kind: RowKind,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        if !self.shows_alone(side, matched) {
            return Ok(());
        }
        match side {
            LEFT => cx.row.encoded(row)?.nulls(if self.emits_pairs() { self.widths[RIGHT] } else { 0 }),
            _ => cx.row.nulls(self.widths[LEFT]).encoded(row)?,
        };
        cx.emit(kind)
    }
}

fn write_pair<'a>(
    out: &'a mut RowBuilder,
    side: usize,
    own: &[u8],
    other: &[u8],
) -> Result<&'a mut RowBuilder, Failure> {
    let (left, right) = if side == LEFT { (own, other) } else { (other, own) };
    out.encoded(left)?.encoded(right)
}
