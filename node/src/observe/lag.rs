//! How far groups are behind: in records, and by the age of the oldest record that they have yet to read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::future::join_all;
use skidway_broker::Broker;
use skidway_protocol::{NodeId, Offset, PartitionId};

use super::{Group, Snapshot};

/// Each lookup reads a few pages of a log.
const MAX_LOOKUPS_PER_NODE: usize = 10_000;

/// Seconds, for the places that are behind and whose leader said.
pub(crate) struct Ages(HashMap<(PartitionId, Offset), f64>);

impl Snapshot {
    pub fn lag(&self, (id, committed): (PartitionId, Offset)) -> Option<i64> {
        Some(self.marks(id)?.end.saturating_sub(committed.0).max(0))
    }

    pub fn lag_of(&self, group: Group<'_>) -> i64 {
        group.report.offsets.iter().filter_map(|place| self.lag(*place)).fold(0, i64::saturating_add)
    }

    /// Those that it has offsets in or is assigned.
    pub fn topics_of<'a>(&'a self, group: Group<'a>) -> BTreeSet<&'a str> {
        let committed =
            group.report.offsets.iter().filter_map(|(id, _)| Some(&*self.image.topics.get(&id.topic)?.name));
        let assigned =
            group.report.members.iter().flat_map(|member| &member.assignment).map(|(topic, _)| topic.as_str());
        committed.chain(assigned).collect()
    }

    pub async fn ages(&self, broker: &Arc<Broker>, groups: &[Group<'_>]) -> Ages {
        let mut wanted = BTreeMap::<NodeId, BTreeSet<_>>::new();
        for &place in groups.iter().flat_map(|group| &group.report.offsets) {
            if let Some(marks) = self.marks(place.0).filter(|marks| !marks.stale && marks.end > place.1.0) {
                wanted.entry(marks.node).or_default().insert(place);
            }
        }
        let ask = async |(node, places): (NodeId, BTreeSet<_>)| {
            let places = Vec::from_iter(places.into_iter().take(MAX_LOOKUPS_PER_NODE));
            let times = broker.times_at(node, places.clone()).await.unwrap_or_default();
            let age =
                |time_ms: Option<i64>| time_ms.map_or(0, |ms| self.at_ms.saturating_sub(ms).max(0)) as f64 / 1000.0;
            Vec::from_iter(places.into_iter().zip(times.into_iter().map(age)))
        };
        Ages(join_all(wanted.into_iter().map(ask)).await.into_iter().flatten().collect())
    }
}

impl Ages {
    pub fn at(&self, snapshot: &Snapshot, place: (PartitionId, Offset)) -> Option<f64> {
        if snapshot.lag(place)? == 0 { Some(0.0) } else { self.0.get(&place).copied() }
    }

    /// The greatest among a group's partitions. None if one is unknown.
    pub fn of(&self, snapshot: &Snapshot, group: Group<'_>) -> Option<f64> {
        group.report.offsets.iter().try_fold(0.0, |oldest: f64, place| Some(oldest.max(self.at(snapshot, *place)?)))
    }
}
