//! Every stateful operator against a naive model, on random input: undisturbed, through crashes at random epochs and
//! changes of parallelism, and through the same under a memory budget that holds a few keys or none.

mod aggregates;
mod clock_models;
mod clocks;
mod collections;
mod joins;
mod ranks;
mod spilling;
mod stores;
mod unnest;
mod windows;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};
use skidway_plan::{
    AggregateCall, AggregateFunction, Column, Edge, Format, JobPlan, JsonOptions, Operator, SourceField, SourceSpec,
    SqlType, WatermarkEmit,
};
use skidway_processor::Outcome;

use crate::disks::Disks;
use crate::memory_log::{Crash, MemoryLog, State, sorted};
use crate::plans::{Pipeline, VALUE, function, source, with_watermark};
use crate::running::{self, run};

const SEEDS: u64 = 16;
/// One seed is run under each.
const BUDGETS: [usize; 4] = [0, 1500, 4000, 12_000];
const ID: usize = 3;
/// How far the watermark is behind.
const DELAY_MS: i64 = 60;

/// The columns `k`, `v`, `t` and `id`.
#[derive(Clone, Copy, Debug)]
struct Event {
    key: Option<u8>,
    value: Option<i64>,
    time: i64,
    id: i64,
}

impl Event {
    fn row(&self) -> Vec<Value> {
        vec![key(self.key), json!(self.value), timestamp(self.time), json!(self.id)]
    }
}

fn key(key: Option<u8>) -> Value {
    json!(key.map(|key| key.to_string()))
}

fn timestamp(millis: i64) -> Value {
    json!(jiff::Timestamp::from_millisecond(millis).unwrap().strftime("%F %T%.f").to_string())
}

/// Events with unique ids, up to this much out of order, on times that often coincide.
fn events(random: &mut Rng, disorder_ms: i64) -> Vec<Event> {
    let event = |id: i64| Event {
        key: Some(random.u8(..5)).filter(|key| *key > 0),
        value: Some(random.i64(-1..9)).filter(|value| *value >= 0),
        time: id * 10 - 600 - random.i64(0..disorder_ms) / 5 * 5,
        id,
    };
    (0..120).map(event).collect()
}

/// Events none of which is late.
fn timely(random: &mut Rng) -> Vec<Event> {
    events(random, DELAY_MS)
}

/// Upserts by id, of which those without a value are deletes, and the table that they leave.
fn upserts(random: &mut Rng) -> (Vec<Event>, Vec<Event>) {
    let changes: Vec<_> = timely(random).into_iter().map(|event| Event { id: random.i64(0..25), ..event }).collect();
    let table: BTreeMap<_, _> = changes.iter().map(|event| (event.id, *event)).collect();
    (changes, table.into_values().filter(|event| event.value.is_some()).collect())
}

fn by_key(events: &[Event]) -> BTreeMap<Option<u8>, Vec<Event>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    events.iter().for_each(|event| groups.entry(event.key).or_default().push(*event));
    groups
}

fn event_source(topic: &str, emit: WatermarkEmit) -> SourceSpec {
    let mut source = SourceSpec { topics: vec![topic.into()], ..with_watermark(source(), DELAY_MS, emit) };
    source.fields.push(SourceField::Value("id".into()));
    source.columns.columns.push(Column::new("id", SqlType::Int));
    source
}

impl Pipeline {
    fn of_events() -> Self {
        Self::from(event_source("in", WatermarkEmit::OnEvent))
    }

    fn keyed(self, operator: Operator, keys: &[usize]) -> Self {
        let edge = Edge::key_hash(self.last, keys.into());
        self.then(operator, vec![edge])
    }

    /// Makes [`upserts`] an updating stream.
    fn normalized(self) -> Self {
        let has_value =
            function(|batch| Ok(std::sync::Arc::new(arrow::compute::is_not_null(batch.column(VALUE)).unwrap())));
        self.keyed(Operator::Normalize, &[ID]).filter(has_value)
    }

    /// Writes every column, named by its position, and each change as it is.
    fn changes(self) -> JobPlan {
        let names: Vec<_> = (0..self.output().columns.len()).map(|column| format!("{column:02}")).collect();
        let fields: Vec<_> = names.iter().map(String::as_str).zip(0..).collect();
        self.sink(&fields, |sink| {
            sink.value.format = Format::DebeziumJson { json: JsonOptions::default(), schema_include: false }
        })
    }
}

/// `COUNT(*)`, and the count, distinct count, sum, distinct sum, least and greatest of the column `v`.
fn calls() -> Vec<AggregateCall> {
    use AggregateFunction::{Count, Max, Min, Sum};
    let of_value = [(Count, false), (Count, true), (Sum, false), (Sum, true), (Min, false), (Max, false)];
    let call = |(function, distinct), argument| AggregateCall { function, argument, distinct, filter: None };
    [call((Count, false), None)].into_iter().chain(of_value.map(|each| call(each, Some(VALUE)))).collect()
}

fn results(events: &[Event]) -> Vec<Value> {
    let values: Vec<_> = events.iter().filter_map(|event| event.value).collect();
    let distinct = Vec::from_iter(BTreeSet::from_iter(values.clone()));
    let sum = |values: &[i64]| json!(values.iter().copied().reduce(|a, b| a + b));
    let counts = [events.len(), values.len(), distinct.len()].map(|count| json!(count));
    [&counts[..], &[sum(&values), sum(&distinct), json!(distinct.first()), json!(distinct.last())]].concat()
}

/// The rows that the committed changes in `out` leave, and whether any was retracted.
fn table(state: &State) -> (Vec<Value>, bool) {
    let row = |object: &Value| object.as_object().map(|fields| Value::from_iter(fields.values().cloned()));
    let changes = state.rows("out");
    let mut rows: Vec<_> = changes.iter().filter_map(|change| row(&change["after"])).collect();
    let added = rows.len();
    for retracted in changes.iter().filter_map(|change| row(&change["before"])) {
        let place = rows.iter().position(|row| *row == retracted);
        rows.swap_remove(place.unwrap_or_else(|| panic!("{retracted} was retracted but never added")));
    }
    let retracts = rows.len() < added;
    (sorted(rows), retracts)
}

/// How many entries of keyed state, which is of kind 3, a compacted changelog would hold.
fn live_entries(state: &State) -> usize {
    let entries: BTreeMap<_, _> =
        state.committed("changelog").into_iter().map(|seen| (seen.key.unwrap(), seen.value)).collect();
    entries.iter().filter(|(key, value)| key[1] == 3 && value.is_some()).count()
}

struct Case {
    /// The topics `in` and `other`.
    inputs: [Vec<Event>; 2],
    /// Which of two partitions an event goes to. Events whose order matters must share one.
    partition: fn(&Event) -> i64,
    plan: JobPlan,
    expected: Vec<Vec<Value>>,
    late_records: u64,
    inserts_only: bool,
    /// Whether the end of the input frees all state.
    leaves_no_state: bool,
}

impl Case {
    fn new(input: Vec<Event>, pipeline: Pipeline, expected: Vec<Vec<Value>>) -> Self {
        Self {
            inputs: [input, Vec::new()],
            partition: |event| event.key.unwrap_or(0).into(),
            plan: pipeline.changes(),
            expected,
            late_records: 0,
            inserts_only: true,
            leaves_no_state: true,
        }
    }

    fn updating(self) -> Self {
        Self { inserts_only: false, leaves_no_state: false, ..self }
    }

    fn load(&self) -> MemoryLog {
        // Even an empty partition would make it a matter of chance which rows are late.
        let partitions = if self.inputs[0].iter().any(|event| (self.partition)(event) % 2 == 1) { 2 } else { 1 };
        let log = running::log(partitions);
        log.with(|state| {
            state.create("other", partitions);
            state.create("dead", 1);
            for (topic, events) in ["in", "other"].into_iter().zip(&self.inputs) {
                for index in 0..i64::from(partitions) {
                    let events = events.iter().filter(|event| (self.partition)(event) % i64::from(partitions) == index);
                    let records: Vec<_> =
                        events.map(|e| json!({ "k": e.key, "v": e.value, "t": e.time, "id": e.id })).collect();
                    records.chunks(3).for_each(|batch| state.partition(topic, index as i32).produce(batch));
                }
            }
        });
        log
    }
}

fn check(make: impl Fn(&mut Rng) -> Case) {
    let mut rows_seen = 0;
    let unlimited = (0..SEEDS).flat_map(|seed| [(seed, false, None), (seed, true, None)]);
    for (seed, disturbed, budget) in
        unlimited.chain((0..).zip(BUDGETS).map(|(seed, budget)| (seed, true, Some(budget))))
    {
        let mut random = Rng::with_seed(seed);
        let mut case = make(&mut random);
        let keeps_late_rows = seed % 4 == 3;
        case.plan.settings.dead_letter_topic = keeps_late_rows.then(|| "dead".into());
        let (log, run_name) = (case.load(), format!("seed {seed}, disturbed: {disturbed}, budget: {budget:?}"));
        let disks = budget.map(|budget| Disks::new(&log, budget));
        let run = |log, plan, parallelism| match &disks {
            Some(disks) => disks.run(plan, parallelism),
            None => run(log, plan, parallelism),
        };
        if disturbed {
            let crashes = [Crash::WhileAppending, Crash::AfterPrepare, Crash::AfterMarkers];
            log.with(|state| state.crashes.extend((0..30).map(|_| crashes.get(random.usize(..9)).copied())));
            // The input fills more epochs than these runs wait for.
            for commits in [random.usize(2..4), random.usize(4..6)] {
                let running = run(&log, case.plan.clone(), random.u16(1..=4));
                log.wait_until(|state| state.commits >= commits);
                running.control.abandon();
                let outcome = running.outcome();
                assert!(matches!(outcome, Outcome::Abandoned | Outcome::Finished), "{run_name}: {outcome:?}");
            }
        }
        let counters = run(&log, case.plan.clone(), random.u16(1..=4)).finish();

        let ((rows, retracts), entries) = log.with(|state| (table(state), live_entries(state)));
        let expected = sorted(case.expected.into_iter().map(Value::from).collect());
        let difference =
            (0..=rows.len()).map(|at| (rows.get(at), expected.get(at))).find(|(got, wanted)| got != wanted);
        assert_eq!(difference, None, "{run_name}");
        assert_eq!(counters.late_records, case.late_records, "{run_name}");
        let letters = log.with(|state| state.committed("dead"));
        let records = BTreeSet::from_iter(letters.iter().map(|letter| &letter.value));
        let late = if keeps_late_rows { case.late_records as usize } else { 0 };
        assert_eq!((letters.len(), records.len()), (late, late), "{run_name}: dead letters");
        assert!(!(case.inserts_only && retracts), "{run_name}: a row was retracted");
        assert!(!case.leaves_no_state || entries == 0, "{run_name}: {entries} entries are left");
        rows_seen += rows.len();
    }
    assert!(rows_seen > 0);
}
