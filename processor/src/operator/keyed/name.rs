//! An entry's name with its first sixteen bytes as a number, so that most comparisons never follow a pointer.

use crate::strings::first_word;

const HEAD_BYTES: usize = size_of::<u128>();

#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    /// Big-endian, and padded with zeros. In halves, which need less alignment.
    pub head: [u64; 2],
    pub bytes: &'a [u8],
}

impl<'a> Name<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { head: [first_word(bytes), first_word(bytes.get(HEAD_BYTES / 2..).unwrap_or_default())], bytes }
    }

    #[inline]
    pub fn is_before(self, other: Name<'_>) -> bool {
        if self.number() != other.number() {
            return self.number() < other.number();
        }
        match (self.tail(), other.tail()) {
            ([], _) | (_, []) => self.bytes.len() < other.bytes.len(),
            (own, other) => own < other,
        }
    }

    #[inline]
    pub fn is(self, other: Name<'_>) -> bool {
        self.bytes.len() == other.bytes.len() && self.starts_with(other)
    }

    #[inline]
    pub fn starts_with(self, prefix: Name<'_>) -> bool {
        let shared_bytes = (self.number() ^ prefix.number()).leading_zeros() as usize / 8;
        self.bytes.len() >= prefix.bytes.len()
            && shared_bytes >= prefix.bytes.len().min(HEAD_BYTES)
            && (prefix.tail().is_empty() || self.tail().starts_with(prefix.tail()))
    }

    #[inline]
    fn number(self) -> u128 {
        u128::from(self.head[0]) << 64 | u128::from(self.head[1])
    }

    #[inline]
    fn tail(self) -> &'a [u8] {
        self.bytes.get(HEAD_BYTES..).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_compare_as_their_bytes_do() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut name = || Vec::from_iter((0..random.usize(..22)).map(|_| if random.u8(..16) > 0 { 0 } else { 0x81 }));
        for (a, b) in (0..50_000).map(|_| (name(), name())) {
            let (first, second) = (Name::new(&a), Name::new(&b));
            let found = (first.is_before(second), first.is(second), first.starts_with(second));
            assert_eq!(found, (a < b, a == b, a.starts_with(&b)), "{a:?} and {b:?}");
        }
    }
}
