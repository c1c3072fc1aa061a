//! `UNION`, `INTERSECT` and `EXCEPT`, and the `ORDER BY` and `LIMIT` of a whole query.

use std::rc::Rc;

use skidway_plan::{AggregateFunction, Frame, OverSpec};
use sqlparser::ast::{self, Fetch, LimitClause, OrderBy, OrderByKind, Query, SetExpr, SetOperator, SetQuantifier};
use sqlparser::tokenizer::Location;

use super::aggregate::Call;
use super::group::Grouping;
use super::joins::repeated;
use super::over::{ordering, rank};
use super::scope::Scope;
use super::{Planner, check_size, placed};
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::function::arithmetic::Arithmetic;
use crate::function::built_in;
use crate::function::cast::convert;
use crate::function::comparison::{Comparison, not};
use crate::function::nested::repetitions;
use crate::relation::{Calc, Field, Node, Rank, Relation, Role};
use crate::syntax::position;
use crate::types::Type;

impl Planner<'_> {
    pub(super) fn set_operations(&mut self, mut body: &SetExpr, at: Location) -> Result<Rc<Relation>> {
        let mut steps = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
            steps.push((op, set_quantifier, &**right));
            body = left;
        }
        let mut branches = vec![(self.body(body, at)?, at)];
        for (operator, quantifier, branch) in steps.into_iter().rev() {
            let at = if let SetExpr::Select(select) = branch { select.select_token.0.span.start } else { at };
            let right = (self.body(branch, at)?, at);
            let rows = match (operator, quantifier) {
                (SetOperator::Union, SetQuantifier::All) => {
                    branches.push(right);
                    continue;
                }
                (SetOperator::Union, SetQuantifier::None | SetQuantifier::Distinct) => {
                    branches.push(right);
                    self.distinct(&self.union(branches)?, at)?
                }
                (
                    SetOperator::Intersect | SetOperator::Except,
                    SetQuantifier::None | SetQuantifier::Distinct | SetQuantifier::All,
                ) => {
                    let sides = [(self.union(branches)?, at), right];
                    self.compare_sets(sides, *operator == SetOperator::Intersect, *quantifier == SetQuantifier::All)?
                }
                _ => {
                    return refuse(
                        at,
                        format!(
                            "{} is not supported; write UNION, INTERSECT or EXCEPT, each with or without ALL",
                            format!("{operator} {quantifier}").trim()
                        ),
                    );
                }
            };
            branches = vec![(check_size(rows, at)?, at)];
        }
        self.union(branches)
    }

    fn union(&self, mut branches: Vec<(Rc<Relation>, Location)>) -> Result<Rc<Relation>> {
        if branches.len() == 1 {
            return Ok(branches.remove(0).0);
        }
        let mut fields = branches[0].0.fields.clone();
        branches.iter().try_for_each(|(rows, at)| widen(&mut fields, &rows.fields, *at))?;
        let converted = branches.into_iter().map(|(input, at)| {
            let columns = input.columns().into_iter().zip(&fields);
            let projection = placed(at, columns.map(|(value, field)| convert(value, &field.ty, self.zone)).collect())?;
            Ok(Calc { input, filter: None, projection }.named(fields.iter().map(|field| field.name.clone())))
        });
        let node = Node::Union(converted.collect::<Result<_>>()?);
        Ok(Rc::new(Relation::new(node, fields)))
    }

    /// The rows of the left side that are, or are not, in the right: each row is counted on each side.
    fn compare_sets(
        &self,
        [left, right]: [(Rc<Relation>, Location); 2],
        in_right: bool,
        all: bool,
    ) -> Result<Rc<Relation>> {
        let (at, width) = (right.1, left.0.fields.len());
        widen(&mut left.0.fields.clone(), &right.0.fields, at)?;
        let marked = [(left, true), (right, false)].map(|((input, at), is_left)| {
            let names: Vec<_> = input.names().chain(["is left".into(), "is right".into()]).collect();
            let projection = input.columns().into_iter().chain([is_left, !is_left].map(Expr::boolean)).collect();
            (Calc { input, filter: None, projection }.named(names), at)
        });
        let input = self.union(marked.into())?;
        let mut projection = input.columns()[..width].to_vec();
        let mut grouping = Grouping::of_keys(projection.clone());
        let counts = [0, 1].map(|side| {
            let filter = Some(input.column(width + side));
            let count =
                Call { function: AggregateFunction::Count, argument: None, distinct: false, filter, ty: Type::BigInt };
            grouping.add_call(count, width + 2)
        });
        let occurs = |count: &Expr| placed(at, Comparison::Greater.apply(count.clone(), Expr::int(0), self.zone));
        let filter = if all {
            let [left, right] = counts.clone();
            let copies = if in_right { built_in("LEAST", &counts) } else { Arithmetic::Subtract.apply(left, right) };
            projection.push(placed(at, copies)?);
            occurs(&projection[width])?
        } else {
            let on_right = occurs(&counts[1])?;
            Expr::and(vec![occurs(&counts[0])?, if in_right { on_right } else { not(on_right) }])
        };
        let output = Calc { input: input.clone(), filter: Some(filter), projection };
        let rows = grouping.apply(self, output, &[], at)?.named(input.names());
        if !all {
            return Ok(rows);
        }
        let copies = repetitions(rows.column(width));
        Ok(Calc::keeping(repeated(rows, &copies, Field::new("copy", Type::BigInt)), 0..width))
    }

    /// `ORDER BY` one time, ascending, holds each row until the watermark reaches it.
    fn in_order_of_time(&self, rows: &Rc<Relation>, order: &OrderBy) -> Option<Rc<Relation>> {
        let OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None } = order else { return None };
        let [key] = &keys[..] else { return None };
        let scope = Scope::new(rows.fields.clone(), None);
        let mut binder = self.binder(&scope);
        let (time, key) = (binder.time(&key.expr).ok()?, ordering(key, binder.bind(&key.expr).ok()?).ok()?);
        let spec = OverSpec { keys: Vec::new(), time, frame: Frame::Rows(None), calls: Vec::new() };
        let node =
            Node::Over { input: Calc::keeping(rows.clone(), 0..rows.fields.len()), spec, owner: self.owner.into() };
        (!key.descending && !rows.is_updating()).then(|| Rc::new(Relation::new(node, rows.fields.clone())))
    }

    /// A query's `ORDER BY` with its `LIMIT`, which is a Top-N of all its rows.
    pub(super) fn first_rows(&self, rows: Rc<Relation>, query: &Query, at: Location) -> Result<Rc<Relation>> {
        let (limit, offset) = match (&query.limit_clause, &query.fetch, &query.order_by) {
            (None, None, None) => return Ok(rows),
            (None, None, Some(order)) if let Some(sorted) = self.in_order_of_time(&rows, order) => return Ok(sorted),
            (Some(LimitClause::LimitOffset { limit: Some(limit), offset, limit_by }), None, _)
                if limit_by.is_empty() =>
            {
                (limit, offset.as_ref())
            }
            (None, Some(Fetch { with_ties: false, percent: false, quantity: Some(limit) }), _) => (limit, None),
            _ => {
                return refuse(
                    at,
                    "a stream has no end to sort towards; order by one selected time, ascending, or add LIMIT n for a Top-N",
                );
            }
        };
        let scope = Scope::new(rows.fields.clone(), None);
        let count = |expr: &ast::Expr, least: i64| {
            let value = self.binder(&scope).bind(expr)?;
            let count = value.as_long().filter(|count| value.ty.is_integer() && *count >= least);
            count.map_or_else(
                || refuse(position(expr), format!("expected a whole number from {least}")),
                |count| Ok(count.unsigned_abs()),
            )
        };
        let (limit, skipped) = (count(limit, 1)?, offset.map_or(Ok(0), |offset| count(&offset.value, 0))?);
        let keys = match &query.order_by {
            Some(OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => &keys[..],
            Some(_) => return refuse(at, "ORDER BY takes a list of the query's columns"),
            None => &[],
        };
        let mut order = Vec::new();
        for key in keys {
            let value = self.binder(&scope).bind(&key.expr)?;
            let value = match value.as_long().map(|number| usize::try_from(number.saturating_sub(1))) {
                None => value,
                Some(Ok(index)) if index < rows.fields.len() => rows.column(index),
                Some(_) => {
                    return refuse(position(&key.expr), format!("the query has columns 1 to {}", rows.fields.len()));
                }
            };
            order.push(ordering(key, value)?);
        }
        let width = rows.fields.len();
        let ranked = Rank { ranks: Some(skipped + 1..=skipped + limit), ..rank(rows, &[], &order, self.owner, at)? };
        Ok(Calc::keeping(ranked.relation(), 0..width))
    }
}

/// Makes a union's fields wide enough for one more branch.
fn widen(fields: &mut [Field], branch: &[Field], at: Location) -> Result<()> {
    if fields.len() != branch.len() {
        return refuse(at, format!("this branch has {} columns, and the first has {}", branch.len(), fields.len()));
    }
    for (field, other) in fields.iter_mut().zip(branch) {
        let is_event_time = |field: &Field| matches!(field.role, Role::EventTime | Role::WindowTime);
        if field.ty != other.ty || field.role != other.role {
            field.role = if field.ty == other.ty && is_event_time(field) && is_event_time(other) {
                Role::EventTime
            } else {
                Role::Plain
            };
        }
        let Some(ty) = field.ty.least_restrictive(&other.ty) else {
            let message =
                format!("'{}' is {} in this branch, and {} before; convert with CAST", field.name, other.ty, field.ty);
            return refuse(at, message);
        };
        field.ty = ty;
        field.length = field.length.zip(other.length).map(|(first, second)| first.covering(second));
    }
    Ok(())
}
