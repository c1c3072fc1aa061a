//! Joins: their keys, and which of the four ways of keeping rows their conditions allow.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::rc::Rc;

use skidway_plan::{Expression, JoinKey, JoinKind, JoinMode, Time};
use sqlparser::tokenizer::Location;

use super::rank::{allowed, mirrored};
use super::{Calc, Extended, Field, Node, Relation, Role};
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::limits::MAX_DURATION_MS;

/// Its fields are the left input's, then, unless it is a semi or anti join, the right input's.
#[derive(Debug)]
pub(crate) struct Join {
    pub inputs: [Rc<Relation>; 2],
    pub kind: JoinKind,
    pub keys: Vec<JoinKey>,
    /// Over the left columns and then the right.
    pub condition: Option<Expr>,
    pub mode: JoinMode,
    pub hints: [InputHints; 2],
    pub owner: String,
}

/// What hints ask for one input.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct InputHints {
    pub broadcast: bool,
    /// 0 is for ever.
    pub ttl_ms: Option<i64>,
}

/// A join as a query writes it.
pub(crate) struct JoinRequest {
    pub left: Rc<Relation>,
    pub right: Rc<Relation>,
    pub kind: JoinKind,
    /// Over the left columns and then the right.
    pub conditions: Vec<Expr>,
    /// The left column of `FOR SYSTEM_TIME AS OF`.
    pub as_of: Option<usize>,
    pub hints: [InputHints; 2],
    pub at: Location,
}

/// A condition that a value of the left side equals one of the right, each over its own side.
struct Equality {
    left: Expr,
    right: Expr,
    nulls_match: bool,
}

impl JoinRequest {
    pub(crate) fn plan(mut self, owner: &str) -> Result<Rc<Relation>> {
        let (left_width, right_width) = (self.left.fields.len(), self.right.fields.len());
        let mut versioned_by = None;
        let mode = match self.as_of {
            Some(left_time) => {
                let (right_time, key) = self.versions()?;
                versioned_by = Some(key);
                JoinMode::Temporal { left_time, right_time }
            }
            None => self.window_mode(left_width).or_else(|| self.interval_mode()).unwrap_or(JoinMode::Regular),
        };
        if self.conditions.iter().any(Expression::reads_watermark) {
            return refuse(self.at, "CURRENT_WATERMARK cannot be part of what joins two rows; filter each side first");
        }
        let (mut left, mut right) = (Extended::new(self.left.clone()), Extended::new(self.right.clone()));
        let (mut keys, mut others) = (Vec::new(), Vec::new());
        for condition in self.conditions {
            // A versioned table is looked up by its key alone, and by each of the key's columns once.
            let is_key = |equal: &Equality| match (&mut versioned_by, equal.right.as_column()) {
                (Some(key), column) => column.is_some_and(|column| key.remove(&column)),
                (None, _) => true,
            };
            match equality(&condition, left_width).filter(is_key) {
                Some(Equality { left: first, right: second, nulls_match }) => {
                    keys.push(JoinKey { left: left.column(&first), right: right.column(&second), nulls_match });
                }
                None => others.push(condition),
            }
        }
        let inputs = [left.finish(), right.finish()];
        // The order of the conditions is no part of the state's layout.
        keys.sort_by_key(|key| (&inputs[0].fields[key.left].name, &inputs[1].fields[key.right].name));
        let first_right = inputs[0].fields.len();
        let moved = |column| if column < left_width { column } else { column - left_width + first_right };
        let condition = Expr::all(others).map(|condition| condition.moved(moved));
        let join = Join { inputs, kind: self.kind, keys, condition, mode, hints: self.hints, owner: owner.into() };
        let width = if join.keeps_right() { left_width + right_width } else { left_width };
        Ok(Calc::keeping(join.relation(self.at), (0..width).map(moved)))
    }

    /// The right side's time, and its primary key.
    fn versions(&self) -> Result<(usize, BTreeSet<usize>)> {
        if !matches!(self.kind, JoinKind::Inner | JoinKind::Left) {
            return refuse(self.at, "FOR SYSTEM_TIME AS OF works with JOIN and LEFT JOIN");
        }
        let time = self.right.fields.iter().position(|field| matches!(field.role, Role::EventTime | Role::WindowTime));
        let Some(time) = time.filter(|_| !self.right.unique_keys.is_empty()) else {
            return refuse(
                self.at,
                "FOR SYSTEM_TIME AS OF needs a table with a PRIMARY KEY and a WATERMARK, \
                 or a view that keeps each key's latest row by event time",
            );
        };
        let equalities = self.conditions.iter().filter_map(|condition| equality(condition, self.left.fields.len()));
        let compared: BTreeSet<_> = equalities.filter_map(|equal| equal.right.as_column()).collect();
        match self.right.unique_keys.iter().find(|key| key.is_subset(&compared)) {
            Some(key) => Ok((time, key.clone())),
            None => {
                refuse(self.at, "ON must say what each column of this table's key equals, in that column's own type")
            }
        }
    }

    /// If both sides' windows must be the same, gives each side its `window_time`.
    fn window_mode(&mut self, left_width: usize) -> Option<JoinMode> {
        let compares = |role| {
            self.conditions.iter().filter_map(|condition| equality(condition, left_width)).any(|equal| {
                let has_role =
                    |value: &Expr, side: &Relation| value.as_column().is_some_and(|at| side.fields[at].role == role);
                has_role(&equal.left, &self.left) && has_role(&equal.right, &self.right)
            })
        };
        if !compares(Role::WindowStart) || !compares(Role::WindowEnd) {
            return None;
        }
        let ((left, left_time), (right, right_time)) = (self.left.with_window_time()?, self.right.with_window_time()?);
        if left.fields[left_time].ty != right.fields[right_time].ty {
            return None;
        }
        (self.left, self.right) = (left, right);
        Some(JoinMode::Window { left_time, right_time })
    }

    /// If the conditions bound one side's time by the other's both ways, takes those conditions out.
    fn interval_mode(&mut self) -> Option<JoinMode> {
        if self.left.is_updating() || self.right.is_updating() || matches!(self.kind, JoinKind::Semi | JoinKind::Anti) {
            return None;
        }
        let bounds: Vec<_> = self.conditions.iter().map(|condition| self.time_bound(condition)).collect();
        let times = bounds.iter().flatten().next()?.0;
        let (mut lower_ms, mut upper_ms) = (i64::MIN, i64::MAX);
        for (_, range) in bounds.iter().flatten().filter(|(of, _)| *of == times) {
            (lower_ms, upper_ms) = (lower_ms.max(*range.start()), upper_ms.min(*range.end()));
        }
        if lower_ms < -MAX_DURATION_MS || upper_ms > MAX_DURATION_MS {
            return None;
        }
        if lower_ms > upper_ms {
            (lower_ms, upper_ms) = (0, 0);
        } else {
            let mut bounds = bounds.iter();
            self.conditions.retain(|_| !matches!(bounds.next(), Some(Some((of, _))) if *of == times));
        }
        Some(JoinMode::Interval { left: times.0, right: times.1, lower_ms, upper_ms })
    }

    /// The two times that a condition compares, and what it allows the right less the left to be.
    fn time_bound(&self, condition: &Expr) -> Option<((Time, Time), RangeInclusive<i64>)> {
        let (first, comparison, second) = condition.as_comparison()?;
        let (first, second, width) = (first.as_shifted_column()?, second.as_shifted_column()?, self.left.fields.len());
        let (right, comparison, left) =
            if first.0 >= width { (first, comparison, second) } else { (second, mirrored(comparison), first) };
        let right_column = right.0.checked_sub(width)?;
        let times = (self.left.fields.get(left.0)?.time(left.0)?, self.right.fields[right_column].time(right_column)?);
        let range = allowed(comparison, left.1.checked_sub(right.1)?)?;
        ((times.0 == Time::Processing) == (times.1 == Time::Processing)).then_some((times, range))
    }
}

fn equality(condition: &Expr, left_width: usize) -> Option<Equality> {
    let (first, second, nulls_match) = condition.as_equality()?;
    let is_left = |value: &Expr| !value.reads().is_empty() && value.reads_only(0..left_width);
    let is_right = |value: &Expr| !value.reads().is_empty() && value.reads_only(left_width..usize::MAX);
    let (left, right) =
        [(first, second), (second, first)].into_iter().find(|(left, right)| is_left(left) && is_right(right))?;
    Some(Equality { left: left.clone(), right: right.moved(|column| column - left_width), nulls_match })
}

impl Join {
    pub(crate) fn keeps_right(&self) -> bool {
        !matches!(self.kind, JoinKind::Semi | JoinKind::Anti)
    }

    fn relation(self, at: Location) -> Rc<Relation> {
        let [left, right] = &self.inputs;
        let pads = [
            matches!(self.kind, JoinKind::Right | JoinKind::Full),
            matches!(self.kind, JoinKind::Left | JoinKind::Full),
        ];
        let keeps_time = match self.mode {
            JoinMode::Regular => [false, false],
            JoinMode::Temporal { .. } => [true, false],
            JoinMode::Interval { .. } | JoinMode::Window { .. } => pads.map(|padded| !padded),
        };
        let sides = self.inputs.iter().zip(keeps_time).take(if self.keeps_right() { 2 } else { 1 });
        let fields = sides.flat_map(|(side, keeps)| {
            side.fields.iter().map(move |field| if keeps { field.clone() } else { field.plain() })
        });
        let fields: Vec<Field> = fields.collect();
        let updated_by = match self.mode {
            JoinMode::Temporal { .. } => left.updated_by,
            JoinMode::Regular if !matches!(self.kind, JoinKind::Inner | JoinKind::Semi) => Some(at),
            _ => left.updated_by.or(right.updated_by),
        };
        Rc::new(Relation { updated_by, ..Relation::new(Node::Join(self), fields) })
    }
}
