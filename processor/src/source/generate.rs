//! The `datagen` connector's rows. A row's number is its offset, so sequences resume exactly.

use std::ops::Range;
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use skidway_plan::{GeneratedValues, Generator, GeneratorSpec, RowType, SqlType};

use crate::column::{ColumnBuilder, Lane, Value};
use crate::nested::{enclose, member_type};
use crate::rows::{BATCH_BYTES, BATCH_ROWS, Rows};
use crate::{Failure, key};

const BATCHES_PER_SECOND: u64 = 50;
/// How much of a delay is made up for by running faster.
const MAX_CATCH_UP: Duration = Duration::from_secs(1);
const MILLIS_PER_DAY: i64 = 86_400_000;

pub(super) struct RowGenerator {
    spec: GeneratorSpec,
    schema: SchemaRef,
    columns: Vec<ColumnBuilder>,
    random: fastrand::Rng,
    /// When the next batch is due.
    pub due: Instant,
}

/// What one row's values are made from.
struct Draw<'a> {
    row: i64,
    now_ms: i64,
    random: &'a mut fastrand::Rng,
}

impl RowGenerator {
    pub fn new(spec: &GeneratorSpec, columns: &RowType, now: Instant) -> Self {
        Self {
            spec: spec.clone(),
            schema: columns.to_arrow(),
            columns: columns.columns.iter().map(|column| ColumnBuilder::new(&column.sql_type)).collect(),
            random: fastrand::Rng::new(),
            due: now,
        }
    }

    /// The first few of the rows with these numbers, and their size.
    pub fn batch(&mut self, numbers: Range<i64>, now: Instant, now_ms: i64) -> Result<(Rows, usize), Failure> {
        let most = self.spec.rows_per_second.div_ceil(BATCHES_PER_SECOND).min(BATCH_ROWS as u64) as usize;
        let (mut len, mut bytes, mut value) = (0, 0, Vec::new());
        for row in numbers.take(most) {
            let mut draw = Draw { row, now_ms, random: &mut self.random };
            for (generator, column) in self.spec.columns.iter().zip(&mut self.columns) {
                value.clear();
                draw.write(generator, column.sql_type(), &mut value);
                column.push(
                    key::decode(Lane::of(column.sql_type()), &mut value.as_slice()).expect("one value was written"),
                );
                bytes += value.len();
            }
            len += 1;
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        let earliest = now.checked_sub(MAX_CATCH_UP).unwrap_or(now);
        self.due = self.due.max(earliest) + Duration::from_secs_f64(len as f64 / self.spec.rows_per_second as f64);
        let columns = self.columns.iter_mut().map(ColumnBuilder::finish).collect::<Result<_, _>>()?;
        Ok((Rows::inserts(&self.schema, columns, len)?, bytes))
    }
}

impl Draw<'_> {
    /// Appends a value, as a member of a nested value.
    fn write(&mut self, generator: &Generator, sql_type: &SqlType, out: &mut Vec<u8>) {
        let text: Vec<u8>;
        let value = match (&generator.values, sql_type) {
            _ if self.random.f64() < generator.null_rate => Value::Null,
            (GeneratedValues::Sequence(first), SqlType::String | SqlType::Bytes) => {
                text = (first + self.row).to_string().into_bytes();
                Value::Bytes(&text)
            }
            (GeneratedValues::Sequence(first), SqlType::Decimal { scale, .. }) => {
                Value::Decimal(i128::from(first + self.row) * 10i128.pow((*scale).into()))
            }
            (GeneratedValues::Sequence(first), SqlType::Float | SqlType::Double) => {
                Value::Float((first + self.row) as f64)
            }
            (GeneratedValues::Sequence(first), _) => Value::Int(first + self.row),
            (GeneratedValues::Whole(range), SqlType::Decimal { .. }) => Value::Decimal(self.random.i128(range.clone())),
            (GeneratedValues::Whole(range), _) => Value::Int(self.random.i128(range.clone()) as i64),
            (GeneratedValues::Fractional(range), _) => {
                let share = self.random.f64();
                Value::Float((range.start() * (1.0 - share) + range.end() * share).clamp(*range.start(), *range.end()))
            }
            (GeneratedValues::Text(lengths), _) => {
                let len = self.random.usize(lengths.clone());
                let byte =
                    |_| if *sql_type == SqlType::String { self.random.digit(16) as u8 } else { self.random.u8(..) };
                text = (0..len).map(byte).collect();
                Value::Bytes(&text)
            }
            (GeneratedValues::Recent { max_past_ms }, _) => {
                Value::Int(moment(self.now_ms.saturating_sub_unsigned(self.random.u64(..=*max_past_ms)), sql_type))
            }
            (GeneratedValues::Members { members, times }, _) => {
                let Ok(()) = enclose::<std::convert::Infallible>(out, |out| {
                    for (position, member) in members.iter().cycle().take(members.len() * times).enumerate() {
                        self.write(member, member_type(sql_type, position), out);
                    }
                    Ok(())
                });
                return;
            }
        };
        key::encode(value, out);
    }
}

/// Epoch milliseconds in a temporal type's unit and precision.
fn moment(millis: i64, sql_type: &SqlType) -> i64 {
    let cut =
        |precision: u8| millis.saturating_sub(millis.rem_euclid(10i64.pow(3u32.saturating_sub(precision.into()))));
    match *sql_type {
        SqlType::Time(precision) => cut(precision).rem_euclid(MILLIS_PER_DAY),
        SqlType::Timestamp(precision @ 0..=3) | SqlType::TimestampLtz(precision @ 0..=3) => cut(precision),
        SqlType::Timestamp(4..=6) | SqlType::TimestampLtz(4..=6) => millis.saturating_mul(1_000),
        SqlType::Timestamp(_) | SqlType::TimestampLtz(_) => millis.saturating_mul(1_000_000),
        _ => millis.div_euclid(MILLIS_PER_DAY),
    }
}
