use proptest::prelude::*;
use skidway_plan::SqlType::{
    BigInt, Boolean, Bytes, Date, Decimal, Double, Float, Int, SmallInt, String as Text, Time, Timestamp, TimestampLtz,
    TinyInt,
};
use skidway_plan::{Format, JsonOptions, RowKind, SqlType, TimestampStandard};

use crate::column::{ColumnBuilder, ColumnView};
use crate::format::{DecodeError, EncodedField, decoder, encoder};

/// Decodes a message into the one column `v`, and encodes its rows again.
fn copy(options: &JsonOptions, sql_type: &SqlType, message: &[u8]) -> Result<Vec<String>, DecodeError> {
    let format = Format::Json(options.clone());
    let mut columns = [ColumnBuilder::new(sql_type)];
    let rows = decoder(&format, &[], vec!["v".into()], &[]).decode(message, &mut columns)?;
    let array = columns[0].finish().unwrap();
    assert_eq!(array.len(), rows);
    let encoder = encoder(&format, vec![EncodedField { name: "v".into(), column: 0, sql_type: sql_type.clone() }]);
    let encode = |row| {
        let mut out = Vec::new();
        encoder.encode(&[ColumnView::new(&array)], row, RowKind::Insert, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    };
    Ok((0..rows).map(encode).collect())
}

fn member(value: &str) -> String {
    format!("{{\"v\":{value}}}")
}

fn lenient() -> JsonOptions {
    JsonOptions { ignore_parse_errors: true, ..JsonOptions::default() }
}

#[test]
fn values_are_coerced_and_written_as_flink_does() {
    for (sql_type, read, written) in [
        (TinyInt, "-128", "-128"),
        (SmallInt, "\"+32767\"", "32767"),
        (Int, "\" 42 \"", "42"),
        (Int, "-7.9", "-7"),
        (BigInt, "9007199254740993", "9007199254740993"),
        (BigInt, "-9223372036854775808", "-9223372036854775808"),
        (BigInt, "1e3", "1000"),
        (Float, "0.1", "0.1"),
        (Double, "\"1.5e2\"", "150.0"),
        (Double, "\"NaN\"", "\"NaN\""),
        (Double, "-1e999", "\"-Infinity\""),
        (Decimal { precision: 8, scale: 2 }, "2.345", "2.35"),
        (Decimal { precision: 8, scale: 2 }, "123456789.5", "null"),
        (Boolean, "\"TRUE\"", "true"),
        (Boolean, "\"yes\"", "false"),
        (Boolean, "[1]", "false"),
        (Text, "12345.0", "\"12345.0\""),
        (Text, "{ \"a b\" : [1, \"\\\" \"] }", r#""{\"a b\":[1,\"\\\" \"]}""#),
        (Text, r#"" \t\u0001 \/ é \ud83d\ude80""#, r#"" \t\u0001 / é \uD83D\uDE80""#),
        (Text, "\"raw\ttab\"", r#""raw\ttab""#),
        (Bytes, "\"AAH+/w==\"", "\"AAH+/w==\""),
        (Date, "\"9999-12-31\"", "\"9999-12-31\""),
        (Time(0), "\"23:59:59.5\"", "\"23:59:59\""),
        (Time(3), "\"00:00:01.050\"", "\"00:00:01.05\""),
        (Timestamp(3), "\"1969-07-20T20:17:40.120\"", "\"1969-07-20 20:17:40.12\""),
        (Timestamp(6), "\"0001-01-01 00:00:00.0000019\"", "\"0001-01-01 00:00:00.000001\""),
        (Timestamp(9), "\"1999-12-31 23:59:59.000000001\"", "\"1999-12-31 23:59:59.000000001\""),
        (TimestampLtz(3), "\"2024-05-06 04:30:03-05:30\"", "\"2024-05-06 10:00:03Z\""),
        (TimestampLtz(3), "1714989604001", "\"2024-05-06 10:00:04.001Z\""),
    ] {
        assert_eq!(copy(&JsonOptions::default(), &sql_type, member(read).as_bytes()), Ok(vec![member(written)]));
    }
}

#[test]
fn a_bad_value_names_its_field_unless_errors_are_ignored() {
    for (sql_type, read) in [
        (TinyInt, "128"),
        (SmallInt, "1.5"),
        (Int, "3000000000"),
        (Int, "\"4.7\""),
        (Int, "true"),
        (BigInt, "-9223372036854775809"),
        (BigInt, "{}"),
        (Double, "\"inf\""),
        (Decimal { precision: 8, scale: 2 }, "\"\""),
        (Bytes, "1234"),
        (Date, "\"2023-02-29\""),
        (Timestamp(3), "1714989604001000"),
        (Timestamp(9), "\"9999-12-31 00:00:00\""),
    ] {
        let error = copy(&JsonOptions::default(), &sql_type, member(read).as_bytes()).unwrap_err();
        assert_eq!(error.field.as_deref(), Some("v"));
        assert!(error.cause.ends_with(&format!("is not a valid {sql_type}")), "{error:?}");
        assert_eq!(copy(&lenient(), &sql_type, member(read).as_bytes()), Ok(vec![member("null")]));
    }
}

#[test]
fn messages_come_in_many_shapes() {
    for (message, rows) in [
        ("\u{feff}{\r\n\t\"v\" : 1\r\n}\r\n", vec!["1"]),
        (r#"{"V":9,"inner":{"v":9},"\u0076":1}"#, vec!["1"]),
        (r#"{"v":null,"v":2}"#, vec!["2"]),
        (r#"[{"v":1},{},{"w":0,"v":3}]"#, vec!["1", "null", "3"]),
        ("[]", vec![]),
    ] {
        let expected = rows.into_iter().map(member).collect();
        assert_eq!(copy(&JsonOptions::default(), &Int, message.as_bytes()), Ok(expected), "{message}");
    }
    for message in ["", "null", "<v>1</v>", "[1]", r#"{"v":1"#, r#"{"v":1}{"v":2}"#] {
        assert!(copy(&JsonOptions::default(), &Int, message.as_bytes()).is_err(), "{message}");
    }
}

#[test]
fn a_message_is_read_the_same_whatever_came_before_it() {
    let messages = [
        r#"{"a":1,"b":"x","a_rather_long_name":2}"#,
        r#"{"a":-10,"b":"\"y\"","a_rather_long_nome":2}"#,
        r#"{"a": 1, "b": "é", "a_rather_long_name": 0.5 }"#,
        r#"{"a":  1,"a":null}"#,
        r#"{"b":{"a":7},"a":3}"#,
        r#"{"ab":1,"b":2}"#,
        r#"[{"a":1,"b":"x"},{"a":2}]"#,
        r#"{"a":01,"b":"x"}"#,
        r#"{"a":1,"b":"x",}"#,
        r#"{"a":1,"b":}"#,
        r#"{"a":1,"b":"x"}}"#,
        r#"{"a":1{"a":1}"#,
        r#"{"a":1,"b":"x"#,
    ];
    let read_last = |messages: &[&str]| {
        let names = ["a", "b", "a_rather_long_name"].map(String::from);
        let mut decoder = decoder(&Format::Json(JsonOptions::default()), &[], names.into(), &[]);
        let read = |message: &&str| {
            let mut columns = [Int, Text, Double].map(|sql_type| ColumnBuilder::new(&sql_type));
            decoder.decode(message.as_bytes(), &mut columns).map(|_| columns.map(|mut column| column.finish().unwrap()))
        };
        messages.iter().map(read).collect::<Vec<_>>().pop().unwrap()
    };
    for message in messages {
        let alone = read_last(&[message]);
        assert_eq!(alone.is_ok(), serde_json::from_str::<serde_json::Value>(message).is_ok(), "{message}");
        messages.iter().for_each(|before| assert_eq!(read_last(&[before, message]), alone, "{message} after {before}"));
    }
    let cause = read_last(&[messages[0], r#"{"a":1,"b":"x",}"#]).unwrap_err().cause;
    assert_eq!(cause, "it is not JSON: trailing comma at index 15");
}

#[test]
fn options_change_what_is_required_and_written() {
    let strict = JsonOptions { fail_on_missing_field: true, ..JsonOptions::default() };
    assert_eq!(copy(&strict, &Int, b"{}"), Err(DecodeError { field: Some("v".into()), cause: "it is missing".into() }));
    assert_eq!(copy(&strict, &Int, member("null").as_bytes()), Ok(vec![member("null")]));

    let timestamp_standard = TimestampStandard::Iso8601;
    let terse = JsonOptions { ignore_null_fields: true, timestamp_standard, ..JsonOptions::default() };
    let written = copy(&terse, &Timestamp(3), br#"[{},{"v":0}]"#);
    assert_eq!(written, Ok(vec!["{}".into(), member("\"1970-01-01T00:00:00\"")]));
}

proptest! {
    #[test]
    fn any_text_survives_a_copy(text in "\\PC*[\\x00-\\x1f\"\\\\]?\\PC*") {
        let message = serde_json::json!({ "v": text });
        let written = copy(&JsonOptions::default(), &Text, message.to_string().as_bytes()).unwrap();
        prop_assert_eq!(serde_json::from_str::<serde_json::Value>(&written[0]).unwrap(), message);
    }

    #[test]
    fn whatever_a_lenient_reader_accepts_is_written_as_json(value in "\"?[-+0-9.eE:TZ \\[\\]{}\\\\]{0,30}\"?") {
        for sql_type in [Int, Float, Decimal { precision: 38, scale: 9 }, Text, Bytes, Time(1), Timestamp(9)] {
            for row in copy(&lenient(), &sql_type, member(&value).as_bytes()).unwrap_or_default() {
                prop_assert!(serde_json::from_str::<serde_json::Value>(&row).is_ok(), "{row}");
            }
        }
    }
}
