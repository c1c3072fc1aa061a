//! The peer port over TCP.
//!
//! A connection opens with four magic bytes and one that names its lane, then carries one call at a time. Callers take
//! connections from a pool and drop any whose call they abandon, so no call ever waits behind another.

use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::{BoxFuture, Either, select};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::frames::FrameReader;
use super::send::{send, send_bytes};
use super::threads::TokioHost;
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

type Connection = FrameReader<TcpStream>;
type Pool = BTreeMap<(String, Lane), Vec<(Connection, Instant)>>;

pub(super) struct Dialer {
    host: TokioHost,
    idle: Arc<Mutex<Pool>>,
}

impl Dialer {
    pub fn new(host: TokioHost) -> Self {
        Self { host, idle: Arc::default() }
    }
}

impl Transport for Dialer {
    fn exchange(&self, address: &str, lane: Lane, request: Bytes) -> BoxFuture<'static, io::Result<Bytes>> {
        let (key, idle, runtime) = ((address.to_owned(), lane), self.idle.clone(), self.host.handle(lane).clone());
        Box::pin(async move {
            let pooled = idle.lock().get_mut(&key).and_then(take_usable);
            let mut connection = match pooled {
                Some(connection) => connection,
                // The lane's own threads then poll the socket, whichever thread made the call.
                None => runtime.spawn(connect(key.0.clone(), lane)).await??,
            };
            let frame = [&(request.len() as u32).to_be_bytes()[..], &request].concat();
            send_bytes(connection.source(), &frame, false).await?;
            let reply = connection.frame(MAX_FRAME_BYTES).await?;
            let mut idle = idle.lock();
            let pool = idle.entry(key).or_default();
            pool.extend((pool.len() < MAX_IDLE_PER_PEER).then(|| (connection, Instant::now())));
            Ok(reply)
        })
    }
}

/// Skips connections that the other side has closed, which show as readable.
fn take_usable(pool: &mut Vec<(Connection, Instant)>) -> Option<Connection> {
    pool.retain(|(_, since)| since.elapsed() < REUSE_FOR);
    let is_open =
        |stream: &TcpStream| stream.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
    std::iter::from_fn(|| pool.pop()).map(|(connection, _)| connection).find(|connection| is_open(connection.source()))
}

async fn connect(address: String, lane: Lane) -> io::Result<Connection> {
    let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    stream.set_nodelay(true)?;
    send_bytes(&stream, &[&MAGIC[..], &[lane as u8]].concat(), true).await?;
    Ok(FrameReader::new(stream))
}

pub(super) async fn serve(broker: Arc<Broker>, mut stream: TcpStream) -> io::Result<()> {
    let mut opening = [0; 5];
    timeout(CONNECT_TIMEOUT, stream.read_exact(&mut opening)).await??;
    let [magic @ .., lane] = opening;
    let Some(lane) = [Lane::Network, Lane::Io].into_iter().find(|&known| magic == MAGIC && known as u8 == lane) else {
        let address = stream.peer_addr()?;
        tracing::warn!(%address, "closing a connection to the peer port that does not speak the peer protocol");
        return Ok(());
    };
    let stream = stream.into_std()?;
    broker.host.clone().spawn(lane, async move { drop(answer_calls(broker, stream).await) });
    Ok(())
}

async fn answer_calls(broker: Arc<Broker>, stream: std::net::TcpStream) -> io::Result<()> {
    let mut connection = FrameReader::new(TcpStream::from_std(stream)?);
    loop {
        let request = timeout(IDLE_TIMEOUT, connection.frame(MAX_FRAME_BYTES)).await??;
        // A caller sends nothing more until it has its reply, so anything that the socket yields means that it left.
        let reply = match select(pin!(broker.answer_peer(request)), pin!(connection.peek(1))).await {
            Either::Left((reply, _)) => reply,
            Either::Right(_) => return Ok(()),
        };
        let mut out = Reply::default();
        out.push_frame(reply);
        timeout(IDLE_TIMEOUT, send(connection.source(), &out)).await??;
    }
}
