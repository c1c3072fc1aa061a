//! `GROUP BY` and aggregate calls.
//!
//! While a `SELECT` is bound, a window's bounds and the aggregates stand as extra columns after the
//! input's. [`Grouping::apply`] then builds the aggregate and moves the expressions on top of it.

use std::collections::BTreeSet;
use std::rc::Rc;

use skidway_plan::{AggregateCall, AggregateFunction, Window};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Ident};
use sqlparser::tokenizer::Location;

use super::call::{CallSyntax, arguments_of, positional};
use super::scalar::Binder;
use super::window::group_window;
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::relation::{Aggregate, Calc, Field, Node, Relation, Role, WINDOW_COLUMNS, window_fields};
use crate::types::Type;

pub(super) const AGGREGATES: [(&str, AggregateFunction); 5] = [
    ("COUNT", AggregateFunction::Count),
    ("SUM", AggregateFunction::Sum),
    ("MIN", AggregateFunction::Min),
    ("MAX", AggregateFunction::Max),
    ("AVG", AggregateFunction::Avg),
];

/// In the order of [`WINDOW_COLUMNS`].
pub(super) const WINDOW_BOUNDS: [&str; 3] = ["TUMBLE_START", "TUMBLE_END", "TUMBLE_ROWTIME"];

pub(super) struct Grouping {
    keys: Vec<Expr>,
    /// `GROUP BY TUMBLE(...)`, with the position of its time column.
    window: Option<(Window, usize)>,
    calls: Vec<Call>,
}

#[derive(PartialEq)]
struct Call {
    function: AggregateFunction,
    argument: Option<Expr>,
    filter: Option<Expr>,
    ty: Type,
}

/// The aggregate's input: the keys, then each call's argument and filter, and last the time if there is a window.
struct Input {
    rows: Calc,
    window: Option<Window>,
    /// For each key that is a window's column, which one.
    bounds: Vec<Option<usize>>,
}

impl Grouping {
    pub(super) fn by(keys: &[ast::Expr], binder: &mut Binder) -> Result<Self> {
        let mut grouping = Self::of_keys(Vec::new());
        for key in keys {
            match key {
                ast::Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("TUMBLE") => {
                    let (name, arguments) = arguments_of(call)?;
                    if grouping.window.replace(group_window(binder, name, arguments)?).is_some() {
                        return refuse(name.span.start, "GROUP BY takes one window");
                    }
                }
                ast::Expr::Tuple(keys) => grouping.keys.extend(binder.bind_all(keys)?),
                _ => grouping.keys.push(binder.bind(key)?),
            }
        }
        Ok(grouping)
    }

    pub(super) fn of_keys(keys: Vec<Expr>) -> Self {
        Self { keys, window: None, calls: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.window.is_none() && self.calls.is_empty()
    }

    /// Aggregates the rows of `output`'s input that pass `filter`, and gives `output` over the result.
    pub(super) fn apply(
        self,
        filter: Option<Expr>,
        output: Calc,
        references: &[(usize, Location)],
        owner: &str,
        at: Location,
    ) -> Result<Calc> {
        let Input { rows, window, bounds } = self.input(&output.input, filter, at)?;
        let names: Vec<_> = rows.projection.iter().map(|value| describe(value, &rows.input.fields)).collect();
        let rows = rows.named(names);

        // The state's layout follows what the columns are, and not their order in the query.
        let mut keys: Vec<_> = (0..self.keys.len()).filter(|&key| bounds[key].is_none()).collect();
        keys.sort_by_key(|&key| &rows.fields[key].name);
        let mut calls = self.describe_calls(&rows.fields);
        calls.sort_by(|(_, _, first), (_, _, second)| first.name.cmp(&second.name));

        let mut fields: Vec<_> = keys.iter().map(|&key| rows.fields[key].plain()).collect();
        let window = window.map(|window| (window, rows.fields.len() - 1));
        fields.extend(window.iter().flat_map(|(_, time)| window_fields(&rows.fields[*time].ty)));
        let first_call = fields.len();
        fields.extend(calls.iter().map(|(_, _, field)| field.clone()));

        let width = output.input.fields.len();
        let moved = |part: &Expr| {
            let index = match (self.keys.iter().position(|key| key == part), part.as_column()) {
                (Some(key), _) => {
                    bounds[key].map(|bound| keys.len() + bound).or_else(|| keys.iter().position(|&kept| kept == key))
                }
                (None, Some(column)) => match column.checked_sub(width)? {
                    bound if bound < WINDOW_COLUMNS.len() => Some(keys.len() + bound),
                    extra => calls
                        .iter()
                        .position(|(call, ..)| call + WINDOW_COLUMNS.len() == extra)
                        .map(|call| first_call + call),
                },
                (None, None) => None,
            };
            index.map(|index| Expr::column(index, fields[index].ty.clone()))
        };
        let mut ungrouped = None;
        let mut lift = |value: &Expr| {
            value.rewrite(&mut |part| {
                moved(part).or_else(|| {
                    ungrouped = ungrouped.or(part.as_column());
                    None
                })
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
        let calls = calls.into_iter().map(|(_, call, _)| call).collect();
        let mut aggregate =
            Relation::new(Node::Aggregate(Aggregate { input: rows, window, keys, calls, owner: owner.into() }), fields);
        aggregate.updated_by = aggregate.updated_by.or(window.is_none().then_some(at));
        Ok(Calc { input: Rc::new(aggregate), filter, projection })
    }

    fn input(&self, input: &Rc<Relation>, filter: Option<Expr>, at: Location) -> Result<Input> {
        let operands = self.calls.iter().flat_map(|call| call.argument.iter().chain(&call.filter));
        let mut projection: Vec<_> = self.keys.iter().chain(operands).cloned().collect();
        projection.extend(self.window.map(|(_, time)| Expr::column(time, input.fields[time].ty.clone())));
        let mut rows = Calc { input: input.clone(), filter, projection }.merged();

        let groups_by = |role| self.keys.iter().filter_map(Expr::as_column).any(|key| input.fields[key].role == role);
        if self.window.is_some() || !groups_by(Role::WindowStart) || !groups_by(Role::WindowEnd) {
            return Ok(Input {
                rows,
                window: self.window.map(|(window, _)| window),
                bounds: vec![None; self.keys.len()],
            });
        }
        // The aggregate assigns the windows itself: from the original time, or from the time of each
        // window that an aggregate before it closed.
        let windowed = rows.input.clone();
        let (window, time, first_bound) = match &windowed.node {
            Node::Window { input, window, time } => (*window, *time, input.fields.len()),
            Node::Aggregate(Aggregate { window: Some((window, _)), keys, .. }) => (*window, keys.len() + 2, keys.len()),
            _ => {
                let advice = "put a TUMBLE over their window_time";
                return refuse(at, format!("these window_start and window_end do not come from one TUMBLE; {advice}"));
            }
        };
        let time = Expr::column(time, windowed.fields[time].ty.clone());
        let bound_of =
            |key: &Expr| key.as_column()?.checked_sub(first_bound).filter(|&bound| bound < WINDOW_COLUMNS.len());
        let bounds: Vec<_> = rows.projection[..self.keys.len()].iter().map(bound_of).collect();
        for (key, _) in rows.projection.iter_mut().zip(&bounds).filter(|(_, bound)| bound.is_some()) {
            *key = time.clone();
        }
        rows.projection.push(time);
        if let Node::Window { input, .. } = &windowed.node
            && rows.reads().range(first_bound..).next().is_none()
        {
            rows = Calc { input: input.clone(), ..rows }.merged();
        }
        Ok(Input { rows, window: Some(window), bounds })
    }

    /// Each call's number, its columns in the input, and its result.
    fn describe_calls(&self, input: &[Field]) -> Vec<(usize, AggregateCall, Field)> {
        let mut columns = self.keys.len()..;
        let described = self.calls.iter().enumerate().map(|(number, call)| {
            let argument = call.argument.as_ref().and_then(|_| columns.next());
            let filter = call.filter.as_ref().and_then(|_| columns.next());
            let function =
                AGGREGATES.iter().find(|(_, function)| *function == call.function).map_or("", |(name, _)| name);
            let filtered = filter.map_or(String::new(), |filter| format!(" FILTER {}", input[filter].name));
            let name = format!("{function}({}){filtered}", argument.map_or("*", |argument| &input[argument].name));
            let length =
                argument.map(|argument| &input[argument]).filter(|of| of.ty == call.ty).and_then(|of| of.length);
            let result = Field { length, ..Field::new(name, call.ty.clone()) };
            (number, AggregateCall { function: call.function, argument, distinct: false, filter }, result)
        });
        described.collect()
    }
}

/// A value's type and the columns that it comes from. Operator ids are made of these, so the text is fixed.
fn describe(value: &Expr, input: &[Field]) -> String {
    let mut columns = BTreeSet::new();
    value.add_columns(&mut columns);
    let names: BTreeSet<_> = columns.into_iter().map(|column| &*input[column].name).collect();
    format!("{} {}", Vec::from_iter(names).join(" "), value.ty)
}

impl Binder<'_> {
    pub(super) fn aggregate(&mut self, function: AggregateFunction, syntax: &CallSyntax) -> Result<Expr> {
        let (name, at) = (syntax.name.value.to_ascii_uppercase(), syntax.name.span.start);
        let mut inner = self.inner();
        let Some(grouping) = &mut self.grouping else {
            return refuse(
                at,
                format!("{name} is an aggregate, so it belongs in SELECT or HAVING, and not within another"),
            );
        };
        if syntax.distinct && !matches!(function, AggregateFunction::Min | AggregateFunction::Max) {
            return refuse(
                at,
                format!(
                    "{name}(DISTINCT ...) is not supported; group by the value in one TUMBLE, and aggregate in a second"
                ),
            );
        }
        let argument = match syntax.arguments {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if function == AggregateFunction::Count => None,
            [_] => Some(inner.bind(positional(syntax.name, syntax.arguments)?[0])?),
            _ => return refuse(at, format!("{name} takes one argument")),
        };
        let ty = match (function, argument.as_ref().map(|argument| &argument.ty)) {
            (AggregateFunction::Min | AggregateFunction::Max, Some(ty)) => ty.clone(),
            (_, ty) => match function.result_type(ty.map(Type::carrier).as_ref()) {
                Some(result) if function == AggregateFunction::Count || ty.is_some_and(Type::is_numeric) => {
                    result.into()
                }
                _ => {
                    return refuse(
                        at,
                        format!("{name} takes a number, not {}; convert with CAST", ty.unwrap_or(&Type::Null)),
                    );
                }
            },
        };
        let filter = syntax.filter.map(|filter| inner.condition(filter, "FILTER")).transpose()?;
        let call = Call { function, argument, filter, ty: ty.clone() };
        let number = grouping.calls.iter().position(|earlier| *earlier == call).unwrap_or_else(|| {
            grouping.calls.push(call);
            grouping.calls.len() - 1
        });
        Ok(Expr::column(self.scope.fields.len() + WINDOW_COLUMNS.len() + number, ty))
    }

    /// `TUMBLE_START` and its kin.
    pub(super) fn window_bound(&mut self, bound: usize, (name, arguments): (&Ident, &[FunctionArg])) -> Result<Expr> {
        let window = group_window(&mut self.inner(), name, arguments)?;
        if self.grouping.as_ref().is_none_or(|grouping| grouping.window != Some(window)) {
            return refuse(name.span.start, format!("{} needs GROUP BY TUMBLE with the same arguments", name.value));
        }
        let ty = window_fields(&self.scope.fields[window.1].ty)[bound].ty.clone();
        Ok(Expr::column(self.scope.fields.len() + bound, ty))
    }
}
