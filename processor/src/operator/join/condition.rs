//! The part of a join's condition that is not its keys, evaluated for many pairs at once.
//!
//! A pair for which it has no value fails the job and is named. If that pair is to be skipped, it is no match.

use std::collections::VecDeque;

use arrow::array::AsArray;
use skidway_plan::{ExpressionRef, JobSettings, RowKind, RowType};

use super::write_pair;
use crate::Failure;
use crate::operator::Effects;
use crate::operator::keyed::RowBuilder;
use crate::rows::Rows;
use crate::skip::{Excused, SkippedRows};

pub(super) struct Condition {
    expression: ExpressionRef,
    skipped: SkippedRows,
    /// Proposed, and not yet judged.
    pairs: RowBuilder,
    /// `None` stands for the next of `excused`.
    verdicts: VecDeque<Option<bool>>,
    excused: VecDeque<Excused>,
}

impl Condition {
    pub fn new(expression: ExpressionRef, pair: &RowType, settings: &JobSettings) -> Self {
        let (skipped, pairs) = (SkippedRows::new(settings), RowBuilder::new(pair));
        Self { expression, skipped, pairs, verdicts: VecDeque::new(), excused: VecDeque::new() }
    }

    pub fn propose(&mut self, side: usize, own: &[u8], other: &[u8]) -> Result<(), Failure> {
        if write_pair(&mut self.pairs, side, own, other)?.end_row(RowKind::Insert)? {
            self.judge_proposed()?;
        }
        Ok(())
    }

    pub fn next_verdict(&mut self, kind: RowKind, effects: &mut Effects) -> Result<bool, Failure> {
        if self.verdicts.is_empty() {
            self.judge_proposed()?;
        }
        let verdict = self.verdicts.pop_front().expect("each pair is proposed before it is asked about");
        Ok(verdict.unwrap_or_else(|| {
            let excused = self.excused.pop_front().expect("a pair without a verdict was excused");
            excused.account(kind.is_retraction(), effects);
            false
        }))
    }

    fn judge_proposed(&mut self) -> Result<(), Failure> {
        self.pairs.finish()?.map_or(Ok(()), |pairs| self.judge(&pairs))
    }

    /// A batch that fails is halved until the pair that fails stands alone.
    fn judge(&mut self, pairs: &Rows) -> Result<(), Failure> {
        match (self.expression.evaluate(&pairs.batch).map_err(Failure::from), pairs.len()) {
            (Ok(holds), _) => self.verdicts.extend(holds.as_boolean().iter().map(|holds| Some(holds == Some(true)))),
            (Err(error), 1) => {
                self.excused.push_back(self.skipped.excuse(pairs, &error)?);
                self.verdicts.push_back(None);
            }
            (Err(_), len) => {
                self.judge(&pairs.slice(0, len / 2))?;
                self.judge(&pairs.slice(len / 2, len))?;
            }
        }
        Ok(())
    }
}
