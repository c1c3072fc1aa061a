//! Arrow columns read and built value by value.
//!
//! Every type travels in one of four lanes, so that formats, keys and aggregates handle four cases
//! and not one per Arrow type. Widening into a lane loses nothing; narrowing wraps, as Java does.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, BooleanBufferBuilder, PrimitiveArray, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, Time32MillisecondType, TimeUnit, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType,
};
use skidway_plan::SqlType;

use crate::{Failure, key, nested};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    /// Also booleans, dates, times and timestamps, in their Arrow unit.
    Int(i64),
    Float(f64),
    /// Unscaled.
    Decimal(i128),
    /// Also strings, and [`nested`] values.
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    /// `None` for a NULL, as for a value of another lane.
    pub fn bytes(self) -> Option<&'a [u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Int,
    Float,
    Decimal,
    Bytes,
}

impl Lane {
    pub fn of(sql_type: &SqlType) -> Self {
        match sql_type {
            SqlType::Float | SqlType::Double => Self::Float,
            SqlType::Decimal { .. } => Self::Decimal,
            SqlType::String | SqlType::Bytes | SqlType::Array(_) | SqlType::Map(..) | SqlType::Row(_) => Self::Bytes,
            SqlType::Boolean
            | SqlType::TinyInt
            | SqlType::SmallInt
            | SqlType::Int
            | SqlType::BigInt
            | SqlType::Date
            | SqlType::Time(_)
            | SqlType::Timestamp(_)
            | SqlType::TimestampLtz(_) => Self::Int,
        }
    }
}

pub(crate) struct ColumnView {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Int(ScalarBuffer<i64>),
    Float(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>),
    Bytes(BinaryArray),
}

impl ColumnView {
    /// `array` must have the Arrow type of some [`SqlType`], as every column of a plan has.
    pub fn new(array: &dyn Array) -> Self {
        fn shared<T: ArrowPrimitiveType>(array: &dyn Array) -> ScalarBuffer<T::Native> {
            array.as_primitive::<T>().values().clone()
        }
        fn widened<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array) -> Values {
            Values::Int(array.as_primitive::<T>().values().iter().map(|&value| value.into()).collect())
        }
        let values = match array.data_type() {
            DataType::Boolean => Values::Int(array.as_boolean().values().iter().map(i64::from).collect()),
            DataType::Int8 => widened::<Int8Type>(array),
            DataType::Int16 => widened::<Int16Type>(array),
            DataType::Int32 => widened::<Int32Type>(array),
            DataType::Date32 => widened::<Date32Type>(array),
            DataType::Time32(TimeUnit::Millisecond) => widened::<Time32MillisecondType>(array),
            DataType::Int64 => Values::Int(shared::<Int64Type>(array)),
            DataType::Timestamp(TimeUnit::Millisecond, _) => Values::Int(shared::<TimestampMillisecondType>(array)),
            DataType::Timestamp(TimeUnit::Microsecond, _) => Values::Int(shared::<TimestampMicrosecondType>(array)),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => Values::Int(shared::<TimestampNanosecondType>(array)),
            DataType::Float32 => Values::Float(shared::<Float32Type>(array).iter().map(|&v| f64::from(v)).collect()),
            DataType::Float64 => Values::Float(shared::<Float64Type>(array)),
            DataType::Decimal128(..) => Values::Decimal(shared::<Decimal128Type>(array)),
            DataType::Utf8 => Values::Bytes(array.as_string::<i32>().clone().into()),
            DataType::Binary => Values::Bytes(array.as_binary().clone()),
            DataType::List(_) | DataType::Struct(_) => Values::Bytes(nested::to_bytes(array)),
            other => unreachable!("no column has the type {other}"),
        };
        Self { nulls: array.nulls().cloned(), values }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'_> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Value::Null;
        }
        match &self.values {
            Values::Int(values) => Value::Int(values[row]),
            Values::Float(values) => Value::Float(values[row]),
            Values::Decimal(values) => Value::Decimal(values[row]),
            Values::Bytes(values) => Value::Bytes(values.value(row)),
        }
    }
}

/// Unlike Arrow's own builders it can take values back, which undoes a half-decoded record.
pub(crate) struct ColumnBuilder {
    sql_type: SqlType,
    len: usize,
    /// The rows that are NULL, ascending.
    nulls: Vec<usize>,
    store: Store,
}

enum Store {
    Int(Vec<i64>),
    Float(Vec<f64>),
    Decimal(Vec<i128>),
    Bytes {
        ends: Vec<usize>,
        data: Vec<u8>,
    },
    /// A column for each field. They fall behind while rows are NULL, and then catch up in one step.
    Row(Vec<ColumnBuilder>),
}

impl ColumnBuilder {
    pub fn new(sql_type: &SqlType) -> Self {
        let store = match Lane::of(sql_type) {
            Lane::Int => Store::Int(Vec::new()),
            Lane::Float => Store::Float(Vec::new()),
            Lane::Decimal => Store::Decimal(Vec::new()),
            Lane::Bytes if let SqlType::Row(fields) = sql_type => {
                Store::Row(fields.iter().map(|(_, field)| Self::new(field)).collect())
            }
            Lane::Bytes => Store::Bytes { ends: Vec::new(), data: Vec::new() },
        };
        Self { sql_type: sql_type.clone(), len: 0, nulls: Vec::new(), store }
    }

    pub fn sql_type(&self) -> &SqlType {
        &self.sql_type
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether any row from this one on is NULL.
    pub fn has_null_from(&self, row: usize) -> bool {
        self.nulls.last().is_some_and(|last| *last >= row)
    }

    /// `value` must be NULL or in this column's lane.
    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) {
        match (&mut self.store, value) {
            (Store::Int(values), Value::Int(value)) => values.push(value),
            (Store::Float(values), Value::Float(value)) => values.push(value),
            (Store::Decimal(values), Value::Decimal(value)) => values.push(value),
            (Store::Bytes { ends, data }, Value::Bytes(value)) => {
                data.extend_from_slice(value);
                ends.push(data.len());
            }
            (_, Value::Null) => self.store_null(),
            (Store::Row(fields), Value::Bytes(members)) => unpack(members, fields, self.len),
            _ => unreachable!("a value is in the wrong lane"),
        }
        self.len += 1;
    }

    /// Adds a `ROW`, by having `fill` add one value to each field. If that fails, [`Self::truncate`] must follow.
    #[inline]
    pub fn push_row<E>(&mut self, fill: impl FnOnce(&mut [Self]) -> Result<(), E>) -> Result<(), E> {
        let Store::Row(fields) = &mut self.store else { unreachable!("only a ROW has fields") };
        fields.iter_mut().for_each(|field| field.catch_up(self.len));
        fill(fields)?;
        self.len += 1;
        Ok(())
    }

    /// Gives a field values, which mean nothing, for the rows that were NULL.
    #[inline]
    fn catch_up(&mut self, len: usize) {
        if std::mem::replace(&mut self.len, len) < len {
            match &mut self.store {
                Store::Int(values) => values.resize(len, 0),
                Store::Float(values) => values.resize(len, 0.0),
                Store::Decimal(values) => values.resize(len, 0),
                Store::Bytes { ends, data } => ends.resize(len, data.len()),
                Store::Row(_) => {}
            }
        }
    }

    fn store_null(&mut self) {
        self.nulls.push(self.len);
        match &mut self.store {
            Store::Int(values) => values.push(0),
            Store::Float(values) => values.push(0.0),
            Store::Decimal(values) => values.push(0),
            Store::Bytes { ends, data } => ends.push(data.len()),
            Store::Row(_) => {}
        }
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        while self.nulls.pop_if(|row| *row >= len).is_some() {}
        match &mut self.store {
            Store::Int(values) => values.truncate(len),
            Store::Float(values) => values.truncate(len),
            Store::Decimal(values) => values.truncate(len),
            Store::Bytes { ends, data } => {
                ends.truncate(len);
                data.truncate(ends.last().copied().unwrap_or(0));
            }
            Store::Row(fields) => fields.iter_mut().for_each(|field| field.truncate(len)),
        }
    }

    /// Copies the values out and leaves the builder empty, with its capacity.
    pub fn finish(&mut self) -> Result<ArrayRef, Failure> {
        self.finish_within(None)
    }

    /// A field is also NULL wherever its row is.
    fn finish_within(&mut self, row_nulls: Option<&NullBuffer>) -> Result<ArrayRef, Failure> {
        let own_nulls = (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(self.len);
            valid.append_n(self.len, true);
            self.nulls.iter().for_each(|&row| valid.set_bit(row, false));
            NullBuffer::new(valid.finish())
        });
        let nulls = NullBuffer::union(own_nulls.as_ref(), row_nulls);
        let data_type = self.sql_type.to_arrow();
        let array = match &mut self.store {
            Store::Row(fields) => {
                let DataType::Struct(names) = data_type else { unreachable!("a ROW is a struct") };
                fields.iter_mut().for_each(|field| field.catch_up(self.len));
                let fields = fields.iter_mut().map(|field| field.finish_within(nulls.as_ref()));
                Arc::new(StructArray::try_new(names, fields.collect::<Result<_, _>>()?, nulls)?)
            }
            Store::Int(values) => narrow_ints(values, nulls, data_type),
            Store::Float(values) if self.sql_type == SqlType::Float => {
                primitive::<Float32Type>(values.iter().map(|&value| value as f32), nulls, data_type)
            }
            Store::Float(values) => primitive::<Float64Type>(values.iter().copied(), nulls, data_type),
            Store::Decimal(values) => primitive::<Decimal128Type>(values.iter().copied(), nulls, data_type),
            Store::Bytes { ends, data } => {
                if i32::try_from(data.len()).is_err() {
                    return Err(Failure::Fatal("one column of a batch holds more than 2 GiB".into()));
                }
                let offsets = OffsetBuffer::new(std::iter::once(0).chain(ends.iter().map(|&end| end as i32)).collect());
                match self.sql_type {
                    _ if self.sql_type.is_nested() => {
                        let values = offsets.windows(2).map(|ends| &data[ends[0] as usize..ends[1] as usize]);
                        nested::from_bytes(&self.sql_type, values, nulls)?
                    }
                    SqlType::String => Arc::new(StringArray::try_new(offsets, data.as_slice().into(), nulls)?) as _,
                    _ => Arc::new(BinaryArray::try_new(offsets, data.as_slice().into(), nulls)?) as _,
                }
            }
        };
        self.truncate(0);
        Ok(array)
    }
}

/// Adds the members of a `ROW` to its fields, as their row number `row`.
#[inline(never)]
fn unpack(mut members: &[u8], fields: &mut [ColumnBuilder], row: usize) {
    for field in fields {
        field.catch_up(row);
        field.push(key::decode(Lane::of(&field.sql_type), &mut members).unwrap_or(Value::Null));
    }
}

fn narrow_ints(values: &[i64], nulls: Option<NullBuffer>, data_type: DataType) -> ArrayRef {
    let values = values.iter().copied();
    match data_type {
        DataType::Boolean => Arc::new(BooleanArray::new(values.map(|value| value != 0).collect(), nulls)),
        DataType::Int8 => primitive::<Int8Type>(values.map(|value| value as i8), nulls, data_type),
        DataType::Int16 => primitive::<Int16Type>(values.map(|value| value as i16), nulls, data_type),
        DataType::Int32 => primitive::<Int32Type>(values.map(|value| value as i32), nulls, data_type),
        DataType::Date32 => primitive::<Date32Type>(values.map(|value| value as i32), nulls, data_type),
        DataType::Time32(_) => primitive::<Time32MillisecondType>(values.map(|value| value as i32), nulls, data_type),
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            primitive::<TimestampMillisecondType>(values, nulls, data_type)
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            primitive::<TimestampMicrosecondType>(values, nulls, data_type)
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => primitive::<TimestampNanosecondType>(values, nulls, data_type),
        _ => primitive::<Int64Type>(values, nulls, data_type),
    }
}

fn primitive<T: ArrowPrimitiveType>(
    values: impl Iterator<Item = T::Native>,
    nulls: Option<NullBuffer>,
    data_type: DataType,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.collect::<Vec<_>>().into(), nulls).with_data_type(data_type))
}
