//! The row formats. The input is which table, and one message.
//!
//! An accepted message makes whole rows, and no message disturbs the rows around it. Rows that were read can be
//! written, and what is written is read and written the same again. What is written as JSON is JSON.

use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef};
use skidway_plan::SqlType::*;
use skidway_plan::{Charset, Column, CsvOptions, EnvelopeField, Format, JsonOptions, SqlType, TimestampStandard};
use skidway_processor::fuzzing::{decode, encode};

use super::TOO_SHORT;
use crate::{Target, Verdict};

pub const TARGET: Target = Target { name: "rows", check, seeds, max_input_bytes: 1024, max_held_bytes: 2 << 20 };

struct Table {
    format: Format,
    layout: Vec<Column>,
    envelope: &'static [EnvelopeField],
    /// A message that is accepted.
    sample: Vec<u8>,
}

/// Columns, each with a value in JSON.
type Shape = Vec<(SqlType, &'static str)>;

fn check(input: &[u8]) -> Verdict {
    let (which, message) = input.split_first().ok_or(TOO_SHORT)?;
    let Table { format, layout, envelope, sample } = &TABLES[usize::from(*which) % TABLES.len()];
    let (outcomes, columns) = decode(format, layout, envelope, &[sample, message, sample]);
    let [Ok(around), outcome, after] = &outcomes[..] else { panic!("the sample is refused: {outcomes:?}") };
    assert_eq!(after, &Ok(*around));
    let rows = *outcome.as_ref().unwrap_or(&0);
    for column in &columns {
        column.to_data().validate_full().expect("a column is valid Arrow");
        assert_eq!(column.len(), around + rows + around);
        assert_eq!(&column.slice(0, *around), &column.slice(around + rows, *around));
    }
    outcome.clone()?;

    let columns: Vec<_> = columns[..layout.len()].iter().map(|column| column.slice(*around, rows)).collect();
    for written in encode(&json(), layout, &columns).expect("what was read can be written as JSON") {
        serde_json::from_slice::<serde_json::Value>(&written).expect("what is written as JSON is JSON");
    }
    let mut written = encode(format, layout, &columns).expect("what was read can be written");
    // CSV cannot tell NULL from an array of one NULL, so its first trip may change a row.
    if matches!(format, Format::Csv(_)) {
        written = rewritten(format, layout, &written);
    }
    assert_eq!(shown(&rewritten(format, layout, &written)), shown(&written));
    Ok(())
}

fn rewritten(format: &Format, layout: &[Column], messages: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let (outcomes, columns) = decode(format, layout, &[], &Vec::from_iter(messages.iter().map(Vec::as_slice)));
    assert!(outcomes.iter().all(|outcome| *outcome == Ok(1)), "{outcomes:?} for {:?}", shown(messages));
    encode(format, layout, &columns).expect("what was read can be written")
}

fn shown(messages: &[Vec<u8>]) -> Vec<std::string::String> {
    messages.iter().map(|message| message.escape_ascii().to_string()).collect()
}

fn json() -> Format {
    Format::Json(JsonOptions::default())
}

fn shapes() -> [Shape; 5] {
    let decimal = |precision, scale| Decimal { precision, scale };
    let (array, map) = (|of| Array(Box::new(of)), |of| Map(Box::new(String), Box::new(of)));
    let row = |x, y| Row(vec![("x".into(), x), ("y".into(), y)]);
    [
        vec![
            (Boolean, "true"),
            (TinyInt, "-7"),
            (SmallInt, "300"),
            (Int, "\"12\""),
            (BigInt, "9007199254740993"),
            (Float, "1.5e10"),
            (Double, "-0.001"),
            (decimal(5, 2), "123.45"),
            (decimal(38, 19), "1e-7"),
        ],
        vec![
            (String, r#""a,\"\\é\n""#),
            (Bytes, "\"AP8=\""),
            (Date, "\"2024-02-29\""),
            (Time(3), "\"23:59:59.5\""),
            (Timestamp(3), "\"2024-02-29 01:02:03.456\""),
            (TimestampLtz(3), "1700000000000"),
        ],
        vec![(Int, "1"), (array(Double), "[1,2.5]"), (row(String, Date), r#"{"x":"a","y":"1969-12-31"}"#)],
        vec![
            (map(array(row(Int, String))), r#"{"k":[{"x":1,"y":"s"},null],"":[]}"#),
            (row(map(decimal(9, 1)), array(Bytes)), r#"{"x":{"d":1.5},"y":["",null]}"#),
        ],
        vec![
            (Time(0), "\"01:02:03\""),
            (Timestamp(0), "\"0001-01-01T00:00:00\""),
            (Timestamp(6), "\"9999-12-31 23:59:59.999999\""),
            (TimestampLtz(9), "\"2024-02-29T01:02:03.123456789+05:30\""),
        ],
    ]
}

/// The layout, its sample as a JSON object, and the sample's columns.
fn sampled(shape: &Shape) -> (Vec<Column>, Vec<u8>, Vec<ArrayRef>) {
    let named = || shape.iter().zip('a'..);
    let layout: Vec<_> = named().map(|((sql_type, _), name)| Column::new(name, sql_type.clone())).collect();
    let members: Vec<_> = named().map(|((_, value), name)| format!("\"{name}\":{value}")).collect();
    let object = format!("{{{}}}", members.join(",")).into_bytes();
    let (outcomes, columns) = decode(&json(), &layout, &[], &[&object]);
    assert_eq!(outcomes, [Ok(1)]);
    (layout, object, columns)
}

/// Columns of every type.
pub(super) fn samples() -> impl Iterator<Item = Vec<ArrayRef>> {
    shapes().into_iter().map(|shape| sampled(&shape).2)
}

static TABLES: LazyLock<Vec<Table>> = LazyLock::new(|| {
    const ENVELOPE: [EnvelopeField; 4] = [
        EnvelopeField::Schema,
        EnvelopeField::SourceTimestamp,
        EnvelopeField::SourceTable,
        EnvelopeField::SourceProperties,
    ];
    let lenient = JsonOptions {
        ignore_parse_errors: true,
        timestamp_standard: TimestampStandard::Iso8601,
        decimal_as_plain_number: true,
        ..JsonOptions::default()
    };
    let strict = JsonOptions { fail_on_missing_field: true, ..JsonOptions::default() };
    let other_csv = CsvOptions {
        delimiter: b'|',
        escape: Some(b'\\'),
        null_literal: Some("n/a".into()),
        allow_comments: true,
        ignore_parse_errors: true,
        scientific_decimals: true,
        ..CsvOptions::default()
    };
    let mut tables = Vec::new();
    let mut add = |format: Format, shape: &Shape| {
        let (layout, object, columns) = sampled(shape);
        let (envelope, sample): (&[_], _) = match &format {
            Format::Json(_) => (&[], object),
            Format::DebeziumJson { .. } => {
                let source = br#","op":"u","ts_ms":9,"source":{"table":"t","ts_ms":5}}"#;
                (&ENVELOPE, [&b"{\"before\":"[..], &object, b",\"after\":", &object, source].concat())
            }
            _ => (&[], encode(&format, &layout, &columns).unwrap().remove(0)),
        };
        tables.push(Table { format, layout, envelope, sample });
    };
    // Each format has only the shapes that a table may give it.
    let shapes @ [numbers, texts, flat, deep, times] = &shapes();
    for shape in shapes {
        [json(), Format::Json(lenient.clone())].into_iter().for_each(|format| add(format, shape));
    }
    for shape in [numbers, texts, flat, times] {
        [CsvOptions::default(), other_csv.clone()].into_iter().for_each(|options| add(Format::Csv(options), shape));
    }
    for shape in [numbers, texts, flat, deep] {
        add(Format::Avro { nullable: Vec::new() }, shape);
    }
    add(Format::Avro { nullable: vec![false; 6] }, flat);
    add(Format::Json(strict), flat);
    add(Format::DebeziumJson { json: JsonOptions::default(), schema_include: false }, flat);
    add(Format::DebeziumJson { json: lenient, schema_include: false }, deep);
    for column in numbers[..7].iter().chain(&texts[..2]) {
        add(Format::Raw { charset: Charset::Utf8, little_endian: column.0 == Int }, &vec![column.clone()]);
    }
    for charset in [Charset::Ascii, Charset::Latin1, Charset::Utf16, Charset::Utf16LittleEndian] {
        add(Format::Raw { charset, little_endian: false }, &texts[..1].into());
    }
    tables
});

fn seeds() -> Vec<Vec<u8>> {
    TABLES.iter().zip(0..).map(|(table, which)| [&[which], &table.sample[..]].concat()).collect()
}
