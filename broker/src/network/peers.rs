//! The peer port over TCP.
//!
//! A connection opens with four magic bytes and one that names its protocol and lane. Once both ends are in, it carries
//! one call at a time. Callers take connections from a pool and drop any whose call they abandon, so no call ever waits
//! behind another.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, select};
use parking_lot::Mutex;
use skidway_config::NodeSettings;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::unconstrained;
use tokio::time::timeout;

use super::peer_login::PeerLogin;
use super::send::send_bytes;
use super::socket::Socket;
use super::threads::TokioHost;
use super::tls::is_refusal;
use crate::Broker;
use crate::host::Lane;
use crate::peer::Transport;
use crate::reply::Reply;

const MAGIC: [u8; 4] = *b"SKWP";
const MAX_FRAME_BYTES: usize = 1 << 30;
const MAX_IDLE_PER_PEER: usize = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// The caller gives an idle connection up well before the other side does.
const REUSE_FOR: Duration = Duration::from_secs(30);
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);

type Route = (String, Lane);

#[derive(Default)]
struct Pool(Mutex<BTreeMap<Route, Vec<(Socket, Instant)>>>);

impl Pool {
    /// Skips connections that the other side has closed, which show as readable.
    fn take(&self, route: &Route) -> Option<Socket> {
        let mut routes = self.0.lock();
        let idle = routes.get_mut(route)?;
        idle.retain(|(_, since)| since.elapsed() < REUSE_FOR);
        let if_open = |(mut socket, _): (Socket, _)| {
            let is_open = unconstrained(socket.source.peek(1)).now_or_never().is_none();
            is_open.then_some(socket)
        };
        std::iter::from_fn(|| idle.pop()).find_map(if_open)
    }

    fn put(&self, route: Route, socket: Socket) {
        let mut routes = self.0.lock();
        let idle = routes.entry(route).or_default();
        idle.extend((idle.len() < MAX_IDLE_PER_PEER).then(|| (socket, Instant::now())));
    }
}

pub(super) struct Dialer {
    host: TokioHost,
    login: Arc<PeerLogin>,
    idle: Arc<Pool>,
}

impl Dialer {
    pub fn new(host: TokioHost, login: Arc<PeerLogin>) -> Self {
        Self { host, login, idle: Arc::default() }
    }
}

impl Transport for Dialer {
    fn exchange(&self, address: &str, lane: Lane, request: Bytes) -> BoxFuture<'static, io::Result<Bytes>> {
        let (route, runtime) = ((address.to_owned(), lane), self.host.handle(lane).clone());
        let (login, idle) = (self.login.clone(), self.idle.clone());
        Box::pin(async move {
            let mut socket = match idle.take(&route) {
                Some(socket) => socket,
                None => {
                    let (caller, connected) = oneshot::channel();
                    let (route, idle) = (route.clone(), idle.clone());
                    // The lane's own threads then poll the socket, whichever thread made the call.
                    runtime.spawn(async move {
                        // A login that outlasts a short call still serves the next one.
                        if let Err(Ok(socket)) = caller.send(connect(&login, &route).await) {
                            idle.put(route, socket);
                        }
                    });
                    connected.await.map_err(io::Error::other)??
                }
            };
            socket.sink.send_frame(&request).await?;
            let reply = socket.source.frame(MAX_FRAME_BYTES).await?;
            idle.put(route, socket);
            Ok(reply)
        })
    }
}

async fn connect(login: &PeerLogin, (address, lane): &Route) -> io::Result<Socket> {
    let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    stream.set_nodelay(true)?;
    let protocol = login.protocol();
    send_bytes(&stream, &[&MAGIC[..], &[protocol << 4 | *lane as u8]].concat(), protocol == 0).await?;
    let socket = timeout(login.deadline, login.dial(address, stream)).await?;
    if let Some(cause) = socket.as_ref().err().filter(|cause| is_refusal(cause)) {
        login.complain("cannot authenticate with a peer", address, cause);
    }
    socket
}

/// The connections that have yet to prove themselves, oldest first. It is the oldest that gives way, so that strangers
/// who only hold connections open cannot keep a node out.
pub(super) struct Lobby {
    places: VecDeque<oneshot::Sender<()>>,
    limit: usize,
}

/// Resolves when the place is given to another.
type Place = oneshot::Receiver<()>;

impl Lobby {
    pub fn new(settings: &NodeSettings) -> Self {
        Self { places: VecDeque::new(), limit: settings.peer_max_pending_connections as usize }
    }

    pub fn enter(&mut self) -> Place {
        self.places.retain(|place| !place.is_closed());
        if self.places.len() >= self.limit {
            self.places.pop_front();
        }
        let (place, lost) = oneshot::channel();
        self.places.push_back(place);
        lost
    }
}

async fn while_held<T>(
    place: &mut Place,
    deadline: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    match select(pin!(timeout(deadline, work)), place).await {
        Either::Left((done, _)) => done?,
        Either::Right(_) => Err(io::ErrorKind::ConnectionAborted.into()),
    }
}

pub(super) async fn serve(
    broker: Arc<Broker>,
    login: Arc<PeerLogin>,
    (mut stream, address): (TcpStream, SocketAddr),
    mut place: Place,
) {
    let mut opening = [0; 5];
    let Ok(_) = while_held(&mut place, CONNECT_TIMEOUT, stream.read_exact(&mut opening)).await else { return };
    let [magic @ .., last] = opening;
    let (protocol, lane) = (last >> 4, last & 0xf);
    let Some(lane) = [Lane::Network, Lane::Io].into_iter().find(|&known| magic == MAGIC && known as u8 == lane) else {
        return tracing::warn!(%address, "closing a connection to the peer port that does not speak the peer protocol");
    };
    let Ok(stream) = stream.into_std() else { return };
    broker.host.clone().spawn(lane, async move {
        let admission = async { login.admit(protocol, TcpStream::from_std(stream)?).await };
        let admitted = while_held(&mut place, login.deadline, admission).await;
        drop(place);
        match admitted {
            Ok(socket) => drop(answer_calls(broker, socket).await),
            Err(cause) if is_refusal(&cause) => login.complain("refusing a peer", &address.to_string(), &cause),
            Err(_) => {}
        }
    });
}

async fn answer_calls(broker: Arc<Broker>, Socket { mut source, mut sink }: Socket) -> io::Result<()> {
    loop {
        let request = timeout(IDLE_TIMEOUT, source.frame(MAX_FRAME_BYTES)).await??;
        // A caller sends nothing more until it has its reply, so anything that the socket yields means that it left.
        let reply = match select(pin!(broker.answer_peer(request)), pin!(source.peek(1))).await {
            Either::Left((reply, _)) => reply,
            Either::Right(_) => return Ok(()),
        };
        let mut out = Reply::default();
        out.push_frame(reply);
        timeout(IDLE_TIMEOUT, sink.send(&out)).await??;
    }
}
