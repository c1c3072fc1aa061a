//! Keys as bytes, and the key groups that they hash into.
//!
//! Saved state depends on the encoding and on the hash: neither may change without a new changelog version.

use std::ops::Range;

use crate::column::{Lane, Value};

/// Appends a value: a presence byte, then little-endian bytes, strings after their 32-bit length.
#[inline(always)]
pub(crate) fn encode(value: Value<'_>, out: &mut Vec<u8>) {
    out.push(u8::from(!matches!(value, Value::Null)));
    match value {
        Value::Null => {}
        Value::Int(value) => out.extend_from_slice(&value.to_le_bytes()),
        Value::Float(value) => out.extend_from_slice(&if value.is_nan() { f64::NAN } else { value }.to_le_bytes()),
        Value::Decimal(value) => out.extend_from_slice(&value.to_le_bytes()),
        Value::Bytes(value) => {
            out.extend_from_slice(&(value.len() as u32).to_le_bytes());
            out.extend_from_slice(value);
        }
    }
}

/// Takes one value off the front of `bytes`. `None` if they do not hold one.
#[inline]
pub(crate) fn decode<'a>(lane: Lane, bytes: &mut &'a [u8]) -> Option<Value<'a>> {
    if take::<1>(bytes)? == [0] {
        return Some(Value::Null);
    }
    Some(match lane {
        Lane::Int => Value::Int(i64::from_le_bytes(take(bytes)?)),
        Lane::Float => Value::Float(f64::from_le_bytes(take(bytes)?)),
        Lane::Decimal => Value::Decimal(i128::from_le_bytes(take(bytes)?)),
        Lane::Bytes => {
            let len = u32::from_le_bytes(take(bytes)?) as usize;
            Value::Bytes(bytes.split_off(..len)?)
        }
    })
}

#[inline]
pub(crate) fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// The unit in which keyed state is placed and moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyGroup(pub u16);

/// How many key groups a job has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyGroups(pub u16);

impl KeyGroups {
    pub fn of(self, key: &[u8]) -> KeyGroup {
        KeyGroup((((hash(key) >> 32) * u64::from(self.0)) >> 32) as u16)
    }

    /// Which of `owners` tasks, or changelog partitions, has the range that holds `group`.
    pub fn owner(self, group: KeyGroup, owners: usize) -> usize {
        usize::from(group.0) * owners / usize::from(self.0)
    }

    /// The groups whose [`Self::owner`] is `index`.
    pub fn range(self, index: usize, owners: usize) -> Range<u16> {
        let start = |index: usize| (index * usize::from(self.0)).div_ceil(owners) as u16;
        start(index)..start(index + 1)
    }
}

/// SplitMix64's finaliser, applied after each little-endian word of the zero-padded key.
fn hash(key: &[u8]) -> u64 {
    key.chunks(8).fold(key.len() as u64, |state, chunk| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        let mixed = state.wrapping_add(0x9e37_79b9_7f4a_7c15) ^ u64::from_le_bytes(word);
        let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(value: Value<'_>) -> Vec<u8> {
        let mut key = Vec::new();
        encode(value, &mut key);
        key
    }

    #[test]
    fn the_encoding_and_the_hash_never_change() {
        assert_eq!(encoded(Value::Bytes(b"JFK")), b"\x01\x03\0\0\0JFK");
        assert_eq!(encoded(Value::Int(-2)), b"\x01\xfe\xff\xff\xff\xff\xff\xff\xff");
        let keys = [encoded(Value::Null), encoded(Value::Bytes(b"JFK")), encoded(Value::Int(-2))];
        assert_eq!(keys.map(|key| KeyGroups(128).of(&key).0), [72, 30, 47]);
    }

    #[test]
    fn consecutive_keys_spread_evenly_over_tasks() {
        let (groups, mut loads) = (KeyGroups(128), [0; 4]);
        for n in 0..40_000 {
            loads[groups.owner(groups.of(&encoded(Value::Int(n))), 4)] += 1;
        }
        assert!(loads.iter().all(|load| (9_500..10_500).contains(load)), "{loads:?}");
    }
}
