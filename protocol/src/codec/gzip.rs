//! gzip: one member, or several back to back.

use std::io::Write;

use flate2::write::GzEncoder;
use flate2::{Compression, Decompress, FlushDecompress, Status};

use super::window::{CHUNK_BYTES, Window};
use super::{CUT_SHORT, Fault};

const WINDOW_BITS: u8 = 15;

pub(super) fn compress(records: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::with_capacity(records.len() / 4), Compression::default());
    encoder.write_all(records).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}

/// Made anew for each member, because `Decompress::reset` cannot return to the gzip framing.
pub(super) struct Decoder(Decompress);

impl Decoder {
    pub(super) fn new() -> Self {
        Self(Decompress::new_gzip(WINDOW_BITS))
    }

    /// Decompresses one chunk, and says whether the stream has ended.
    pub(super) fn step(&mut self, input: &mut &[u8], window: &mut Window) -> Result<bool, Fault> {
        let before = (self.0.total_in(), self.0.total_out());
        let status = self.0.decompress(input, window.room(CHUNK_BYTES), FlushDecompress::None);
        let status = status.map_err(|_| Fault::Corrupt("the data or its checksum is invalid"))?;
        let (read, written) = ((self.0.total_in() - before.0) as usize, (self.0.total_out() - before.1) as usize);
        *input = &input[read..];
        window.commit(written);
        match status {
            Status::StreamEnd if input.is_empty() => return Ok(true),
            Status::StreamEnd => *self = Self::new(),
            _ if read == 0 && written == 0 => return Err(CUT_SHORT),
            _ => {}
        }
        Ok(false)
    }
}
