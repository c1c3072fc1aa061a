//! `ROW_NUMBER()`, which becomes a Top-N or a deduplication once a filter bounds it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::rc::Rc;

use skidway_plan::{RankMode, SortKey, Time};
use sqlparser::tokenizer::Location;

use super::{Field, Node, Relation};
use crate::expression::Expr;
use crate::function::comparison::Comparison;
use crate::types::Type;

/// Its fields are the input's, then the rank.
#[derive(Clone, Debug)]
pub(crate) struct Rank {
    pub input: Rc<Relation>,
    pub keys: Vec<usize>,
    pub order: Vec<SortKey>,
    /// `None` until a filter gives them.
    pub ranks: Option<RangeInclusive<u64>>,
    /// The input's `window_time`, if the keys hold the bounds of its windows.
    pub window_time: Option<usize>,
    pub owner: String,
    pub at: Location,
}

impl Rank {
    /// The time that is the whole order, and whether it descends. With no order, rows rank as they arrive.
    pub(crate) fn by_time(&self) -> Option<(Time, bool)> {
        match self.order[..] {
            [] => Some((Time::Processing, false)),
            [only] => Some((self.input.fields[only.column].time(only.column)?, only.descending)),
            _ => None,
        }
    }

    pub(crate) fn mode(&self) -> RankMode {
        match (self.window_time, self.by_time()) {
            (Some(time_column), _) => RankMode::Window { time_column },
            (_, Some((Time::Event(time_column), false))) if self.is_deduplication() => {
                RankMode::FirstByTime { time_column }
            }
            _ => RankMode::Updating { input_retracts: self.input.is_updating() },
        }
    }

    fn is_deduplication(&self) -> bool {
        self.ranks == Some(1..=1) && self.by_time().is_some() && !self.input.is_updating()
    }

    pub(crate) fn relation(self) -> Rc<Relation> {
        let revises = matches!(self.mode(), RankMode::Updating { .. })
            && self.ranks.is_some()
            && self.by_time() != Some((Time::Processing, false));
        let keeps_time = !revises || self.is_deduplication();
        let fields = self.input.fields.iter().map(|field| if keeps_time { field.clone() } else { field.plain() });
        let fields = fields.chain([Field::new("rank", Type::BigInt)]).collect();

        let partition: BTreeSet<_> = self.keys.iter().copied().collect();
        let mut unique_keys = vec![&partition | &BTreeSet::from([self.input.fields.len()])];
        unique_keys.extend(self.ranks.as_ref().filter(|ranks| ranks.start() == ranks.end()).map(|_| partition));
        let at = self.at;
        let relation = Relation::new(Node::Rank(self), fields);
        Rc::new(Relation { unique_keys, updated_by: relation.updated_by.or(revises.then_some(at)), ..relation })
    }

    /// The rank with the bounds that `filter` sets, and what is left of the filter.
    pub(super) fn limited_by(&self, filter: &Expr) -> Option<(Rc<Relation>, Option<Expr>)> {
        if self.ranks.is_some() {
            return None;
        }
        let (mut first, mut last, mut others) = (1, i64::MAX, Vec::new());
        for condition in filter.conjuncts() {
            match bounds(&condition, self.input.fields.len()) {
                Some(range) => (first, last) = (first.max(*range.start()), last.min(*range.end())),
                None => others.push(condition),
            }
        }
        if last == i64::MAX {
            return None;
        }
        let (ranks, filter) = match first <= last {
            true => (first.unsigned_abs()..=last.unsigned_abs(), Expr::all(others)),
            false => (1..=1, Some(Expr::boolean(false))),
        };
        Some((Self { ranks: Some(ranks), ..self.clone() }.relation(), filter))
    }
}

/// The values that a comparison of `column` with a constant allows.
fn bounds(condition: &Expr, column: usize) -> Option<RangeInclusive<i64>> {
    let (left, comparison, right) = condition.as_comparison()?;
    let (comparison, limit) = match (left.as_column(), right.as_column()) {
        (Some(found), _) if found == column => (comparison, right.as_long()?),
        (_, Some(found)) if found == column => (mirrored(comparison), left.as_long()?),
        _ => return None,
    };
    allowed(comparison, limit)
}

/// The comparison that holds with the sides swapped.
pub(super) fn mirrored(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        symmetric => symmetric,
    }
}

/// The whole numbers that stand in this relation to `limit`, if they are a range.
pub(super) fn allowed(comparison: Comparison, limit: i64) -> Option<RangeInclusive<i64>> {
    Some(match comparison {
        Comparison::Equal => limit..=limit,
        Comparison::Less => i64::MIN..=limit.checked_sub(1)?,
        Comparison::LessOrEqual => i64::MIN..=limit,
        Comparison::Greater => limit.checked_add(1)?..=i64::MAX,
        Comparison::GreaterOrEqual => limit..=i64::MAX,
        Comparison::NotEqual => return None,
    })
}
