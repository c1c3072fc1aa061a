//! Types and values of expressions, against Flink's.

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::cast;
use skidway_plan::SqlType;
use skidway_sql::compile;

use crate::{run, table, texts};

/// The row that Flink was given.
const ROW: [(&str, SqlType, Option<&str>); 25] = [
    ("ti", SqlType::TinyInt, Some("100")),
    ("si", SqlType::SmallInt, Some("30000")),
    ("i", SqlType::Int, Some("7")),
    ("z", SqlType::Int, Some("0")),
    ("ni", SqlType::Int, None),
    ("bi", SqlType::BigInt, Some("1700000000123")),
    ("f", SqlType::Float, Some("1.1")),
    ("d", SqlType::Double, Some("-2.675")),
    ("p", SqlType::Decimal { precision: 10, scale: 2 }, Some("-19.95")),
    ("w", SqlType::Decimal { precision: 38, scale: 10 }, Some("1234567890123456789012345.0123456789")),
    ("b", SqlType::Boolean, Some("true")),
    ("nb", SqlType::Boolean, None),
    ("s", SqlType::String, Some("Héllo wörld")),
    ("ns", SqlType::String, None),
    ("num", SqlType::String, Some("42")),
    ("c", SqlType::String, Some("ab")),
    ("vc", SqlType::String, Some("abcdef")),
    ("bin", SqlType::Bytes, Some("hi")),
    ("dt", SqlType::Date, Some("2024-02-29")),
    ("tm", SqlType::Time(0), Some("13:45:07")),
    ("ts", SqlType::Timestamp(3), Some("2024-01-31 23:59:58.987")),
    ("t0", SqlType::Timestamp(0), Some("2024-03-10 02:30:00")),
    ("t9", SqlType::Timestamp(9), Some("2024-05-06 10:00:00.123456789")),
    ("old_ts", SqlType::Timestamp(3), Some("1969-12-31 18:30:00.5")),
    ("lt", SqlType::TimestampLtz(3), Some("2024-11-03 05:30:00.25Z")),
];

/// The row, a row of NULLs, and the row again, so that kernels meet whole arrays and constants alike.
fn rows() -> RecordBatch {
    let column = |(name, sql_type, text): (&'static str, SqlType, Option<&str>)| {
        (name, cast(&StringArray::from(vec![text, None, text]), &sql_type.to_arrow()).unwrap())
    };
    RecordBatch::try_from_iter(ROW.map(column)).unwrap()
}

fn script(zone: &str, sink_type: &str, value: &str) -> String {
    let columns = ROW.map(|(name, sql_type, _)| format!("{name} {sql_type}")).join(", ");
    let columns = columns.replace(" c STRING, vc STRING", " c CHAR(5), vc VARCHAR(4)");
    let tables = table("t", &columns) + &table("o", &format!("x {sink_type}"));
    format!("SET 'table.local-time-zone' = '{zone}'; {tables} INSERT INTO o SELECT {value} FROM t")
}

/// In the form of a recorded line. A sink of the wrong type makes the planner name the right one.
fn answer(zone: &str, expression: &str, rows: &RecordBatch) -> String {
    let Ok(plan) = compile(&script(zone, "STRING", &format!("CAST(({expression}) AS STRING)"))) else {
        return "REFUSED".into();
    };
    let mismatch = ["BOOLEAN", "BYTES"].into_iter().find_map(|sink| compile(&script(zone, sink, expression)).err());
    let message = mismatch.map(|error| error.message).unwrap_or_default();
    let ty = message.split_once(" is ").and_then(|(_, rest)| rest.split_once(", but")).map_or("NULL", |(ty, _)| ty);
    let value = match (run(&plan, rows), run(&plan, &rows.slice(0, 1))) {
        (Ok(several), Ok(one)) => {
            let (several, one) = (texts(&several), texts(&one));
            assert_eq!([&several[0], &several[2]], [&one[0]; 2], "{expression}");
            one[0].clone()
        }
        (several, one) => {
            assert_eq!(several.err(), one.err(), "{expression}");
            "FAILS".into()
        }
    };
    format!("{ty} => {value}")
}

/// Flink's answer without the lengths of strings, which Skidway does not keep.
fn without_lengths(recorded: &str) -> String {
    let Some((ty, value)) = recorded.split_once(" => ") else { return recorded.into() };
    let ty = match ty.split('(').next().unwrap() {
        "CHAR" | "VARCHAR" => "STRING",
        "BINARY" | "VARBINARY" => "BYTES",
        "INTERVAL SECOND" => "INTERVAL DAY TO SECOND",
        "INTERVAL MONTH" => "INTERVAL YEAR TO MONTH",
        _ => ty,
    };
    format!("{ty} => {value}")
}

#[test]
fn expressions_have_the_types_and_values_that_flink_gave() {
    let (rows, mut zone, mut wrong, mut checked) = (rows(), "UTC", Vec::new(), 0);
    for line in include_str!("flink-expressions.txt").lines().filter(|line| !line.starts_with('#')) {
        if let Some(name) = line.strip_prefix("@zone ") {
            zone = name;
            continue;
        }
        let (expression, recorded) = line.split_once(" => ").unwrap();
        let expected = without_lengths(recorded.rsplit(" but ").next().unwrap());
        let found = answer(zone, expression, &rows);
        if found != expected {
            wrong.push(format!("{line}\n    found {found}"));
        }
        checked += 1;
    }
    assert!(wrong.is_empty(), "{} of {checked} differ:\n{}", wrong.len(), wrong.join("\n"));
}
