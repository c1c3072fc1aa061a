//! The cluster as the processor sees it: which nodes take tasks, and how one builds a job that another coordinates.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use skidway_broker::Broker;
use skidway_processor::{Failure, Job, Log, Peers, Pending};
use skidway_protocol::{NodeId, PartitionId};

use super::log::BrokerLog;
use super::record::JobRecord;
use super::{CATCH_UP_TIMEOUT_MS, Jobs};

const LIVE_NEWS_MS: u64 = 500;

/// The coordinator's copy of a job's record, as JSON. The one in a node's metadata may be older or newer.
#[derive(Serialize, Deserialize)]
pub(super) struct Recipe {
    pub name: Arc<str>,
    pub record: Arc<JobRecord>,
    pub generation: u64,
    /// Of the coordinator's metadata.
    pub index: u64,
}

impl Recipe {
    pub fn encode(&self) -> Bytes {
        serde_json::to_vec(self).expect("plain data always serializes").into()
    }
}

pub(super) struct BrokerPeers {
    pub broker: Arc<Broker>,
    pub jobs: Weak<Jobs>,
}

impl Peers for BrokerPeers {
    fn nodes(&self) -> Vec<NodeId> {
        let image = self.broker.image();
        image.live_brokers().filter(|(_, broker)| broker.profile.runs_jobs).map(|(node, _)| node).collect()
    }

    fn leader(&self, partition: PartitionId) -> Option<NodeId> {
        self.broker.image().partition(partition)?.leader
    }

    fn call(&self, node: NodeId, request: Bytes) -> Pending<'_, Bytes> {
        Box::pin(async move {
            let answer = self.broker.message_tasks(node, request).await;
            let answer = answer.map_err(|error| Failure::Transient(error.to_string()))?;
            answer.ok_or_else(|| Failure::Transient(format!("node {node} is starting or stopping")))
        })
    }

    fn lost(&self, node: NodeId) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            // This node may be the last to hear that the other is live.
            let live = self.broker.wait_for_image(|image| image.is_live(node));
            if let Some(image) = self.broker.host().timeout(LIVE_NEWS_MS, live).await {
                let epoch = image.brokers[&node].epoch;
                drop(image);
                self.broker.wait_for_image(|image| !image.is_live_at(node, epoch)).await;
            }
        })
    }

    fn follow(&self, recipe: Bytes) -> Pending<'_, (Job, Arc<dyn Log>)> {
        Box::pin(async move {
            let node = self.broker.node_id();
            let unable = |cause: String| Failure::Transient(format!("node {node} cannot run the job: {cause}"));
            let Recipe { name, record, generation, index } =
                serde_json::from_slice(&recipe).map_err(|error| unable(error.to_string()))?;
            let caught_up = self.broker.wait_for_image(|image| image.index >= index);
            let caught_up = self.broker.host().timeout(CATCH_UP_TIMEOUT_MS, caught_up).await;
            caught_up.ok_or_else(|| unable("its metadata is behind".into()))?;

            let jobs = self.jobs.upgrade().ok_or_else(|| unable("it is stopping".into()))?;
            let changelog = record.changelog.ok_or_else(|| unable("the job has no changelog".into()))?;
            let plan = jobs.plan(&record).await.map_err(|error| unable(error.to_string()))?;
            let log: Arc<dyn Log> = Arc::new(BrokerLog::new(&self.broker, &name, &record, generation));
            Ok((jobs.runtime_job(&name, &record, changelog, plan), log))
        })
    }

    fn rebalance_delay(&self) -> Option<Duration> {
        self.broker.settings().job_rebalance_delay_ms.try_into().ok().map(Duration::from_millis)
    }
}
