//! Calls from one node to another.
//!
//! A request is a version byte, a kind byte, the cluster's id and a postcard body. A reply is a status byte, a postcard
//! body and any attached record bytes. A call whose shape changes gets a new kind; kinds are never reused.

mod calls;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;

use std::io;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, select};
use serde::Serialize;
use serde::de::DeserializeOwned;
use skidway_protocol::NodeId;
use uuid::Uuid;

use crate::Broker;
use crate::host::Lane;
use crate::reply::Reply;

const VERSION: u8 = 1;
const HEADER_BYTES: usize = 18;
const ANSWERED: u8 = 0;
const REJECTED: u8 = 1;

/// Carries a request to the node at `address`, where [`Broker::answer_peer`] is run on `lane`, and its reply back.
pub trait Transport: Send + Sync + 'static {
    fn exchange(&self, address: &str, lane: Lane, request: Bytes) -> BoxFuture<'static, io::Result<Bytes>>;
}

/// A request that one node serves for another. List it in `calls.rs`.
///
/// `serve` may be dropped at any await, so work that must finish belongs in a task of its own.
pub(crate) trait Rpc: Serialize + DeserializeOwned + Send + Sized + 'static {
    type Reply: Serialize + DeserializeOwned + Send + 'static;
    const LANE: Lane = Lane::Io;

    /// How long a caller on another node waits.
    fn timeout_ms(&self) -> u64 {
        30_000
    }

    fn serve(self, broker: Arc<Broker>) -> impl Future<Output = Self::Reply> + Send;

    /// Moves what the reply holds outside its serialized form to the end of `out`.
    fn detach(_reply: Self::Reply, _out: &mut Reply) {}

    /// Puts back what [`Rpc::detach`] moved.
    fn attach(_reply: &mut Self::Reply, _attached: Bytes) {}
}

pub(crate) trait Listed {
    const KIND: u8;
}

/// Unless it is `NoAddress` or `Rejected`, the request may have been carried out all the same.
#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    #[error("node {0} has no known peer address")]
    NoAddress(NodeId),
    #[error("{0} cannot be reached: {1}")]
    Unreachable(String, io::Error),
    #[error("{0} did not answer in time")]
    TimedOut(String),
    #[error("node {0} went down")]
    Fenced(NodeId),
    #[error("{0} rejected the request: {1:?}")]
    Rejected(String, String),
    #[error("{0} sent a reply that cannot be decoded")]
    Malformed(String),
}

impl Broker {
    /// Serves `request` on `node`, which may be this one. Gives up as soon as a live node is fenced.
    pub(crate) fn call<R: Rpc + Listed>(
        self: &Arc<Self>,
        node: NodeId,
        request: R,
    ) -> BoxFuture<'static, Result<R::Reply, PeerError>> {
        let broker = self.clone();
        if node == self.node {
            return Box::pin(async move { Ok(request.serve(broker).await) });
        }
        Box::pin(async move {
            let address = broker.peer_address(node).ok_or(PeerError::NoAddress(node))?;
            let call =
                broker.call_address(&address, request).inspect(|reply| broker.note_contact(node, reply.as_ref().err()));
            let image = broker.quorum.image();
            let live = image.brokers.get(&node).filter(|peer| R::LANE == Lane::Io && peer.is_live());
            let Some(epoch) = live.map(|peer| peer.epoch) else { return call.await };
            drop(image);
            let fenced = broker.quorum.wait_for_image(|image| !image.is_live_at(node, epoch));
            match select(pin!(call), pin!(fenced)).await {
                Either::Left((reply, _)) => reply,
                Either::Right(_) => Err(PeerError::Fenced(node)),
            }
        })
    }

    fn note_contact(&self, node: NodeId, error: Option<&PeerError>) {
        match error {
            None => self.liveness.lock().answered(node),
            Some(PeerError::Unreachable(_, cause)) => {
                self.liveness.lock().broke(node, self.host.monotonic_ms());
                if cause.kind() == io::ErrorKind::ConnectionRefused {
                    self.liveness.lock().refused(node);
                    self.quorum.note_refusal(node);
                }
            }
            Some(_) => {}
        }
    }

    pub(crate) async fn call_address<R: Rpc + Listed>(&self, address: &str, request: R) -> Result<R::Reply, PeerError> {
        let mut frame = vec![VERSION, R::KIND];
        frame.extend(self.quorum.cluster().unwrap_or_default().as_bytes());
        let frame = postcard::to_extend(&request, frame).expect("peer requests always serialize");
        let exchange = self.transport.exchange(address, R::LANE, frame.into());
        let bytes = match self.host.timeout(request.timeout_ms(), exchange).await {
            Some(Ok(bytes)) => bytes,
            Some(Err(error)) => return Err(PeerError::Unreachable(address.to_owned(), error)),
            None => return Err(PeerError::TimedOut(address.to_owned())),
        };
        let malformed = || PeerError::Malformed(address.to_owned());
        match bytes.split_first().ok_or_else(malformed)? {
            (&ANSWERED, _) => decode_reply::<R>(bytes.slice(1..)).map_err(|_| malformed()),
            (_, reason) => Err(PeerError::Rejected(address.to_owned(), String::from_utf8_lossy(reason).into_owned())),
        }
    }

    /// What kind of request a [`Transport`] was handed, for those that trace or filter.
    pub fn peer_request_name(request: &[u8]) -> &'static str {
        request.get(1).copied().and_then(calls::name).unwrap_or("unknown")
    }

    /// Serves one request that came in on the peer port.
    pub async fn answer_peer(self: &Arc<Self>, request: Bytes) -> Reply {
        let answer = async {
            let (header, body) = request.split_first_chunk::<HEADER_BYTES>().ok_or("the request is cut short")?;
            let [version, kind, cluster @ ..] = *header;
            if version != VERSION {
                return Err("this node speaks another version of the peer protocol");
            }
            let cluster = Uuid::from_bytes(cluster);
            if !cluster.is_nil() && self.quorum.cluster().is_some_and(|own| own != cluster) {
                return Err("this node belongs to another cluster");
            }
            calls::dispatch(self, kind, body).await
        };
        answer.await.unwrap_or_else(|reason| {
            let mut reply = Reply::default();
            reply.buffer().extend([REJECTED].iter().chain(reason.as_bytes()));
            reply
        })
    }

    /// This node's own list of voters comes first, since each node may reach the others by its own route.
    fn peer_address(&self, node: NodeId) -> Option<String> {
        let configured = self.voters.get(&node).cloned();
        let registered = || self.quorum.image().members.get(&node)?.address.clone();
        configured.or_else(registered).or_else(|| self.quorum.return_address(node))
    }
}

fn decode_reply<R: Rpc>(body: Bytes) -> postcard::Result<R::Reply> {
    let (mut reply, attached) = postcard::take_from_bytes(&body)?;
    R::attach(&mut reply, body.slice(body.len() - attached.len()..));
    Ok(reply)
}

fn answer<R: Rpc>(broker: &Arc<Broker>, body: &[u8]) -> BoxFuture<'static, Result<Reply, &'static str>> {
    let (broker, request) = (broker.clone(), postcard::from_bytes::<R>(body));
    Box::pin(async move {
        let reply = request.map_err(|_| "the request cannot be decoded")?.serve(broker).await;
        let mut out = Reply::default();
        *out.buffer() = postcard::to_extend(&reply, vec![ANSWERED]).expect("peer replies always serialize");
        R::detach(reply, &mut out);
        Ok(out)
    })
}
