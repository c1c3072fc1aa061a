//! A number that stands for what an expression computes. The ids of saved state are made of it.

use arrow::util::display::array_value_to_string;
use skidway_plan::OperatorId;

use super::{Expr, Kind, Operation};

impl Expr {
    /// `column` gives the digest of each column that it reads.
    pub(crate) fn digest(&self, column: &impl Fn(usize) -> u64) -> u64 {
        let text = match &*self.kind {
            Kind::Column(index) => return column(*index),
            Kind::Constant(value) if value.logical_null_count() > 0 => "null".into(),
            Kind::Constant(value) => format!("'{}", array_value_to_string(value, 0).unwrap_or_default()),
            Kind::Call(operation, operands) => {
                let name = match operation {
                    Operation::And => "AND",
                    Operation::Or => "OR",
                    Operation::Case => "CASE",
                    Operation::Coalesce => "COALESCE",
                    Operation::Kernel(kernel) => &kernel.name,
                };
                operands.iter().fold(name.to_owned(), |text, operand| format!("{text} {:x}", operand.digest(column)))
            }
            leaf => format!("{leaf:?}"),
        };
        OperatorId::of(&format!("{} {text}", self.ty)).0
    }
}
