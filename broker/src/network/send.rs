//! Writes a [`Reply`] to a socket, sending its file ranges with `sendfile` unless they must be encrypted.

use std::io;

use rustix::net::SendFlags;
use skidway_storage::Slice;
use tokio::io::{AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::TcpStream;

use crate::reply::{Chunk, Reply};

/// How much of a file range is in memory at a time on its way through TLS.
const COPY_BYTES: usize = 64 << 10;

pub(super) async fn send(stream: &TcpStream, reply: &Reply) -> io::Result<()> {
    let mut chunks = reply.chunks().peekable();
    while let Some(chunk) = chunks.next() {
        match chunk {
            Chunk::Bytes(bytes) => send_bytes(stream, bytes, chunks.peek().is_some()).await?,
            Chunk::File(slice) => send_file(stream, slice).await?,
        }
    }
    Ok(())
}

pub(super) async fn send_bytes(stream: &TcpStream, mut bytes: &[u8], more_follows: bool) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    let flags = if more_follows { SendFlags::NOSIGNAL | SendFlags::MORE } else { SendFlags::NOSIGNAL };
    #[cfg(not(target_os = "linux"))]
    let flags = {
        let _ = more_follows;
        SendFlags::empty()
    };
    while !bytes.is_empty() {
        let sent = stream.async_io(Interest::WRITABLE, || Ok(rustix::net::send(stream, bytes, flags)?)).await?;
        bytes = &bytes[sent..];
    }
    Ok(())
}

/// The frame's length is already on the wire, so the only way to withdraw a truncated range is to hang up.
fn check(slice: &Slice) -> io::Result<()> {
    if slice.is_stale() { Err(io::Error::other("the log was truncated while it was being sent")) } else { Ok(()) }
}

async fn send_file(stream: &TcpStream, slice: &Slice) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if let Some(file) = slice.file.descriptor() {
        let mut position = slice.position;
        let end = position + slice.length as u64;
        while position < end {
            let sendfile = || {
                check(slice)?;
                let count = (end - position) as usize;
                Ok(rustix::fs::sendfile(stream, file, Some(&mut position), count)?)
            };
            if stream.async_io(Interest::WRITABLE, sendfile).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        return check(slice);
    }
    let bytes = slice.read_to_bytes().map_err(io::Error::other)?;
    check(slice)?;
    send_bytes(stream, &bytes, false).await
}

pub(super) async fn send_copied(sink: &mut (impl AsyncWrite + Unpin), reply: &Reply) -> io::Result<()> {
    for chunk in reply.chunks() {
        match chunk {
            Chunk::Bytes(bytes) => sink.write_all(bytes).await?,
            Chunk::File(slice) => {
                for start in (0..slice.length).step_by(COPY_BYTES) {
                    let mut piece = slice.clone();
                    (piece.position, piece.length) =
                        (slice.position + start as u64, COPY_BYTES.min(slice.length - start));
                    let bytes = piece.read_to_bytes().map_err(io::Error::other)?;
                    check(slice)?;
                    sink.write_all(&bytes).await?;
                }
            }
        }
    }
    sink.flush().await
}
