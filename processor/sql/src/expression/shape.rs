//! What the planner asks about an expression's shape, and how `explain` shows one.

use std::collections::BTreeSet;
use std::ops::Range;

use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::{Expr, Kind, Operation};
use crate::function::comparison::Comparison;
use crate::types::Type;

/// By the names of their kernels.
const COMPARISONS: [(&str, Comparison, &str); 6] = [
    ("Equal", Comparison::Equal, "="),
    ("NotEqual", Comparison::NotEqual, "<>"),
    ("Less", Comparison::Less, "<"),
    ("LessOrEqual", Comparison::LessOrEqual, "<="),
    ("Greater", Comparison::Greater, ">"),
    ("GreaterOrEqual", Comparison::GreaterOrEqual, ">="),
];

/// Some of the other kernels that give NULL for any NULL operand.
const STRICT: [&str; 9] = ["CAST", "SHIFT", "NOT", "LIKE", "+", "-", "*", "/", "%"];

impl Expr {
    fn as_kernel(&self) -> Option<(&str, &[Self])> {
        match &*self.kind {
            Kind::Call(Operation::Kernel(kernel), operands) => Some((&kernel.name, operands)),
            _ => None,
        }
    }

    /// The conditions that must all hold for this one to.
    pub(crate) fn conjuncts(&self) -> Vec<Self> {
        match &*self.kind {
            Kind::Call(Operation::And, operands) => operands.iter().flat_map(Self::conjuncts).collect(),
            _ if *self == Self::boolean(true) => Vec::new(),
            _ => vec![self.clone()],
        }
    }

    /// The inverse of [`Self::conjuncts`].
    pub(crate) fn all(mut conditions: Vec<Self>) -> Option<Self> {
        if conditions.len() > 1 { Some(Self::and(conditions)) } else { conditions.pop() }
    }

    pub(crate) fn as_comparison(&self) -> Option<(&Self, Comparison, &Self)> {
        let (name, [left, right]) = self.as_kernel()? else { return None };
        COMPARISONS.iter().find(|(known, ..)| *known == name).map(|(_, comparison, _)| (left, *comparison, right))
    }

    /// The sides of `=`, or with `true` those of `IS NOT DISTINCT FROM`, if equal values have equal bytes.
    pub(crate) fn as_equality(&self) -> Option<(&Self, &Self, bool)> {
        if let Kind::Call(Operation::Or, either) = &*self.kind
            && let [both_null, equal] = &either[..]
            && let Kind::Call(Operation::Coalesce, choices) = &*equal.kind
            && choices.get(1) == Some(&Self::boolean(false))
        {
            let (left, right, _) = choices[0].as_equality()?;
            let tests = both_null.conjuncts();
            let tested = tests.iter().map(|test| test.as_kernel().filter(|(name, _)| *name == "IS NULL"));
            let tested = tested.map(|test| test.map(|(_, operands)| operands[0].uncast()));
            return tested.eq([Some(left.uncast()), Some(right.uncast())]).then_some((left, right, true));
        }
        match self.as_comparison()? {
            (left, Comparison::Equal, right) if left.ty.to_arrow() == right.ty.to_arrow() => Some((left, right, false)),
            _ => None,
        }
    }

    fn uncast(&self) -> &Self {
        match self.as_kernel() {
            Some(("CAST", [operand])) => operand.uncast(),
            _ => self,
        }
    }

    /// The column and the milliseconds of `column + INTERVAL ...`, in which nothing is rounded or changes zone.
    pub(crate) fn as_shifted_column(&self) -> Option<(usize, i64)> {
        match self.as_kernel() {
            Some(("SHIFT", [moment, interval])) if interval.ty == Type::DayTime => {
                let (column, shift) = moment.as_shifted_column()?;
                Some((column, shift.checked_add(interval.as_long()?)?))
            }
            Some(("CAST", [moment])) => match (&moment.ty, &self.ty) {
                (Type::Timestamp(from), Type::Timestamp(to)) | (Type::TimestampLtz(from), Type::TimestampLtz(to)) => {
                    moment.as_shifted_column().filter(|_| from <= to)
                }
                _ => None,
            },
            _ => Some((self.as_column()?, 0)),
        }
    }

    /// Whether this condition is sure to fail for a row in which all these columns are NULL.
    pub(crate) fn rejects_nulls(&self, columns: &Range<usize>) -> bool {
        match (&*self.kind, self.as_kernel()) {
            (Kind::Call(Operation::Or, operands), _) => operands.iter().all(|operand| operand.rejects_nulls(columns)),
            (Kind::Call(Operation::And, operands), _) => operands.iter().any(|operand| operand.rejects_nulls(columns)),
            (_, Some(("NOT", [test]))) => match test.as_kernel() {
                Some(("IS NULL", [value])) => value.is_null_with(columns),
                _ => test.is_null_with(columns),
            },
            _ => self.is_null_with(columns),
        }
    }

    fn is_null_with(&self, columns: &Range<usize>) -> bool {
        match self.as_kernel() {
            Some((name, operands)) if STRICT.contains(&name) || self.as_comparison().is_some() => {
                operands.iter().any(|operand| operand.is_null_with(columns))
            }
            _ => self.as_column().is_some_and(|column| columns.contains(&column)),
        }
    }

    pub(crate) fn reads(&self) -> BTreeSet<usize> {
        let mut columns = BTreeSet::new();
        self.add_columns(&mut columns);
        columns
    }

    pub(crate) fn reads_only(&self, columns: Range<usize>) -> bool {
        self.reads().iter().all(|column| columns.contains(column))
    }

    /// The same expression over a row whose columns have moved.
    pub(crate) fn moved(&self, to: impl Fn(usize) -> usize) -> Self {
        self.rewrite(&mut |part| part.as_column().map(|column| Self::column(to(column), part.ty.clone())))
    }

    /// Text for people, close to SQL.
    pub(crate) fn show(&self, names: &[String]) -> String {
        let (operation, operands) = match &*self.kind {
            Kind::Call(operation, operands) => (operation, operands),
            Kind::ProcessingTime => return "PROCTIME()".into(),
            _ => return self.as_column().map_or_else(|| self.show_constant(), |column| names[column].clone()),
        };
        let written = operands.iter().filter(|operand| !matches!(*operand.kind, Kind::EachRow | Kind::Watermark));
        let shown: Vec<_> = written.map(|operand| operand.show(names)).collect();
        let name = match operation {
            Operation::And => "AND",
            Operation::Or => "OR",
            Operation::Case => "CASE",
            Operation::Coalesce => "COALESCE",
            Operation::Kernel(kernel) => &kernel.name,
        };
        let symbol = COMPARISONS.iter().find(|(known, ..)| *known == name).map_or(name, |(.., symbol)| symbol);
        match (symbol, &shown[..]) {
            ("CAST" | "TRY_CAST", [value]) => format!("{symbol}({value} AS {})", self.ty),
            ("IS NULL", [value]) => format!("({value} IS NULL)"),
            ("ELEMENT AT" | "VALUE AT", [collection, index]) => format!("{collection}[{index}]"),
            (_, [row]) if symbol.starts_with('.') => format!("{row}{}", symbol.escape_debug()),
            ("SHIFT", _) => format!("({})", shown.join(" + ")),
            ("AND" | "OR" | "LIKE", _) => format!("({})", shown.join(&format!(" {symbol} "))),
            _ if symbol.starts_with(char::is_alphabetic) => format!("{symbol}({})", shown.join(", ")),
            _ => format!("({})", shown.join(&format!(" {symbol} "))),
        }
    }

    fn show_constant(&self) -> String {
        let options = FormatOptions::new().with_null("NULL");
        let formatter = self.as_constant().and_then(|value| ArrayFormatter::try_new(value, &options).ok());
        let text = formatter.and_then(|formatter| formatter.value(0).try_to_string().ok());
        match (self.as_str(), &self.ty, text) {
            (Some(text), ..) => format!("'{}'", text.escape_debug()),
            (_, Type::DayTime, Some(text)) => format!("{text} ms"),
            (_, Type::YearMonth, Some(text)) => format!("{text} months"),
            (.., text) => text.unwrap_or_else(|| self.ty.to_string()),
        }
    }
}
