//! `ROW`, `ARRAY` and `MAP` values as bytes, so that they travel in one lane with strings.
//!
//! A value is its members, one after another, each encoded as [`key::encode`] does: a row's fields, an
//! array's elements, or a map's keys and values in turn. Equal values have equal bytes, if their maps are in one order.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, ListArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use skidway_plan::SqlType;

use crate::column::{ColumnBuilder, ColumnView, Lane, Value};
use crate::{Failure, key};

/// The type of the member at this position in a value of `sql_type`, which must be nested.
pub(crate) fn member_type(sql_type: &SqlType, position: usize) -> &SqlType {
    match sql_type {
        SqlType::Array(element) => element,
        SqlType::Map(key, value) => [key, value][position % 2],
        SqlType::Row(fields) => &fields[position % fields.len()].1,
        _ => unreachable!("only a nested type has members"),
    }
}

/// The members of a value, with their types.
pub(crate) fn members<'a, 't>(
    sql_type: &'t SqlType,
    mut bytes: &'a [u8],
) -> impl Iterator<Item = (Value<'a>, &'t SqlType)> {
    (0..).map_while(move |position| {
        let of = member_type(sql_type, position);
        Some((key::decode(Lane::of(of), &mut bytes)?, of))
    })
}

/// Appends a member that is itself nested, whose own members `write` appends.
pub(crate) fn enclose<E>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
    key::encode(Value::Bytes(&[]), out);
    let start = out.len();
    write(out)?;
    let len = (out.len() - start) as u32;
    out[start - size_of::<u32>()..start].copy_from_slice(&len.to_le_bytes());
    Ok(())
}

/// The bytes of each value of a list or struct array. Those of a NULL mean nothing.
pub(crate) fn to_bytes(array: &dyn Array) -> BinaryArray {
    let views = |columns: &[ArrayRef]| columns.iter().map(|column| ColumnView::new(column)).collect::<Vec<_>>();
    let (columns, offsets) = match array.as_list_opt::<i32>() {
        None => (views(array.as_struct().columns()), (0..=array.len()).collect::<Vec<_>>()),
        Some(list) => {
            // A slice of a list keeps all of its items, most of which may belong to other slices.
            let (first, last) = (list.offsets()[0] as usize, list.offsets()[list.len()] as usize);
            let items = list.values().slice(first, last - first);
            let is_map = matches!(SqlType::from_arrow(array.data_type()), Some(SqlType::Map(..)));
            let columns = if is_map { views(items.as_struct().columns()) } else { views(&[items]) };
            (columns, list.offsets().iter().map(|&offset| offset as usize - first).collect())
        }
    };
    let (mut builder, mut bytes) = (BinaryBuilder::with_capacity(array.len(), 0), Vec::new());
    for ends in offsets.windows(2) {
        bytes.clear();
        for item in ends[0]..ends[1] {
            columns.iter().for_each(|column| key::encode(column.get(item), &mut bytes));
        }
        builder.append_value(&bytes);
    }
    builder.finish()
}

/// The array of these `ARRAY` or `MAP` values. A NULL has no bytes.
pub(crate) fn from_bytes<'a>(
    sql_type: &'a SqlType,
    values: impl Iterator<Item = &'a [u8]>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, Failure> {
    let width = if matches!(sql_type, SqlType::Map(..)) { 2 } else { 1 };
    let mut columns: Vec<_> = (0..width).map(|position| ColumnBuilder::new(member_type(sql_type, position))).collect();
    let mut lengths = Vec::new();
    for bytes in values {
        let before = columns[0].len();
        for (position, (value, _)) in members(sql_type, bytes).enumerate() {
            columns[position % width].push(value);
        }
        lengths.push(columns[0].len() - before);
    }
    let mut columns = columns.iter_mut().map(ColumnBuilder::finish).collect::<Result<Vec<_>, _>>()?;
    let DataType::List(item) = sql_type.to_arrow() else { unreachable!("an ARRAY or a MAP is a list") };
    let items = match (sql_type, item.data_type()) {
        (SqlType::Map(..), DataType::Struct(entry)) => Arc::new(StructArray::try_new(entry.clone(), columns, None)?),
        _ => columns.remove(0),
    };
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), items, nulls)?))
}
