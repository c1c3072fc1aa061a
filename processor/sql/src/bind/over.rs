//! `OVER`: aggregates over a frame, `LAG`, and the ranks.
//!
//! While a `SELECT` is bound, each call stands as a column far past the input's. [`Overs::apply`] then
//! computes what the calls read, adds an operator for each window, and moves the expressions on top.

use std::rc::Rc;

use skidway_plan::{AggregateCall, Frame, OverCall, OverSpec, SortKey};
use sqlparser::ast::{
    self, Ident, NamedWindowDefinition, NamedWindowExpr, OrderByExpr, OrderByOptions, OrderBySort, WindowFrame,
    WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};
use sqlparser::tokenizer::Location;

use super::aggregate::Call;
use super::aggregate_functions::AGGREGATES;
use super::call::{CallSyntax, positional};
use super::placed;
use super::scalar::Binder;
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::function::cast::convert;
use crate::relation::{Calc, Extended, Field, Node, Rank, Relation, describe};
use crate::syntax::position;
use crate::types::Type;

/// Past any real column, and any that stands for an aggregate.
const FIRST_PLACEHOLDER: usize = usize::MAX / 2;

pub(super) struct Overs {
    named: Vec<NamedWindowDefinition>,
    calls: Vec<Windowed>,
}

struct Windowed {
    window: OverWindow,
    function: OverFunction,
    at: Location,
}

#[derive(Clone, PartialEq)]
struct OverWindow {
    partition: Vec<Expr>,
    order: Vec<Ordering>,
    frame: Frame,
}

#[derive(Clone, PartialEq)]
pub(super) struct Ordering {
    pub value: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(PartialEq)]
enum OverFunction {
    Aggregate(Call),
    Lag { value: Expr, offset: u32, default: Option<Expr> },
    Rank { dense: bool },
    RowNumber,
}

impl Windowed {
    fn operands(&mut self) -> impl Iterator<Item = &mut Expr> {
        let of_function = match &mut self.function {
            OverFunction::Aggregate(call) => call.argument.iter_mut().chain(&mut call.filter).collect(),
            OverFunction::Lag { value, default, .. } => default.iter_mut().chain([value]).collect(),
            OverFunction::Rank { .. } | OverFunction::RowNumber => Vec::new(),
        };
        let OverWindow { partition, order, .. } = &mut self.window;
        partition.iter_mut().chain(order.iter_mut().map(|key| &mut key.value)).chain(of_function)
    }
}

impl Overs {
    pub(super) fn new(named: &[NamedWindowDefinition]) -> Self {
        Self { named: named.to_vec(), calls: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// `compute` makes a relation of the given values, none of which holds a call.
    pub(super) fn apply(
        mut self,
        owner: &str,
        projection: Vec<Expr>,
        filter: Option<Expr>,
        compute: impl FnOnce(Vec<Expr>) -> Result<Calc>,
    ) -> Result<Calc> {
        let mut values: Vec<Expr> = Vec::new();
        let mut column_for = |value: &Expr| {
            if !values.contains(value) {
                values.push(value.clone());
            }
            Expr::column(values.iter().take_while(|earlier| *earlier != value).count(), value.ty.clone())
        };
        self.calls.iter_mut().flat_map(Windowed::operands).for_each(|operand| *operand = column_for(operand));
        let mut lift = |value: &Expr| {
            value.rewrite(&mut |part| match part.as_constant() {
                None if part.reads_only(0..FIRST_PLACEHOLDER) => Some(column_for(part)),
                _ => None,
            })
        };
        let (filter, projection): (_, Vec<_>) =
            (filter.as_ref().map(&mut lift), projection.iter().map(&mut lift).collect());
        let computed = compute(values)?;
        let names: Vec<_> = computed.projection.iter().map(|value| describe(value, &computed.input.fields)).collect();
        let mut rows = computed.named(names);

        // Frames come first, as a rank may end the rows' order in time.
        let mut pending: Vec<_> = (0..self.calls.len()).collect();
        pending.sort_by_key(|&call| self.calls[call].function == OverFunction::RowNumber);
        let mut results = vec![0; self.calls.len()];
        while let Some(&first) = pending.first() {
            let Windowed { window, function, at } = &self.calls[first];
            let is_rank = *function == OverFunction::RowNumber;
            let shares = |call: &mut usize| {
                self.calls[*call].window == *window
                    && (self.calls[*call].function == OverFunction::RowNumber) == is_rank
            };
            let group: Vec<_> = pending.extract_if(.., shares).collect();
            rows = match is_rank {
                true => rank(rows, &window.partition, &window.order, owner, *at)?.relation(),
                false => frames(rows, window, group.iter().map(|&call| &self.calls[call].function), owner, *at)?,
            };
            let first_result = rows.fields.len() - group.len();
            group.into_iter().enumerate().for_each(|(place, call)| results[call] = first_result + place);
        }
        let placed = |value: Expr| {
            value.moved(|column| column.checked_sub(FIRST_PLACEHOLDER).map_or(column, |call| results[call]))
        };
        Ok(Calc { input: rows, filter: filter.map(placed), projection: projection.into_iter().map(placed).collect() })
    }
}

/// A rank without bounds. Its input has the columns of `rows`, and perhaps more after them.
pub(super) fn rank(
    rows: Rc<Relation>,
    partition: &[Expr],
    order: &[Ordering],
    owner: &str,
    at: Location,
) -> Result<Rank> {
    if let Some(key) = order.iter().find(|key| key.value.ty.is_nested()) {
        return refuse(at, format!("rows cannot be ordered by {}; order by its parts", key.value.ty));
    }
    let is_windowed = rows.has_window_bounds(partition.iter().filter_map(Expr::as_column));
    let (rows, window_time) = match is_windowed.then(|| rows.with_window_time()).flatten() {
        Some((rows, time)) => (rows, Some(time)),
        None => (rows, None),
    };
    let mut input = Extended::new(rows);
    let keys = partition.iter().map(|key| input.column(key)).collect();
    let sort_key = |key: &Ordering| SortKey {
        column: input.column(&key.value),
        descending: key.descending,
        nulls_first: key.nulls_first,
    };
    let order = order.iter().map(sort_key).collect();
    Ok(Rank { input: input.finish(), keys, order, ranks: None, window_time, owner: owner.into(), at })
}

fn frames<'a>(
    rows: Rc<Relation>,
    window: &OverWindow,
    functions: impl Iterator<Item = &'a OverFunction>,
    owner: &str,
    at: Location,
) -> Result<Rc<Relation>> {
    let time = match &window.order[..] {
        [only] if !only.descending => only.value.as_column().and_then(|column| rows.fields[column].time(column)),
        _ => None,
    };
    let Some(time) = time else {
        return refuse(
            at,
            "OVER must be ordered by one time, ascending: a column with a WATERMARK, a window_time or PROCTIME(); \
             only ROW_NUMBER() takes any order",
        );
    };
    if rows.is_updating() {
        return refuse(
            at,
            "OVER cannot read rows that are later updated; for each key's latest rows, filter on ROW_NUMBER()",
        );
    }
    let mut fields = rows.fields.clone();
    let mut input = Extended::new(rows.clone());
    let mut column = |value: &Expr| input.column(value);
    let keys = window.partition.iter().map(&mut column).collect();
    let mut calls = Vec::new();
    for function in functions {
        let (call, name, ty) = match function {
            OverFunction::Aggregate(call) => {
                let (argument, filter) =
                    (call.argument.as_ref().map(&mut column), call.filter.as_ref().map(&mut column));
                let planned = AggregateCall { function: call.function, argument, distinct: call.distinct, filter };
                let name = call.name(&planned, &rows.fields);
                (OverCall::Aggregate(planned), name, &call.ty)
            }
            OverFunction::Lag { value, offset, default } => {
                let call = OverCall::Lag {
                    column: column(value),
                    offset: *offset,
                    default: default.as_ref().map(&mut column),
                };
                (call, format!("LAG({}, {offset})", describe(value, &rows.fields)), &value.ty)
            }
            &OverFunction::Rank { dense } => {
                (OverCall::Rank { dense }, if dense { "DENSE_RANK" } else { "RANK" }.into(), &Type::BigInt)
            }
            OverFunction::RowNumber => continue,
        };
        calls.push(call);
        fields.push(Field::new(name, ty.clone()));
    }
    let spec = OverSpec { keys, time, frame: window.frame, calls };
    Ok(Rc::new(Relation::new(Node::Over { input: input.finish(), spec, owner: owner.into() }, fields)))
}

impl Binder<'_> {
    pub(super) fn over(&mut self, syntax: &CallSyntax, window: &WindowType) -> Result<Expr> {
        let at = syntax.name.span.start;
        // Taken out, so that no call is found within this one.
        let Some(mut overs) = self.overs.take() else {
            return refuse(
                at,
                "OVER belongs in the select list, and not within another; to filter on it, use a subquery",
            );
        };
        let window = self.over_window(window, &overs.named, at)?;
        let mut add = |function, ty| {
            let is_same = |earlier: &Windowed| earlier.window == window && earlier.function == function;
            let number = overs.calls.iter().position(is_same).unwrap_or_else(|| {
                overs.calls.push(Windowed { window: window.clone(), function, at });
                overs.calls.len() - 1
            });
            Expr::column(FIRST_PLACEHOLDER + number, ty)
        };
        let value = if AGGREGATES.iter().any(|name| name.eq_ignore_ascii_case(&syntax.name.value)) {
            self.aggregate_value(syntax, &mut |call| {
                let ty = call.ty.clone();
                add(OverFunction::Aggregate(call), ty)
            })?
        } else {
            let (function, ty) = self.over_function(syntax, window.frame)?;
            add(function, ty)
        };
        self.overs = Some(overs);
        Ok(value)
    }

    fn over_function(&mut self, syntax: &CallSyntax, frame: Frame) -> Result<(OverFunction, Type)> {
        let (name, at) = (syntax.name.value.to_ascii_uppercase(), syntax.name.span.start);
        if frame.is_bounded() && name == "LAG" {
            return refuse(at, format!("{name} works only in a frame that starts at UNBOUNDED PRECEDING"));
        }
        let arguments = self.bind_all(positional(syntax.name, syntax.arguments)?)?;
        match (&*name, &arguments[..]) {
            _ if syntax.distinct || syntax.filter.is_some() => {
                refuse(at, format!("{name} does not take DISTINCT or FILTER"))
            }
            ("ROW_NUMBER", []) => Ok((OverFunction::RowNumber, Type::BigInt)),
            ("RANK" | "DENSE_RANK", []) if frame != Frame::Range(None) => {
                refuse(at, format!("{name} takes neither ROWS nor RANGE"))
            }
            ("RANK" | "DENSE_RANK", []) => Ok((OverFunction::Rank { dense: name != "RANK" }, Type::BigInt)),
            ("LAG", [value, rest @ ..]) if rest.len() <= 2 => {
                let offset = rest.first().map_or(Some(1), |offset| offset.as_long().filter(|_| offset.ty.is_integer()));
                let Some(offset) = offset.and_then(|offset| u32::try_from(offset).ok()) else {
                    return refuse(at, "the offset of LAG must be a constant integer, not below 0");
                };
                let default = rest
                    .get(1)
                    .map(|default| placed(at, convert(default.clone(), &value.ty, self.zone)))
                    .transpose()?;
                Ok((OverFunction::Lag { value: value.clone(), offset, default }, value.ty.clone()))
            }
            _ => refuse(
                at,
                format!(
                    "this {name} is not supported with OVER; \
                     there are ROW_NUMBER(), RANK(), DENSE_RANK(), LAG(value[, offset[, default]]) and the aggregates"
                ),
            ),
        }
    }

    fn over_window(
        &mut self,
        window: &WindowType,
        named: &[NamedWindowDefinition],
        at: Location,
    ) -> Result<OverWindow> {
        // Each clause comes from the first of these that has it.
        let (mut layers, mut base) = match window {
            WindowType::WindowSpec(spec) => (vec![spec], spec.window_name.as_ref()),
            WindowType::NamedWindow(name) => (Vec::new(), Some(name)),
        };
        let mut earlier = named;
        while let Some(name) = base {
            let (index, definition) = find_window(earlier, name)?;
            earlier = &earlier[..index];
            base = match definition {
                NamedWindowExpr::NamedWindow(name) => Some(name),
                NamedWindowExpr::WindowSpec(spec) => {
                    layers.push(spec);
                    spec.window_name.as_ref()
                }
            };
        }
        let first = |has: fn(&&&WindowSpec) -> bool| layers.iter().find(has).copied();
        let partition =
            self.bind_all(first(|spec| !spec.partition_by.is_empty()).into_iter().flat_map(|spec| &spec.partition_by))?;
        let Some(WindowSpec { order_by, .. }) = first(|spec| !spec.order_by.is_empty()) else {
            return refuse(at, "OVER needs ORDER BY");
        };
        let order = order_by.iter().map(|key| ordering(key, self.bind(&key.expr)?)).collect::<Result<_>>()?;
        let frame = layers.iter().find_map(|spec| spec.window_frame.as_ref());
        Ok(OverWindow { partition, order, frame: frame.map_or(Ok(Frame::Range(None)), |frame| self.frame(frame, at))? })
    }

    fn frame(&mut self, WindowFrame { units, start_bound, end_bound }: &WindowFrame, at: Location) -> Result<Frame> {
        let reach = match (start_bound, end_bound) {
            (WindowFrameBound::Preceding(reach), None | Some(WindowFrameBound::CurrentRow)) => reach.as_deref(),
            (WindowFrameBound::CurrentRow, None | Some(WindowFrameBound::CurrentRow))
                if *units != WindowFrameUnits::Groups =>
            {
                return Ok(if *units == WindowFrameUnits::Rows { Frame::Rows(Some(0)) } else { Frame::Range(Some(0)) });
            }
            _ => {
                return refuse(
                    at,
                    "on a stream a frame ends at CURRENT ROW; write BETWEEN ... PRECEDING AND CURRENT ROW",
                );
            }
        };
        let constant = |reach: &ast::Expr, fits: fn(&Type) -> bool, expected: &str| {
            let value = self.inner().bind(reach)?;
            let number = value.as_long().filter(|number| fits(&value.ty) && *number >= 0);
            number.map_or_else(|| refuse(position(reach), format!("expected {expected}")), Ok)
        };
        match units {
            WindowFrameUnits::Rows => {
                let rows = reach.map(|reach| constant(reach, Type::is_integer, "a number of rows")).transpose()?;
                Ok(Frame::Rows(rows.map(i64::unsigned_abs)))
            }
            WindowFrameUnits::Range => {
                let expected = "an INTERVAL of days, hours, minutes or seconds";
                Ok(Frame::Range(reach.map(|reach| constant(reach, |ty| *ty == Type::DayTime, expected)).transpose()?))
            }
            WindowFrameUnits::Groups => refuse(at, "GROUPS is not Flink SQL; write ROWS or RANGE"),
        }
    }
}

fn find_window<'a>(named: &'a [NamedWindowDefinition], name: &Ident) -> Result<(usize, &'a NamedWindowExpr)> {
    let found = named.iter().enumerate().find(|(_, definition)| definition.0.value == name.value);
    found.map_or_else(
        || refuse(name.span.start, format!("no WINDOW '{}' is defined", name.value)),
        |(index, definition)| Ok((index, &definition.1)),
    )
}

/// NULL is the least value, as in Flink.
pub(super) fn ordering(key: &OrderByExpr, value: Expr) -> Result<Ordering> {
    match key {
        OrderByExpr { expr: _, options: OrderByOptions { sort, nulls_first }, with_fill: None }
            if !matches!(sort, Some(OrderBySort::Using(_))) =>
        {
            let descending = *sort == Some(OrderBySort::Desc);
            Ok(Ordering { value, descending, nulls_first: nulls_first.unwrap_or(!descending) })
        }
        _ => refuse(position(&key.expr), "an ordering is a value, then ASC or DESC, then NULLS FIRST or NULLS LAST"),
    }
}
