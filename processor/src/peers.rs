//! What jobs need from the cluster to run on more than one of its nodes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use skidway_protocol::{NodeId, PartitionId};

use crate::{Job, Log, Pending};

pub trait Peers: Send + Sync {
    /// The live nodes that run jobs.
    fn nodes(&self) -> Vec<NodeId>;

    fn leader(&self, partition: PartitionId) -> Option<NodeId>;

    /// Has [`crate::Site::answer`] run on `node`. After an error it may have run, or may yet.
    fn call(&self, node: NodeId, request: Bytes) -> Pending<'_, Bytes>;

    /// Returns once `node` is no longer the live process that it is now.
    fn lost(&self, node: NodeId) -> BoxFuture<'_, ()>;

    /// Builds what a coordinator's [`Log::recipe`] describes, once this node knows the cluster as well as that one did.
    fn follow(&self, recipe: Bytes) -> Pending<'_, (Job, Arc<dyn Log>)>;

    /// How long a node must have been live before running jobs spread onto it, if they do.
    fn rebalance_delay(&self) -> Option<Duration>;
}
