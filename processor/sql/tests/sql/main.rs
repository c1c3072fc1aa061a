//! The front end, from a script's text to the plan's operators and the values of their expressions.

mod connectors;
mod edits;
mod expressions;
mod limits;
mod options;
mod plans;
mod queries;
mod refusals;
mod rows;

use arrow::array::AsArray;
use arrow::array::{Array, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use skidway_plan::{ExpressionError, JobPlan, Operator, SourceSpec};
use skidway_sql::compile;

/// A `kafka` table in JSON on the topic of its own name.
fn table(name: &str, columns: &str) -> String {
    table_with(name, columns, "")
}

fn table_with(name: &str, columns: &str, options: &str) -> String {
    format!(
        "CREATE TABLE {name} ({columns}) WITH ('connector' = 'kafka', 'topic' = '{name}', 'format' \
         = 'json'{options});\n"
    )
}

/// Passes the columns that the plan's one source decodes through its chain of filters and projections.
fn run(plan: &JobPlan, table: &RecordBatch) -> Result<RecordBatch, ExpressionError> {
    let mut batch = table.clone();
    for node in plan.nodes() {
        let columns = match &node.operator {
            Operator::Source(source) => source
                .columns
                .columns
                .iter()
                .map(|column| table.column_by_name(&column.name).unwrap().clone())
                .collect(),
            Operator::Calc(calc) => {
                if let Some(filter) = &calc.filter {
                    batch = filter_record_batch(&batch, filter.evaluate(&batch)?.as_boolean()).unwrap();
                }
                calc.projection.iter().map(|value| value.evaluate(&batch)).collect::<Result<_, _>>()?
            }
            Operator::Sink(_) => break,
            other => panic!("{other:?} needs the runtime"),
        };
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        batch = RecordBatch::try_new_with_options(node.output.to_arrow(), columns, &rows).unwrap();
    }
    Ok(batch)
}

/// The first column, which holds strings, with each value quoted.
fn texts(batch: &RecordBatch) -> Vec<String> {
    let column = batch.column(0).as_string::<i32>();
    (0..column.len())
        .map(|row| if column.is_null(row) { "NULL".into() } else { format!("'{}'", column.value(row)) })
        .collect()
}

/// The message that refuses a script, after checking that it points at the `^` in it.
#[track_caller]
fn refusal(marked: &str) -> String {
    let (before, after) = marked.split_once('^').unwrap();
    let error = compile(&format!("{before}{after}")).map(|_| ()).expect_err(marked);
    let last_line = before.rsplit('\n').next().unwrap();
    let position = (before.matches('\n').count() as u64 + 1, last_line.chars().count() as u64 + 1);
    assert_eq!((error.line, error.column), position, "{error}\nin {marked}");
    error.message
}

#[track_caller]
fn assert_refused(marked: &str, wanted: &str) {
    let message = refusal(marked);
    assert!(message.contains(wanted), "{message}\nlacks {wanted}\nfor {marked}");
}

fn source(plan: &JobPlan) -> &SourceSpec {
    plan.sources().next().unwrap().1
}

/// The kinds of a plan's operators, in order.
fn shape(plan: &JobPlan) -> String {
    let name = |operator: &Operator| format!("{operator:?}").split('(').next().unwrap().to_owned();
    plan.nodes().iter().map(|node| name(&node.operator)).collect::<Vec<_>>().join(" ")
}
