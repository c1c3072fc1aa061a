//! A connection's two halves, in the clear or inside TLS.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio_rustls::TlsStream;

use super::frames::FrameReader;
use super::send::{send, send_bytes, send_copied};
use crate::reply::Reply;

pub(super) enum Source {
    Clear(OwnedReadHalf),
    Tls(ReadHalf<TlsStream<TcpStream>>),
}

pub(super) enum Sink {
    Clear(OwnedWriteHalf),
    Tls(WriteHalf<TlsStream<TcpStream>>),
}

pub(super) struct Socket {
    pub source: FrameReader<Source>,
    pub sink: Sink,
}

impl Socket {
    pub fn clear(stream: TcpStream) -> Self {
        let (source, sink) = stream.into_split();
        Self { source: FrameReader::new(Source::Clear(source)), sink: Sink::Clear(sink) }
    }

    pub fn tls(stream: impl Into<TlsStream<TcpStream>>) -> Self {
        let (source, sink) = tokio::io::split(stream.into());
        Self { source: FrameReader::new(Source::Tls(source)), sink: Sink::Tls(sink) }
    }
}

impl AsyncRead for Source {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Clear(source) => Pin::new(source).poll_read(context, buffer),
            Self::Tls(source) => Pin::new(source).poll_read(context, buffer),
        }
    }
}

impl Sink {
    pub async fn send(&mut self, reply: &Reply) -> io::Result<()> {
        match self {
            Self::Clear(sink) => send(sink.as_ref(), reply).await,
            Self::Tls(sink) => send_copied(sink, reply).await,
        }
    }

    /// Sends `message` behind its four-byte length.
    pub async fn send_frame(&mut self, message: &[u8]) -> io::Result<()> {
        let frame = [&(message.len() as u32).to_be_bytes()[..], message].concat();
        match self {
            Self::Clear(sink) => send_bytes(sink.as_ref(), &frame, false).await,
            Self::Tls(sink) => {
                sink.write_all(&frame).await?;
                sink.flush().await
            }
        }
    }
}
