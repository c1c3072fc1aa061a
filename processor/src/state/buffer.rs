//! The last change of each key in a stretch of changelog, packed into one allocation.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::range::{KeyRange, Visit};
use crate::Failure;
use crate::index::{AHEAD, Index, Tag, prefetch};
use crate::strings::first_word;

/// A span in the table, and its copy while they are sorted.
const SPAN_BYTES: usize = Index::<Span>::ENTRY_BYTES + size_of::<Ranked>();
const MIN_GARBAGE_BYTES: usize = 1 << 20;
/// So many keys stay in the CPU's cache while they are sorted.
const FEW_KEYS: usize = 64;

/// Where a key is, with its value right after it.
#[derive(Clone, Copy, Default)]
struct Span {
    /// As bytes, which need no padding.
    start: [u8; size_of::<usize>()],
    key_len: u32,
    /// [`Self::DELETED`] for a tombstone.
    value_len: u32,
    /// The longest value that fits here.
    room: u32,
}

impl Span {
    const DELETED: u32 = u32::MAX;

    fn start(self) -> usize {
        usize::from_le_bytes(self.start)
    }

    fn key(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start()..][..self.key_len as usize]
    }

    fn value(self, bytes: &[u8]) -> Option<&[u8]> {
        (self.value_len != Self::DELETED)
            .then(|| &bytes[self.start() + self.key_len as usize..][..self.value_len as usize])
    }

    fn size(self) -> usize {
        self.key_len as usize + self.room as usize
    }
}

#[derive(Default)]
pub(super) struct Buffer {
    bytes: Vec<u8>,
    spans: Index<Span>,
    hasher: RandomState,
    /// How many of the bytes no span covers.
    garbage: usize,
}

impl Buffer {
    pub fn size(&self) -> usize {
        self.bytes.len() + self.spans.len() * SPAN_BYTES
    }

    #[inline]
    pub fn tag(&self, key: &[u8]) -> Tag {
        Tag::new(self.hasher.hash_one(key))
    }

    /// Called before the first of these keys is changed.
    #[inline]
    pub fn look_ahead(&self, coming: &[Tag]) {
        self.spans.look_ahead(coming, |span| prefetch(&self.bytes[span.start()..][..span.size()]));
    }

    /// `None` leaves a tombstone.
    pub fn put(&mut self, key: &[u8], value: Option<&[u8]>) {
        let tag = self.tag(key);
        let (value_len, value) = (value.map_or(Span::DELETED, |value| value.len() as u32), value.unwrap_or_default());
        let new = Span {
            start: self.bytes.len().to_le_bytes(),
            key_len: key.len() as u32,
            value_len,
            room: value.len() as u32,
        };
        match self.spans.find_mut(tag, |span| span.key(&self.bytes) == key) {
            Some(span) if new.room <= span.room => {
                span.value_len = value_len;
                return self.bytes[span.start() + key.len()..][..value.len()].copy_from_slice(value);
            }
            Some(span) => self.garbage += std::mem::replace(span, new).size(),
            None => self.spans.insert(tag, new),
        }
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.collect_garbage();
    }

    /// Leaves no tombstone, which is right only when nothing lies under the buffer.
    pub fn forget(&mut self, key: &[u8]) {
        if let Some(span) = self.spans.remove(self.tag(key), |span| span.key(&self.bytes) == key) {
            self.garbage += span.size();
            self.collect_garbage();
        }
    }

    pub fn unordered(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.spans.iter().map(|span| (span.key(&self.bytes), span.value(&self.bytes)))
    }

    pub fn to_sorted(&self) -> Sorted {
        Sorted::new(self.bytes.clone(), self.ranked())
    }

    pub fn into_sorted(self) -> Sorted {
        let spans = self.ranked();
        Sorted::new(self.bytes, spans)
    }

    fn ranked(&self) -> Vec<Ranked> {
        let mut spans = Vec::with_capacity(self.spans.len());
        spans.extend(self.spans.iter().map(|span| ([0; 2], span)));
        spans
    }

    fn collect_garbage(&mut self) {
        if self.garbage > MIN_GARBAGE_BYTES.max(self.bytes.len() / 2) {
            let mut kept = Vec::with_capacity(self.bytes.len() - std::mem::take(&mut self.garbage));
            for span in self.spans.iter_mut() {
                let start = usize::from_le_bytes(std::mem::replace(&mut span.start, kept.len().to_le_bytes()));
                kept.extend_from_slice(&self.bytes[start..][..span.size()]);
            }
            self.bytes = kept;
        }
    }
}

/// A span, after eight bytes of its key by which it is being sorted.
type Ranked = ([u32; 2], Span);

/// A buffer in the order of its keys.
pub(super) struct Sorted {
    bytes: Vec<u8>,
    spans: Vec<Ranked>,
}

impl Sorted {
    fn new(bytes: Vec<u8>, mut spans: Vec<Ranked>) -> Self {
        // Comparing two keys waits for the memory of both. So eight bytes of each are copied to its span, and only the
        // spans that tie on those go on to the next eight.
        let word = |([high, low], _): &Ranked| u64::from(*high) << 32 | u64::from(*low);
        let mut unsorted = vec![(0..spans.len(), 0)];
        while let Some((range, depth)) = unsorted.pop() {
            let (mut start, tied) = (range.start, &mut spans[range]);
            if tied.len() <= FEW_KEYS || tied.iter().all(|(_, span)| span.key_len as usize <= depth) {
                tied.iter().for_each(|(_, span)| prefetch(span.key(&bytes)));
                tied.sort_unstable_by(|a, b| a.1.key(&bytes).cmp(b.1.key(&bytes)));
                continue;
            }
            for at in 0..tied.len() {
                tied.get(at + 2 * AHEAD)
                    .and_then(|(_, span)| span.key(&bytes).get(depth))
                    .inspect(|byte| prefetch(*byte));
                let word = first_word(tied[at].1.key(&bytes).get(depth..).unwrap_or_default());
                tied[at].0 = [(word >> 32) as u32, word as u32];
            }
            tied.sort_unstable_by_key(word);
            for len in tied.chunk_by(|a, b| word(a) == word(b)).map(<[Ranked]>::len) {
                unsorted.extend((len > 1).then_some((start..start + len, depth + 8)));
                start += len;
            }
        }
        Self { bytes, spans }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.spans.iter().enumerate().map(|(at, (_, span))| {
            self.spans.get(at + AHEAD).inspect(|(_, span)| prefetch(&self.bytes[span.start()..][..span.size()]));
            (span.key(&self.bytes), span.value(&self.bytes))
        })
    }

    pub fn scan(&self, range: &KeyRange, visit: Visit<'_>) -> Result<(), Failure> {
        let [start, end] = [&range.start, &range.end]
            .map(|bound| self.spans.partition_point(|(_, span)| span.key(&self.bytes) < &bound[..]));
        for (_, span) in &self.spans[start..end] {
            if let Some(value) = span.value(&self.bytes)
                && !visit(span.key(&self.bytes), value)?
            {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn keys_with_long_common_beginnings_and_zeros_at_their_ends_are_sorted() {
        let (mut random, mut buffer, mut model) = (fastrand::Rng::with_seed(1), Buffer::default(), BTreeMap::new());
        for number in 0..20_000_u32 {
            let mut key = vec![random.u8(..2); random.usize(..200)];
            key.extend((0..random.usize(..4)).map(|_| [0, 1, 255][random.usize(..3)]));
            buffer.put(&key, Some(&number.to_le_bytes()));
            model.insert(key, number.to_le_bytes());
        }
        assert!(buffer.into_sorted().iter().eq(model.iter().map(|(key, value)| (&key[..], Some(&value[..])))));
    }

    #[test]
    fn a_buffer_agrees_with_a_sorted_map_and_reclaims_what_it_replaces() {
        let (mut random, mut buffer, mut model) = (fastrand::Rng::with_seed(1), Buffer::default(), BTreeMap::new());
        for _ in 0..20_000 {
            let key = vec![random.u8(..20); random.usize(1..4)];
            let value = (random.u8(..5) > 0).then(|| vec![random.u8(..); random.usize(..4000)]);
            if random.bool() {
                buffer.put(&key, value.as_deref());
                model.insert(key, value);
            } else {
                buffer.forget(&key);
                model.remove(&key);
            }
        }
        assert!(buffer.size() < 2 * MIN_GARBAGE_BYTES);
        assert!(buffer.into_sorted().iter().eq(model.iter().map(|(key, value)| (&key[..], value.as_deref()))));
    }
}
