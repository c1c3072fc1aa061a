//! An entry's name with its first eight bytes as a number, so that most comparisons never follow a pointer.

const HEAD_BYTES: usize = size_of::<u64>();

#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    /// Big-endian, and padded with zeros.
    pub head: u64,
    pub bytes: &'a [u8],
}

impl<'a> Name<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let padded = || bytes.iter().rev().fold(0, |head, byte| head >> 8 | u64::from(*byte) << 56);
        Self { head: bytes.first_chunk().map_or_else(padded, |head| u64::from_be_bytes(*head)), bytes }
    }

    #[inline]
    pub fn is_before(self, other: Name<'_>) -> bool {
        if self.head != other.head {
            return self.head < other.head;
        }
        match (self.tail(), other.tail()) {
            ([], _) | (_, []) => self.bytes.len() < other.bytes.len(),
            ([own], [other]) => own < other,
            (own, other) => own < other,
        }
    }

    #[inline]
    pub fn is(self, other: Name<'_>) -> bool {
        self.bytes.len() == other.bytes.len() && self.starts_with(other)
    }

    #[inline]
    pub fn starts_with(self, prefix: Name<'_>) -> bool {
        let shared_bytes = (self.head ^ prefix.head).leading_zeros() as usize / 8;
        self.bytes.len() >= prefix.bytes.len()
            && shared_bytes >= prefix.bytes.len().min(HEAD_BYTES)
            && match prefix.tail() {
                [] => true,
                [last] => self.tail().first() == Some(last),
                tail => self.tail().starts_with(tail),
            }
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
        let mut name = || Vec::from_iter((0..random.usize(..12)).map(|_| if random.u8(..8) > 0 { 0 } else { 0x81 }));
        for (a, b) in (0..50_000).map(|_| (name(), name())) {
            let (first, second) = (Name::new(&a), Name::new(&b));
            let found = (first.is_before(second), first.is(second), first.starts_with(second));
            assert_eq!(found, (a < b, a == b, a.starts_with(&b)), "{a:?} and {b:?}");
        }
    }
}
