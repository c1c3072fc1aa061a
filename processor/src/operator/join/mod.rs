//! Joins. All of them share how pairs are judged, and what each kind of join emits for a pair or a lone row.

mod broadcast;
mod interval;
mod regular;
mod temporal;
mod window;

use arrow::array::AsArray;
pub(super) use broadcast::{BroadcastJoin, BroadcastRegular, BroadcastTemporal};
pub(super) use interval::IntervalJoin;
pub(super) use regular::RegularJoin;
use skidway_plan::{ExpressionRef, JoinKind, JoinSpec, RowKind, RowType};
pub(super) use temporal::TemporalJoin;
pub(super) use window::WindowJoin;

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
    condition: Option<(ExpressionRef, RowBuilder)>,
    verdicts: std::collections::VecDeque<bool>,
}

impl Joiner {
    pub fn new(spec: &JoinSpec, left: &RowType, right: &RowType) -> Self {
        let pair: RowType = left.columns.iter().chain(&right.columns).cloned().collect();
        let strict = spec.keys.iter().filter(|key| !key.nulls_match);
        Self {
            kind: spec.kind,
            widths: [left.columns.len(), right.columns.len()],
            strict_keys: <[Vec<usize>; 2]>::from(strict.map(|key| (key.left, key.right)).unzip()),
            condition: spec.condition.clone().map(|condition| (condition, RowBuilder::new(&pair))),
            verdicts: Default::default(),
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
        if let Some((_, pairs)) = &mut self.condition
            && write_pair(pairs, side, own, other)?.end_row(RowKind::Insert)?
        {
            self.judge()?;
        }
        Ok(())
    }

    /// Whether the next of the proposed pairs meets the condition.
    fn next_verdict(&mut self) -> Result<bool, Failure> {
        if self.condition.is_none() {
            return Ok(true);
        }
        if self.verdicts.is_empty() {
            self.judge()?;
        }
        Ok(self.verdicts.pop_front().expect("each pair is proposed before it is asked about"))
    }

    fn judge(&mut self) -> Result<(), Failure> {
        if let Some((condition, pairs)) = &mut self.condition
            && let Some(pairs) = pairs.finish()?
        {
            self.verdicts
                .extend(condition.evaluate(&pairs.batch)?.as_boolean().iter().map(|holds| holds == Some(true)));
        }
        Ok(())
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
