//! The module's side of the WebAssembly boundary.
#![allow(unsafe_code)]

use std::cell::RefCell;

use super::{Entry, Store};
use crate::Module;

/// Most entries fit this, and so take one call to read.
const USUAL_ENTRY_BYTES: usize = 120;

#[link(wasm_import_module = "skidway_v1")]
unsafe extern "C" {
    fn seek(name: *const u8, name_len: usize, shared: usize, buffer: *mut u8, capacity: usize) -> i64;
    fn put(name: *const u8, name_len: usize, value: *const u8, value_len: usize);
    fn push(prefix: *const u8, prefix_len: usize, value: *const u8, value_len: usize);
    fn delete(name: *const u8, name_len: usize);
    fn fail(message: *const u8, message_len: usize);
}

#[derive(Default)]
struct Instance {
    module: Option<Module>,
    request: Vec<u8>,
    reply: Vec<u8>,
}

thread_local! {
    static INSTANCE: RefCell<Instance> = RefCell::default();
}

/// Where the host may write requests of up to `len` bytes, until it asks again.
pub fn reserve(len: usize) -> *mut u8 {
    INSTANCE.with_borrow_mut(|instance| {
        instance.request.resize(len, 0);
        instance.request.as_mut_ptr()
    })
}

/// Answers the request that the host has written, with the reply's address above its length.
pub fn call(define: fn() -> Module, len: usize) -> u64 {
    INSTANCE.with_borrow_mut(|Instance { module, request, reply }| {
        let module = module.get_or_insert_with(|| {
            std::panic::set_hook(Box::new(|panic| {
                let (payload, place) = (panic.payload(), panic.location().map(ToString::to_string));
                let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
                let message = format!("panicked: {} ({})", text.unwrap_or("no message"), place.unwrap_or_default());
                // SAFETY: the host only reads these bytes.
                unsafe { fail(message.as_ptr(), message.len()) }
            }));
            define()
        });
        module.answer(&request[..len], &mut Host, reply);
        ((reply.as_ptr() as u64) << 32) | reply.len() as u64
    })
}

struct Host;

impl Store for Host {
    fn seek(&self, name: &[u8], shared: usize) -> Option<Entry> {
        let mut bytes = Vec::with_capacity(USUAL_ENTRY_BYTES);
        loop {
            // SAFETY: the host reads the name, and writes no more than the capacity.
            let found = unsafe { seek(name.as_ptr(), name.len(), shared, bytes.as_mut_ptr(), bytes.capacity()) };
            let lengths = u64::try_from(found).ok()?;
            let name_len = (lengths >> 32) as usize;
            let len = name_len + lengths as u32 as usize;
            if len <= bytes.capacity() {
                // SAFETY: the host writes the whole entry if it fits.
                unsafe { bytes.set_len(len) };
                return Some(Entry { bytes, name_len });
            }
            bytes.reserve_exact(len);
        }
    }

    fn put(&mut self, name: &[u8], value: &[u8]) {
        // SAFETY: the host only reads these bytes.
        unsafe { put(name.as_ptr(), name.len(), value.as_ptr(), value.len()) }
    }

    fn push(&mut self, prefix: &[u8], value: &[u8]) {
        // SAFETY: the host only reads these bytes.
        unsafe { push(prefix.as_ptr(), prefix.len(), value.as_ptr(), value.len()) }
    }

    fn remove(&mut self, name: &[u8]) {
        // SAFETY: the host only reads these bytes.
        unsafe { delete(name.as_ptr(), name.len()) }
    }
}
