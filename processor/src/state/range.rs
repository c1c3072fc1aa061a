//! Ranges of changelog keys, in the order of their bytes.

use crate::Failure;

/// Takes a key and its value, and says whether to go on.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<bool, Failure>;

/// From `start`, and up to but without `end`.
#[derive(Clone, Debug)]
pub(crate) struct KeyRange {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
}

impl KeyRange {
    /// The keys that begin with `prefix`, whose first byte is not 0xff.
    pub fn prefixed(prefix: Vec<u8>) -> Self {
        let last = prefix.iter().rposition(|byte| *byte != 0xff).expect("some key follows the prefix");
        let mut end = prefix[..=last].to_vec();
        end[last] += 1;
        Self { start: prefix, end }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        *self.start <= *key && *key < *self.end
    }
}
