//! A stage of a module's job: the runtime's calls as requests, and the module's replies checked against them.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{Int32Type, Int64Type, TimestampMillisecondType};
use skidway_plan::guest_column::{KEY, OFFSET, PARTITION, READ_HEADERS, TIMESTAMP, TOPIC, VALUE};
use skidway_plan::{Call, Emitted, Event, GuestError, GuestState, Reply, Stage, StageTask};
use skidway_sdk::interface::{self, Malformed, Reader, Writer, request};

use crate::code::{Code, Instance, malformed, quoted};

#[derive(Clone, Debug)]
pub(crate) struct ModuleStage {
    pub code: Arc<dyn Code>,
    pub index: u32,
    pub ports: u32,
}

impl Stage for ModuleStage {
    fn start(&self) -> Result<Box<dyn StageTask>, GuestError> {
        let (request, reply, cause) = Default::default();
        let (stage, instance) = (self.clone(), self.code.instantiate()?);
        Ok(Box::new(Running { stage, instance, request, reply, cause, replied: 0, rows: None, is_read: false }))
    }
}

struct Running {
    stage: ModuleStage,
    instance: Box<dyn Instance>,
    request: Vec<u8>,
    reply: Vec<u8>,
    /// How much of the reply has been passed on.
    replied: usize,
    /// How many rows the call had, if it was one with rows.
    rows: Option<usize>,
    is_read: bool,
    cause: String,
}

impl StageTask for Running {
    fn begin_batch(&mut self) {
        self.instance.begin_batch();
    }

    fn call(&mut self, Call { now_ms, watermark, event }: Call<'_>, state: GuestState<'_>) -> Result<(), GuestError> {
        self.request.clear();
        let writer = Writer(&mut self.request);
        let begin = |kind| writer.stage(kind, self.stage.index, now_ms, watermark);
        self.is_read = matches!(event, Event::Read(_));
        self.rows = match event {
            Event::Open { task, tasks } => {
                begin(request::OPEN).u32(task as u32).u32(tasks as u32);
                None
            }
            Event::Read(batch) => Some(write_records(begin(request::READ), batch)),
            Event::Rows { input, batch } => {
                Some(write_rows(begin(request::ROWS).u32(input as u32), batch, 0..batch.num_rows()))
            }
            Event::KeyRows { batch, rows, key } => {
                Some(write_rows(begin(request::KEY_ROWS).bytes(key), batch, rows.iter().copied()))
            }
            Event::Timer { key, name } => {
                begin(request::TIMER).bytes(key).bytes(name);
                None
            }
        };
        self.replied = 0;
        self.instance.call(&self.request, state, &mut self.reply)
    }

    fn next_reply(&mut self) -> Result<Option<Reply<'_>>, GuestError> {
        let mut rest = Reader(&self.reply[self.replied..]);
        if rest.is_empty() {
            return Ok(None);
        }
        let reply = rest.reply().map_err(malformed)?;
        self.replied = self.reply.len() - rest.0.len();
        let has = |row: u32| self.rows.is_some_and(|rows| (row as usize) < rows);
        Ok(Some(match reply {
            interface::Reply::Row(interface::Row { port, row, timestamp, key, value, headers })
                if port < self.stage.ports && (self.rows.is_none() || has(row)) =>
            {
                Reply::Row(Emitted { port: port.cast_signed(), row: row as usize, timestamp, key, value, headers })
            }
            interface::Reply::Late { row } if has(row) => Reply::Late { row: row as usize },
            interface::Reply::Undecodable { row, cause } if self.is_read && has(row) => {
                self.cause = quoted(cause);
                Reply::Undecodable { row: row as usize, cause: &self.cause }
            }
            interface::Reply::Watermark(watermark) if self.is_read => Reply::Watermark(watermark),
            _ => return Err(malformed(Malformed)),
        }))
    }
}

fn optional(column: &BinaryArray, row: usize) -> Option<&[u8]> {
    column.is_valid(row).then(|| column.value(row))
}

/// Returns how many there were.
fn write_rows(request: Writer<'_>, batch: &RecordBatch, rows: impl ExactSizeIterator<Item = usize>) -> usize {
    let (count, values) = (rows.len(), batch.column(VALUE).as_binary::<i32>());
    let timestamps = batch.column(TIMESTAMP).as_primitive::<TimestampMillisecondType>();
    rows.fold(request, |request, row| request.i64(timestamps.value(row)).bytes(values.value(row)));
    count
}

fn write_records(request: Writer<'_>, batch: &RecordBatch) -> usize {
    let [keys, values] = [KEY, VALUE].map(|column| batch.column(column).as_binary::<i32>());
    let timestamps = batch.column(TIMESTAMP).as_primitive::<TimestampMillisecondType>();
    let offsets = batch.column(OFFSET).as_primitive::<Int64Type>();
    let headers = batch.columns().get(READ_HEADERS).map(|column| {
        let (lists, entries) = (column.as_list::<i32>(), column.as_list::<i32>().values().as_struct());
        (lists.value_offsets(), entries.column(0).as_string::<i32>(), entries.column(1).as_binary::<i32>())
    });

    let topic = batch.column(TOPIC).as_string::<i32>().value(0);
    let partition = batch.column(PARTITION).as_primitive::<Int32Type>().value(0);
    (0..batch.num_rows()).fold(request.bytes(topic.as_bytes()).u32(partition.cast_unsigned()), |request, row| {
        let request = request.i64(offsets.value(row)).i64(timestamps.value(row));
        let request = request.optional(optional(keys, row)).optional(optional(values, row));
        let Some((ends, names, values)) = headers else { return request.u32(0) };
        request.headers((ends[row] as usize..ends[row + 1] as usize).map(|at| (names.value(at), optional(values, at))))
    });
    batch.num_rows()
}
