//! Snappy: either one raw block (librdkafka, Go), or xerial's framing of length-prefixed blocks (Java).

use super::window::Window;
use super::{Fault, take, take_array};

/// The magic, then the version and the oldest compatible version, big-endian.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 * 1024;
/// The densest element is a three-byte copy of 64 bytes, so a block that claims more than this is lying.
const MAX_RATIO: usize = 22;

pub(super) fn compress(records: &[u8]) -> Vec<u8> {
    let mut encoder = snap::raw::Encoder::new();
    let mut out = XERIAL_HEADER.to_vec();
    for block in records.chunks(XERIAL_BLOCK_BYTES) {
        let start = out.len() + 4;
        out.resize(start + snap::raw::max_compress_len(block.len()), 0);
        let size = encoder.compress(block, &mut out[start..]).expect("the room is the documented bound");
        out[start - 4..start].copy_from_slice(&(size as u32).to_be_bytes());
        out.truncate(start + size);
    }
    out
}

#[derive(Default)]
pub(super) struct Decoder {
    framed: bool,
}

impl Decoder {
    /// Decompresses one block, and says whether the stream has ended.
    pub(super) fn step(&mut self, input: &mut &[u8], window: &mut Window, allowed_bytes: usize) -> Result<bool, Fault> {
        // Concatenated xerial streams repeat the header.
        if input.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_BYTES]) {
            take(input, XERIAL_HEADER.len())?;
            self.framed = true;
            return Ok(input.is_empty());
        }
        let size = if self.framed { u32::from_be_bytes(take_array(input)?) as usize } else { input.len() };
        let block = take(input, size)?;
        let invalid = |_| Fault::Corrupt("a block is invalid");
        let claimed = snap::raw::decompress_len(block).map_err(invalid)?;
        if claimed > block.len().saturating_mul(MAX_RATIO) {
            return Err(Fault::Corrupt("a block claims more bytes than it can hold"));
        }
        if claimed > allowed_bytes {
            return Err(Fault::TooLarge);
        }
        let written = snap::raw::Decoder::new().decompress(block, window.room(claimed)).map_err(invalid)?;
        window.commit(written);
        Ok(input.is_empty())
    }
}
