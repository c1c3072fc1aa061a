//! All that a module can ask of its host: four calls on its state, and one to say why it fails.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use skidway_plan::GuestError;
use wasmtime::{Caller, Engine, Linker, Result, Store};

use super::instance::Host;
use crate::code::quoted;
use crate::state::Checked;

pub(super) const MODULE: &str = "skidway_v1";
/// What the host spends on an entry, beside its name and value.
const ENTRY_OVERHEAD_BYTES: usize = 64;

/// The state of the call in progress. A store's data cannot borrow, so its lifetime is erased.
#[derive(Default)]
pub(super) struct Lent(Option<NonNull<Checked<'static>>>);

// SAFETY: it points to something only within `lend`, which holds the store on one thread.
unsafe impl Send for Lent {}

/// Lets the imports use `state` while `call` runs.
pub(super) fn lend<T>(store: &mut Store<Host>, state: &mut Checked<'_>, call: impl FnOnce(&mut Store<Host>) -> T) -> T {
    struct Loan<'a>(&'a mut Store<Host>);

    impl Drop for Loan<'_> {
        fn drop(&mut self) {
            self.0.data_mut().state.0 = None;
        }
    }

    store.data_mut().state.0 = Some(NonNull::from(state).cast());
    let loan = Loan(store);
    call(loan.0)
}

pub(super) fn span(memory: &[u8], start: u32, len: u32) -> Result<&[u8], GuestError> {
    memory.get(start as usize..).and_then(|rest| rest.get(..len as usize)).ok_or_else(outside)
}

fn outside() -> GuestError {
    GuestError("the module gave an address outside its memory".into())
}

/// Runs `work` on the module's memory, its state, and what counts that state's growth.
fn with_state<T>(
    caller: &mut Caller<'_, Host>,
    work: impl FnOnce(&mut [u8], &mut Checked<'_>, &mut Host) -> Result<T, GuestError>,
) -> Result<T> {
    let (Some(memory), Some(mut state)) = (caller.data().memory, caller.data().state.0) else {
        return Err(GuestError("the module used state outside a call".into()).into());
    };
    let (memory, host) = memory.data_and_store_mut(caller);
    // SAFETY: `lend` is further up this stack and has the only borrow of the state. No import calls the module, so
    // this is the only use of it, and `work` accepts any lifetime, so it can neither keep nor replace what it holds.
    Ok(work(memory, unsafe { state.as_mut() }, host)?)
}

impl Host {
    /// A loop that writes state would otherwise fill the node's memory long before it ran out of time.
    fn charge(&mut self, bytes: usize) -> Result<(), GuestError> {
        self.added_bytes += bytes;
        let limit = self.limits.memory_bytes;
        let cause =
            || format!("it added over {limit} bytes of state in one batch, which job.wasm.memory.max.bytes limits");
        if self.added_bytes > limit { Err(GuestError(cause())) } else { Ok(()) }
    }
}

fn seek(mut caller: Caller<'_, Host>, name: u32, len: u32, shared: u32, buffer: u32, capacity: u32) -> Result<i64> {
    with_state(&mut caller, |memory, state, _| {
        let Some((name, value)) = state.seek(span(memory, name, len)?, shared as usize)? else { return Ok(-1) };
        if name.len() + value.len() <= capacity as usize {
            let target = memory.get_mut(buffer as usize..).and_then(|rest| rest.get_mut(..name.len() + value.len()));
            let (first, second) = target.ok_or_else(outside)?.split_at_mut(name.len());
            first.copy_from_slice(name);
            second.copy_from_slice(value);
        }
        Ok(((name.len() as i64) << 32) | value.len() as i64)
    })
}

fn put(mut caller: Caller<'_, Host>, name: u32, name_len: u32, value: u32, value_len: u32) -> Result<()> {
    with_state(&mut caller, |memory, state, host| {
        let (name, value) = (span(memory, name, name_len)?, span(memory, value, value_len)?);
        // Only a batch that comes near its limit pays for finding what it replaces.
        let is_near = host.added_bytes > host.limits.memory_bytes / 8;
        let old = if is_near { state.seek(name, name.len())?.filter(|(found, _)| *found == name) } else { None };
        host.charge(old.map_or(name.len() + value.len() + ENTRY_OVERHEAD_BYTES, |(_, old)| {
            value.len().saturating_sub(old.len())
        }))?;
        state.put(name, value)
    })
}

fn push(mut caller: Caller<'_, Host>, prefix: u32, prefix_len: u32, value: u32, value_len: u32) -> Result<()> {
    with_state(&mut caller, |memory, state, host| {
        let (prefix, value) = (span(memory, prefix, prefix_len)?, span(memory, value, value_len)?);
        host.charge(prefix.len() + value.len() + ENTRY_OVERHEAD_BYTES)?;
        state.push(prefix, value)
    })
}

fn delete(mut caller: Caller<'_, Host>, name: u32, len: u32) -> Result<()> {
    with_state(&mut caller, |memory, state, host| {
        let name = span(memory, name, len)?;
        if host.added_bytes > host.limits.memory_bytes / 8
            && let Some((_, old)) = state.seek(name, name.len())?.filter(|(found, _)| *found == name)
        {
            host.added_bytes = host.added_bytes.saturating_sub(name.len() + old.len() + ENTRY_OVERHEAD_BYTES);
        }
        state.remove(name)
    })
}

fn fail(caller: Caller<'_, Host>, message: u32, len: u32) -> Result<()> {
    let memory = caller.data().memory.ok_or_else(outside)?;
    let message = span(memory.data(&caller), message, len.min(u16::MAX.into()))?;
    Err(GuestError(quoted(&String::from_utf8_lossy(message))).into())
}

pub(super) fn linker(engine: &Engine) -> Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    linker.func_wrap(MODULE, "seek", seek)?.func_wrap(MODULE, "put", put)?.func_wrap(MODULE, "push", push)?;
    linker.func_wrap(MODULE, "delete", delete)?.func_wrap(MODULE, "fail", fail)?;
    Ok(linker)
}
