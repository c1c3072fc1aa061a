//! `UNNEST` of an array or a map.

use crate::{Column, RowType, SqlType};

/// Each row once for each element of its `column`, keeping its kind.
///
/// Output: the input's columns; then the element, or a `ROW` element's fields, or an entry's key and value; then if
/// `with_ordinality` the element's position from 1, as an `INT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnnestSpec {
    pub column: usize,
    /// Whether a row without elements is kept, padded with NULL.
    pub outer: bool,
    pub with_ordinality: bool,
}

impl UnnestSpec {
    pub(crate) fn output(&self, input: &RowType) -> Option<RowType> {
        let types = match &input.columns.get(self.column)?.sql_type {
            SqlType::Map(key, value) => vec![&**key, &**value],
            SqlType::Array(element) => match &**element {
                SqlType::Row(fields) => fields.iter().map(|(_, sql_type)| sql_type).collect(),
                element => vec![element],
            },
            _ => return None,
        };
        let added = types.into_iter().cloned().chain(self.with_ordinality.then_some(SqlType::Int));
        Some(input.columns.iter().cloned().chain(added.map(|sql_type| Column::new("element", sql_type))).collect())
    }
}
