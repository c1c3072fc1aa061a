//! Modules that are compiled into the node's own binary. They are trusted, and have no limits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use skidway_plan::{GuestError, GuestState};
use skidway_sdk::Module;
use skidway_sdk::interface::{Entry, Store};

use crate::code::{Code, Instance, quoted};
use crate::state::Checked;

/// Builds a module, once for each task.
#[derive(Clone)]
pub struct NativeModule(Arc<dyn Fn() -> Module + Send + Sync>);

impl NativeModule {
    pub fn new(define: impl Fn() -> Module + Send + Sync + 'static) -> Self {
        Self(Arc::new(define))
    }
}

impl std::fmt::Debug for NativeModule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("NativeModule")
    }
}

impl Code for NativeModule {
    fn instantiate(&self) -> Result<Box<dyn Instance>, GuestError> {
        contain(|| Box::new(self.0()) as _)
    }
}

impl Instance for Module {
    fn begin_batch(&mut self) {}

    fn call(&mut self, request: &[u8], state: GuestState<'_>, reply: &mut Vec<u8>) -> Result<(), GuestError> {
        contain(|| self.answer(request, &mut Checked(state), reply))
    }
}

fn contain<T>(work: impl FnOnce() -> T) -> Result<T, GuestError> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        GuestError(format!("panicked: {}", quoted(text.unwrap_or("no message"))))
    })
}

const FITS: &str = "the SDK uses state as the interface allows";

impl Store for Checked<'_> {
    fn seek(&self, name: &[u8], shared: usize) -> Option<Entry> {
        Checked::seek(self, name, shared).expect(FITS).map(|(name, value)| Entry::new(name, value))
    }

    fn put(&mut self, name: &[u8], value: &[u8]) {
        Checked::put(self, name, value).expect(FITS);
    }

    fn push(&mut self, prefix: &[u8], value: &[u8]) {
        Checked::push(self, prefix, value).expect(FITS);
    }

    fn remove(&mut self, name: &[u8]) {
        Checked::remove(self, name).expect(FITS);
    }
}
