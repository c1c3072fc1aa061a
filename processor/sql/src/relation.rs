//! The logical plan: what a query computes, before it is pruned and given operators.
//!
//! Relations form a graph without cycles, in which a table or view used twice is one node. Stacked
//! filters and projections are merged, as in Flink, so a column is computed only for the rows that
//! an outer query keeps, and `a / b` in a subquery is safe under an outer `WHERE b <> 0`.

use std::collections::BTreeSet;
use std::rc::Rc;

use skidway_plan::{AggregateCall, Window};
use sqlparser::tokenizer::Location;

use crate::catalog::Table;
use crate::expression::Expr;
use crate::limits::MAX_EXPRESSION_DEPTH;
use crate::types::{Length, Type};

/// Past this size, merging projections would repeat more work than it saves.
const MAX_MERGED_SIZE: usize = 10_000;

/// The columns that a window function adds, after its input's.
pub(crate) const WINDOW_COLUMNS: [(&str, Role); 3] =
    [("window_start", Role::WindowStart), ("window_end", Role::WindowEnd), ("window_time", Role::EventTime)];

#[derive(Debug)]
pub(crate) struct Relation {
    pub node: Node,
    pub fields: Vec<Field>,
    /// Nodes behind this one, counting a shared one at each use.
    pub size: usize,
    /// The clause because of which rows are later changed or taken back, if any.
    pub updated_by: Option<Location>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub name: String,
    pub ty: Type,
    /// As declared, if this is a table's column passed on unchanged.
    pub length: Option<Length>,
    pub role: Role,
}

/// What a column means to windows. It survives only where the column is passed on unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Plain,
    /// The watermark follows this column.
    EventTime,
    WindowStart,
    WindowEnd,
}

#[derive(Debug)]
pub(crate) enum Node {
    /// The stored and metadata columns of a table.
    Scan(Rc<Table>),
    Calc(Calc),
    Union(Vec<Rc<Relation>>),
    Window {
        input: Rc<Relation>,
        window: Window,
        time: usize,
    },
    Aggregate(Aggregate),
}

/// A filter, then a projection.
#[derive(Clone, Debug)]
pub(crate) struct Calc {
    pub input: Rc<Relation>,
    pub filter: Option<Expr>,
    pub projection: Vec<Expr>,
}

/// Its fields are the keys, the window's columns if it has a window, and the calls.
#[derive(Debug)]
pub(crate) struct Aggregate {
    pub input: Rc<Relation>,
    /// With the position of the time column.
    pub window: Option<(Window, usize)>,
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
            None => Self::new(name, value.ty.clone()),
        }
    }

    /// The same column, past an operator after which it means nothing to windows.
    pub(crate) fn plain(&self) -> Self {
        Self { role: Role::Plain, ..self.clone() }
    }
}

impl Relation {
    pub(crate) fn new(node: Node, fields: Vec<Field>) -> Self {
        let size = 1 + node.inputs().iter().map(|input| input.size).sum::<usize>();
        let updated_by = node.inputs().iter().find_map(|input| input.updated_by);
        Self { node, fields, size, updated_by }
    }

    /// Each of its columns, as an expression over it.
    pub(crate) fn columns(&self) -> Vec<Expr> {
        self.fields.iter().enumerate().map(|(index, field)| Expr::column(index, field.ty.clone())).collect()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = String> {
        self.fields.iter().map(|field| field.name.clone())
    }
}

impl Node {
    pub(crate) fn inputs(&self) -> &[Rc<Relation>] {
        match self {
            Self::Scan(_) => &[],
            Self::Union(inputs) => inputs,
            Self::Calc(Calc { input, .. }) | Self::Window { input, .. } | Self::Aggregate(Aggregate { input, .. }) => {
                std::slice::from_ref(input)
            }
        }
    }
}

impl Calc {
    /// A new node with these column names, which no other relation shares yet.
    pub(crate) fn named(self, names: impl IntoIterator<Item = String>) -> Rc<Relation> {
        let field = |(name, value)| Field::of(name, value, &self.input.fields);
        let fields = names.into_iter().zip(&self.projection).map(field).collect();
        Rc::new(Relation::new(Node::Calc(self.merged()), fields))
    }

    /// The same rows, taken straight from the input of an input that is itself a `Calc`.
    pub(crate) fn merged(self) -> Self {
        let Node::Calc(inner) = &self.input.node else { return self };
        let filter = match (inner.filter.clone(), self.filter.as_ref().map(|filter| filter.inline(&inner.projection))) {
            (Some(first), Some(second)) => Some(Expr::and(vec![first, second])),
            (first, second) => first.or(second),
        };
        let projection = self.projection.iter().map(|value| value.inline(&inner.projection)).collect();
        let merged = Self { input: inner.input.clone(), filter, projection };
        let fits = merged.size() <= MAX_MERGED_SIZE.max(self.size() + inner.size())
            && merged.expressions().all(|value| value.depth <= MAX_EXPRESSION_DEPTH);
        if fits { merged } else { self }
    }

    /// The operations in all its expressions.
    pub(crate) fn size(&self) -> usize {
        self.expressions().map(|value| value.size).sum()
    }

    fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.filter.iter().chain(&self.projection)
    }

    /// The input columns that it reads.
    pub(crate) fn reads(&self) -> BTreeSet<usize> {
        let mut columns = BTreeSet::new();
        self.expressions().for_each(|value| value.add_columns(&mut columns));
        columns
    }
}

/// The fields of [`WINDOW_COLUMNS`] for windows over this type of time.
pub(crate) fn window_fields(time: &Type) -> [Field; 3] {
    WINDOW_COLUMNS.map(|(name, role)| {
        let is_instant = role == Role::EventTime && matches!(time, Type::TimestampLtz(_));
        Field { role, ..Field::new(name, if is_instant { Type::TimestampLtz(3) } else { Type::Timestamp(3) }) }
    })
}
