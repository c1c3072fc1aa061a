//! Typed expressions over a relation's columns.
//!
//! Casts are explicit in the tree, so a kernel gets exactly the types it was bound for. A call on
//! constants is folded by the kernel that would have run it, so the two cannot disagree.

pub(crate) mod arrays;
mod digest;
mod evaluate;
pub(crate) mod identity;
pub(crate) mod nested;
mod shape;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, StringArray, new_null_array};
use skidway_plan::ExpressionError;

use crate::types::Type;

/// What a kernel gives, or why some row has no value.
pub(crate) type Outcome<T = ArrayRef> = Result<T, ExpressionError>;

pub(crate) fn fail<T>(message: impl Into<String>) -> Outcome<T> {
    Err(ExpressionError(message.into()))
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Expr {
    pub ty: Type,
    kind: Arc<Kind>,
    /// Of the tree, counting a shared operand at each use.
    pub size: usize,
    pub depth: usize,
}

#[derive(Debug, PartialEq)]
enum Kind {
    Column(usize),
    /// An array of one value.
    Constant(ArrayRef),
    Call(Operation, Vec<Expr>),
    /// An operand that only keeps a call from being folded, and makes it run for every row.
    EachRow,
    /// `PROCTIME()`: the wall clock when it is evaluated. Operators that follow it need no value.
    ProcessingTime,
    /// The operator's watermark, in milliseconds.
    Watermark,
}

#[derive(Clone, Debug, PartialEq)]
enum Operation {
    And,
    Or,
    /// Conditions and results in turn, then the `ELSE`.
    Case,
    Coalesce,
    Kernel(Kernel),
}

type KernelFn = dyn Fn(&[ArrayRef]) -> Outcome + Send + Sync;

/// A function of whole arrays, in which an array of one value stands for that value in every row.
/// It must not fail on a row in which any argument is NULL.
#[derive(Clone)]
struct Kernel {
    /// With the types, this says everything that `run` depends on.
    name: Arc<str>,
    run: Arc<KernelFn>,
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Expr {
    fn leaf(ty: Type, kind: Kind) -> Self {
        Self { ty, kind: Arc::new(kind), size: 1, depth: 1 }
    }

    fn node(ty: Type, operation: Operation, operands: Vec<Self>) -> Self {
        let size = operands.iter().fold(1, |size: usize, operand| size.saturating_add(operand.size));
        let depth = 1 + operands.iter().map(|operand| operand.depth).max().unwrap_or(0);
        // A short call can make a huge text, which is better made by the job, and only if a row needs it.
        let is_small = !matches!(ty, Type::String | Type::Bytes) && !ty.is_nested();
        let foldable = is_small && operands.iter().all(|operand| operand.as_constant().is_some());
        let call = Self { ty, kind: Arc::new(Kind::Call(operation, operands)), size, depth };
        // A constant that fails is kept, for it may be in a branch that no row takes.
        match foldable.then(|| call.evaluate_constant()) {
            Some(Ok(value)) => Self::constant(call.ty, value),
            _ => call,
        }
    }

    pub(crate) fn column(index: usize, ty: Type) -> Self {
        Self::leaf(ty, Kind::Column(index))
    }

    pub(crate) fn each_row() -> Self {
        Self::leaf(Type::Boolean, Kind::EachRow)
    }

    pub(crate) fn constant(ty: Type, value: ArrayRef) -> Self {
        Self::leaf(ty, Kind::Constant(value))
    }

    pub(crate) fn null(ty: Type) -> Self {
        let value = new_null_array(&ty.to_arrow(), 1);
        Self::constant(ty, value)
    }

    pub(crate) fn boolean(value: bool) -> Self {
        Self::constant(Type::Boolean, Arc::new(BooleanArray::from(vec![value])))
    }

    pub(crate) fn int(value: i32) -> Self {
        Self::constant(Type::Int, Arc::new(Int32Array::from(vec![value])))
    }

    /// A `BIGINT` or an interval.
    pub(crate) fn long(ty: Type, value: i64) -> Self {
        Self::constant(ty, Arc::new(Int64Array::from(vec![value])))
    }

    pub(crate) fn string(value: &str) -> Self {
        Self::constant(Type::String, Arc::new(StringArray::from(vec![value])))
    }

    pub(crate) fn processing_time() -> Self {
        Self::leaf(Type::TimestampLtz(3), Kind::ProcessingTime)
    }

    pub(crate) fn watermark() -> Self {
        Self::leaf(Type::BigInt, Kind::Watermark)
    }

    pub(crate) fn is_processing_time(&self) -> bool {
        *self.kind == Kind::ProcessingTime
    }

    pub(crate) fn call(
        name: impl Into<Arc<str>>,
        ty: Type,
        operands: Vec<Self>,
        run: impl Fn(&[ArrayRef]) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        Self::node(ty, Operation::Kernel(Kernel { name: name.into(), run: Arc::new(run) }), operands)
    }

    pub(crate) fn and(conditions: Vec<Self>) -> Self {
        Self::node(Type::Boolean, Operation::And, conditions)
    }

    pub(crate) fn or(conditions: Vec<Self>) -> Self {
        Self::node(Type::Boolean, Operation::Or, conditions)
    }

    pub(crate) fn case(branches: Vec<(Self, Self)>, otherwise: Self) -> Self {
        let ty = otherwise.ty.clone();
        let operands = branches.into_iter().flat_map(|(condition, result)| [condition, result]).chain([otherwise]);
        Self::node(ty, Operation::Case, operands.collect())
    }

    pub(crate) fn coalesce(ty: Type, choices: Vec<Self>) -> Self {
        Self::node(ty, Operation::Coalesce, choices)
    }

    pub(crate) fn as_column(&self) -> Option<usize> {
        if let Kind::Column(index) = *self.kind { Some(index) } else { None }
    }

    pub(crate) fn as_constant(&self) -> Option<&ArrayRef> {
        if let Kind::Constant(value) = &*self.kind { Some(value) } else { None }
    }

    /// The operands, if this is a call of that name.
    pub(crate) fn operands_of(&self, name: &str) -> Option<&[Self]> {
        match &*self.kind {
            Kind::Call(Operation::Kernel(kernel), operands) if *kernel.name == *name => Some(operands),
            _ => None,
        }
    }

    /// The value of a constant integer or interval that is not NULL.
    pub(crate) fn as_long(&self) -> Option<i64> {
        let value = self.as_constant().filter(|value| value.is_valid(0))?;
        (self.ty.is_integer() || self.ty.is_interval()).then(|| arrays::longs(value).value(0))
    }

    /// The value of a constant string that is not NULL.
    pub(crate) fn as_str(&self) -> Option<&str> {
        self.as_constant()?.as_string_opt::<i32>()?.iter().next()?
    }

    /// Whether two evaluations for one row may differ, so that it must not be copied.
    pub(crate) fn is_volatile(&self) -> bool {
        match &*self.kind {
            Kind::Call(_, operands) => operands.iter().any(Self::is_volatile),
            kind => *kind == Kind::EachRow,
        }
    }

    /// Adds the columns that this reads.
    pub(crate) fn add_columns(&self, columns: &mut BTreeSet<usize>) {
        match &*self.kind {
            Kind::Column(index) => _ = columns.insert(*index),
            Kind::Call(_, operands) => operands.iter().for_each(|operand| operand.add_columns(columns)),
            Kind::Constant(_) | Kind::EachRow | Kind::ProcessingTime | Kind::Watermark => {}
        }
    }

    /// Replaces each outermost part for which `replace` has a replacement.
    pub(crate) fn rewrite(&self, replace: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        match (replace(self), &*self.kind) {
            (Some(replacement), _) => replacement,
            (None, Kind::Call(operation, operands)) => {
                let operands = operands.iter().map(|operand| operand.rewrite(replace)).collect();
                Self::node(self.ty.clone(), operation.clone(), operands)
            }
            (None, _) => self.clone(),
        }
    }

    /// This expression over the input of a projection whose columns it reads.
    pub(crate) fn inline(&self, projection: &[Self]) -> Self {
        self.rewrite(&mut |part| part.as_column().map(|index| projection[index].clone()))
    }
}
