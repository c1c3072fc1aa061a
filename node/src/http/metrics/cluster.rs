//! The whole cluster under kafka_exporter's names, so that dashboards made for it work. A stale figure is left out.

use std::collections::BTreeMap;

use skidway_broker::metadata::Topic;

use super::{Scrape, flag};
use crate::job::outlines;
use crate::observe::{Group, Observer, Snapshot};

pub(super) async fn scrape(observer: &Observer) -> Scrape {
    let (snapshot, mut scrape) = (observer.snapshot().await, Scrape::default());
    let image = &snapshot.image;
    scrape.add("kafka_brokers", "Live brokers.", &[], image.live_brokers().count() as f64);
    scrape.add("skidway_registered_brokers", "Brokers, live or not.", &[], image.brokers.len() as f64);
    for (node, broker) in image.live_brokers() {
        let address = broker.profile.endpoints.first().map(|endpoint| endpoint.address()).unwrap_or_default();
        scrape.add("kafka_broker_info", "A live broker.", &[("address", &address), ("id", &node.to_string())], 1.0);
    }
    image.topic_ids.values().for_each(|id| add_topic(&mut scrape, &snapshot, &image.topics[id]));

    let groups = Vec::from_iter(snapshot.groups().into_values().filter(|group| !group.stale));
    let ages = snapshot.ages(&observer.broker, &groups).await;
    for group in groups {
        add_group(&mut scrape, &snapshot, group);
        if let Some(seconds) = ages.of(&snapshot, group) {
            let help = "The age of the oldest record that the group has yet to read.";
            scrape.add("skidway_consumergroup_lag_seconds", help, &[("consumergroup", &group.report.name)], seconds);
        }
    }
    let ages = snapshot.transactions().into_values().map(|(open, ..)| (snapshot.at_ms - open.started_ms).max(0));
    let oldest_seconds = ages.max().unwrap_or(0) as f64 / 1000.0;
    scrape.add("skidway_oldest_transaction_seconds", "The age of the oldest open transaction.", &[], oldest_seconds);
    for job in outlines(image) {
        scrape.add("skidway_job_failed", "1 if the job has failed.", &[("name", &job.name)], flag(job.has_failed));
    }
    scrape
}

fn add_topic(scrape: &mut Scrape, snapshot: &Snapshot, topic: &Topic) {
    scrape.add(
        "kafka_topic_partitions",
        "A topic's partitions.",
        &[("topic", &topic.name)],
        topic.partitions.len() as f64,
    );
    for (id, state) in topic.states() {
        let labels = [("partition", &*id.index.to_string()), ("topic", &topic.name)];
        let mut gauge = |name, help, value| scrape.add(name, help, &labels, value);
        if let Some(marks) = snapshot.marks(id).filter(|marks| !marks.stale) {
            gauge("kafka_topic_partition_current_offset", "The high watermark.", marks.end as f64);
            gauge("kafka_topic_partition_oldest_offset", "The log's start.", marks.start as f64);
            gauge("skidway_topic_partition_size_bytes", "The size of the leader's log.", marks.size_bytes as f64);
        }
        let (is_preferred, is_short) =
            (state.leader == state.replicas.first().copied(), state.isr.len() < state.replicas.len());
        gauge("kafka_topic_partition_leader", "The leader's id, or -1.", state.leader.map_or(-1, |node| node.0).into());
        gauge("kafka_topic_partition_replicas", "How many replicas there are.", state.replicas.len() as f64);
        gauge("kafka_topic_partition_in_sync_replica", "How many replicas are in sync.", state.isr.len() as f64);
        gauge("kafka_topic_partition_leader_is_preferred", "1 if the first replica leads.", flag(is_preferred));
        gauge("kafka_topic_partition_under_replicated_partition", "1 if a replica is out of sync.", flag(is_short));
    }
}

fn add_group(scrape: &mut Scrape, snapshot: &Snapshot, Group { report, .. }: Group<'_>) {
    let group = ("consumergroup", report.name.as_str());
    scrape.add("kafka_consumergroup_members", "A group's members.", &[group], report.members.len() as f64);
    let mut by_topic = BTreeMap::<_, BTreeMap<_, _>>::new();
    report.offsets.iter().for_each(|(id, offset)| _ = by_topic.entry(id.topic).or_default().insert(id.index, *offset));
    for (topic, offsets) in
        by_topic.into_iter().filter_map(|(id, offsets)| Some((snapshot.image.topics.get(&id)?, offsets)))
    {
        let (mut offset_sum, mut lag_sum) = (0.0, 0.0);
        for (id, _) in topic.states() {
            let labels = [group, ("partition", &id.index.to_string()), ("topic", &topic.name)];
            let committed = offsets.get(&id.index).copied();
            let offset = committed.map_or(-1.0, |offset| offset.0 as f64);
            scrape.add("kafka_consumergroup_current_offset", "The committed offset, or -1.", &labels, offset);
            offset_sum += offset.max(0.0);
            if snapshot.marks(id).is_some_and(|marks| !marks.stale) {
                let lag = committed.and_then(|offset| snapshot.lag((id, offset))).map_or(-1.0, |lag| lag as f64);
                scrape.add("kafka_consumergroup_lag", "Records yet to be read, or -1 with no commit.", &labels, lag);
                lag_sum += lag.max(0.0);
            }
        }
        let labels = [group, ("topic", &topic.name)];
        scrape.add("kafka_consumergroup_current_offset_sum", "Committed offsets, over a topic.", &labels, offset_sum);
        scrape.add("kafka_consumergroup_lag_sum", "Records yet to be read, over a topic.", &labels, lag_sum);
    }
}
