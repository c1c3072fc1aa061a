//! A module's scalar function as an expression over a batch of its arguments.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
};
use arrow::datatypes::{Float64Type, Int32Type, Int64Type};
use skidway_plan::{Exported, Expression, ExpressionError, GuestError, SqlType};
use skidway_sdk::interface::{Malformed, Reader, Signature, Value, ValueType, Writer, request};

use crate::Program;
use crate::code::{Pool, malformed};

#[derive(Debug)]
struct Scalar {
    pool: Pool,
    index: u32,
    signature: Signature,
}

pub(crate) fn exported(program: &Program, index: usize) -> Result<Exported, GuestError> {
    let signature = program.manifest.functions[index].clone();
    if signature.parameters.is_empty() {
        return Err(malformed(Malformed));
    }
    Ok(Exported::Scalar {
        parameters: signature.parameters.iter().copied().map(sql_type).collect(),
        result: sql_type(signature.result),
        kernel: Arc::new(Scalar { pool: Pool::new(&program.code), index: index as u32, signature }),
    })
}

fn sql_type(of: ValueType) -> SqlType {
    match of {
        ValueType::Boolean => SqlType::Boolean,
        ValueType::Int => SqlType::Int,
        ValueType::BigInt => SqlType::BigInt,
        ValueType::Double => SqlType::Double,
        ValueType::String => SqlType::String,
        ValueType::Bytes => SqlType::Bytes,
    }
}

impl Expression for Scalar {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef, ExpressionError> {
        let mut request = Vec::new();
        Writer(&mut request).u8(request::EVALUATE).u32(self.index);
        for row in 0..batch.num_rows() {
            for (column, of) in batch.columns().iter().zip(&self.signature.parameters) {
                Writer(&mut request).value(argument(column, *of, row));
            }
        }
        let reply = self.pool.call(&request);
        let results =
            reply.and_then(|reply| results(&reply, self.signature.result, batch.num_rows()).map_err(malformed));
        results.map_err(|error| ExpressionError(format!("function '{}': {error}", self.signature.name)))
    }
}

fn argument(column: &dyn Array, of: ValueType, row: usize) -> Value<'_> {
    match of {
        _ if column.is_null(row) => Value::Null,
        ValueType::Boolean => Value::Int(column.as_boolean().value(row).into()),
        ValueType::Int => Value::Int(column.as_primitive::<Int32Type>().value(row).into()),
        ValueType::BigInt => Value::Int(column.as_primitive::<Int64Type>().value(row)),
        ValueType::Double => Value::Float(column.as_primitive::<Float64Type>().value(row)),
        ValueType::String => Value::Bytes(column.as_string::<i32>().value(row).as_bytes()),
        ValueType::Bytes => Value::Bytes(column.as_binary::<i32>().value(row)),
    }
}

fn results(reply: &[u8], of: ValueType, rows: usize) -> Result<ArrayRef, Malformed> {
    fn column<'a, A: Array + FromIterator<Option<T>> + 'static, T>(
        reply: &'a [u8],
        rows: usize,
        convert: impl Fn(Value<'a>) -> Option<T>,
    ) -> Result<ArrayRef, Malformed> {
        let mut reply = Reader(reply);
        let values = (0..rows).map(|_| match reply.value()? {
            Value::Null => Ok(None),
            value => convert(value).map(Some).ok_or(Malformed),
        });
        Ok(Arc::new(values.collect::<Result<Vec<_>, _>>()?.into_iter().collect::<A>()))
    }
    let int = |value| if let Value::Int(value) = value { Some(value) } else { None };
    let float = |value| if let Value::Float(value) = value { Some(value) } else { None };
    let bytes = |value| if let Value::Bytes(value) = value { Some(value) } else { None };
    match of {
        ValueType::Boolean => column::<BooleanArray, _>(reply, rows, |value| Some(int(value)? != 0)),
        ValueType::Int => column::<Int32Array, i32>(reply, rows, |value| int(value)?.try_into().ok()),
        ValueType::BigInt => column::<Int64Array, _>(reply, rows, int),
        ValueType::Double => column::<Float64Array, _>(reply, rows, float),
        ValueType::String => column::<StringArray, _>(reply, rows, |value| str::from_utf8(bytes(value)?).ok()),
        ValueType::Bytes => column::<BinaryArray, _>(reply, rows, bytes),
    }
}
