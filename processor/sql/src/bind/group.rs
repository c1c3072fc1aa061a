//! `GROUP BY`.
//!
//! While a `SELECT` is bound, a window's bounds and the aggregates stand as extra columns after the
//! input's. [`Grouping::apply`] then builds the aggregate and moves the expressions on top of it.

use std::collections::BTreeSet;
use std::rc::Rc;

use jiff::tz::TimeZone;
use skidway_plan::{AggregateCall, AggregateFunction, Time, Window};
use sqlparser::ast;
use sqlparser::tokenizer::Location;

use super::Planner;
use super::aggregate::Call;
use super::call::arguments_of;
use super::grouping_sets::Sets;
use super::scalar::Binder;
use super::window::GROUP_WINDOWS;
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::relation::{
    Aggregate, Calc, Field, Node, Relation, Role, WINDOW_COLUMNS, Windowed, Windowing, describe, window_fields,
};
use crate::types::Type;

pub(super) struct Grouping {
    pub keys: Vec<Expr>,
    /// `GROUP BY TUMBLE(...)` and its kin.
    pub windowing: Option<Windowing>,
    pub sets: Option<Sets>,
    pub ttl_ms: Option<i64>,
    calls: Vec<Call>,
}

/// The aggregate's input: the keys, then each call's argument and filter, and last any event time.
struct Input {
    rows: Calc,
    windowing: Option<Windowing>,
    /// For each key that the aggregate's own window gives, which of its columns that is.
    bounds: Vec<Option<usize>>,
    /// The rows already have windows, whose bounds are ordinary keys here.
    regroups: bool,
}

impl Grouping {
    pub(super) fn by(keys: &[ast::Expr], binder: &mut Binder) -> Result<Self> {
        let mut grouping = Self::of_keys(Vec::new());
        for key in keys {
            let called = if let ast::Expr::Function(call) = key { call.name.to_string() } else { String::new() };
            match (key, GROUP_WINDOWS.iter().find(|known| known.eq_ignore_ascii_case(&called))) {
                (ast::Expr::Function(call), Some(function)) => {
                    let (name, arguments) = arguments_of(call)?;
                    if grouping.windowing.replace(binder.group_window(function, name, arguments)?).is_some() {
                        return refuse(name.span.start, "GROUP BY takes one window");
                    }
                }
                (ast::Expr::Tuple(keys), _) => grouping.add_keys(binder.bind_all(keys)?),
                _ => grouping.add_keys([binder.bind(key)?]),
            }
        }
        Ok(grouping)
    }

    pub(super) fn of_keys(keys: Vec<Expr>) -> Self {
        Self { keys, windowing: None, sets: None, ttl_ms: None, calls: Vec::new() }
    }

    pub(super) fn add_keys(&mut self, keys: impl IntoIterator<Item = Expr>) {
        for key in keys {
            if !self.keys.contains(&key) {
                self.keys.push(key);
            }
        }
    }

    /// Adds a call over an input of this `width`, and gives the column that stands for it.
    pub(super) fn add_call(&mut self, call: Call, width: usize) -> Expr {
        let ty = call.ty.clone();
        let number = self.calls.iter().position(|earlier| *earlier == call).unwrap_or_else(|| {
            self.calls.push(call);
            self.calls.len() - 1
        });
        Expr::column(width + WINDOW_COLUMNS.len() + number, ty)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.windowing.is_none() && self.calls.is_empty()
    }

    /// If there is no `GROUP BY`: what `value` is when no rows are aggregated, or a bare NULL if that is all it can be.
    pub(super) fn of_no_rows(&self, value: &Expr, having: Option<&Expr>, width: usize) -> Option<Expr> {
        if !self.keys.is_empty() || self.windowing.is_some() {
            return None;
        }
        let empty = value.rewrite(&mut |part| {
            let call = self.calls.get(part.as_column()?.checked_sub(width + WINDOW_COLUMNS.len())?)?;
            Some(if call.function == AggregateFunction::Count {
                Expr::long(Type::BigInt, 0)
            } else {
                Expr::null(call.ty.clone())
            })
        });
        let is_null = having.is_some() || !empty.reads().is_empty() || empty == Expr::null(empty.ty.clone());
        Some(if is_null { Expr::null(Type::Null) } else { empty })
    }

    /// Aggregates `output`'s input, and gives `output` over the result.
    pub(super) fn apply(
        mut self,
        planner: &Planner,
        mut output: Calc,
        references: &[(usize, Location)],
        at: Location,
    ) -> Result<Calc> {
        let closes_at = self.follow_windows_of_updates(planner, &mut output, at)?;
        let input = self.input(&output.input);
        let (aggregate, keys, calls) = self.aggregate(planner, input, closes_at, at)?;
        let width = output.input.fields.len();
        let first_bound = if let Node::Aggregate(aggregate) = &aggregate.node { aggregate.keys.len() } else { 0 };
        let mut ungrouped = None;
        let mut lift = |value: &Expr| {
            value.rewrite(&mut |part| {
                let column = match (self.keys.iter().position(|key| key == part), part.as_column()) {
                    (Some(key), _) => keys[key],
                    (None, Some(column)) if column < width => *ungrouped.get_or_insert(column),
                    (None, Some(column)) if column < width + WINDOW_COLUMNS.len() => first_bound + column - width,
                    (None, Some(column)) => calls[column - width - WINDOW_COLUMNS.len()],
                    (None, None) => return None,
                };
                Some(Expr::column(column, part.ty.clone()))
            })
        };
        let (filter, projection) =
            (output.filter.as_ref().map(&mut lift), output.projection.iter().map(&mut lift).collect());
        if let Some(column) = ungrouped {
            let named_at = references.iter().find(|(named, _)| *named == column).map_or(at, |(_, at)| *at);
            let name = &output.input.fields[column].name;
            return refuse(
                named_at,
                format!("'{name}' is not grouped; add it to GROUP BY, or aggregate it as in MAX({name})"),
            );
        }
        Ok(Calc { input: Rc::new(aggregate), filter, projection })
    }

    /// Slices cannot take a row back, so updating rows are given their windows first, and grouped by all three of those
    /// columns. Returns the key that is their `window_time`.
    fn follow_windows_of_updates(
        &mut self,
        planner: &Planner,
        output: &mut Calc,
        at: Location,
    ) -> Result<Option<usize>> {
        let (input, keys) = (output.input.clone(), self.grouped_by());
        let width = input.fields.len();
        let has_bounds = input.has_window_bounds(keys.iter().filter_map(Expr::as_column));
        if !input.is_updating() || !(has_bounds || self.windowing.is_some()) {
            return Ok(None);
        }
        let with_time = match self.windowing.take() {
            Some(Windowing { window: Window::Session { .. }, .. }) => None,
            Some(windowing) => {
                let rows = Windowed { input, windowing, partition: BTreeSet::new(), at }.relation();
                self.add_keys([rows.column(width), rows.column(width + 1)]);
                (rows.fields[width + 2].role == Role::WindowTime).then_some((rows, width + 2))
            }
            None => input.restore_window_time(),
        };
        let Some((rows, time)) = with_time.filter(|_| planner.allowed_lateness_ms == 0) else {
            return refuse(
                at,
                "rows that are later updated can be aggregated in windows only by event time, not in sessions, and \
                 without 'skidway.allowed-lateness'; group by FLOOR(time TO unit) instead",
            );
        };
        let (time, added) = (rows.column(time), rows.fields.len() - width);
        self.add_keys([time.clone()]);
        for value in output.filter.iter_mut().chain(&mut output.projection) {
            *value = value.moved(|column| if column < width + WINDOW_COLUMNS.len() { column } else { column + added });
        }
        output.input = rows;
        Ok(self.keys.iter().position(|key| *key == time))
    }

    /// The keys, each NULL in the grouping sets that leave it out.
    fn grouped_by(&self) -> Vec<Expr> {
        self.keys.iter().map(|key| self.sets.as_ref().map_or_else(|| key.clone(), |sets| sets.masked(key))).collect()
    }

    /// The aggregate, and the columns of it at which the keys and the calls are.
    fn aggregate(
        &self,
        planner: &Planner,
        input: Input,
        closes_at: Option<usize>,
        at: Location,
    ) -> Result<(Relation, Vec<usize>, Vec<usize>)> {
        let Input { rows, windowing, bounds, regroups } = input;
        let names: Vec<_> = rows.projection.iter().map(|value| describe(value, &rows.input.fields)).collect();
        let rows = rows.named(names);
        let is_late_open = windowing.as_ref().is_some_and(|windowing| windowing.time != Time::Processing && !regroups);
        let allowed_lateness_ms = if is_late_open { planner.allowed_lateness_ms } else { 0 };
        if allowed_lateness_ms > 0 && matches!(windowing, Some(Windowing { window: Window::Session { .. }, .. })) {
            return refuse(at, "sessions do not support 'skidway.allowed-lateness'; delay the WATERMARK instead");
        }

        // The state's layout follows what the columns are, and not their order in the query.
        let mut keys: Vec<usize> = (0..self.keys.len()).filter(|&key| bounds[key].is_none()).collect();
        keys.sort_by_key(|&key| &rows.fields[key].name);
        let mut calls = self.plan_calls(&rows.fields);
        calls.sort_by(|(.., first), (.., second)| first.name.cmp(&second.name));

        let is_bound = |field: &Field| match field.role {
            Role::WindowStart | Role::WindowEnd => regroups || closes_at.is_some(),
            role => role == Role::WindowTime && closes_at.is_some(),
        };
        let key_field = |&key: &usize| {
            if is_bound(&rows.fields[key]) { rows.fields[key].clone() } else { rows.fields[key].plain() }
        };
        let mut fields: Vec<_> = keys.iter().map(key_field).collect();
        let own_bounds = windowing.iter().flat_map(|windowing| window_fields(windowing.time, &rows.fields));
        fields.extend(
            own_bounds.map(|field| if is_bound(&field) || allowed_lateness_ms > 0 { field.plain() } else { field }),
        );
        let first_call = fields.len();
        fields.extend(calls.iter().map(|(.., field)| field.clone()));

        let place_of_key = |key: usize| {
            bounds[key].map_or_else(|| keys.iter().take_while(|&&kept| kept != key).count(), |bound| keys.len() + bound)
        };
        let key_columns: Vec<_> = (0..self.keys.len()).map(place_of_key).collect();
        let call_columns = (0..calls.len())
            .map(|call| first_call + calls.iter().take_while(|(number, ..)| *number != call).count())
            .collect();
        let unique_keys = vec![(0..keys.len() + if windowing.is_some() { 2 } else { 0 }).collect()];
        let updated_by = rows.updated_by.or((windowing.is_none() || allowed_lateness_ms > 0).then_some(at));
        let updated_by = updated_by.filter(|_| closes_at.is_none());
        let calls = calls.into_iter().map(|(_, call, _)| call).collect();
        let node = Aggregate {
            input: rows,
            windowing,
            allowed_lateness_ms,
            closes_at,
            ttl_ms: self.ttl_ms,
            keys,
            calls,
            owner: planner.owner.into(),
        };
        Ok((
            Relation { unique_keys, updated_by, ..Relation::new(Node::Aggregate(node), fields) },
            key_columns,
            call_columns,
        ))
    }

    fn input(&self, input: &Rc<Relation>) -> Input {
        let keys = self.grouped_by();
        let operands = self.calls.iter().flat_map(|call| call.argument.iter().chain(&call.filter));
        let projection = keys.iter().chain(operands).cloned().collect();
        let mut rows = Calc { input: input.clone(), filter: None, projection };
        let mut bounds = vec![None; self.keys.len()];
        if let Some(windowing) = self.windowing.clone() {
            let windowing = Some(add_time(&mut rows, windowing));
            return Input { rows: rows.merged(), windowing, bounds, regroups: false };
        }
        if !input.is_updating() && input.has_window_bounds(keys.iter().filter_map(Expr::as_column)) {
            let merged = rows.clone().merged();
            if let Node::Window(windowed) = &merged.input.clone().node
                && let Some(input) = self.assigning(merged, windowed)
            {
                return input;
            }
            // Rows that have windows are complete when the watermark passes their window_time.
            if let Some((with_time, time)) = input.with_window_time() {
                bounds
                    .iter_mut()
                    .zip(&keys)
                    .filter(|(_, key)| key.as_column() == Some(time))
                    .for_each(|(bound, _)| *bound = Some(2));
                rows.input = with_time;
                let instant = Window::Tumble { size_ms: 1, offset_ms: 0 };
                let windowing =
                    add_time(&mut rows, Windowing { window: instant, time: Time::Event(time), zone: TimeZone::UTC });
                return Input { rows: rows.merged(), windowing: Some(windowing), bounds, regroups: true };
            }
        }
        Input { rows: rows.merged(), windowing: None, bounds, regroups: false }
    }

    /// The input with which the aggregate assigns a window function's windows itself, if nothing else reads them.
    fn assigning(&self, mut rows: Calc, windowed: &Windowed) -> Option<Input> {
        let first_bound = windowed.input.fields.len();
        let bounds: Vec<_> =
            rows.projection[..self.keys.len()].iter().map(|key| key.as_column()?.checked_sub(first_bound)).collect();
        if let Window::Session { .. } = windowed.windowing.window {
            let keys = rows.projection.iter().zip(&bounds).filter(|(_, bound)| bound.is_none());
            let keys: Option<BTreeSet<_>> = keys.map(|(key, _)| key.as_column()).collect();
            let filters_whole_keys =
                rows.filter.as_ref().is_none_or(|filter| filter.reads().is_subset(&windowed.partition));
            if keys.as_ref() != Some(&windowed.partition) || !filters_whole_keys {
                return None;
            }
        }
        for (key, _) in rows.projection.iter_mut().zip(&bounds).filter(|(_, bound)| bound.is_some()) {
            *key = Expr::boolean(true);
        }
        if rows.reads().range(first_bound..).next().is_some() {
            return None;
        }
        rows.input = windowed.input.clone();
        let windowing = Some(add_time(&mut rows, windowed.windowing.clone()));
        Some(Input { rows: rows.merged(), windowing, bounds, regroups: false })
    }

    /// Each call's number, its columns in the input, and its result.
    fn plan_calls(&self, input: &[Field]) -> Vec<(usize, AggregateCall, Field)> {
        let mut columns = self.keys.len()..;
        let planned = self.calls.iter().enumerate().map(|(number, call)| {
            let argument = call.argument.as_ref().and_then(|_| columns.next());
            let filter = call.filter.as_ref().and_then(|_| columns.next());
            let planned = AggregateCall { function: call.function, argument, distinct: call.distinct, filter };
            let length =
                argument.map(|argument| &input[argument]).filter(|of| of.ty == call.ty).and_then(|of| of.length);
            let result = Field { length, ..Field::new(call.name(&planned, input), call.ty.clone()) };
            (number, planned, result)
        });
        planned.collect()
    }
}

/// Passes a window's time column on as the last of `rows`, and gives the window over that.
fn add_time(rows: &mut Calc, windowing: Windowing) -> Windowing {
    let Time::Event(column) = windowing.time else { return windowing };
    rows.projection.push(rows.input.column(column));
    Windowing { time: Time::Event(rows.projection.len() - 1), ..windowing }
}
