//! `UNNEST`.

use serde_json::{Value, json};
use skidway_plan::{Operator, SqlType, UnnestSpec};

use super::table;
use crate::memory_log::sorted;
use crate::plans::{KEY, Pipeline, source};
use crate::running::{self, run};

/// The rows that these values of `k` give, each numbered by its `v`, without `k` and `t`.
fn unnest(sql_type: SqlType, spec: UnnestSpec, values: &[Value]) -> Vec<Value> {
    let (log, mut source) = (running::log(1), source());
    source.columns.columns[KEY].sql_type = sql_type;
    let records: Vec<_> = values.iter().zip(0..).map(|(k, v)| json!({ "k": k, "v": v })).collect();
    log.with(|state| state.partition("in", 0).produce(&records));
    run(&log, Pipeline::from(source).forward(Operator::Unnest(spec)).changes(), 1).finish();
    let rows = log.with(|state| table(state).0).into_iter();
    sorted(rows.map(|row| [&row.as_array().unwrap()[1..2], &row.as_array().unwrap()[3..]].concat().into()).collect())
}

#[test]
fn a_row_without_elements_is_dropped_or_padded() {
    let values = [json!([7, null]), json!([]), json!(null), json!([9])];
    let array = || SqlType::Array(Box::new(SqlType::Int));
    let inner = unnest(array(), UnnestSpec { column: KEY, outer: false, with_ordinality: true }, &values);
    assert_eq!(inner, [json!([0, 7, 1]), json!([0, null, 2]), json!([3, 9, 1])]);
    let outer = unnest(array(), UnnestSpec { column: KEY, outer: true, with_ordinality: false }, &values);
    assert_eq!(outer, [json!([0, 7]), json!([0, null]), json!([1, null]), json!([2, null]), json!([3, 9])]);
}

#[test]
fn rows_and_entries_are_spread_over_columns() {
    let spec = UnnestSpec { column: KEY, outer: true, with_ordinality: false };
    let rows = SqlType::Array(Box::new(SqlType::Row(vec![("a".into(), SqlType::Int), ("b".into(), SqlType::String)])));
    let spread = unnest(rows, spec, &[json!([{ "a": 1, "b": "x" }, null]), json!([])]);
    assert_eq!(spread, [json!([0, 1, "x"]), json!([0, null, null]), json!([1, null, null])]);

    let map = SqlType::Map(Box::new(SqlType::String), Box::new(SqlType::Int));
    assert_eq!(unnest(map.clone(), spec, &[json!({ "x": 1, "y": 2 })]), [json!([0, "x", 1]), json!([0, "y", 2])]);
    assert_eq!(unnest(map, spec, &[json!(null)]), [json!([0, null, null])]);
}
