//! Carries requests and replies, and loses, delays and cuts them off in either direction.
//!
//! A request that is under way arrives even if its sender has given up or died, and at whichever process then runs on
//! the node. That is how a message from the past meets a broker of the present.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use skidway_broker::{Broker, Lane, Transport};
use skidway_protocol::NodeId;
use tokio::sync::oneshot;

use crate::cluster::Cluster;

/// A request or its reply. Clients have no node id.
#[derive(Clone, Debug)]
pub struct Message {
    pub from: Option<NodeId>,
    pub to: Option<NodeId>,
    pub is_reply: bool,
    /// The request's type, such as `FollowerFetch`, `Petition`, `RaftMessages`, `Heartbeat` or `Produce`.
    pub kind: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Arrives {
        after_ms: u64,
    },
    /// Nothing more is heard of it.
    Lost,
    /// The connection breaks, so the caller learns at once that it will get no reply.
    Reset,
    /// As if nothing listened on the port, which the caller takes as a sign that the process has ended.
    Refused,
}

type Filter = Arc<dyn Fn(&Message) -> Option<Fate> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Network {
    /// From and to.
    pub cuts: BTreeSet<(NodeId, NodeId)>,
    /// The share of messages that are lost, reset or very late.
    pub trouble: f64,
    pub filter: Option<Filter>,
}

pub(crate) struct Link {
    pub cluster: Cluster,
    pub from: NodeId,
}

pub(crate) fn peer_address(node: NodeId) -> String {
    format!("node{node}:9093")
}

impl Transport for Link {
    fn exchange(&self, address: &str, _lane: Lane, request: Bytes) -> BoxFuture<'static, io::Result<Bytes>> {
        let digits = address.trim_start_matches("node").trim_end_matches(":9093");
        let to = NodeId(digits.parse().expect("only simulated nodes are called"));
        let kind = Broker::peer_request_name(&request).to_owned();
        let serve = |broker: Arc<Broker>| async move { broker.answer_peer(request).await.to_vec().ok() };
        Box::pin(self.cluster.exchange(Some(self.from), to, kind, serve))
    }
}

impl Cluster {
    /// Has `serve` run inside the process on `to`. If that gives nothing, the connection breaks.
    pub(crate) fn exchange<S, F>(
        &self,
        from: Option<NodeId>,
        to: NodeId,
        kind: String,
        serve: S,
    ) -> impl Future<Output = io::Result<Bytes>> + Send + use<S, F>
    where
        S: FnOnce(Arc<Broker>) -> F + Send + 'static,
        F: Future<Output = Option<Vec<u8>>> + Send + 'static,
    {
        let cluster = self.clone();
        let (answer, answered) = oneshot::channel();
        drop(self.world.spawn(async move {
            let request = Message { from, to: Some(to), is_reply: false, kind };
            let reply = async {
                cluster.carry(&request).await?;
                let (served, reply) = oneshot::channel();
                let running = cluster.process(to);
                let broken = if running.is_some() { Fate::Reset } else { Fate::Refused };
                if let Some((process, broker)) = running {
                    cluster.world.spawn_in(process, Box::pin(async move { drop(served.send(serve(broker).await)) }));
                } else {
                    drop(served);
                }
                let reply = reply.await.ok().flatten();
                cluster.carry(&Message { from: Some(to), to: from, is_reply: true, ..request }).await?;
                reply.ok_or(broken)
            };
            let _ = answer.send(reply.await);
        }));
        async move {
            match answered.await.unwrap_or(Err(Fate::Reset)) {
                Ok(reply) => Ok(reply.into()),
                Err(Fate::Lost) => std::future::pending().await,
                Err(Fate::Refused) => Err(io::ErrorKind::ConnectionRefused.into()),
                Err(_) => Err(io::ErrorKind::ConnectionReset.into()),
            }
        }
    }

    async fn carry(&self, message: &Message) -> Result<(), Fate> {
        let world = &self.world;
        let (is_cut, trouble, filter) = {
            let network = self.network.lock();
            (
                message.from.zip(message.to).is_some_and(|link| network.cuts.contains(&link)),
                network.trouble,
                network.filter.clone(),
            )
        };
        let fate = match filter.and_then(|filter| filter(message)) {
            Some(fate) => fate,
            None if is_cut => Fate::Lost,
            None if world.chance(trouble) => match world.random(..8) {
                // TCP never loses a message silently on a link that works, so that is kept rare.
                0 => Fate::Lost,
                1..4 => Fate::Reset,
                4..7 => Fate::Arrives { after_ms: world.random(5..300) },
                _ => Fate::Arrives { after_ms: world.random(300..5000) },
            },
            None => Fate::Arrives { after_ms: 0 },
        };
        let after_ms = if let Fate::Arrives { after_ms } = fate { after_ms } else { 0 };
        world.sleep_us(after_ms * 1000 + world.random(100..2000)).await;
        if matches!(fate, Fate::Arrives { .. }) { Ok(()) } else { Err(fate) }
    }

    /// Messages from `from` to `to` vanish, requests and replies alike.
    pub fn cut_one_way(&self, from: NodeId, to: NodeId) {
        self.network.lock().cuts.insert((from, to));
    }

    pub fn cut(&self, one: NodeId, other: NodeId) {
        self.network.lock().cuts.extend([(one, other), (other, one)]);
    }

    /// Cuts a node off from the other nodes. Clients still reach it.
    pub fn isolate(&self, node: NodeId) {
        self.node_ids().into_iter().for_each(|other| self.cut(node, other));
    }

    /// Lets `filter` decide the fate of the messages for which it gives one, in place of any earlier filter.
    pub fn filter(&self, filter: impl Fn(&Message) -> Option<Fate> + Send + Sync + 'static) {
        self.network.lock().filter = Some(Arc::new(filter));
    }

    /// Removes every cut and the filter.
    pub fn heal_network(&self) {
        let mut network = self.network.lock();
        network.cuts.clear();
        network.filter = None;
    }
}
