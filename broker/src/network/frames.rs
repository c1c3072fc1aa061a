//! Reads length-prefixed frames from a socket.
//!
//! Small frames are cut from one shared buffer, many to a system call. A larger one is read straight into a buffer of
//! its own, which grows only as bytes arrive and is used again afterwards: fresh pages cost more than the copy.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};

pub(super) const SMALL_BYTES: usize = 32 << 10;
/// Clients with their default settings send nothing larger.
pub(super) const ORDINARY_BYTES: usize = 2 << 20;
const MAX_SPARE_BYTES: usize = 24 << 20;

static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

pub(super) struct FrameReader<R> {
    source: R,
    buffered: BytesMut,
}

/// A frame too large for the shared buffer, while it is being read and for as long as any part of it is in use.
#[derive(Default)]
pub(super) struct LargeFrame {
    bytes: Vec<u8>,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(source: R) -> Self {
        Self { source, buffered: BytesMut::new() }
    }

    pub fn is_between_frames(&self) -> bool {
        self.buffered.is_empty()
    }

    /// The next `count` bytes, without consuming them.
    pub async fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        while self.buffered.len() < count {
            self.buffered.reserve((count - self.buffered.len()).max(SMALL_BYTES / 2));
            if self.source.read_buf(&mut self.buffered).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(&self.buffered[..count])
    }

    /// The length of the next frame, as claimed. Safe to cancel.
    pub async fn length(&mut self) -> io::Result<usize> {
        self.peek(4).await?;
        Ok(self.buffered.get_u32() as usize)
    }

    pub async fn small(&mut self, length: usize) -> io::Result<Bytes> {
        self.peek(length).await?;
        Ok(self.buffered.split_to(length).freeze())
    }

    /// Reads on until `frame` holds `length` bytes. Safe to cancel.
    pub async fn fill(&mut self, frame: &mut LargeFrame, length: usize) -> io::Result<()> {
        let bytes = &mut frame.bytes;
        let ready = self.buffered.len().min(length - bytes.len());
        bytes.extend_from_slice(&self.buffered[..ready]);
        self.buffered.advance(ready);
        while let missing @ 1.. = length - bytes.len() {
            if bytes.len() == bytes.capacity() {
                bytes.reserve_exact(missing.min(bytes.len().max(ORDINARY_BYTES)));
            }
            if self.source.read_buf(&mut bytes.limit(missing)).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    /// A whole frame from a peer, which no budget limits.
    pub async fn frame(&mut self, max_bytes: usize) -> io::Result<Bytes> {
        match self.length().await? {
            length if length > max_bytes => Err(io::Error::new(io::ErrorKind::InvalidData, "the frame is too large")),
            length @ ..=SMALL_BYTES => self.small(length).await,
            length => {
                let mut frame = LargeFrame::new(length);
                self.fill(&mut frame, length).await?;
                Ok(Bytes::from_owner(frame))
            }
        }
    }
}

impl LargeFrame {
    /// Takes the most recently used buffer that fits without much waste, since it may still be in the CPU's cache.
    pub fn new(length: usize) -> Self {
        let mut spare = SPARE.lock();
        let fitting = spare.iter().rposition(|buffer| (length..=4 * length).contains(&buffer.capacity()));
        let reused = fitting.map(|index| spare.remove(index));
        drop(spare);
        let bytes = reused.unwrap_or_else(|| Vec::with_capacity(length.next_power_of_two().min(ORDINARY_BYTES)));
        Self { bytes }
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }
}

impl AsRef<[u8]> for LargeFrame {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for LargeFrame {
    fn drop(&mut self) {
        if !(SMALL_BYTES + 1..=MAX_SPARE_BYTES / 2).contains(&self.capacity()) {
            return;
        }
        self.bytes.clear();
        let mut spare = SPARE.lock();
        spare.push(std::mem::take(&mut self.bytes));
        while spare.iter().map(Vec::capacity).sum::<usize>() > MAX_SPARE_BYTES {
            spare.remove(0);
        }
    }
}
