//! Accepts the HTTP port's connections, inside TLS if it has any, and bounds how long each may stall.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use skidway_broker::{Principal, Seats, Tls, is_refusal};
use skidway_config::NodeSettings;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep, timeout};

/// A request whose line and headers have filled this, and go on, is refused.
const BUFFER_BYTES: usize = 64 << 10;

/// The other end of a connection. It is anonymous unless it showed a certificate.
#[derive(Clone, Debug)]
pub(super) struct Peer {
    pub address: SocketAddr,
    pub principal: Principal,
}

pub(crate) struct Port {
    pub listener: std::net::TcpListener,
    pub tls: Option<Arc<Tls>>,
    pub seats: Arc<Seats>,
}

impl Port {
    pub(super) async fn serve(self, routes: Router, settings: Arc<NodeSettings>) -> io::Result<()> {
        let mut listener = TcpListener::from_std(self.listener)?;
        loop {
            let (stream, address) = Listener::accept(&mut listener).await;
            let Some(seat) = self.seats.take(address) else { continue };
            let (tls, routes, settings) = (self.tls.clone(), routes.clone(), settings.clone());
            tokio::spawn(async move {
                let _seat = seat;
                let Some(tls) = tls else {
                    return converse(stream, Peer { address, principal: Principal::Anonymous }, routes, &settings)
                        .await;
                };
                let deadline = millis(settings.connection_authentication_timeout_ms);
                if let Some((stream, principal)) = handshake(&tls, stream, address, deadline).await {
                    converse(stream, Peer { address, principal }, routes, &settings).await;
                }
            });
        }
    }
}

pub(super) fn millis(setting: i64) -> Duration {
    Duration::from_millis(setting as u64)
}

async fn handshake(
    tls: &Tls,
    stream: TcpStream,
    address: SocketAddr,
    deadline: Duration,
) -> Option<(impl AsyncRead + AsyncWrite + Unpin + use<>, Principal)> {
    let _ = stream.set_nodelay(true);
    let shaken = timeout(deadline, tls.accept(stream)).await.ok()?;
    match shaken.and_then(|stream| Ok((tls.principal(stream.get_ref().1)?, stream))) {
        Ok((principal, stream)) => return Some((stream, principal)),
        Err(cause) if is_refusal(&cause) => {
            tracing::warn!(client = %address, "closing an HTTP connection: TLS: {cause}")
        }
        Err(_) => {}
    }
    None
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, peer: Peer, routes: Router, settings: &NodeSettings) {
    tracing::debug!(client = %peer.address, principal = %peer.principal, "accepted an HTTP connection");
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request| {
        request.extensions_mut().insert(ConnectInfo(peer.clone()));
        routes.call(request)
    });
    let stream = Impatient { stream, patience: millis(settings.connections_max_idle_ms), stall: None };
    let mut http = http1::Builder::new();
    // The time for the headers includes the wait for them, so it also ends an idle connection.
    http.timer(TokioTimer::new()).header_read_timeout(millis(settings.request_frame_timeout_ms));
    let _ = http.max_buf_size(BUFFER_BYTES).serve_connection(TokioIo::new(stream), service).await;
}

/// A stream whose writes fail once the other end has read nothing for too long.
struct Impatient<S> {
    stream: S,
    patience: Duration,
    stall: Option<Pin<Box<Sleep>>>,
}

impl<S: Unpin> Impatient<S> {
    fn watch<T>(
        &mut self,
        context: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut S>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let polled = write(Pin::new(&mut self.stream), context);
        if polled.is_ready() {
            self.stall = None;
            return polled;
        }
        let stall = self.stall.get_or_insert_with(|| Box::pin(sleep(self.patience)));
        stall.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Impatient<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.get_mut().stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Impatient<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.get_mut().watch(context, |stream, context| stream.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().watch(context, |stream, context| stream.poll_write_vectored(context, parts))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().watch(context, S::poll_flush)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().watch(context, S::poll_shutdown)
    }
}
