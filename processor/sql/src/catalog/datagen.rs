//! The options of the `datagen` connector.

use std::collections::BTreeSet;

use skidway_plan::{GeneratedValues, Generator, GeneratorSpec, SqlType};

use super::{Notices, Table};
use crate::error::{Result, refuse};
use crate::syntax::Setting;
use crate::types::Length;

const DEFAULT_ROWS_PER_SECOND: u64 = 10_000;
const DEFAULT_TEXT_LENGTH: usize = 100;
const DEFAULT_COLLECTION_LENGTH: usize = 3;
/// Of one column of one row: characters, bytes and members.
const MAX_VALUE_SIZE: usize = 1 << 20;

/// The recipe for the `needed` columns. Those of the others are checked, and may end the rows.
pub(super) fn generator(table: &Table, needed: &BTreeSet<usize>, notices: &mut Notices) -> Result<GeneratorSpec> {
    table.check_no_metadata()?;
    let mut recipe = Recipe { table, known: vec!["connector".into()], rows: None };
    recipe.rows = recipe.option("number-of-rows").map(|rows| rows.number(0..=i64::MAX)).transpose()?;
    let rate = recipe.option("rows-per-second").map(|rate| rate.number(1..=u64::MAX)).transpose()?;
    let mut columns = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        let path = format!("fields.{}", column.name.value);
        let generator = recipe.generator(&path, &column.ty.carrier(), column.length)?;
        if size(&generator) > MAX_VALUE_SIZE {
            let message =
                format!("column '{}' would have more than {MAX_VALUE_SIZE} bytes or members", column.name.value);
            return refuse(column.name.span.start, format!("{message}; lower '{path}.length'"));
        }
        columns.extend(needed.contains(&index).then_some(generator));
    }
    table.check_names(&recipe.known.iter().map(String::as_str).collect::<Vec<_>>(), &["scan.parallelism"], notices)?;
    Ok(GeneratorSpec { rows: recipe.rows, rows_per_second: rate.unwrap_or(DEFAULT_ROWS_PER_SECOND), columns })
}

fn size(generator: &Generator) -> usize {
    match &generator.values {
        GeneratedValues::Text(lengths) => 1 + lengths.end(),
        GeneratedValues::Members { members, times } => {
            members.iter().map(size).fold(0, usize::saturating_add).saturating_mul(*times).max(1)
        }
        _ => 1,
    }
}

struct Recipe<'a> {
    table: &'a Table,
    /// The options that were looked for. Which those are depends on the columns' types and kinds.
    known: Vec<String>,
    rows: Option<i64>,
}

impl<'a> Recipe<'a> {
    fn option(&mut self, key: &str) -> Option<&'a Setting> {
        self.known.push(key.into());
        self.table.option(key)
    }

    fn generator(&mut self, path: &str, sql_type: &SqlType, length: Option<Length>) -> Result<Generator> {
        if let Some(kind) = self.option(&format!("{path}.kind"))
            && kind.one_of(&["random", "sequence"])? == "sequence"
        {
            return Ok(Generator { values: self.sequence(path, kind, sql_type)?, null_rate: 0.0 });
        }
        let null_rate = self.option(&format!("{path}.null-rate")).map_or(Ok(0.0), |rate| fraction(rate, 0.0, 1.0))?;
        Ok(Generator { values: self.random(path, sql_type, length)?, null_rate })
    }

    fn sequence(&mut self, path: &str, kind: &Setting, sql_type: &SqlType) -> Result<GeneratedValues> {
        let (least, greatest) = match *sql_type {
            SqlType::Decimal { precision, scale } => {
                let greatest = 10i64.checked_pow((precision - scale).into()).map_or(i64::MAX, |limit| limit - 1);
                (-greatest, greatest)
            }
            SqlType::Float | SqlType::Double | SqlType::String | SqlType::Bytes => (i64::MIN, i64::MAX),
            _ => match integers(sql_type) {
                Some(range) => range,
                None => return kind.unsupported(&format!("a sequence is of numbers or text, and this is {sql_type}")),
            },
        };
        let [start, end] = ["start", "end"].map(|name| format!("{path}.{name}"));
        let first = self.table.companion(kind, &start)?.number(least..=greatest)?;
        let last = self.table.companion(kind, &end)?.number(first..=greatest)?;
        self.known.extend([start, end]);
        let count = last.saturating_sub(first).saturating_add(1);
        self.rows = Some(self.rows.map_or(count, |rows| rows.min(count)));
        Ok(GeneratedValues::Sequence(first))
    }

    fn random(&mut self, path: &str, sql_type: &SqlType, length: Option<Length>) -> Result<GeneratedValues> {
        let mut option = |name| self.option(&format!("{path}.{name}"));
        let members: Vec<(&str, &SqlType)> = match sql_type {
            SqlType::Array(element) => vec![("element", element)],
            SqlType::Map(key, value) => vec![("key", key), ("value", value)],
            SqlType::Row(fields) => fields.iter().map(|(name, of)| (&**name, of)).collect(),
            SqlType::Boolean => return Ok(GeneratedValues::Whole(0..=1)),
            SqlType::Date | SqlType::Time(_) => return Ok(GeneratedValues::Recent { max_past_ms: 0 }),
            SqlType::Timestamp(_) | SqlType::TimestampLtz(_) => {
                return Ok(GeneratedValues::Recent {
                    max_past_ms: option("max-past").map_or(Ok(0), Setting::duration_ms)?,
                });
            }
            SqlType::String | SqlType::Bytes => {
                let declared = length.map(|length| length.most as usize).filter(|most| *most < i32::MAX as usize);
                let lengths = 1..=declared.unwrap_or(MAX_VALUE_SIZE);
                let most = option("length")
                    .map_or(Ok(declared.unwrap_or(DEFAULT_TEXT_LENGTH)), |most| most.number(lengths))?;
                let varies = option("var-len").map_or(Ok(false), Setting::flag)?;
                return Ok(GeneratedValues::Text(if varies { 1 } else { most }..=most));
            }
            _ => return numbers(sql_type, option("min"), option("max")),
        };
        let times = match sql_type {
            SqlType::Row(_) => 1,
            _ => option("length").map_or(Ok(DEFAULT_COLLECTION_LENGTH), |times| times.number(0..=MAX_VALUE_SIZE))?,
        };
        let members = members.into_iter().map(|(name, of)| self.generator(&format!("{path}.{name}"), of, None));
        Ok(GeneratedValues::Members { members: members.collect::<Result<_>>()?, times })
    }
}

fn numbers(sql_type: &SqlType, min: Option<&Setting>, max: Option<&Setting>) -> Result<GeneratedValues> {
    if let Some((least, greatest)) = integers(sql_type) {
        let min = min.map_or(Ok(least), |min| min.number(least..=greatest))?;
        let max = max.map_or(Ok(greatest), |max| max.number(min..=greatest))?;
        return Ok(GeneratedValues::Whole(min.into()..=max.into()));
    }
    let greatest = match *sql_type {
        SqlType::Decimal { precision, scale } => 10f64.powi((precision - scale).into()),
        SqlType::Float => f32::MAX.into(),
        _ => f64::MAX,
    };
    // As in Flink, these are positive unless the options say otherwise.
    let max = max.map_or(Ok(greatest), |max| fraction(max, -greatest, greatest))?;
    let min = min.map_or(Ok(if max > 0.0 { 0.0 } else { -greatest }), |min| fraction(min, -greatest, max))?;
    let SqlType::Decimal { precision, scale } = *sql_type else { return Ok(GeneratedValues::Fractional(min..=max)) };
    let limit = 10i128.pow(precision.into()) - 1;
    let unscaled = |bound: f64| ((bound * 10f64.powi(scale.into())).round() as i128).clamp(-limit, limit);
    Ok(GeneratedValues::Whole(unscaled(min)..=unscaled(max)))
}

fn integers(sql_type: &SqlType) -> Option<(i64, i64)> {
    Some(match sql_type {
        SqlType::TinyInt => (i8::MIN.into(), i8::MAX.into()),
        SqlType::SmallInt => (i16::MIN.into(), i16::MAX.into()),
        SqlType::Int => (i32::MIN.into(), i32::MAX.into()),
        SqlType::BigInt => (i64::MIN, i64::MAX),
        _ => return None,
    })
}

fn fraction(option: &Setting, least: f64, greatest: f64) -> Result<f64> {
    match option.value.trim().parse() {
        Ok(number) if (least..=greatest).contains(&number) => Ok(number),
        _ => option.invalid(&format!("a number from {least:?} to {greatest:?}")),
    }
}
