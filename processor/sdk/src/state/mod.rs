//! State, as entries that the host keeps.
//!
//! An entry's name is its state's kind, the length of the state's name, that name, and then a map's key or a list's
//! position. Its value is 0, or 1 and the time at which it expires, and then the user's bytes. So a time to live can
//! be added, changed or removed under saved state, and holds for what is written from then on.

mod keyed;
mod operator;

pub use keyed::{AggregatingState, ListState, MapState, ReducingState, ValueState};
pub use operator::{BroadcastState, OperatorList};

use crate::interface::{Entry, entry, sortable, time_at};
use crate::{Data, TaskContext, Timer};

const LASTING: u8 = 0;
const EXPIRING: u8 = 1;
/// A busy key's state is swept at most this many times in its time to live.
const SWEEPS_PER_TTL: i64 = 16;

/// One named state, of any kind.
#[derive(Clone, Copy)]
struct Slot {
    kind: u8,
    name: &'static str,
    ttl_ms: Option<i64>,
}

impl Slot {
    const fn new(kind: u8, name: &'static str) -> Self {
        assert!(name.len() <= u8::MAX as usize, "a state's name has at most 255 bytes");
        Self { kind, name, ttl_ms: None }
    }

    fn prefix(self) -> Vec<u8> {
        let mut prefix = Vec::with_capacity(self.name.len() + 32);
        prefix.extend_from_slice(&[self.kind, self.name.len() as u8]);
        prefix.extend_from_slice(self.name.as_bytes());
        prefix
    }

    fn name_of(self, key: &impl Data) -> Vec<u8> {
        let mut name = self.prefix();
        key.encode(&mut name);
        name
    }

    fn decode<T: Data>(self, bytes: &[u8]) -> T {
        T::decode(bytes).unwrap_or_else(|cause| {
            panic!("cannot read the state {:?} as a {}: {cause}", self.name, std::any::type_name::<T>())
        })
    }

    fn read<T: Data>(self, task: &TaskContext<'_>, name: &[u8]) -> Option<T> {
        Some(self.decode(live(&task.store.get(name)?, task)?))
    }

    fn entries(self, task: &TaskContext<'_>) -> impl Iterator<Item = Entry> {
        task.store.scan(self.prefix(), self.name.len() + 2)
    }

    fn values<T: Data>(self, task: &TaskContext<'_>) -> impl Iterator<Item = T> {
        self.entries(task).filter_map(move |entry| Some(self.decode(live(&entry, task)?)))
    }

    fn pairs<K: Data, V: Data>(self, task: &TaskContext<'_>) -> impl Iterator<Item = (K, V)> {
        self.entries(task).filter_map(move |entry| {
            let value = self.decode(live(&entry, task)?);
            Some((self.decode(&entry.name()[self.name.len() + 2..]), value))
        })
    }

    fn write(self, task: &mut TaskContext<'_>, name: &[u8], value: &impl Data) {
        let mut bytes = self.stamp(task);
        value.encode(&mut bytes);
        task.store.put(name, &bytes);
    }

    fn append(self, task: &mut TaskContext<'_>, value: &impl Data) {
        let mut bytes = self.stamp(task);
        value.encode(&mut bytes);
        task.store.push(&self.prefix(), &bytes);
    }

    fn clear(self, task: &mut TaskContext<'_>) {
        task.store.remove_all(&self.prefix());
    }

    /// The start of a value that is written now. If it expires, the state gets a timer to sweep it, unless it has one.
    fn stamp(self, task: &mut TaskContext<'_>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64);
        bytes.push(if self.ttl_ms.is_some() { EXPIRING } else { LASTING });
        if let Some(ttl_ms) = self.ttl_ms {
            let (expiry, marker) = (task.now_ms.saturating_add(ttl_ms), [&[entry::SWEEP], &*self.prefix()].concat());
            bytes.extend_from_slice(&sortable(expiry));
            if task.store.get(&marker).is_none() {
                task.store.put(&marker, &sortable(ttl_ms));
                task.store.put(&Timer::ProcessingTime(expiry).name(&marker), &[]);
            }
        }
        bytes
    }
}

/// When an entry expires, and the user's bytes.
fn parts(entry: &Entry) -> (Option<i64>, &[u8]) {
    match entry.value().split_at(1) {
        ([EXPIRING], rest) => (Some(time_at(rest)), &rest[8..]),
        (_, rest) => (None, rest),
    }
}

fn live<'a>(entry: &'a Entry, task: &TaskContext<'_>) -> Option<&'a [u8]> {
    let (expiry, bytes) = parts(entry);
    expiry.is_none_or(|expiry| task.now_ms < expiry).then_some(bytes)
}

/// Frees what has expired of the state that `marker` stands for, and sets the timer for the rest.
pub(crate) fn sweep(marker: &[u8], task: &mut TaskContext<'_>) {
    let (prefix, mut from, mut next) = (&marker[1..], marker[1..].to_vec(), None::<i64>);
    while let Some(entry) = task.store.seek(&from, prefix.len()) {
        match parts(&entry).0 {
            Some(expiry) if expiry <= task.now_ms => task.store.remove(entry.name()),
            Some(expiry) => next = Some(next.map_or(expiry, |next| next.min(expiry))),
            None => {}
        }
        from = [entry.name(), &[0]].concat();
    }
    match next.zip(task.store.get(marker)) {
        Some((next, ttl)) => {
            let soonest = task.now_ms.saturating_add(time_at(ttl.value()) / SWEEPS_PER_TTL);
            task.store.put(&Timer::ProcessingTime(next.max(soonest)).name(marker), &[]);
        }
        None => task.store.remove(marker),
    }
}
