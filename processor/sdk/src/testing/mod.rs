//! Running a job in a test, without a broker.

mod state;

use std::collections::BTreeMap;
use std::time::Duration;

use self::state::StageState;
use crate::interface::{JobGraph, Reader, Reply, Routing, Row, StageKind, Store, Writer, entry, request};
use crate::{Decoder, Encoder, Job, Module, millis};

/// Runs a job on the calling thread, with one task for each step and one partition for each source.
///
/// Each record goes through the whole job, and moves the watermark, before the call that sent it returns. The clock
/// starts at 0 and moves only when told to. No source is ever idle, and sinks' partitioners are not called. What would
/// fail the job panics.
pub struct Driver {
    define: Box<dyn Fn() -> Module>,
    module: Module,
    graph: JobGraph,
    states: Vec<StageState>,
    watermarks: Vec<i64>,
    now_ms: i64,
    offsets: BTreeMap<String, i64>,
    written: BTreeMap<String, Vec<TestRecord>>,
    late_records: u64,
    bad_records: u64,
}

/// A record that a test sends, or that the job wrote.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TestRecord {
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Driver {
    /// Runs the job of the module that `define` builds.
    pub fn new(define: impl Fn() -> Module + 'static) -> Self {
        let module = define();
        let graph = module.manifest().job.clone().expect("the module has a job");
        let mut driver = Self {
            define: Box::new(define),
            module,
            states: graph.stages.iter().map(|_| StageState::default()).collect(),
            watermarks: vec![i64::MIN; graph.stages.len()],
            now_ms: 0,
            offsets: BTreeMap::new(),
            written: graph.sinks.iter().map(|sink| (sink.topic.clone(), Vec::new())).collect(),
            late_records: 0,
            bad_records: 0,
            graph,
        };
        driver.open();
        driver
    }

    /// Runs the job that `define` lays out.
    pub fn of(define: impl Fn(&Job) + 'static) -> Self {
        Self::new(move || Module::new().job(&define))
    }

    /// Sends a record with this value, no key, and the clock's time.
    pub fn send<T>(&mut self, topic: &str, format: impl Encoder<T>, value: &T) {
        let mut bytes = Vec::new();
        format.encode(value, &mut bytes);
        self.send_record(topic, &TestRecord { timestamp: self.now_ms, value: Some(bytes), ..TestRecord::default() });
    }

    pub fn send_record(&mut self, topic: &str, record: &TestRecord) {
        let offset = *self.offsets.entry(topic.into()).and_modify(|offset| *offset += 1).or_default();
        let headers: BTreeMap<_, _> = record.headers.iter().map(|(name, value)| (&**name, value.as_deref())).collect();
        let readers = self.sources(|topics| topics.iter().any(|read| read == topic));
        assert!(!readers.is_empty(), "the job does not read topic {topic}");
        for stage in readers {
            self.call(request::READ, stage, |request| {
                let request = request.bytes(topic.as_bytes()).u32(0).i64(offset).i64(record.timestamp);
                request
                    .optional(record.key.as_deref())
                    .optional(record.value.as_deref())
                    .headers(headers.clone().into_iter());
            });
        }
        self.settle();
    }

    /// Raises every source's watermark to `time`.
    pub fn advance_watermark(&mut self, time: i64) {
        for stage in self.sources(|_| true) {
            self.watermarks[stage] = self.watermarks[stage].max(time);
        }
        self.settle();
    }

    /// Ends the input, as the end of bounded sources does: every event-time timer and window fires.
    pub fn finish(&mut self) {
        self.advance_watermark(i64::MAX);
    }

    /// Moves processing time on, stopping at each timer on the way.
    pub fn advance_clock(&mut self, by: Duration) {
        let until = self.now_ms.saturating_add(millis(by));
        while self.now_ms < until {
            let timers = self.states.iter().filter_map(|state| state.first_timer(entry::PROCESSING_TIMER));
            self.now_ms = timers.map(|(time, ..)| time.saturating_add(1)).fold(until, i64::min);
            self.settle();
        }
    }

    /// Starts the job's functions anew, as a failure does. Only state and timers remain.
    pub fn restart(&mut self) {
        self.module = (self.define)();
        self.open();
    }

    /// The values that the job has written to `topic` since they were last taken.
    pub fn take<T>(&mut self, topic: &str, format: impl Decoder<T>) -> Vec<T> {
        let decode = |record: TestRecord| {
            let value = record.value.expect("each record has a value; use take_records for those that do not");
            format.decode(&value).unwrap_or_else(|cause| panic!("cannot decode a record of topic {topic}: {cause}"))
        };
        self.take_records(topic).into_iter().map(decode).collect()
    }

    pub fn take_records(&mut self, topic: &str) -> Vec<TestRecord> {
        std::mem::take(self.written.get_mut(topic).unwrap_or_else(|| panic!("no sink writes topic {topic}")))
    }

    /// How many values windows have dropped as late.
    pub fn late_records(&self) -> u64 {
        self.late_records
    }

    /// How many records could not be decoded, in a job with a dead-letter topic.
    pub fn bad_records(&self) -> u64 {
        self.bad_records
    }

    /// How many entries the job's state and timers take. It shows whether a job frees what it no longer needs.
    pub fn state_entries(&self) -> usize {
        self.states.iter().map(StageState::len).sum()
    }

    fn sources(&self, wanted: impl Fn(&[String]) -> bool) -> Vec<usize> {
        let is_wanted =
            |stage: &usize| matches!(&self.graph.stages[*stage].kind, StageKind::Source(of) if wanted(&of.topics));
        (0..self.states.len()).filter(is_wanted).collect()
    }

    fn open(&mut self) {
        for stage in 0..self.states.len() {
            self.call(request::OPEN, stage, |request| _ = request.u32(0).u32(1));
        }
    }

    /// Brings each stage up to its inputs' watermark and the clock. A stage follows its inputs, so one pass is enough.
    fn settle(&mut self) {
        for stage in 0..self.states.len() {
            let inputs = self.graph.stages[stage].inputs.iter().map(|input| self.watermarks[input.stage as usize]);
            let watermark = inputs.min().unwrap_or(self.watermarks[stage]);
            self.watermarks[stage] = watermark;
            let clocks = [(entry::EVENT_TIMER, watermark), (entry::PROCESSING_TIMER, self.now_ms - 1)];
            while let Some((_, key, name)) = clocks
                .iter()
                .find_map(|(kind, clock)| self.states[stage].first_timer(*kind).filter(|(time, ..)| time <= clock))
            {
                self.states[stage].key.clone_from(&key);
                self.states[stage].remove(&name);
                self.call(request::TIMER, stage, |request| _ = request.bytes(&key).bytes(&name));
            }
        }
    }

    fn call(&mut self, kind: u8, stage: usize, fields: impl FnOnce(Writer<'_>)) {
        let (mut request, mut reply) = (Vec::new(), Vec::new());
        fields(Writer(&mut request).stage(kind, stage as u32, self.now_ms, self.watermarks[stage]));
        self.module.answer(&request, &mut self.states[stage], &mut reply);
        let mut replies = Reader(&reply);
        while !replies.is_empty() {
            match replies.reply().expect("a stage's reply is well formed") {
                Reply::Row(row) => self.deliver(stage as u32, &row),
                Reply::Late { .. } => self.late_records += 1,
                Reply::Undecodable { .. } if self.graph.dead_letter_topic.is_some() => self.bad_records += 1,
                Reply::Undecodable { cause, .. } => panic!("cannot decode the record: {cause}"),
                Reply::Watermark(time) => self.watermarks[stage] = self.watermarks[stage].max(time.min(i64::MAX - 1)),
            }
        }
    }

    fn deliver(&mut self, from: u32, row: &Row<'_>) {
        let timestamp = row.timestamp.unwrap_or(self.now_ms);
        if let Some(sink) = self.graph.sinks.iter().find(|sink| (sink.stage, sink.port) == (from, row.port)) {
            let headers = row.headers.iter().map(|(name, value)| ((*name).into(), value.map(Vec::from))).collect();
            let record =
                TestRecord { timestamp, key: row.key.map(Vec::from), value: row.value.map(Vec::from), headers };
            return self.written.entry(sink.topic.clone()).or_default().push(record);
        }
        let consumer = self.graph.stages.iter().enumerate().find_map(|(stage, info)| {
            let input = info.inputs.iter().position(|input| (input.stage, input.port) == (from, row.port))?;
            Some((stage, input, matches!(info.kind, StageKind::Keyed) && info.inputs[input].routing == Routing::ByKey))
        });
        let (stage, input, is_keyed) = consumer.expect("each port has a consumer");
        let (key, value) = (row.key.unwrap_or_default(), row.value.unwrap_or_default());
        if is_keyed {
            key.clone_into(&mut self.states[stage].key);
            self.call(request::KEY_ROWS, stage, |request| _ = request.bytes(key).i64(timestamp).bytes(value));
        } else {
            self.call(request::ROWS, stage, |request| _ = request.u32(input as u32).i64(timestamp).bytes(value));
        }
    }
}
