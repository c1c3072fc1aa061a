//! Finds a leader for partitions that have no electable replica, by asking the replicas how far their logs reach.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use skidway_config::TopicSettings;
use skidway_protocol::{LeaderEpoch, NodeId, PartitionId};

use super::{Command, Extent, LogReport};
use crate::Broker;
use crate::metadata::{BrokerEpoch, Image};
use crate::peer::Rpc;
use crate::settings::with_dynamic;

const RETRY_MS: u64 = 500;
const TIMEOUT_MS: u64 = 2000;

/// Asks about each partition once the node knows that leader epoch, after which its log stands still.
#[derive(Serialize, Deserialize)]
pub(crate) struct DescribeLogEnds {
    index: u64,
    partitions: Vec<(PartitionId, LeaderEpoch)>,
}

impl Rpc for DescribeLogEnds {
    type Reply = Option<(BrokerEpoch, Vec<(PartitionId, Extent)>)>;

    fn timeout_ms(&self) -> u64 {
        TIMEOUT_MS
    }

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let image = broker.host.timeout(TIMEOUT_MS, broker.wait_for_image(|image| image.index >= self.index)).await?;
        let current = self
            .partitions
            .into_iter()
            .filter(|&(id, epoch)| image.partition(id).is_some_and(|state| state.leader_epoch == epoch));
        let ends = current.filter_map(|(id, _)| Some((id, broker.replicas.get(id)?.extent()))).collect();
        Some((broker.epoch_in(&image)?, ends))
    }
}

impl Broker {
    /// A `Recover` command for each of the partitions, in order. The flag allows an unclean election.
    pub(crate) async fn recovery_commands(
        self: &Arc<Self>,
        image: &Image,
        partitions: &[(PartitionId, bool)],
    ) -> Vec<Command> {
        let states: Vec<_> = partitions.iter().map(|&(id, unclean)| (id, image.partition(id), unclean)).collect();
        let leaderless =
            || states.iter().filter_map(|(id, state, _)| Some((*id, state.filter(|state| state.leader.is_none())?)));
        let nodes: BTreeSet<NodeId> = leaderless().flat_map(|(_, state)| &state.replicas).copied().collect();
        let mut calls = Vec::new();
        for node in nodes.into_iter().filter(|&node| image.is_live(node)) {
            let held = leaderless().filter(|(_, state)| state.replicas.contains(&node));
            let partitions = held.map(|(id, state)| (id, state.leader_epoch)).collect();
            let call = self.call(node, DescribeLogEnds { index: image.index, partitions });
            calls.push(async move { (node, call.await) });
        }
        let mut reports = BTreeMap::<_, Vec<_>>::new();
        for (node, reply) in join_all(calls).await {
            let Ok(Some((broker_epoch, ends))) = reply else { continue };
            ends.into_iter()
                .for_each(|(id, extent)| reports.entry(id).or_default().push(LogReport { node, broker_epoch, extent }));
        }
        let mut commands = Vec::new();
        for (partition, state, unclean) in states {
            let partition_epoch = state.map_or(0, |state| state.partition_epoch);
            let logs = reports.remove(&partition).unwrap_or_default();
            commands.push(Command::Recover { partition, partition_epoch, logs, unclean });
        }
        commands
    }
}

pub(crate) async fn run(broker: Arc<Broker>) {
    let mut stranded = Vec::new();
    let mut seen = 0;
    loop {
        let newer = broker.quorum.wait_for_image(|image| image.index > seen);
        let image = match stranded.is_empty() {
            true => newer.await,
            false => broker.host.timeout(RETRY_MS, newer).await.unwrap_or_else(|| broker.quorum.image()),
        };
        seen = image.index;
        stranded = if broker.quorum.office().is_some() { stranded_partitions(&broker, &image) } else { Vec::new() };
        if !stranded.is_empty() {
            let commands = broker.recovery_commands(&image, &stranded).await;
            broker.ask_all(commands, TIMEOUT_MS).await;
        }
    }
}

/// The leaderless partitions that comparing logs could help, and whether each may lose records by it.
fn stranded_partitions(broker: &Broker, image: &Image) -> Vec<(PartitionId, bool)> {
    let settings = with_dynamic(&broker.fixed_settings, image, None);
    let mut stranded = Vec::new();
    for topic in image.topics.values().filter(|topic| topic.partitions.iter().any(|state| state.leader.is_none())) {
        let unclean =
            TopicSettings::resolve(&settings, &topic.configs).is_ok_and(|topic| topic.unclean_leader_election_enable);
        let candidates = topic.states().filter(|(_, state)| {
            state.leader.is_none()
                && (unclean || state.needs_recovery())
                && state.replicas.iter().any(|&node| image.is_live(node))
        });
        stranded.extend(candidates.map(|(id, _)| (id, unclean)));
    }
    stranded
}
