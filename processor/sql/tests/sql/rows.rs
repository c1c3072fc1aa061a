//! Expressions over batches whose rows differ. The numbers are those that Flink 2.2 gave for the same rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::cast;
use skidway_plan::SqlType;
use skidway_sql::compile;

use crate::{run, table, texts};

const NUMBERS: [(&str, SqlType, &str); 7] = [
    ("a", SqlType::Int, "7 -7 2147483647 -2147483648 300 null 1"),
    ("b", SqlType::Int, "2 2 1 -1 -7 3 5"),
    ("z", SqlType::Int, "0 2 0 null 0 0 1"),
    ("price", SqlType::Decimal { precision: 10, scale: 2 }, "19.99 -0.05 99999999.99 1 2.68 null 10"),
    ("rate", SqlType::Decimal { precision: 6, scale: 3 }, "0.125 3 0.001 7 1.5 2 3"),
    ("x", SqlType::Double, "2.5 -2.5 1e20 -1e20 2.675 null 1.005"),
    ("word", SqlType::String, "42 4.7 abc true 1e3 null 1"),
];

fn numbers() -> RecordBatch {
    let column = |(name, sql_type, values): (&'static str, SqlType, &str)| {
        let values: StringArray = values.split(' ').map(|value| (value != "null").then_some(value)).collect();
        (name, cast(&values, &sql_type.to_arrow()).unwrap())
    };
    RecordBatch::try_from_iter(NUMBERS.map(column)).unwrap()
}

fn query_over(rows: &RecordBatch, query: &str) -> String {
    let columns = NUMBERS.map(|(name, sql_type, _)| format!("{name} {sql_type}")).join(", ");
    let tables = table("t", &format!("{columns}, quotient AS a / z")) + &table("o", "v STRING");
    let plan = compile(&format!("{tables} INSERT INTO o SELECT CAST(v AS STRING) FROM ({query})")).unwrap();
    run(&plan, rows).map_or_else(|error| error.0, |batch| texts(&batch).join(" ").replace('\'', ""))
}

fn query(query: &str) -> String {
    query_over(&numbers(), query)
}

fn values(expression: &str) -> String {
    query(&format!("SELECT {expression} AS v FROM t"))
}

#[test]
fn integers_truncate_and_wrap() {
    assert_eq!(values("a / b"), "3 -3 2147483647 -2147483648 -42 NULL 0");
    assert_eq!(values("a % b"), "1 -1 0 0 6 NULL 1");
    assert_eq!(values("a + 1"), "8 -6 -2147483648 -2147483647 301 NULL 2");
    assert_eq!(values("a * a"), "49 49 1 0 90000 NULL 1");
    assert_eq!(values("ABS(a)"), "7 7 2147483647 -2147483648 300 NULL 1");
    assert_eq!(values("LEAST(a, b, 0)"), "0 -7 0 -2147483648 -7 NULL 0");
    assert_eq!(values("ROUND(b * 25, -1)"), "50 50 30 -30 -180 80 130");
}

#[test]
fn decimals_round_half_up_and_overflow_to_null() {
    assert_eq!(values("price * rate"), "2.49875 -0.15000 99999.99999 7.00000 4.02000 NULL 30.00000");
    assert_eq!(
        values("price / rate"),
        "159.920000000 -0.016666667 99999999990.000000000 0.142857143 1.786666667 NULL 3.333333333"
    );
    assert_eq!(values("a / 3.0"), "2.333333 -2.333333 715827882.333333 -715827882.666667 100.000000 NULL 0.333333");
    assert_eq!(values("ROUND(price, 1)"), "20.0 -0.1 100000000.0 1.0 2.7 NULL 10.0");
    assert_eq!(values("CEIL(price)"), "20 0 100000000 1 3 NULL 10");
    assert_eq!(values("CAST(price AS DECIMAL(4, 1))"), "20.0 -0.1 NULL 1.0 2.7 NULL 10.0");
}

#[test]
fn doubles_round_in_decimal_and_saturate_in_casts() {
    assert_eq!(values("ROUND(x, 2)"), "2.5 -2.5 1.0E20 -1.0E20 2.68 NULL 1.01");
    assert_eq!(values("CAST(x AS INT)"), "2 -2 2147483647 -2147483648 2 NULL 1");
}

#[test]
fn bad_text_fails_a_cast_by_name_and_is_null_under_try_cast() {
    assert_eq!(values("TRY_CAST(word AS INT)"), "42 4 NULL NULL NULL NULL 1");
    assert_eq!(values("TRY_CAST(word AS DECIMAL(6, 1))"), "42.0 4.7 NULL NULL 1000.0 NULL 1.0");
    assert_eq!(values("CAST(word AS INT)"), "cannot cast 'abc' to INT; TRY_CAST gives NULL for such a value");
}

#[test]
fn only_rows_that_reach_a_branch_can_fail_in_it() {
    assert!(values("a / z").starts_with("division by zero"));
    assert_eq!(values("CASE WHEN z = 0 THEN -1 ELSE a / z END"), "-1 -3 -1 NULL -1 -1 1");
    assert_eq!(values("CASE WHEN z <> 0 THEN 10 / z WHEN b > 9 THEN 1 / 0 END"), "NULL 5 NULL NULL NULL NULL 10");
    assert!(values("CASE WHEN b = 5 THEN 1 / 0 END").starts_with("division by zero"));
    assert_eq!(values("z <> 0 AND a / z < 0"), "FALSE TRUE FALSE NULL FALSE FALSE FALSE");
    assert_eq!(values("z = 0 OR a / z < 0"), "TRUE TRUE TRUE NULL TRUE TRUE FALSE");
    assert_eq!(values("IF(z = 0, 0, COALESCE(a / z, 9))"), "0 -3 0 9 0 0 1");
    assert_eq!(values("CASE WHEN word LIKE '4%' THEN CAST(TRIM(word) AS INT) END"), "42 4 NULL NULL NULL NULL NULL");
    assert_eq!(values("a / NULLIF(z, 0)"), "NULL -3 NULL NULL NULL NULL 1");
}

#[test]
fn an_outer_filter_guards_an_inner_division() {
    assert_eq!(query("SELECT v FROM (SELECT a / z AS v, z FROM t) WHERE z <> 0"), "-3 1");
    assert_eq!(query("SELECT quotient AS v FROM t WHERE z <> 0"), "-3 1");
    assert_eq!(query("WITH safe AS (SELECT * FROM t WHERE z <> 0) SELECT b AS v FROM safe WHERE a / z > 0"), "5");
}

#[test]
fn a_filter_keeps_only_rows_for_which_it_is_true() {
    assert_eq!(query("SELECT b AS v FROM t WHERE NOT (a > 5)"), "2 -1 5");
    assert_eq!(query("SELECT b AS v FROM t WHERE a NOT IN (7, NULL)"), "");
    assert_eq!(query("SELECT 'same' AS v FROM t WHERE b = 2"), "same same");
}

#[test]
fn constants_fill_a_batch_that_has_no_columns_or_no_rows() {
    assert_eq!(values("7 / 2"), "3 3 3 3 3 3 3");
    assert_eq!(query_over(&numbers().slice(0, 0), "SELECT a + 1 / 0 AS v FROM t"), "");
}

#[test]
fn a_slice_gives_the_values_of_its_own_rows() {
    let query = "SELECT CASE WHEN z = 0 THEN word ELSE CAST(price / z AS STRING) END AS v FROM t";
    assert_eq!(query_over(&numbers().slice(3, 4), query), "NULL 1e3 NULL 10.0000000000000");
}

#[test]
fn a_huge_text_fails_the_job_and_not_the_process() {
    for value in ["REPEAT(word, 2000000000)", "LPAD(word, 2000000000, 'x')", "CAST(word AS CHAR(2000000000))"] {
        assert!(values(value).contains("exceed"), "{value}");
    }
}

#[test]
fn insert_cuts_a_string_only_if_it_is_declared_longer_than_its_column() {
    let input = RecordBatch::try_from_iter([("s", Arc::new(StringArray::from(vec!["Østfold"])) as ArrayRef)]).unwrap();
    for (from, value, to, expected) in [
        ("STRING", "s", "VARCHAR(2)", "'Øs'"),
        ("VARCHAR(3)", "s", "VARCHAR(2)", "'Øs'"),
        ("VARCHAR(2)", "s", "VARCHAR(2)", "'Østfold'"),
        ("CHAR(2)", "s", "CHAR(2)", "'Østfold'"),
        ("VARCHAR(2)", "s", "STRING", "'Østfold'"),
        ("STRING", "'ab'", "CHAR(4)", "'ab  '"),
    ] {
        let tables = table("t", &format!("s {from}")) + &table("o", &format!("s {to}"));
        let plan = compile(&format!("{tables} INSERT INTO o SELECT * FROM (SELECT {value} FROM t)")).unwrap();
        assert_eq!(texts(&run(&plan, &input).unwrap()), [expected], "{from} into {to}");
    }
}

#[test]
fn a_row_has_the_same_nested_value_in_any_batch() {
    let rows = numbers();
    for expression in [
        "ARRAY_SORT(ARRAY_CONCAT(list, ARRAY[a, 1]), b > 1)",
        "ARRAY_EXCEPT(ARRAY[1, 2, 3, 7], list)",
        "ARRAY_APPEND(ARRAY[0], list[b])",
        "ARRAY_CONTAINS(ARRAY[7, NULL], a)",
        "ARRAY_POSITION(list, b) + ARRAY_MAX(list)",
        "ARRAY_JOIN(SPLIT(word, '.'), word, '?')",
        "MAP_UNION(MAP[1, 'x'], MAP[b, word, z, 'y'])",
        "MAP_FROM_ARRAYS(list, ARRAY_REVERSE(list))[b]",
        "STR_TO_MAP(word, 'b', 'e')",
        "TRY_CAST(ROW(word, ARRAY[word, '1']) AS ROW<n DOUBLE, ns ARRAY<INT>>)",
        "CASE WHEN b = 2 THEN CAST(ARRAY[ROW(word)] AS ARRAY<ROW<n INT>>) END",
        "CASE WHEN CARDINALITY(list) = 1 THEN ELEMENT(list) END",
        "MAP[b, list] = MAP[2, ARRAY[7, 2]]",
        "JSON_OBJECT('list' VALUE list, 'map' VALUE MAP[word, price], 'x' VALUE x)",
        "JSON_VALUE('[10, 11, 12]', '$[' || CAST(b AS STRING) || ']' DEFAULT word ON ERROR)",
        "REGEXP_EXTRACT_ALL('42 abc 4x7', word, 0)",
    ] {
        let query =
            format!("SELECT {expression} AS v FROM (SELECT *, ARRAY_SLICE(ARRAY[a, b, z], 1, b) AS list FROM t)");
        let alone: Vec<_> = (0..rows.num_rows()).map(|row| query_over(&rows.slice(row, 1), &query)).collect();
        assert!(alone.iter().any(|value| *value != alone[0]), "{expression}: {alone:?}");
        assert_eq!(query_over(&rows, &query), alone.join(" "), "{expression}");
        assert_eq!(query_over(&rows.slice(2, 4), &query), alone[2..6].join(" "), "{expression}");
    }
}

#[test]
fn a_random_value_differs_by_row_and_is_the_same_at_each_use() {
    let mut ids: Vec<_> = values("UUID()").split(' ').map(str::to_owned).collect();
    ids.sort();
    ids.dedup();
    assert_eq!(ids.len(), 7);
    assert_eq!(query("SELECT id = id AS v FROM (SELECT UUID() AS id FROM t)"), ["TRUE"; 7].join(" "));
}
