//! A compressed batch body, read as a stream.
//!
//! Memory is one codec block plus whatever the reader asks to see at once, and grows only with bytes that really
//! decompress. The total is capped, which bounds the time spent on a bomb as well.

use super::window::Window;
use super::{Codec, Fault, gzip, lz4, snappy, zstandard};
use crate::batch::BatchError;
use crate::varint::{ByteSource, ENDS_EARLY};

enum Decoder {
    Gzip(gzip::Decoder),
    Snappy(snappy::Decoder),
    Lz4(lz4::Decoder),
    Zstd(zstandard::Decoder),
}

pub(crate) struct Decompressed<'a> {
    codec: Codec,
    decoder: Decoder,
    input: &'a [u8],
    window: Window,
    limit_bytes: usize,
    finished: bool,
}

impl<'a> Decompressed<'a> {
    /// Returns `None` for [`Codec::None`], whose body is read in place.
    pub(crate) fn new(codec: Codec, input: &'a [u8], limit_bytes: usize) -> Option<Self> {
        let decoder = match codec {
            Codec::None => return None,
            Codec::Gzip => Decoder::Gzip(gzip::Decoder::new()),
            Codec::Snappy => Decoder::Snappy(snappy::Decoder::default()),
            Codec::Lz4 => Decoder::Lz4(lz4::Decoder::default()),
            Codec::Zstd => Decoder::Zstd(zstandard::Decoder::new()),
        };
        Some(Self { codec, decoder, input, window: Window::new(), limit_bytes, finished: false })
    }

    /// Decompresses until `count` bytes are unread or the stream ends, and returns all that is unread.
    #[inline]
    pub(crate) fn fill(&mut self, count: usize) -> Result<&[u8], BatchError> {
        while self.window.unread().len() < count && !self.finished {
            self.step()?;
        }
        Ok(self.window.unread())
    }

    #[inline]
    pub(crate) fn take(&mut self, count: usize) -> Result<&[u8], BatchError> {
        if self.fill(count)?.len() < count {
            return Err(ENDS_EARLY);
        }
        Ok(self.window.consume(count))
    }

    #[cold]
    fn step(&mut self) -> Result<(), BatchError> {
        let (input, window) = (&mut self.input, &mut self.window);
        let allowed_bytes = self.limit_bytes.saturating_sub(window.written_bytes());
        let outcome = match &mut self.decoder {
            Decoder::Gzip(decoder) => decoder.step(input, window),
            Decoder::Snappy(decoder) => decoder.step(input, window, allowed_bytes),
            Decoder::Lz4(decoder) => decoder.step(input, window),
            Decoder::Zstd(decoder) => decoder.step(input, window),
        };
        match outcome {
            Ok(finished) if window.written_bytes() <= self.limit_bytes => {
                self.finished = finished;
                Ok(())
            }
            Ok(_) | Err(Fault::TooLarge) => Err(BatchError::DecompressedTooLarge { limit: self.limit_bytes }),
            Err(Fault::Corrupt(cause)) => Err(BatchError::Decompression { codec: self.codec, cause }),
        }
    }
}

impl ByteSource for Decompressed<'_> {
    #[inline]
    fn byte(&mut self) -> Result<u8, BatchError> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    fn skip(&mut self, mut count: usize) -> Result<(), BatchError> {
        while count > 0 {
            let available = self.fill(1)?.len().min(count);
            if available == 0 {
                return Err(ENDS_EARLY);
            }
            self.window.consume(available);
            count -= available;
        }
        Ok(())
    }

    #[inline]
    fn ready(&self) -> &[u8] {
        self.window.unread()
    }

    #[inline]
    fn mark(&self) -> usize {
        self.window.consumed_bytes()
    }
}
