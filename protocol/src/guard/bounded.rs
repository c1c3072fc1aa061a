//! A buffer that does not let the decoder see a length larger than the bytes that remain.
//!
//! It cannot tell a length from another number, so it relies on how each is read. In flexible versions only varints
//! (and booleans) are read byte by byte, and every varint is a length or a tag. In the others every array length is
//! an `i32`, and clamping a plain number by mistake is undone by decoding again.
//!
//! It also counts the numbers and lengths that are read, and runs dry after the most that are allowed. Every entry of
//! an array has one, so a larger claim can be true only of a string or of bytes. The decoder is shown a stand-in for
//! it, and gets the claimed bytes if bytes are what it asks for next.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::buf::ByteBuf;

/// Varints up to this always pass, because a tag's number may exceed the bytes left.
const SMALL_VARINT: u64 = 16_384;
/// The largest varint of one byte.
const VARINT_STAND_IN: u8 = 0x7f;

pub(super) struct Bounded {
    bytes: Bytes,
    flexible: bool,
    clamped: bool,
    fields: usize,
    max_fields: usize,
    /// By how much the last number read was understated.
    withheld: usize,
    overdrawn: bool,
}

impl Bounded {
    pub(super) fn new(bytes: Bytes, flexible: bool, max_fields: usize) -> Self {
        Self { bytes, flexible, clamped: false, fields: 0, max_fields, withheld: 0, overdrawn: false }
    }

    /// None if there were too many, or too many were claimed.
    pub(super) fn fields(&self) -> Option<usize> {
        (!self.overdrawn).then_some(self.fields)
    }

    fn run_dry(&mut self) {
        self.overdrawn = true;
        self.bytes.clear();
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
        self.fields += 1;
        let withheld = std::mem::take(&mut self.withheld);
        if self.fields > self.max_fields || (self.flexible && withheld > 0) {
            self.run_dry();
        }
    }

    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        if self.flexible && self.bytes.first().is_some_and(|byte| *byte >= 0x80) {
            let (claimed, available) = (self.peek_varint(), self.remaining());
            if claimed > SMALL_VARINT.max(available as u64) {
                return Err(TryGetError { requested: claimed as usize, available });
            }
            if claimed > self.max_fields as u64 {
                self.advance(
                    self.bytes.iter().take(4).take_while(|byte| **byte >= 0x80).count().min(available - 1) + 1,
                );
                self.withheld = claimed as usize - usize::from(VARINT_STAND_IN);
                return Ok(VARINT_STAND_IN);
            }
        }
        let byte = *self.bytes.first().ok_or(TryGetError { requested: 1, available: 0 })?;
        self.advance(1);
        Ok(byte)
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let bytes = self.bytes.first_chunk().ok_or(TryGetError { requested: 4, available: self.remaining() })?;
        let value = i32::from_be_bytes(*bytes);
        self.advance(4);
        let ceiling = i32::try_from(self.remaining().min(self.max_fields) + 1).unwrap_or(i32::MAX);
        if self.flexible || value <= ceiling {
            return Ok(value);
        }
        (self.clamped, self.withheld) = (true, (value - ceiling) as usize);
        Ok(ceiling)
    }
}

impl ByteBuf for Bounded {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        let size = size + std::mem::take(&mut self.withheld);
        if size > self.remaining() {
            self.run_dry();
            return Bytes::new();
        }
        self.bytes.split_to(size)
    }
}
