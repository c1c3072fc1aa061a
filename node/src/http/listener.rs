//! Accepts the HTTP port's connections, inside TLS if it has any. No handshake waits for another.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use skidway_broker::{Principal, Tls, is_refusal};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

/// The other end of a connection. It is anonymous unless it showed a certificate.
#[derive(Clone, Debug)]
pub(super) struct Peer {
    pub address: SocketAddr,
    pub principal: Principal,
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

type Accepted = (Box<dyn Stream>, Peer);

pub(super) struct Port {
    listener: TcpListener,
    tls: Option<Arc<Tls>>,
    deadline: Duration,
    handshakes: JoinSet<Option<Accepted>>,
}

impl Port {
    /// `deadline` bounds each handshake.
    pub fn new(listener: std::net::TcpListener, tls: Option<Arc<Tls>>, deadline: Duration) -> io::Result<Self> {
        Ok(Self { listener: TcpListener::from_std(listener)?, tls, deadline, handshakes: JoinSet::new() })
    }
}

impl Listener for Port {
    type Io = Box<dyn Stream>;
    type Addr = Peer;

    async fn accept(&mut self) -> Accepted {
        loop {
            tokio::select! {
                Some(done) = self.handshakes.join_next() => if let Ok(Some(accepted)) = done {
                    return accepted;
                },
                (stream, address) = Listener::accept(&mut self.listener) => match self.tls.clone() {
                    None => return (Box::new(stream), Peer { address, principal: Principal::Anonymous }),
                    Some(tls) => drop(self.handshakes.spawn(handshake(tls, stream, address, self.deadline))),
                },
            }
        }
    }

    fn local_addr(&self) -> io::Result<Peer> {
        Ok(Peer { address: self.listener.local_addr()?, principal: Principal::Anonymous })
    }
}

async fn handshake(tls: Arc<Tls>, stream: TcpStream, address: SocketAddr, deadline: Duration) -> Option<Accepted> {
    let _ = stream.set_nodelay(true);
    let shaken = timeout(deadline, tls.accept(stream)).await.ok()?;
    match shaken.and_then(|stream| Ok((tls.principal(stream.get_ref().1)?, stream))) {
        Ok((principal, stream)) => return Some((Box::new(stream), Peer { address, principal })),
        Err(cause) if is_refusal(&cause) => {
            tracing::warn!(client = %address, "closing an HTTP connection: TLS: {cause}")
        }
        Err(_) => {}
    }
    None
}

impl Connected<IncomingStream<'_, Port>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Port>) -> Self {
        let peer = stream.remote_addr();
        tracing::debug!(client = %peer.address, principal = %peer.principal, "accepted an HTTP connection");
        peer.clone()
    }
}
