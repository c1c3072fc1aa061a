//! The aggregates that follow the order of arrival, or that give a collection.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use serde_json::{Value, json};
use skidway_plan::AggregateFunction::{Collect, FirstValue, Gather, LastValue};
use skidway_plan::{
    AggregateCall, CalcSpec, Column, ColumnRef, ExpressionRef, Frame, Operator, OverCall, OverSpec, SqlType, Time,
    Window,
};

use super::windows::{aggregate, labels, windows_of};
use super::{Case, Event, by_key, check, key, timely};
use crate::plans::{KEY, Pipeline, TIME, VALUE, function};

/// The events' columns, and then `v` as an array of one element.
fn with_arrays() -> Pipeline {
    let pipeline = Pipeline::of_events();
    let mut output = pipeline.output().clone();
    let array = SqlType::Array(Box::new(output.columns[VALUE].sql_type.clone()));
    let DataType::List(element) = array.to_arrow() else { unreachable!() };
    let wrapped = function(move |batch| {
        let ends = OffsetBuffer::from_lengths(vec![1; batch.column(VALUE).len()]);
        Ok(Arc::new(ListArray::new(element.clone(), ends, batch.column(VALUE).clone(), None)))
    });
    let projection = (0..4).map(|column| Arc::new(ColumnRef(column)) as ExpressionRef).chain([wrapped]).collect();
    output.columns.push(Column::new("array", array));
    pipeline.forward(Operator::Calc(CalcSpec { filter: None, projection, output }))
}

fn call(function: skidway_plan::AggregateFunction, argument: usize, distinct: bool) -> AggregateCall {
    AggregateCall { function, argument: Some(argument), distinct, filter: None }
}

fn calls() -> Vec<AggregateCall> {
    vec![
        call(FirstValue, VALUE, false),
        call(LastValue, VALUE, false),
        call(Gather, 4, false),
        call(Collect, KEY, false),
    ]
}

fn results(events: &[Event]) -> Vec<Value> {
    let values: Vec<_> = events.iter().map(|event| event.value).collect();
    let counted = BTreeMap::from_iter(events[0].key.map(|key| (key.to_string(), events.len())));
    vec![json!(values.iter().flatten().next()), json!(values.iter().flatten().last()), json!(values), json!(counted)]
}

#[test]
fn rows_leave_a_frame_in_the_order_in_which_they_came() {
    check(|random| {
        let (input, preceding, mut expected) = (timely(random), random.usize(..6), Vec::new());
        for mut events in by_key(&input).into_values() {
            events.sort_by_key(|event| event.time);
            for (place, event) in events.iter().enumerate() {
                let frame = &events[place.saturating_sub(preceding)..=place];
                expected.push([event.row(), vec![json!([event.value])], results(frame)].concat());
            }
        }
        let (frame, calls) = (Frame::Rows(Some(preceding as u64)), calls().into_iter().map(OverCall::Aggregate));
        let over = OverSpec { keys: vec![KEY], time: Time::Event(TIME), frame, calls: calls.collect() };
        Case { leaves_no_state: false, ..Case::new(input, with_arrays().keyed(Operator::Over(over), &[KEY]), expected) }
    });
}

#[test]
fn a_window_gathers_in_order_through_partial_results_and_restores() {
    check(|random| {
        let (input, window) = (timely(random), Window::Tumble { size_ms: random.i64(5..60) * 5, offset_ms: 0 });
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        input.iter().for_each(|e| groups.entry((e.key, windows_of(window, e.time)[0])).or_default().push(*e));
        let rows = groups.into_iter().map(|((group, window), events)| {
            let mut distinct = Vec::new();
            for event in &events {
                distinct.extend(Some(event.value).filter(|value| !distinct.contains(value)));
            }
            [vec![key(group)], labels(window), results(&events), vec![json!(distinct)]].concat()
        });
        let Operator::WindowAggregate(mut spec) = aggregate(window, Time::Event(TIME), 0) else { unreachable!() };
        spec.aggregates = [calls(), vec![call(Gather, 4, true)]].concat();
        Case::new(input, with_arrays().keyed(Operator::WindowAggregate(spec), &[KEY]), rows.collect())
    });
}
