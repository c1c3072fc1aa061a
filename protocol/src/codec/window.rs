//! The buffer that decoders write into and readers consume. Each thread keeps one between batches.

use std::cell::Cell;

/// How much a streaming decoder writes at a time: small enough to stay in cache until it is read.
pub(super) const CHUNK_BYTES: usize = 128 * 1024;
/// A buffer that one large record or block has grown beyond this is freed instead of kept.
const KEPT_BYTES: usize = 2 * 1024 * 1024;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// `buffer[start..end]` is decompressed and unread.
pub(super) struct Window {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// How many consumed bytes have been dropped from the front of the buffer.
    dropped: usize,
}

impl Window {
    pub(super) fn new() -> Self {
        Self { buffer: SPARE.take(), start: 0, end: 0, dropped: 0 }
    }

    #[inline]
    pub(super) fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    #[inline]
    pub(super) fn consume(&mut self, count: usize) -> &[u8] {
        self.start += count;
        &self.buffer[self.start - count..self.start]
    }

    #[inline]
    pub(super) fn consumed_bytes(&self) -> usize {
        self.dropped + self.start
    }

    pub(super) fn written_bytes(&self) -> usize {
        self.dropped + self.end
    }

    /// Room for `count` more bytes, which become readable with [`Self::commit`].
    pub(super) fn room(&mut self, count: usize) -> &mut [u8] {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.dropped += self.start;
            self.end -= self.start;
            self.start = 0;
        }
        if self.buffer.len() < self.end + count {
            self.buffer.resize(self.end + count, 0);
        }
        &mut self.buffer[self.end..self.end + count]
    }

    pub(super) fn commit(&mut self, count: usize) {
        self.end += count;
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        if self.buffer.capacity() <= KEPT_BYTES {
            // This fails only while the thread is exiting, when there is nothing to keep the buffer for.
            let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.buffer)));
        }
    }
}
