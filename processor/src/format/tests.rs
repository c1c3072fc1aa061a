use proptest::prelude::*;
use skidway_plan::SqlType::{self, BigInt, Boolean, Bytes, Decimal, Double, Int, SmallInt, String as Text, Timestamp};
use skidway_plan::{Charset, Column, CsvOptions, EnvelopeField, Format, JsonOptions, RowKind};

use super::{EncodedField, decoder, encoder};
use crate::column::{ColumnBuilder, ColumnView};

fn json() -> Format {
    Format::Json(JsonOptions::default())
}

fn csv(adjust: impl FnOnce(&mut CsvOptions)) -> Format {
    let mut options = CsvOptions::default();
    adjust(&mut options);
    Format::Csv(options)
}

fn avro(nullable: &[bool]) -> Format {
    Format::Avro { nullable: nullable.into() }
}

fn debezium(schema_include: bool) -> Format {
    Format::DebeziumJson { json: JsonOptions::default(), schema_include }
}

fn array(element: SqlType) -> SqlType {
    SqlType::Array(Box::new(element))
}

fn map(value: SqlType) -> SqlType {
    SqlType::Map(Box::new(Text), Box::new(value))
}

fn row(x: SqlType, y: SqlType) -> SqlType {
    SqlType::Row(vec![("x".into(), x), ("y".into(), y)])
}

/// Reads a message whose fields are `a`, `b`... in one format, and writes its rows in another.
fn convert(from: &Format, to: &Format, types: &[SqlType], message: &[u8]) -> Result<Vec<u8>, String> {
    let layout: Vec<_> = types.iter().zip('a'..).map(|(sql_type, name)| Column::new(name, sql_type.clone())).collect();
    let mut columns: Vec<_> = types.iter().map(ColumnBuilder::new).collect();
    let mut decoder = decoder(from, &layout, layout.iter().map(|field| field.name.clone()).collect(), &[]);
    let rows = decoder
        .decode(message, &mut columns)
        .map_err(|error| format!("{}: {}", error.field.unwrap_or_default(), error.cause))?;
    let arrays: Vec<_> = columns.iter_mut().map(|column| column.finish().unwrap()).collect();
    assert!(arrays.iter().zip(types).all(|(array, of)| array.len() == rows && *array.data_type() == of.to_arrow()));

    let field = |(column, Column { name, sql_type, .. })| EncodedField { name, column, sql_type };
    let (encoder, mut out) = (encoder(to, layout.into_iter().enumerate().map(field).collect()), Vec::new());
    for row in 0..rows {
        let views: Vec<_> = arrays.iter().map(|array| ColumnView::new(&array.slice(row, 1))).collect();
        encoder.encode(&views, 0, decoder.kinds().get(row).copied().unwrap_or(RowKind::Insert), &mut out)?;
    }
    Ok(out)
}

fn read(format: &Format, types: &[SqlType], message: impl AsRef<[u8]>) -> String {
    convert(format, &json(), types, message.as_ref()).map_or_else(|error| error, |out| String::from_utf8(out).unwrap())
}

fn write(format: &Format, types: &[SqlType], row: &str) -> Vec<u8> {
    convert(&json(), format, types, row.as_bytes()).unwrap()
}

#[test]
fn nested_json_is_read_as_producers_write_it() {
    let (items, labels) = (array(row(Int, array(Text))), map(row(Int, Int)));
    for (sql_type, value, expected) in [
        (&items, r#"[{"x":1,"y":["a",null]},null,{"x":2,"y":[]}]"#, None),
        (&items, r#"[{"y":[7],"z":{"x":9},"x":" 1"},{}]"#, Some(r#"[{"x":1,"y":["7"]},{"x":null,"y":null}]"#)),
        (&items, r#"[{"x":1,"y":["a"],"x":2}]"#, Some(r#"[{"x":2,"y":["a"]}]"#)),
        (&labels, r#"{"\"":{"x":1,"y":2},"none":null}"#, None),
        (&labels, r#"{"p":{"x":1},"q":null,"p":{"y":2}}"#, Some(r#"{"q":null,"p":{"x":null,"y":2}}"#)),
    ] {
        let expected = format!(r#"{{"a":{}}}"#, expected.unwrap_or(value));
        let twice = format!(r#"[{{"a":{value}}},{{}},{{"a":{value}}}]"#);
        assert_eq!(
            read(&json(), std::slice::from_ref(sql_type), twice),
            format!(r#"{expected}{{"a":null}}{expected}"#)
        );
    }
}

#[test]
fn a_row_is_read_the_same_on_one_line_or_many_and_among_nulls() {
    let types = [row(row(Int, Text), array(Int))];
    let null = r#"{"a":null}"#;
    for (value, expected) in [
        (r#"{"x":{"x":1,"y":"p"},"y":[2]}"#, Ok(None)),
        (r#"{"x":null,"y":[]}"#, Ok(None)),
        (r#"{"y":[3],"z":{"x":9},"x":{"y":4}}"#, Ok(Some(r#"{"x":{"x":null,"y":"4"},"y":[3]}"#))),
        (r#"{"x":{"x":1,"y":"p"},"x":{}}"#, Ok(Some(r#"{"x":{"x":null,"y":null},"y":null}"#))),
        (r#"{"x":{"x":1,"y":"p"},"y":[2]},"a":null"#, Ok(Some("null"))),
        (r#"{"x":{"y":"p","x":"one"}}"#, Err(r#"a: in `x`, in `x`, "one" is not a valid INT"#)),
        (r#"{"x":7}"#, Err("a: in `x`, 7 is not a valid ROW<`x` INT, `y` STRING>")),
    ] {
        let expected = expected.map_or_else(str::to_owned, |written| {
            let written = format!(r#"{{"a":{}}}"#, written.unwrap_or(value));
            format!("{null}{written}{null}{null}{written}{written}{null}")
        });
        // The parser reads a row that begins on a new line.
        for (first, second) in [("", ""), ("\n", ""), ("", "\n")] {
            let message =
                format!(r#"[{{}},{{"a":{first}{value}}},{null},{{}},{{"a":{second}{value}}},{{"a":{value}}},{{}}]"#);
            assert_eq!(read(&json(), &types, &message), expected, "{message}");
        }
    }
}

#[test]
fn json_that_is_nested_too_deeply_is_a_bad_record_wherever_it_stands() {
    let deep = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(read(&json(), &[Int], format!(r#"{{"a":1,"unread":{}}}"#, deep(200))), r#"{"a":1}"#);
    for (format, sql_type, message) in [
        (json(), Int, r#"{"unread":@}"#),
        (json(), Text, r#"{"a":@}"#),
        (json(), array(row(Int, Text)), r#"{"a":[{"y":@}]}"#),
        (debezium(false), Int, r#"{"op":"c","after":{"a":1},"source":@}"#),
    ] {
        let cause = read(&format, &[sql_type], message.replace('@', &deep(1_000_000)));
        assert!(cause.contains("recursion limit"), "{message}: {cause:.200}");
    }
}

#[test]
fn a_bad_member_is_named_or_is_null_alone() {
    let with = |fail_on_missing_field, ignore_parse_errors| {
        Format::Json(JsonOptions { fail_on_missing_field, ignore_parse_errors, ..JsonOptions::default() })
    };
    let (types, message) = ([row(Int, array(Int))], r#"{"a":{"y":[1,"two"]}}"#);
    assert_eq!(read(&json(), &types, message), "a: in `y`, \"two\" is not a valid INT");
    assert_eq!(read(&with(false, true), &types, message), r#"{"a":{"x":null,"y":[1,null]}}"#);
    assert_eq!(read(&with(true, false), &types, r#"{"a":{"y":[]}}"#), "a: `x` is missing");
    assert_eq!(read(&json(), &[array(Int)], r#"{"a":"[1]"}"#), "a: \"[1]\" is not a valid ARRAY<INT>");
}

#[test]
fn csv_is_read_as_producers_write_it_or_refused_with_the_cause() {
    let (types, plain) = ([Int, Text, array(Int)], csv(|_| {}));
    for (message, expected) in [
        ("1,x,2;3", r#"{"a":1,"b":"x","c":[2,3]}"#),
        ("\u{feff}\" 1\" ,\"x\",\"2;3\",\r\n", r#"{"a":1,"b":"x","c":[2,3]}"#),
        (",\"a,\"\"b\"\"\nc\",", r#"{"a":null,"b":"a,\"b\"\nc","c":[]}"#),
        ("1,6\" pipe,;4", r#"{"a":1,"b":"6\" pipe","c":[null,4]}"#),
        ("id,name,tags", "a: \"id\" is not a valid INT"),
        ("1,x", ": it has 2 of the table's 3 fields"),
        ("1,nut, 4,2", ": it has more than the table's 3 fields"),
        ("1,\"x,2", "b: its quote is never closed"),
        ("1,\"x\"y,2", "b: text follows its closing quote"),
        ("1,x,2\n3,y,4", ": it has more than one line, and a message holds one row"),
    ] {
        assert_eq!(read(&plain, &types, message), expected, "{message}");
    }
    assert_eq!(read(&plain, &types, b"1,caf\xe9,2"), "b: it is not UTF-8");
    let lenient = csv(|csv| (csv.ignore_parse_errors, csv.allow_comments, csv.escape) = (true, true, Some(b'\\')));
    assert_eq!(read(&lenient, &types, "# note\none,x\\,\\ty"), r#"{"a":null,"b":"x,\ty","c":null}"#);
    assert_eq!(read(&lenient, &types, "# note"), "");
}

#[test]
fn raw_values_have_their_charset_and_byte_order() {
    for (charset, little_endian, sql_type, bytes, value) in [
        (Charset::Utf8, false, SmallInt, &b"\xff\xfe"[..], "-2"),
        (Charset::Utf8, true, Int, b"\x02\x01\0\0", "258"),
        (Charset::Utf8, false, Double, b"\x3f\xf8\0\0\0\0\0\0", "1.5"),
        (Charset::Utf8, false, Boolean, b"\x01", "true"),
        (Charset::Latin1, false, Text, b"caf\xe9", "\"café\""),
        (Charset::Utf16, false, Text, b"\xfe\xff\0\xe9", "\"é\""),
        (Charset::Utf16LittleEndian, false, Text, b"\xe9\0", "\"é\""),
        (Charset::Utf16, false, Bytes, b"\xff", "\"/w==\""),
    ] {
        let (format, types, row) = (Format::Raw { charset, little_endian }, [sql_type], format!(r#"{{"a":{value}}}"#));
        assert_eq!((read(&format, &types, bytes), write(&format, &types, &row)), (row.clone(), bytes.into()));
    }
    let plain = Format::Raw { charset: Charset::Utf8, little_endian: false };
    assert!(read(&plain, &[Int], "12345").starts_with("a: it has 5 bytes, and a raw INT has 4"));
    assert!(read(&plain, &[Text], b"caf\xe9").starts_with("a: it is not text"));
}

#[test]
fn avro_follows_the_table_s_nullability() {
    let (format, types) =
        (avro(&[false, true, false, true, true, true]), [BigInt, array(Text), map(Decimal { precision: 5, scale: 2 })]);
    let (bytes, row) =
        (b"\x81\x01\x02\x04\x02x\x00\x00\x02\x02\x02k\x02\x04\x00\x80\x00", r#"{"a":-65,"b":["x",""],"c":{"k":1.28}}"#);
    assert_eq!((read(&format, &types, bytes), write(&format, &types, row)), (row.into(), bytes.into()));
    // Blocks that give their size, as other writers make them.
    assert_eq!(read(&format, &types, b"\x00\x02\x01\x04\x02x\x02\x02y\x00\x00"), r#"{"a":0,"b":["x","y"],"c":null}"#);
    let null_element = convert(&json(), &format, &types, br#"{"a":1,"b":[null]}"#);
    assert_eq!(null_element, Err("`b` has a NULL where its Avro schema has none".into()));
}

#[test]
fn avro_of_another_schema_is_refused() {
    for (sql_type, message, cause) in [
        (Int, &b"\x02\x02\x02"[..], ": bytes follow the last field"),
        (Int, b"\x04\x02", "a: it is neither null nor a value"),
        (Int, b"\x00\x00\x00\x00\x07\x02\x02", "schema registry"),
        (Int, b"\x02\x80\x80\x80\x80\x10", "a: it is out of its type's range"),
        (Timestamp(3), b"\x02\x80\x80\x80\x80\x80\x80\x80\x06", "a: it is out of its type's range"),
        (Text, b"\x02\xfe\xff\xff\xff\xff\xff\xff\xff\x7f", "a: the message ends within it"),
        (array(Int), b"\x02\xfe\xff\xff\xff\xff\xff\xff\xff\x7f\x00", "a: the message ends within it"),
    ] {
        let error = read(&avro(&[]), &[sql_type], message);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_debezium_update_is_a_delete_and_a_create() {
    let update = r#"{"op" : "u", "after": {"a":2}, "source": {"table":"t","ts_ms":5}, "before": {"a":"1"}}"#;
    let written = convert(&debezium(true), &debezium(false), &[Int], format!(r#"{{"payload":{update}}}"#).as_bytes());
    assert_eq!(
        written.unwrap(),
        br#"{"before":{"a":1},"after":null,"op":"d"}{"before":null,"after":{"a":2},"op":"c"}"#
    );

    let envelope = [EnvelopeField::SourceTable, EnvelopeField::SourceTimestamp, EnvelopeField::IngestionTimestamp];
    let mut columns = envelope.map(|field| ColumnBuilder::new(&field.sql_type()));
    assert_eq!(decoder(&debezium(false), &[], Vec::new(), &envelope).decode(update.as_bytes(), &mut columns), Ok(2));
    let views = columns.map(|mut column| ColumnView::new(&column.finish().unwrap()));
    assert_eq!(format!("{:?}", views.each_ref().map(|view| view.get(1))), "[Bytes([116]), Int(5), Null]");

    for (schema_include, message, cause) in [
        (false, r#"{"op":"u","before":null,"after":{}}"#, "REPLICA IDENTITY"),
        (false, r#"{"op":"t"}"#, "op: it is not"),
        (false, r#"{"schema":{},"payload":{}}"#, "'debezium-json.schema-include'"),
        (true, update, "payload: it is missing"),
    ] {
        let error = read(&debezium(schema_include), &[Int], message);
        assert!(error.contains(cause), "{error}");
    }
}

proptest! {
    #[test]
    fn any_row_survives_each_format(number: i64, text in "[ -~é\\n\\r]{0,30}", items: Vec<i32>, unscaled: i64, escape: bool) {
        let types = [BigInt, Text, array(Int), Decimal { precision: 38, scale: 0 }];
        let row = read(&json(), &types, serde_json::json!({ "a": number, "b": text, "c": items, "d": unscaled }).to_string());
        for format in [csv(|csv| csv.escape = escape.then_some(b'\\')), csv(|csv| csv.delimiter = b'\t'), avro(&[]), debezium(false)] {
            prop_assert_eq!(&read(&format, &types, write(&format, &types, &row)), &row);
        }
    }

    #[test]
    fn whatever_bytes_are_accepted_make_a_whole_row(message in prop::collection::vec(prop_oneof![0..5u8, any::<u8>(), Just(b',')], 0..24)) {
        for format in [avro(&[]), csv(|_| {}), csv(|csv| csv.ignore_parse_errors = true)] {
            if let Ok(row) = convert(&format, &json(), &[array(Text), row(Decimal { precision: 38, scale: 2 }, Bytes)], &message) {
                prop_assert!(row.is_empty() || serde_json::from_slice::<serde_json::Value>(&row).is_ok());
            }
        }
    }
}
