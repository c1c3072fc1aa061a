//! A module's code, of either kind, and copies of it that are running.

use std::sync::Arc;

use parking_lot::Mutex;
use skidway_plan::{GuestError, GuestState};
use skidway_sdk::interface::Malformed;

/// A message is for people, and a module could make it as long as its memory.
const MAX_MESSAGE_BYTES: usize = 2000;

pub(crate) trait Code: Send + Sync {
    fn instantiate(&self) -> Result<Box<dyn Instance>, GuestError>;
}

impl std::fmt::Debug for dyn Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a module")
    }
}

/// After an error it is not used again.
pub(crate) trait Instance: Send {
    /// The calls from here to the next of these share one batch's limits.
    fn begin_batch(&mut self);

    /// Replaces `reply` with the answer.
    fn call(&mut self, request: &[u8], state: GuestState<'_>, reply: &mut Vec<u8>) -> Result<(), GuestError>;
}

/// Instances for calls that have no state, which any task may make. There are as many as were ever in use at once.
pub(crate) struct Pool {
    code: Arc<dyn Code>,
    idle: Mutex<Vec<Box<dyn Instance>>>,
}

impl Pool {
    pub fn new(code: &Arc<dyn Code>) -> Self {
        Self { code: code.clone(), idle: Mutex::default() }
    }

    pub fn call(&self, request: &[u8]) -> Result<Vec<u8>, GuestError> {
        let idle = self.idle.lock().pop();
        let (mut instance, mut reply) = (idle.map_or_else(|| self.code.instantiate(), Ok)?, Vec::new());
        instance.begin_batch();
        instance.call(request, GuestState::default(), &mut reply)?;
        self.idle.lock().push(instance);
        Ok(reply)
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.code.fmt(f)
    }
}

pub(crate) fn malformed(_: Malformed) -> GuestError {
    GuestError("the module's reply does not follow the interface".into())
}

/// A module's own words, made fit for a log or a terminal.
pub(crate) fn quoted(message: &str) -> String {
    let kept = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
    let ending = if kept.len() < message.len() { "..." } else { "" };
    kept.replace(char::is_control, " ") + ending
}
