//! The logical plan: what a query computes, before it is pruned and given operators.
//!
//! Relations form a graph without cycles, in which a table or view used twice is one node. The input
//! of a stateful node is a [`Calc`] of its own, so pruning leaves in its state only what it needs.

mod calc;
mod join;
mod rank;

use std::collections::BTreeSet;
use std::rc::Rc;

use jiff::tz::TimeZone;
use skidway_plan::{AggregateCall, Changes, OverSpec, Time, UnnestSpec, Window};
use sqlparser::tokenizer::Location;

pub(crate) use calc::{Calc, Extended};
pub(crate) use join::{InputHints, Join, JoinRequest};
pub(crate) use rank::Rank;

use crate::catalog::Table;
use crate::expression::Expr;
use crate::types::{Length, Type};

/// The columns that a window function adds, after its input's.
pub(crate) const WINDOW_COLUMNS: [&str; 3] = ["window_start", "window_end", "window_time"];

#[derive(Debug)]
pub(crate) struct Relation {
    pub node: Node,
    pub fields: Vec<Field>,
    /// Nodes behind this one, counting a shared one at each use.
    pub size: usize,
    /// The clause because of which rows are later changed or taken back, if any.
    pub updated_by: Option<Location>,
    /// Sets of columns that no two rows share at once, and whose changes for one value stay in order.
    pub unique_keys: Vec<BTreeSet<usize>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub name: String,
    pub ty: Type,
    /// As declared, if this is a table's column passed on unchanged.
    pub length: Option<Length>,
    pub role: Role,
}

/// What a column means to operators that follow time. It survives only where the column is passed on unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Plain,
    /// The watermark follows this column.
    EventTime,
    ProcessingTime,
    WindowStart,
    WindowEnd,
    /// An event time, after which no more rows of this row's window come.
    WindowTime,
}

#[derive(Debug)]
pub(crate) enum Node {
    /// The stored and metadata columns of a table.
    Scan(Rc<Table>),
    Calc(Calc),
    Union(Vec<Rc<Relation>>),
    Window(Windowed),
    Aggregate(Aggregate),
    Join(Join),
    Rank(Rank),
    Over {
        input: Rc<Relation>,
        spec: OverSpec,
        owner: String,
    },
    Unnest {
        input: Rc<Relation>,
        spec: UnnestSpec,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Windowing {
    pub window: Window,
    pub time: Time,
    pub zone: TimeZone,
}

/// A window function in `FROM`.
#[derive(Debug)]
pub(crate) struct Windowed {
    pub input: Rc<Relation>,
    pub windowing: Windowing,
    /// A session's `PARTITION BY`.
    pub partition: BTreeSet<usize>,
    pub at: Location,
}

/// Its fields are the keys, the window's columns if it has a window, and the calls.
#[derive(Debug)]
pub(crate) struct Aggregate {
    pub input: Rc<Relation>,
    pub windowing: Option<Windowing>,
    pub allowed_lateness_ms: i64,
    /// If it has no window of its own, but groups updating rows by theirs: the key that is their `window_time`.
    pub closes_at: Option<usize>,
    /// Of a `STATE_TTL` hint.
    pub ttl_ms: Option<i64>,
    pub keys: Vec<usize>,
    pub calls: Vec<AggregateCall>,
    /// The view or sink table whose query this is part of.
    pub owner: String,
}

impl Field {
    pub(crate) fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, length: None, role: Role::Plain }
    }

    /// The field that holds a value computed from these input fields.
    pub(crate) fn of(name: String, value: &Expr, input: &[Self]) -> Self {
        match value.as_column() {
            Some(index) => Self { name, ..input[index].clone() },
            None if value.is_processing_time() => {
                Self { role: Role::ProcessingTime, ..Self::new(name, value.ty.clone()) }
            }
            None => Self::new(name, value.ty.clone()),
        }
    }

    /// The same column, past an operator after which it says nothing about time.
    pub(crate) fn plain(&self) -> Self {
        Self { role: Role::Plain, ..self.clone() }
    }

    /// The time that this column stands for, if it is at `position`.
    pub(crate) fn time(&self, position: usize) -> Option<Time> {
        match self.role {
            Role::EventTime | Role::WindowTime => Some(Time::Event(position)),
            Role::ProcessingTime => Some(Time::Processing),
            _ => None,
        }
    }
}

impl Relation {
    /// A relation that updates its rows if an input does, and has no unique key unless it is a table with one.
    pub(crate) fn new(node: Node, fields: Vec<Field>) -> Self {
        let size = 1 + node.inputs().iter().map(|input| input.size).sum::<usize>();
        let mut updated_by = node.inputs().iter().find_map(|input| input.updated_by);
        let mut unique_keys = Vec::new();
        match &node {
            Node::Scan(table) if table.changes() != Changes::Inserts => {
                updated_by = Some(table.name.span.start);
                unique_keys.extend(Some(BTreeSet::from_iter(table.primary_key.clone())).filter(|key| !key.is_empty()));
            }
            Node::Calc(calc) => unique_keys = calc.unique_keys(),
            _ => {}
        }
        Self { node, fields, size, updated_by, unique_keys }
    }

    /// Each of its columns, as an expression over it.
    pub(crate) fn columns(&self) -> Vec<Expr> {
        (0..self.fields.len()).map(|index| self.column(index)).collect()
    }

    pub(crate) fn column(&self, index: usize) -> Expr {
        Expr::column(index, self.fields[index].ty.clone())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = String> + use<'_> {
        self.fields.iter().map(|field| field.name.clone())
    }

    pub(crate) fn is_updating(&self) -> bool {
        self.updated_by.is_some()
    }

    /// Whether these columns hold both bounds of a window.
    pub(crate) fn has_window_bounds(&self, columns: impl Iterator<Item = usize> + Clone) -> bool {
        let has = |role| columns.clone().any(|column| self.fields[column].role == role);
        has(Role::WindowStart) && has(Role::WindowEnd)
    }

    /// The same inserted rows with their `window_time`, which is put back at the end if a query left it out.
    pub(crate) fn with_window_time(self: &Rc<Self>) -> Option<(Rc<Self>, usize)> {
        self.restore_window_time().filter(|_| !self.is_updating())
    }

    /// The same for rows of any kind.
    pub(crate) fn restore_window_time(self: &Rc<Self>) -> Option<(Rc<Self>, usize)> {
        if let Some(time) = self.fields.iter().position(|field| field.role == Role::WindowTime) {
            return Some((self.clone(), time));
        }
        let Node::Calc(calc) = &self.node else { return None };
        let (input, time) = calc.input.restore_window_time()?;
        let projection = calc.projection.iter().cloned().chain([input.column(time)]).collect();
        let rows = Calc { input, filter: calc.filter.clone(), projection };
        Some((rows.named(self.names().chain([WINDOW_COLUMNS[2].to_owned()])), self.fields.len()))
    }
}

impl Windowed {
    /// Its fields are the input's, of which none is a time any more, and then [`WINDOW_COLUMNS`].
    pub(crate) fn relation(self) -> Rc<Relation> {
        let added = window_fields(self.windowing.time, &self.input.fields);
        let fields = self.input.fields.iter().map(Field::plain).chain(added).collect();
        Rc::new(Relation::new(Node::Window(self), fields))
    }
}

impl Node {
    pub(crate) fn inputs(&self) -> &[Rc<Relation>] {
        match self {
            Self::Scan(_) => &[],
            Self::Union(inputs) => inputs,
            Self::Join(join) => &join.inputs,
            Self::Calc(Calc { input, .. })
            | Self::Window(Windowed { input, .. })
            | Self::Aggregate(Aggregate { input, .. })
            | Self::Rank(Rank { input, .. })
            | Self::Over { input, .. }
            | Self::Unnest { input, .. } => std::slice::from_ref(input),
        }
    }
}

/// The fields of [`WINDOW_COLUMNS`] for windows over this time of these fields.
pub(crate) fn window_fields(time: Time, input: &[Field]) -> [Field; 3] {
    let last = match time {
        Time::Event(column) if matches!(input[column].ty, Type::Timestamp(_)) => (Type::Timestamp(3), Role::WindowTime),
        Time::Event(_) => (Type::TimestampLtz(3), Role::WindowTime),
        Time::Processing => (Type::TimestampLtz(3), Role::ProcessingTime),
    };
    let [start, end, time] = WINDOW_COLUMNS;
    [(start, (Type::Timestamp(3), Role::WindowStart)), (end, (Type::Timestamp(3), Role::WindowEnd)), (time, last)]
        .map(|(name, (ty, role))| Field { role, ..Field::new(name, ty) })
}

/// A value's type and the columns that it comes from. Operator ids are made of these, so the text is fixed.
pub(crate) fn describe(value: &Expr, input: &[Field]) -> String {
    let names: BTreeSet<_> = value.reads().into_iter().map(|column| &*input[column].name).collect();
    format!("{} {}", Vec::from_iter(names).join(" "), value.ty)
}
