//! Short byte strings, kept and compared without following a pointer for each.

/// The first eight bytes, padded with zeros, as a number that sorts as they do.
#[inline]
pub(crate) fn first_word(bytes: &[u8]) -> u64 {
    let padded = || bytes.iter().rev().fold(0, |word, byte| word >> 8 | u64::from(*byte) << 56);
    bytes.first_chunk().map_or_else(padded, |word| u64::from_be_bytes(*word))
}

/// Byte strings in one allocation.
#[derive(Default)]
pub(crate) struct Strings {
    /// Where the next one is written.
    pub bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Strings {
    /// Ends the one that was being written.
    #[inline]
    pub fn end(&mut self) {
        self.ends.push(self.bytes.len());
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.ends.iter().scan(0, |start, &end| Some(&self.bytes[std::mem::replace(start, end)..end]))
    }
}
