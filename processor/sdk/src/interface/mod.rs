//! Version 1 of the interface between a module and its host. `docs/wasm-interface.md` describes it.
//!
//! This is for hosts, and no part of the SDK's API. What is promised is the bytes: a module that was built for a
//! version runs on every later Skidway.

#[cfg(target_arch = "wasm32")]
pub mod guest;
mod manifest;
mod wire;

pub use manifest::{
    Alignment, Input, JobGraph, Manifest, Partitioning, Routing, Signature, SinkInfo, SourceInfo, StageInfo, StageKind,
    Startup, ValueType,
};
pub use wire::{Header, Malformed, Reader, Reply, Row, Value, Writer};

pub const VERSION: u32 = 1;

/// The first byte of a request.
pub mod request {
    pub const DESCRIBE: u8 = 0;
    pub const OPEN: u8 = 1;
    pub const READ: u8 = 2;
    pub const ROWS: u8 = 3;
    pub const KEY_ROWS: u8 = 4;
    pub const TIMER: u8 = 5;
    pub const EVALUATE: u8 = 6;
    pub const PARTITION: u8 = 7;
}

/// The first byte of an entry's name. The host knows the timers and the last three, and keeps the rest for a key.
pub mod entry {
    pub const EVENT_TIMER: u8 = 0x00;
    pub const PROCESSING_TIMER: u8 = 0x01;
    pub const VALUE: u8 = 0x02;
    pub const LIST: u8 = 0x03;
    pub const MAP: u8 = 0x04;
    pub const REDUCING: u8 = 0x05;
    pub const AGGREGATING: u8 = 0x06;
    /// Says that a state with a time to live has a timer to sweep it.
    pub const SWEEP: u8 = 0x07;
    pub const WINDOW: u8 = 0x08;
    pub const WINDOW_CONTENTS: u8 = 0x09;
    pub const SPLIT_LIST: u8 = 0x40;
    pub const UNION_LIST: u8 = 0x41;
    pub const BROADCAST: u8 = 0x42;
}

/// The host's state for the current key and task: a sorted map of bytes.
pub trait Store {
    /// The first entry from `name` on, if its name has the same first `shared` bytes.
    fn seek(&self, name: &[u8], shared: usize) -> Option<Entry>;

    fn put(&mut self, name: &[u8], value: &[u8]);

    /// Adds an entry whose name is `prefix` and eight bytes that put it after the others with that prefix.
    fn push(&mut self, prefix: &[u8], value: &[u8]);

    fn remove(&mut self, name: &[u8]);
}

pub struct Entry {
    /// The name, then the value.
    bytes: Vec<u8>,
    name_len: usize,
}

impl Entry {
    pub fn new(name: &[u8], value: &[u8]) -> Self {
        Self { bytes: [name, value].concat(), name_len: name.len() }
    }

    pub fn name(&self) -> &[u8] {
        &self.bytes[..self.name_len]
    }

    pub fn value(&self) -> &[u8] {
        &self.bytes[self.name_len..]
    }
}

impl dyn Store + '_ {
    pub(crate) fn get(&self, name: &[u8]) -> Option<Entry> {
        self.seek(name, name.len()).filter(|entry| entry.name_len == name.len())
    }

    /// The entries from `name` on that have its first `shared` bytes.
    pub(crate) fn scan(&self, mut name: Vec<u8>, shared: usize) -> impl Iterator<Item = Entry> {
        std::iter::from_fn(move || {
            let entry = self.seek(&name, shared)?;
            entry.name().clone_into(&mut name);
            name.push(0);
            Some(entry)
        })
    }

    pub(crate) fn remove_all(&mut self, prefix: &[u8]) {
        while let Some(entry) = self.seek(prefix, prefix.len()) {
            self.remove(entry.name());
        }
    }
}

/// A time as bytes that sort as times do.
pub(crate) fn sortable(time: i64) -> [u8; 8] {
    (time ^ i64::MIN).to_be_bytes()
}

/// The time that `bytes` begin with, as [`sortable`] wrote it.
pub(crate) fn time_at(bytes: &[u8]) -> i64 {
    i64::from_be_bytes(*bytes.first_chunk().expect("the name was made with a time")) ^ i64::MIN
}
