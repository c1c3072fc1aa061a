//! The operators that queries become, and their ids.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray};
use skidway_plan::{
    AggregateFunction, JobPlan, Operator, OperatorId, Partitioning, SqlType, Window, WindowAggregateSpec,
};
use skidway_sql::compile;

use crate::{run, shape, source, table};

const FLIGHTS: &str = "carrier STRING, origin STRING, scheduled TIMESTAMP(3), delay INT, miles BIGINT, \
    stops ARRAY<ROW<code STRING>>, arrived AS PROCTIME(), late AS CASE WHEN delay > 15 THEN 1 ELSE 0 END, \
    WATERMARK FOR scheduled AS scheduled - INTERVAL '1' DAY";
const HOURS: &str = "TABLE(TUMBLE(TABLE flights, DESCRIPTOR(scheduled), INTERVAL '1' HOUR))";
const HOUR: Window = Window::Tumble { size_ms: 3_600_000, offset_ms: 0 };

fn plan(sink_columns: &str, query: &str) -> JobPlan {
    compile(&format!("{}{} INSERT INTO o {query}", table("flights", FLIGHTS), table("o", sink_columns))).unwrap()
}

fn aggregates(plan: &JobPlan) -> Vec<(OperatorId, &WindowAggregateSpec)> {
    let specs = plan.nodes().iter().filter_map(|node| match &node.operator {
        Operator::WindowAggregate(spec) => Some((node.id, spec)),
        _ => None,
    });
    specs.collect()
}

fn decoded(plan: &JobPlan) -> Vec<&str> {
    source(plan).columns.columns.iter().map(|column| &*column.name).collect()
}

#[test]
fn a_window_aggregate_decodes_only_what_it_uses_and_hashes_by_its_keys() {
    let query = format!(
        "SELECT origin, window_end, SUM(late) FROM {HOURS} WHERE miles > 9 GROUP BY window_start, origin, window_end"
    );
    let plan = plan("origin STRING, ending TIMESTAMP(3), late INT", &query);
    assert_eq!(shape(&plan), "Source Calc WindowAggregate Calc Sink");
    assert_eq!(decoded(&plan), ["origin", "scheduled", "delay", "miles"]);
    let types: Vec<_> = plan.nodes()[1].output.columns.iter().map(|column| column.sql_type.clone()).collect();
    assert_eq!(types, [SqlType::String, SqlType::Int, SqlType::Timestamp(3)]);
    let (_, spec) = aggregates(&plan)[0];
    assert_eq!((spec.window, spec.time, &spec.keys[..]), (HOUR, skidway_plan::Time::Event(2), &[0][..]));
    assert_eq!((spec.aggregates[0].function, spec.aggregates[0].argument), (AggregateFunction::Sum, Some(1)));
    assert_eq!(plan.nodes()[2].inputs[0].partitioning, Partitioning::KeyHash(vec![0]));
}

#[test]
fn every_spelling_of_a_tumble_gives_the_same_aggregate() {
    let by_bounds = "GROUP BY origin, window_start, window_end";
    let spellings = [
        format!("{HOURS} {by_bounds}"),
        format!("tumble(table flights, descriptor(scheduled), interval '60' minute) AS w {by_bounds}, w.window_time"),
        format!(
            "TUMBLE(SIZE => INTERVAL '1' HOUR, DATA => TABLE flights, TIMECOL => DESCRIPTOR(scheduled)) {by_bounds}"
        ),
        format!(
            "TUMBLE((SELECT origin, scheduled FROM flights), DESCRIPTOR(scheduled), INTERVAL '1' HOURS) {by_bounds}"
        ),
        format!("(SELECT window_end, window_start, origin FROM {HOURS}) {by_bounds}"),
        "flights GROUP BY TUMBLE(scheduled, INTERVAL '1' HOUR), origin".to_owned(),
    ];
    let plans = spellings.map(|from| plan("origin STRING, n BIGINT", &format!("SELECT origin, COUNT(*) FROM {from}")));
    for plan in &plans {
        assert_eq!(aggregates(plan), aggregates(&plans[0]));
        assert_eq!(aggregates(plan)[0].1.window, HOUR);
        assert!(!shape(plan).contains("WindowAssign"));
    }
}

#[test]
fn a_window_takes_an_offset() {
    let from = "TUMBLE(TABLE flights, DESCRIPTOR(scheduled), INTERVAL '1' DAY, INTERVAL '-30' MINUTE)";
    let plan = plan("n BIGINT", &format!("SELECT COUNT(*) FROM {from} GROUP BY window_start, window_end"));
    assert_eq!(aggregates(&plan)[0].1.window, Window::Tumble { size_ms: 86_400_000, offset_ms: -1_800_000 });
}

#[test]
fn windows_are_assigned_to_rows_only_where_a_row_needs_them() {
    assert_eq!(
        shape(&plan("t TIMESTAMP(3)", &format!("SELECT window_end FROM {HOURS}"))),
        "Source WindowAssign Calc Sink"
    );
    let query = format!("SELECT COUNT(*) FROM {HOURS} WHERE HOUR(window_start) = 6 GROUP BY window_start, window_end");
    assert_eq!(shape(&plan("n BIGINT", &query)), "Source WindowAssign Calc WindowAggregate Calc Sink");
}

#[test]
fn an_aggregate_can_regroup_the_windows_of_another() {
    let inner = format!("SELECT DISTINCT carrier, window_start, window_end FROM {HOURS}");
    let plan = plan("n BIGINT", &format!("SELECT COUNT(*) FROM ({inner}) GROUP BY window_start, window_end"));
    let found: Vec<_> =
        aggregates(&plan).iter().map(|(_, spec)| (spec.window, spec.keys.len(), spec.aggregates.len())).collect();
    assert_eq!(found, [(HOUR, 1, 0), (Window::Tumble { size_ms: 1, offset_ms: 0 }, 2, 1)]);
}

#[test]
fn state_keeps_its_id_and_layout_when_a_filter_or_projection_is_edited() {
    let state = |columns: &str, filter: &str, keys: &str| {
        let query = format!("SELECT {columns} FROM {HOURS} WHERE {filter} GROUP BY {keys}, window_start, window_end");
        let plan = plan("a BIGINT, b BIGINT", &query);
        let (id, spec) = aggregates(&plan)[0];
        let functions: Vec<_> = spec.aggregates.iter().map(|call| call.function).collect();
        (plan.nodes()[0].id, id, functions)
    };
    let before = state("COUNT(*), SUM(miles)", "TRUE", "origin, carrier");
    assert_eq!(state("COUNT(*) + 1, SUM(miles * 2)", "delay > 5", "origin, carrier"), before);
    assert_eq!(state("SUM(miles), COUNT(*)", "TRUE", "carrier, origin"), before);
    assert_ne!(state("COUNT(*), MAX(miles)", "TRUE", "origin, carrier").1, before.1);
    assert_ne!(state("COUNT(*), SUM(delay)", "TRUE", "origin, carrier").1, before.1);
    assert_ne!(state("COUNT(*), SUM(miles)", "TRUE", "origin").1, before.1);
}

/// Saved state is found by these numbers, so a change to them loses it.
#[test]
fn ids_are_the_same_in_every_version() {
    let plan = plan("n BIGINT", &format!("SELECT SUM(miles) FROM {HOURS} GROUP BY origin, window_start, window_end"));
    assert_eq!(plan.nodes()[0].id, OperatorId::of("source flights"));
    assert_eq!(aggregates(&plan)[0].0.to_string(), "e3c0c52c99e619f7");
}

#[test]
fn like_aggregates_keep_their_own_ids_when_their_inserts_are_reordered() {
    let insert = |sink, origin| {
        format!(
            "INSERT INTO {sink} SELECT COUNT(*) FROM {HOURS} WHERE origin = '{origin}' GROUP BY \
             window_start, window_end;"
        )
    };
    let ids = |first: &str, second: &str| {
        let tables = table("flights", FLIGHTS) + &table("a", "n BIGINT") + &table("b", "n BIGINT");
        let plan = compile(&format!("{tables} EXECUTE STATEMENT SET BEGIN {first} {second} END")).unwrap();
        (aggregates(&plan)[0].0, aggregates(&plan)[1].0)
    };
    let (jfk, lga) = ids(&insert("a", "JFK"), &insert("b", "LGA"));
    assert_eq!(ids(&insert("b", "LGA"), &insert("a", "JFK")), (lga, jfk));
}

#[test]
fn a_statement_set_reads_a_table_and_aggregates_a_view_once() {
    let script = table("flights", FLIGHTS)
        + &table("o", "n BIGINT")
        + &format!(
            "CREATE VIEW hourly (planned, worst) AS SELECT COUNT(*), MAX(delay) FROM {HOURS} GROUP \
             BY window_start, window_end;
             BEGIN STATEMENT SET;
             INSERT INTO o SELECT planned FROM hourly;
             INSERT INTO o SELECT worst FROM hourly UNION ALL SELECT miles FROM flights;
             END;"
        );
    let plan = compile(&script).unwrap();
    assert_eq!((plan.sources().count(), aggregates(&plan).len(), plan.sinks().count()), (1, 1, 2));
    assert_eq!(decoded(&plan), ["scheduled", "delay", "miles"]);
}

#[test]
fn a_column_list_fills_the_other_columns_with_null() {
    let tables = table("t", "n INT, s STRING") + &table("o", "a STRING, b INT, twice AS b * 2, c BIGINT NOT NULL");
    let plan = compile(&format!("{tables} INSERT INTO o (c, a) (SELECT n, s FROM t)")).unwrap();
    let text: ArrayRef = Arc::new(StringArray::from(vec!["x"]));
    let input =
        RecordBatch::try_from_iter([("n", Arc::new(Int32Array::from(vec![7])) as ArrayRef), ("s", text.clone())]);
    let expected: [ArrayRef; 3] = [text, Arc::new(Int32Array::from(vec![None])), Arc::new(Int64Array::from(vec![7]))];
    assert_eq!(run(&plan, &input.unwrap()).unwrap().columns(), expected);
    let nullable: Vec<_> = plan.sinks().next().unwrap().columns.columns.iter().map(|column| column.nullable).collect();
    assert_eq!(nullable, [true, true, false]);
}

#[test]
fn a_file_works_however_it_was_saved() {
    let script = "-- Copies; 'everything\n\
        set 'pipeline.name' = 'it''s; mine';;\n\
        drop table if exists `my t`;\n\
        create temporary table if not exists `my t` (`select` int comment 'x', /* a; b */ Größe \
        varchar(3), größe date)\n\
        comment 'y' with ('connector'='kafka','topic'='t','format'='json');\n\
        create temporary table if not exists `my t` (other int) with ('connector'='none');\n\
        create table default_catalog.default_database.o (n int, g string) with \
        ('connector'='kafka','topic'='o','format'='json');\n\
        Insert Into o Select x.`select`, Größe From default_database.`my t` x -- the end";
    for saved in [script.to_owned(), format!("\u{feff}{}", script.replace('\n', "\r\n")), script.replace('\n', "\r")] {
        let plan = compile(&saved).unwrap();
        assert_eq!(plan.settings.name.as_deref(), Some("it's; mine"));
        assert_eq!(decoded(&plan), ["select", "Größe"]);
    }
}

#[test]
fn the_script_that_opens_the_reference_compiles() {
    let (_, rest) = include_str!("../../../../docs/sql.md").split_once("```sql").unwrap();
    let plan = compile(rest.split_once("```").unwrap().0).unwrap();
    assert_eq!(shape(&plan), "Source Calc WindowAggregate Calc Sink");
}
