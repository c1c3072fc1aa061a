//! Keys in the order of their times. Only the earliest are kept sorted: the rest wait unsorted, by the second, since
//! putting each into its place among millions is mostly waiting for memory.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::KeyId;

/// A span is this power of two in milliseconds.
const SPAN_BITS: u32 = 10;

/// Holds a key at most once.
#[derive(Default)]
pub(super) struct Agenda {
    /// Empty only if `later` is.
    soon: BTreeSet<(i64, KeyId)>,
    /// The last span that belongs in `soon`.
    horizon: i64,
    later: BTreeMap<i64, Vec<(i64, KeyId)>>,
    /// Where each key of `later` is in its span.
    places: Vec<u32>,
}

impl Agenda {
    /// The first entries, in order.
    pub fn soonest(&self) -> impl Iterator<Item = (i64, KeyId)> {
        self.soon.iter().copied()
    }

    pub fn first(&self) -> Option<(i64, KeyId)> {
        self.soon.first().copied()
    }

    pub fn insert(&mut self, time: i64, id: KeyId) {
        let span = time >> SPAN_BITS;
        if self.soon.is_empty() {
            self.horizon = span;
        }
        if span <= self.horizon {
            self.soon.insert((time, id));
            return;
        }
        let entries = self.later.entry(span).or_insert_with(|| Vec::with_capacity(1));
        self.places.resize(self.places.len().max(id.index() + 1), 0);
        self.places[id.index()] = entries.len() as u32;
        entries.push((time, id));
    }

    /// It must hold the key, at that time.
    pub fn remove(&mut self, time: i64, id: KeyId) {
        let Entry::Occupied(mut span) = self.later.entry(time >> SPAN_BITS) else {
            self.soon.remove(&(time, id));
            return self.refill();
        };
        let (entries, place) = (span.get_mut(), self.places[id.index()]);
        assert_eq!(entries.swap_remove(place as usize), (time, id), "a key is where it was put");
        if let Some((_, moved)) = entries.get(place as usize) {
            self.places[moved.index()] = place;
        }
        match entries.len() {
            0 => drop(span.remove()),
            len if len < entries.capacity() / 4 => entries.shrink_to(2 * len),
            _ => {}
        }
    }

    pub fn pop_first(&mut self) {
        self.soon.pop_first();
        self.refill();
    }

    fn refill(&mut self) {
        if self.soon.is_empty()
            && let Some((span, entries)) = self.later.pop_first()
        {
            (self.horizon, self.soon) = (span, entries.into_iter().collect());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agenda_agrees_with_a_sorted_set() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut agenda, mut model, mut times) = (Agenda::default(), BTreeSet::new(), [None; 200]);
            for now in (-20_000..20_000).step_by(10) {
                let id = KeyId(random.u32(..200));
                if let Some(time) = times[id.index()].take() {
                    agenda.remove(time, id);
                    model.remove(&(time, id));
                }
                let usual = now + random.i64(-2000..8000);
                let time = *[i64::MIN, i64::MAX].get(random.usize(..200)).unwrap_or(&usual);
                if random.u8(..4) > 0 {
                    agenda.insert(time, id);
                    model.insert((*times[id.index()].insert(time), id));
                }
                while let Some((_, id)) = agenda.first().filter(|(time, _)| *time <= now) {
                    assert_eq!(agenda.first(), model.pop_first(), "seed {seed}");
                    agenda.pop_first();
                    times[id.index()] = None;
                }
                assert_eq!(agenda.first(), model.first().copied(), "seed {seed}");
            }
        }
    }
}
