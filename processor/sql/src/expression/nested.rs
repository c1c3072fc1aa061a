//! Reading and building the arrays of `ARRAY`, `MAP` and `ROW` values.
//!
//! A result is assembled from *picks*: positions in a few source arrays of one type. So one kernel
//! serves every element type, and no element is copied twice.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray, new_empty_array, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{interleave, is_null, nullif};
use arrow::datatypes::DataType;

use super::arrays::from_arrow;
use super::{Outcome, fail};
use crate::limits::MAX_ELEMENTS;

/// Which source array, and which of its values.
pub(crate) type Pick = (usize, usize);

/// The position of a row in an argument, which may have one value for all rows.
pub(crate) fn position(array: &dyn Array, row: usize) -> usize {
    if array.len() > 1 { row } else { 0 }
}

/// An argument's arrays or maps by row.
#[derive(Clone, Copy)]
pub(crate) struct Lists<'a>(&'a ListArray);

impl<'a> Lists<'a> {
    pub(crate) fn new(array: &'a ArrayRef) -> Self {
        Self(array.as_list())
    }

    /// The elements of all rows. A map's are rows of a key and a value.
    pub(crate) fn elements(self) -> &'a ArrayRef {
        self.0.values()
    }

    /// Where a row's elements are, unless it is NULL.
    pub(crate) fn get(self, row: usize) -> Option<Range<usize>> {
        let (row, ends) = (position(self.0, row), self.0.value_offsets());
        self.0.is_valid(row).then(|| ends[row] as usize..ends[row + 1] as usize)
    }

    /// The same lists over other elements, of which there are as many.
    pub(crate) fn with_elements(self, ty: &DataType, elements: ArrayRef) -> Outcome {
        list_array(ty, self.0.offsets().clone(), elements, self.0.nulls().cloned())
    }
}

/// Where each row's list ends among the elements, while those are being collected.
pub(crate) struct ListEnds {
    ends: Vec<i32>,
    present: Vec<bool>,
}

impl ListEnds {
    pub(crate) fn new() -> Self {
        Self { ends: vec![0], present: Vec::new() }
    }

    /// Ends a row when there are `elements` in all.
    pub(crate) fn end_row(&mut self, elements: usize, is_present: bool) -> Outcome<()> {
        check_elements(elements)?;
        self.ends.push(elements as i32);
        self.present.push(is_present);
        Ok(())
    }

    pub(crate) fn finish(self, ty: &DataType, elements: ArrayRef) -> Outcome {
        list_array(ty, OffsetBuffer::new(self.ends.into()), elements, Some(self.present.into()))
    }
}

pub(crate) fn check_elements(elements: usize) -> Outcome<()> {
    if elements > MAX_ELEMENTS {
        return fail(format!("a function's results for one batch exceed {MAX_ELEMENTS} elements"));
    }
    Ok(())
}

fn list_array(ty: &DataType, ends: OffsetBuffer<i32>, elements: ArrayRef, nulls: Option<NullBuffer>) -> Outcome {
    let DataType::List(field) = ty else { unreachable!("{ty} carries neither an ARRAY nor a MAP") };
    Ok(Arc::new(from_arrow(ListArray::try_new(field.clone(), ends, elements, nulls))?))
}

/// Rows of this type, or the entries of maps of this type, from a column for each field.
pub(crate) fn struct_array(ty: &DataType, columns: Vec<ArrayRef>, nulls: Option<NullBuffer>) -> Outcome {
    match ty {
        DataType::List(entry) => struct_array(entry.data_type(), columns, nulls),
        DataType::Struct(fields) => Ok(Arc::new(from_arrow(StructArray::try_new(fields.clone(), columns, nulls))?)),
        _ => unreachable!("{ty} carries neither a ROW nor a MAP"),
    }
}

/// One field of an array of rows, which is NULL wherever its row is.
pub(crate) fn field_of(rows: &ArrayRef, index: usize) -> Outcome {
    let field = rows.as_struct().column(index);
    if rows.null_count() == 0 {
        Ok(field.clone())
    } else {
        from_arrow(is_null(rows).and_then(|gone| nullif(field, &gone)))
    }
}

pub(crate) fn gather(sources: &[&ArrayRef], picks: &[Pick]) -> Outcome {
    if picks.is_empty() {
        return Ok(new_empty_array(sources[0].data_type()));
    }
    from_arrow(interleave(&sources.iter().map(|source| source.as_ref()).collect::<Vec<_>>(), picks))
}

/// For each row one value of the sources, or NULL.
pub(crate) fn pick_values(
    sources: &[&ArrayRef],
    rows: usize,
    mut pick: impl FnMut(usize) -> Outcome<Option<Pick>>,
) -> Outcome {
    let null = new_null_array(sources[0].data_type(), 1);
    let picks = (0..rows).map(|row| Ok(pick(row)?.unwrap_or((sources.len(), 0)))).collect::<Outcome<Vec<_>>>()?;
    gather(&[sources, &[&null]].concat(), &picks)
}

/// For each row a list of the sources' values. `fill` gets no picks and adds the row's, or gives `None` for NULL.
pub(crate) fn pick_lists(
    ty: &DataType,
    sources: &[&ArrayRef],
    rows: usize,
    mut fill: impl FnMut(usize, &mut Vec<Pick>) -> Option<()>,
) -> Outcome {
    let (mut ends, mut all, mut picks) = (ListEnds::new(), Vec::new(), Vec::new());
    for row in 0..rows {
        picks.clear();
        let is_present = fill(row, &mut picks).is_some();
        all.extend(picks.iter().filter(|_| is_present));
        ends.end_row(all.len(), is_present)?;
    }
    ends.finish(ty, gather(sources, &all)?)
}

/// The picks of a range of one source.
pub(crate) fn picks_of(source: usize, range: Range<usize>) -> impl DoubleEndedIterator<Item = Pick> {
    range.map(move |index| (source, index))
}
