//! A module's use of state, checked against what its call may touch.

use skidway_plan::guest_entry::{BROADCAST, EVENT_TIMER, PROCESSING_TIMER, SPLIT_LIST, UNION_LIST};
use skidway_plan::{Entries, GuestError, GuestState};
use skidway_sdk::interface::entry;

const _: () = assert!(
    entry::EVENT_TIMER == EVENT_TIMER
        && entry::PROCESSING_TIMER == PROCESSING_TIMER
        && entry::SPLIT_LIST == SPLIT_LIST
        && entry::UNION_LIST == UNION_LIST
        && entry::BROADCAST == BROADCAST
);

/// A kind and a time.
const TIMER_BYTES: usize = 9;

/// An entry's name and value.
type Found<'a> = Option<(&'a [u8], &'a [u8])>;

pub(crate) struct Checked<'a>(pub GuestState<'a>);

impl Checked<'_> {
    pub fn seek(&self, name: &[u8], shared: usize) -> Result<Found<'_>, GuestError> {
        let entries = if is_tasks(name)? { self.0.task.as_deref() } else { self.0.key.as_deref() };
        let shared = name.get(..shared.max(1)).ok_or_else(misuse)?;
        Ok(entries.ok_or_else(misuse)?.seek(name).filter(|(found, _)| found.starts_with(shared)))
    }

    pub fn put(&mut self, name: &[u8], value: &[u8]) -> Result<(), GuestError> {
        match name {
            [EVENT_TIMER | PROCESSING_TIMER, ..] if name.len() < TIMER_BYTES => Err(misuse()),
            [SPLIT_LIST | UNION_LIST, ..] => Err(misuse()),
            _ => self.entries(name).map(|entries| entries.put(name, value)),
        }
    }

    pub fn push(&mut self, prefix: &[u8], value: &[u8]) -> Result<(), GuestError> {
        self.entries(prefix).map(|entries| entries.push(prefix, value))
    }

    pub fn remove(&mut self, name: &[u8]) -> Result<(), GuestError> {
        self.entries(name).map(|entries| entries.remove(name))
    }

    fn entries(&mut self, name: &[u8]) -> Result<&mut dyn Entries, GuestError> {
        let entries = if is_tasks(name)? { &mut self.0.task } else { &mut self.0.key };
        entries.as_mut().map(|entries| &mut **entries as _).ok_or_else(misuse)
    }
}

fn is_tasks(name: &[u8]) -> Result<bool, GuestError> {
    name.first().filter(|kind| **kind <= BROADCAST).map(|kind| *kind >= SPLIT_LIST).ok_or_else(misuse)
}

fn misuse() -> GuestError {
    GuestError("the module used state in a way that the interface does not allow".into())
}
