//! The zigzag variable-length integers inside record batches.

use crate::batch::BatchError;

/// The longest encoding of a 32-bit value.
pub(crate) const MAX_INT_BYTES: usize = 5;

/// Bytes read one at a time: a slice, or a stream that decompresses as it goes.
pub(crate) trait ByteSource {
    fn byte(&mut self) -> Result<u8, BatchError>;

    fn skip(&mut self, count: usize) -> Result<(), BatchError>;

    /// The next bytes, as far as they can be had without work.
    fn ready(&self) -> &[u8];

    /// A counter that rises by one, wrapping, with every byte consumed.
    fn mark(&self) -> usize;

    #[inline(always)]
    fn varint(&mut self) -> Result<i32, BatchError> {
        let raw = self.unsigned(32)? as u32;
        Ok((raw >> 1) as i32 ^ -((raw & 1) as i32))
    }

    #[inline(always)]
    fn varlong(&mut self) -> Result<i64, BatchError> {
        let raw = self.unsigned(64)?;
        Ok((raw >> 1) as i64 ^ -((raw & 1) as i64))
    }

    #[inline(always)]
    fn unsigned(&mut self, bits: u32) -> Result<u64, BatchError> {
        let (mut value, mut shift) = (0, 0);
        while shift < bits {
            let byte = self.byte()?;
            let group = u64::from(byte & 0x7f);
            value |= group << shift;
            if byte < 0x80 {
                // Clients disagree about bits beyond the width, so they are refused.
                if bits - shift < 7 && group >> (bits - shift) != 0 {
                    break;
                }
                return Ok(value);
            }
            shift += 7;
        }
        Err(BatchError::Malformed("a variable-length integer is too long"))
    }
}

pub(crate) const ENDS_EARLY: BatchError = BatchError::Malformed("the records end before their stated length");

impl ByteSource for &[u8] {
    #[inline]
    fn byte(&mut self) -> Result<u8, BatchError> {
        let Some((&first, rest)) = self.split_first() else { return Err(ENDS_EARLY) };
        *self = rest;
        Ok(first)
    }

    #[inline]
    fn skip(&mut self, count: usize) -> Result<(), BatchError> {
        let Some(rest) = self.get(count..) else { return Err(ENDS_EARLY) };
        *self = rest;
        Ok(())
    }

    #[inline]
    fn ready(&self) -> &[u8] {
        self
    }

    #[inline]
    fn mark(&self) -> usize {
        self.len().wrapping_neg()
    }
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
pub(crate) fn put(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline]
pub(crate) fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}
