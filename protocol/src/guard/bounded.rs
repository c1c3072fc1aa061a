//! A buffer that does not let the decoder see a length larger than the bytes that remain.
//!
//! It cannot tell a length from another number, so it relies on how each is read. In flexible versions only varints
//! (and booleans) are read byte by byte, and every varint is a length or a tag. In the others every array length is
//! an `i32`, and clamping a plain number by mistake is undone by decoding again.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::buf::ByteBuf;

/// Varints up to this always pass, because a tag's number may exceed the bytes left.
const SMALL_VARINT: u64 = 16_384;

pub(super) struct Bounded {
    bytes: Bytes,
    flexible: bool,
    clamped: bool,
}

impl Bounded {
    pub(super) fn new(bytes: Bytes, flexible: bool) -> Self {
        Self { bytes, flexible, clamped: false }
    }

    pub(super) fn has_clamped(&self) -> bool {
        self.clamped
    }

    fn peek_varint(&self) -> u64 {
        let mut value = 0;
        for (byte, shift) in self.bytes.iter().zip([0, 7, 14, 21, 28]) {
            value |= u64::from(byte & 0x7f) << shift;
            if *byte < 0x80 {
                break;
            }
        }
        value
    }
}

impl Buf for Bounded {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }

    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        if self.flexible && self.bytes.first().is_some_and(|byte| *byte >= 0x80) {
            let (claimed, available) = (self.peek_varint(), self.remaining());
            if claimed > SMALL_VARINT.max(available as u64) {
                return Err(TryGetError { requested: claimed as usize, available });
            }
        }
        self.bytes.try_get_u8()
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let value = self.bytes.try_get_i32()?;
        let ceiling = i32::try_from(self.remaining() + 1).unwrap_or(i32::MAX);
        if self.flexible || value <= ceiling {
            return Ok(value);
        }
        self.clamped = true;
        Ok(ceiling)
    }
}

impl ByteBuf for Bounded {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.split_to(size)
    }
}
