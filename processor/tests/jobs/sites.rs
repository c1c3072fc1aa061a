//! Nodes within the test's process, so that every job with more than two tasks also crosses between nodes.

use std::future::{pending, ready};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use skidway_processor::{Failure, Job, Log, Peers, Pending, Site, Stores, Threads};
use skidway_protocol::{NodeId, PartitionId};

struct Others {
    sites: Weak<Vec<Arc<Site>>>,
    count: i32,
    job: Job,
    log: Arc<dyn Log>,
}

pub fn sites(job: &Job, log: &Arc<dyn Log>, stores: &[Stores]) -> Arc<Vec<Arc<Site>>> {
    let count = if job.parallelism > 2 { 3 } else { 1 };
    Arc::new_cyclic(|sites| {
        let others = Arc::new(Others { sites: sites.clone(), count, job: job.clone(), log: log.clone() });
        let stores = |node: i32| stores.get(node as usize).cloned().unwrap_or_default();
        (0..count).map(|node| Site::new(NodeId(node), Arc::new(Threads), Some(others.clone()), stores(node))).collect()
    })
}

impl Peers for Others {
    fn nodes(&self) -> Vec<NodeId> {
        (0..self.count).map(NodeId).collect()
    }

    fn leader(&self, partition: PartitionId) -> Option<NodeId> {
        Some(NodeId((partition.index + 1) % self.count))
    }

    fn call(&self, node: NodeId, request: Bytes) -> Pending<'_, Bytes> {
        let answer = self.sites.upgrade().map(|sites| sites[node.0 as usize].answer(&request));
        Box::pin(ready(answer.ok_or(Failure::Transient("the test is over".into()))))
    }

    fn lost(&self, _: NodeId) -> BoxFuture<'_, ()> {
        Box::pin(pending())
    }

    fn follow(&self, _: Bytes) -> Pending<'_, (Job, Arc<dyn Log>)> {
        Box::pin(ready(Ok((self.job.clone(), self.log.clone()))))
    }

    fn rebalance_delay(&self) -> Option<Duration> {
        None
    }
}
