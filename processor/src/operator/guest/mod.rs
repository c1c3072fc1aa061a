//! Stages of users' code. The code keeps nothing itself: its state is entries here, and commits with the epoch.

mod keyed;
mod task_state;

use arrow::array::UInt32Array;
use arrow::compute::take;
use skidway_plan::guest_column::{OFFSET, PARTITION, TOPIC};
use skidway_plan::{
    Call, Emitted, Entries, Event, GuestError, GuestRole, GuestSpec, GuestState, Node, Reply, RowKind, StageTask,
};

use self::keyed::KeyedStage;
use self::task_state::TaskState;
use super::keyed::RowBuilder;
use super::{Need, Operator, Output, TaskContext};
use crate::column::{ColumnView, Value};
use crate::dead_letter::{DeadLetter, Reason};
use crate::rows::{Rows, Watermark};
use crate::state::Restored;
use crate::{Failure, key};

pub(super) fn build(
    node: &Node,
    spec: &GuestSpec,
    task: TaskContext<'_>,
    restored: &mut Restored,
) -> Result<Box<dyn Operator>, Failure> {
    let code = spec.stage.start().map_err(|error| failure(spec, &error))?;
    let state = spec.is_stateful().then(|| TaskState::restore(node.id, task, restored)).transpose()?;
    let runner = Runner {
        spec: spec.clone(),
        code,
        state,
        unopened: Some(Event::Open { task: task.index, tasks: task.parallelism }),
        row: RowBuilder::new(&node.output),
        watermark: Watermark::START,
        reported: None,
    };
    Ok(match spec.role {
        GuestRole::Keyed => Box::new(KeyedStage::new(runner, node, task, restored)?),
        _ => Box::new(runner),
    })
}

fn failure(spec: &GuestSpec, error: &GuestError) -> Failure {
    Failure::Fatal(format!("{}: {error}", spec.name))
}

/// One task's copy of a stage, with the state that has no key.
struct Runner {
    spec: GuestSpec,
    code: Box<dyn StageTask>,
    state: Option<TaskState>,
    unopened: Option<Event<'static>>,
    row: RowBuilder,
    watermark: Watermark,
    reported: Option<Watermark>,
}

impl Runner {
    fn call(&mut self, call: Call<'_>, key: Option<&mut dyn Entries>) -> Result<(), Failure> {
        let state = GuestState {
            key: key.map(|entries| entries as _),
            task: self.state.as_mut().map(|state| &mut state.entries as _),
        };
        self.code.call(call, state).map_err(|error| failure(&self.spec, &error))
    }

    /// Passes on the rows built so far, which were made from those of `input` at `sources`.
    fn flush(row: &mut RowBuilder, input: &Rows, sources: &mut Vec<u32>, out: &mut Output<'_>) -> Result<(), Failure> {
        let Some(mut rows) = row.finish()? else { return Ok(()) };
        if let Some(origins) = &input.origins {
            rows.origins = Some(take(origins, &UInt32Array::from(std::mem::take(sources)), None)?);
        }
        out.rows(rows)
    }
}

impl Operator for Runner {
    fn state_bytes(&self) -> usize {
        self.state.as_ref().map_or(0, |state| state.entries.size())
    }

    fn process(&mut self, input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        let event = match self.spec.role {
            GuestRole::Decode => Event::Read(&rows.batch),
            _ => Event::Rows { input, batch: &rows.batch },
        };
        self.code.begin_batch();
        self.call(Call { now_ms: out.effects.now_ms, watermark: self.watermark.0, event }, None)?;

        let mut sources = Vec::new();
        while let Some(reply) = self.code.next_reply().map_err(|error| failure(&self.spec, &error))? {
            match reply {
                Reply::Row(emitted) => {
                    sources.extend(rows.origins.is_some().then_some(emitted.row as u32));
                    write(&emitted, self.spec.writes_headers, &mut self.row);
                    if self.row.end_row(RowKind::Insert)? {
                        Self::flush(&mut self.row, &rows, &mut sources, out)?;
                    }
                }
                Reply::Late { row } => out.effects.drop_late(&rows, row),
                Reply::Undecodable { row, cause } => reject(&rows, row, cause, out)?,
                Reply::Watermark(watermark) => self.reported = Some(Watermark(watermark)),
            }
        }
        Self::flush(&mut self.row, &rows, &mut sources, out)
    }

    fn advance(&mut self, watermark: Watermark, out: &mut Output<'_>) -> Result<(), Failure> {
        self.watermark = watermark;
        out.watermark(watermark)
    }

    fn take_reported_watermark(&mut self) -> Option<Watermark> {
        self.reported.take()
    }

    fn open_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        let Some(event) = self.unopened.take() else { return Ok(()) };
        self.code.begin_batch();
        self.call(Call { now_ms: out.effects.now_ms, watermark: self.watermark.0, event }, None)
    }

    fn close_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.state.as_mut().map_or(Ok(()), |state| state.save(&mut out.effects.changes))
    }
}

fn write(emitted: &Emitted<'_>, with_headers: bool, row: &mut RowBuilder) {
    row.value(emitted.key.map_or(Value::Null, Value::Bytes))
        .value(emitted.value.map_or(Value::Null, Value::Bytes))
        .value(emitted.timestamp.map_or(Value::Null, Value::Int))
        .value(Value::Int(emitted.port.into()));
    row.add_bytes(emitted.key.map_or(0, <[u8]>::len) + emitted.value.map_or(0, <[u8]>::len));
    if with_headers {
        let mut map = Vec::new();
        for (name, value) in &emitted.headers {
            key::encode(Value::Bytes(name.as_bytes()), &mut map);
            key::encode(value.map_or(Value::Null, Value::Bytes), &mut map);
        }
        row.value(Value::Bytes(&map));
        row.add_bytes(map.len());
    }
}

/// A source's rows have their origins exactly if the job has a dead-letter topic.
#[cold]
fn reject(rows: &Rows, row: usize, cause: &str, out: &mut Output<'_>) -> Result<(), Failure> {
    let Some(origins) = &rows.origins else {
        let columns = [TOPIC, PARTITION, OFFSET].map(|column| ColumnView::new(rows.batch.column(column)));
        let [Value::Bytes(topic), Value::Int(partition), Value::Int(offset)] = columns.each_ref().map(|c| c.get(row))
        else {
            unreachable!("only a source's records are undecodable")
        };
        return Err(Failure::Fatal(format!(
            "cannot decode the record at topic {}, partition {partition}, offset {offset}: {cause}",
            String::from_utf8_lossy(topic)
        )));
    };
    let letter = DeadLetter { reason: Reason::Undecodable(cause.into()), ..DeadLetter::late(origins, row) };
    out.effects.post(letter);
    out.effects.counters.bad_records += 1;
    out.effects.raise(Need::Output);
    Ok(())
}
