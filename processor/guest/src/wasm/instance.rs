//! One running copy of a module, and the limits on it.

use skidway_plan::{GuestError, GuestState};
use skidway_sdk::interface::Malformed;
use wasmtime::{InstancePre, Memory, Module, ResourceLimiter, Store, Trap, TypedFunc, UpdateDeadline};

use super::imports::{self, Lent};
use super::{Limits, TICK};
use crate::code::{Code, Instance, malformed, quoted};
use crate::state::Checked;

/// A Rust module has one table, with an element for each function that is called through a pointer.
const MAX_TABLE_ELEMENTS: usize = 1 << 20;
const MIN_REQUEST_BYTES: usize = 4096;

pub(super) struct WasmCode {
    linked: InstancePre<Host>,
    limits: Limits,
}

/// What the host holds for one instance.
pub(super) struct Host {
    pub limits: Limits,
    pub memory: Option<Memory>,
    pub state: Lent,
    /// How much the batch has added to the state, at most.
    pub added_bytes: usize,
    ticks: u32,
}

struct WasmInstance {
    store: Store<Host>,
    memory: Memory,
    reserve: TypedFunc<u32, u32>,
    call: TypedFunc<u32, u64>,
    /// Where requests go in the module's memory, and how long they may be.
    buffer: (usize, usize),
}

impl WasmCode {
    pub fn link(module: &Module, limits: Limits) -> Result<Self, GuestError> {
        if let Some(import) = module.imports().find(|import| import.module() != imports::MODULE) {
            return Err(GuestError(format!(
                "it imports {}, and a module has no files, network or clock; \
                 build it for wasm32-unknown-unknown, without crates that need those",
                quoted(&format!("{}::{}", import.module(), import.name()))
            )));
        }
        let linked = imports::linker(module.engine()).and_then(|linker| linker.instantiate_pre(module));
        Ok(Self { linked: linked.map_err(misfit)?, limits })
    }
}

impl Code for WasmCode {
    fn instantiate(&self) -> Result<Box<dyn Instance>, GuestError> {
        let host = Host { limits: self.limits, memory: None, state: Lent::default(), added_bytes: 0, ticks: 0 };
        let mut store = Store::new(self.linked.module().engine(), host);
        store.limiter(|host| host);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| {
            let host = store.data_mut();
            host.ticks += 1;
            if TICK * (host.ticks - 1) < host.limits.batch_time {
                return Ok(UpdateDeadline::Continue(1));
            }
            let limit_ms = host.limits.batch_time.as_millis();
            Err(GuestError(format!("it ran for over {limit_ms} ms on one batch, which job.wasm.batch.max.ms limits"))
                .into())
        });
        let instance = self.linked.instantiate(&mut store).map_err(failure)?;
        let memory = instance.get_memory(&mut store, "memory");
        let memory = memory.ok_or_else(|| GuestError("it exports no memory".into()))?;
        store.data_mut().memory = Some(memory);
        let reserve = instance.get_typed_func(&mut store, "skidway_v1_reserve").map_err(misfit)?;
        let call = instance.get_typed_func(&mut store, "skidway_v1_call").map_err(misfit)?;
        Ok(Box::new(WasmInstance { store, memory, reserve, call, buffer: (0, 0) }))
    }
}

impl Instance for WasmInstance {
    fn begin_batch(&mut self) {
        let host = self.store.data_mut();
        (host.ticks, host.added_bytes) = (0, 0);
    }

    fn call(&mut self, request: &[u8], state: GuestState<'_>, reply: &mut Vec<u8>) -> Result<(), GuestError> {
        self.store.set_epoch_deadline(1);
        if request.len() > self.buffer.1 {
            let capacity = (request.len() + request.len() / 2).max(MIN_REQUEST_BYTES);
            let asked = u32::try_from(capacity).map_err(|_| GuestError("a batch is too large for a module".into()))?;
            self.buffer = (self.reserve.call(&mut self.store, asked).map_err(failure)? as usize, capacity);
        }
        self.memory.write(&mut self.store, self.buffer.0, request).map_err(|_| malformed(Malformed))?;

        let call = &self.call;
        let answer =
            imports::lend(&mut self.store, &mut Checked(state), |store| call.call(store, request.len() as u32));
        let answer = answer.map_err(failure)?;
        let bytes = imports::span(self.memory.data(&self.store), (answer >> 32) as u32, answer as u32);
        bytes.map_err(|_| malformed(Malformed))?.clone_into(reply);
        Ok(())
    }
}

impl ResourceLimiter for Host {
    fn memory_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        let limit = self.limits.memory_bytes;
        let cause = || format!("it needs over {limit} bytes of memory, which job.wasm.memory.max.bytes limits");
        if desired > limit { Err(GuestError(cause()).into()) } else { Ok(true) }
    }

    fn table_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(desired <= MAX_TABLE_ELEMENTS)
    }

    fn tables(&self) -> usize {
        1
    }

    fn memories(&self) -> usize {
        1
    }
}

fn failure(error: wasmtime::Error) -> GuestError {
    if let Some(own) = error.downcast_ref::<GuestError>() {
        return own.clone();
    }
    GuestError(match error.downcast_ref::<Trap>() {
        Some(trap @ Trap::MemoryOutOfBounds) => format!("{trap}, as when its stack overflows"),
        Some(trap) => trap.to_string(),
        None => quoted(&format!("{error:#}")),
    })
}

fn misfit(error: wasmtime::Error) -> GuestError {
    GuestError(format!("it does not follow the interface: {}", quoted(&format!("{error:#}"))))
}
