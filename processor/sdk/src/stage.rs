//! The first step of a stage: it decodes what the host sends, and calls the job's function.

use crate::chain::{Emitter, Outputs};
use crate::data::decoded;
use crate::interface::{Malformed, Reader, entry, request};
use crate::{
    BroadcastContext, Context, KeyedContext, KeyedProcessFunction, ProcessFunction, TaskContext, Timer, state,
};

pub(crate) type OnBroadcast<F, Out> = fn(&mut F, &[u8], &mut BroadcastContext<'_, Out>);

/// One request to a stage.
pub(crate) struct Turn<'a> {
    pub fields: Reader<'a>,
    pub task: TaskContext<'a>,
    pub reply: &'a mut Vec<u8>,
}

impl Turn<'_> {
    fn each_row<Out>(
        mut self,
        outputs: &mut Outputs<Out>,
        mut process: impl FnMut(&[u8], Context<'_, Out>),
    ) -> Result<(), Malformed> {
        let mut row = 0;
        while !self.fields.is_empty() {
            let emitter = Emitter { reply: self.reply, row, timestamp: self.fields.i64()? };
            process(self.fields.bytes()?, Context { task: self.task.reborrow(), emitter, outputs });
            row += 1;
        }
        Ok(())
    }
}

/// A stage takes only the requests that fit its kind.
pub(crate) trait Stage: Send {
    fn open(&mut self, _task: &mut TaskContext<'_>) {}

    fn read(&mut self, _turn: Turn<'_>) -> Result<(), Malformed> {
        Err(Malformed)
    }

    fn rows(&mut self, _input: u32, _turn: Turn<'_>) -> Result<(), Malformed> {
        Err(Malformed)
    }

    fn key_rows(&mut self, _key: &[u8], _turn: Turn<'_>) -> Result<(), Malformed> {
        Err(Malformed)
    }

    fn timer(&mut self, _key: &[u8], _timer: Timer, _tag: &[u8], _turn: Turn<'_>) {}
}

pub(crate) fn answer(
    stage: &mut dyn Stage,
    kind: u8,
    fields: Reader<'_>,
    mut task: TaskContext<'_>,
    reply: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let mut turn = Turn { fields, task: task.reborrow(), reply };
    match kind {
        request::OPEN => stage.open(&mut turn.task),
        request::READ => stage.read(turn)?,
        request::ROWS => stage.rows(turn.fields.u32()?, turn)?,
        request::KEY_ROWS => stage.key_rows(turn.fields.bytes()?, turn)?,
        request::TIMER => match (turn.fields.bytes()?, Timer::named(turn.fields.bytes()?)) {
            (_, (_, marker @ [entry::SWEEP, ..])) => state::sweep(marker, &mut turn.task),
            (key, (timer, tag)) => stage.timer(key, timer, tag, turn),
        },
        _ => return Err(Malformed),
    }
    Ok(())
}

pub(crate) struct Plain<F: ProcessFunction> {
    pub function: F,
    pub outputs: Outputs<F::Out>,
    /// For the second input.
    pub on_broadcast: Option<OnBroadcast<F, F::Out>>,
}

impl<F: ProcessFunction> Stage for Plain<F> {
    fn open(&mut self, task: &mut TaskContext<'_>) {
        self.function.open(task);
    }

    fn rows(&mut self, input: u32, turn: Turn<'_>) -> Result<(), Malformed> {
        let on_broadcast = self.on_broadcast.filter(|_| input == 1);
        turn.each_row(&mut self.outputs, |bytes, mut cx| match on_broadcast {
            Some(on_broadcast) => on_broadcast(&mut self.function, bytes, &mut BroadcastContext(cx)),
            None => self.function.process(decoded(bytes, "a value"), &mut cx),
        })
    }
}

pub(crate) struct Keyed<F: KeyedProcessFunction> {
    pub function: F,
    pub outputs: Outputs<F::Out>,
    pub on_broadcast: Option<OnBroadcast<F, F::Out>>,
}

impl<F: KeyedProcessFunction> Stage for Keyed<F> {
    fn open(&mut self, task: &mut TaskContext<'_>) {
        self.function.open(task);
    }

    fn rows(&mut self, _input: u32, turn: Turn<'_>) -> Result<(), Malformed> {
        let on_broadcast = self.on_broadcast.ok_or(Malformed)?;
        turn.each_row(&mut self.outputs, |bytes, cx| on_broadcast(&mut self.function, bytes, &mut BroadcastContext(cx)))
    }

    fn key_rows(&mut self, key: &[u8], turn: Turn<'_>) -> Result<(), Malformed> {
        let key = &decoded(key, "a key");
        turn.each_row(&mut self.outputs, |bytes, mut cx| {
            let context = cx.reborrow();
            self.function.process(decoded(bytes, "a value"), &mut KeyedContext { context, key, timer_tag: &[] });
        })
    }

    fn timer(&mut self, key: &[u8], timer: Timer, timer_tag: &[u8], mut turn: Turn<'_>) {
        let emitter = Emitter { reply: turn.reply, row: 0, timestamp: timer.time() };
        let context = Context { task: turn.task.reborrow(), emitter, outputs: &mut self.outputs };
        self.function.on_timer(timer, &mut KeyedContext { context, key: &decoded(key, "a saved key"), timer_tag });
    }
}
