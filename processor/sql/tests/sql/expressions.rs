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

/// The rest of Flink's row. Each is NULL where the stored columns are.
const COMPUTED: [(&str, &str); 12] = [
    ("ai", "ARRAY[3, NULL, 1, 3]"),
    ("sa", "ARRAY['b', 'a', NULL, 'b']"),
    ("ea", "ARRAY_SLICE(ARRAY[1], 2)"),
    ("na", "CAST(NULL AS ARRAY<INT>)"),
    ("m", "MAP['a', 1, 'b', NULL]"),
    ("nm", "CAST(NULL AS MAP<STRING, INT>)"),
    ("r", "CAST(ROW(1, 'x', ROW(1.5, ARRAY[1, 2])) AS ROW<a INT, b STRING, c ROW<x DOUBLE, y ARRAY<INT>>>)"),
    ("nr", "CAST(NULL AS ROW<a INT, b STRING>)"),
    ("ar", "CAST(ARRAY[ROW('p', 1), NULL, ROW(NULL, 2)] AS ARRAY<ROW<k STRING, v INT>>)"),
    (
        "j",
        r#"'{"z":1, "a":{"n":"Ann", "k":null, "t":true}, "l":[1,2.50,"x",[3],{"n":1e3}],
             "o":[{"v":1},{"v":5},{"w":2}], "odd key":"q\"\u00e9\n", "big":12345678901, "e":[]}'"#,
    ),
    ("u", "'https://me:pw@example.com:8443/a/b%20c.html?x=1&ref=a+b&y=#top'"),
    ("e", "''"),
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
    let words: Vec<_> = value.split(|character: char| !character.is_alphanumeric()).collect();
    let used = COMPUTED.iter().filter(|(name, _)| words.contains(name));
    let columns =
        used.fold(columns, |columns, (name, value)| format!("{columns}, {name} AS CASE WHEN b THEN {value} END"));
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

/// Flink's answer without nullability and the lengths of strings, which Skidway does not keep.
fn without_lengths(recorded: &str) -> String {
    let Some((ty, value)) = recorded.split_once(" => ") else { return recorded.into() };
    let mut ty = ty.replace(" NOT NULL", "");
    for (keyword, plain) in [
        ("VARCHAR(", "STRING"),
        ("CHAR(", "STRING"),
        ("VARBINARY(", "BYTES"),
        ("BINARY(", "BYTES"),
        ("INTERVAL SECOND(", "INTERVAL DAY TO SECOND"),
    ] {
        while let Some((before, after)) = ty.split_once(keyword) {
            ty = format!("{before}{plain}{}", after.split_once(')').unwrap().1);
        }
    }
    format!("{} => {value}", ty.replace("INTERVAL MONTH", "INTERVAL YEAR TO MONTH"))
}

#[test]
fn expressions_have_the_types_and_values_that_flink_gave() {
    check(include_str!("flink-expressions.txt"));
}

#[test]
fn nested_values_and_functions_have_the_types_and_values_that_flink_gave() {
    check(include_str!("flink-functions.txt"));
}

fn check(recording: &str) {
    let (rows, mut zone, mut wrong, mut checked) = (rows(), "UTC", Vec::new(), 0);
    for line in recording.lines().filter(|line| !line.starts_with('#')) {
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
