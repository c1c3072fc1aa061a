//! DescribeLogDirs: the size of each replica on this broker. v4 added the disk's size and free space.

use std::collections::{BTreeMap, BTreeSet};

use skidway_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use skidway_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use super::Call;
use super::wire::{text, topic_name};

pub(super) async fn handle(call: &Call, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
    let wanted: Option<BTreeSet<_>> = request.topics.as_ref().map(|topics| {
        topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic.as_str(), index))).collect()
    });
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for view in call.broker.replica_views() {
        if wanted.as_ref().is_none_or(|wanted| wanted.contains(&(&*view.topic, view.id.index))) {
            let partition = DescribeLogDirsPartition::default().with_partition_index(view.id.index);
            topics.entry(view.topic).or_default().push(partition.with_partition_size(view.size_bytes as i64));
        }
    }
    let topics = topics.into_iter().map(|(name, partitions)| {
        DescribeLogDirsTopic::default().with_name(topic_name(&name)).with_partitions(partitions)
    });
    let (disk, known) = (call.broker.disk(), |bytes: Option<u64>| bytes.map_or(-1, |bytes| bytes as i64));
    let directory = DescribeLogDirsResult::default()
        .with_log_dir(text(&disk.path))
        .with_topics(topics.collect())
        .with_total_bytes(known(disk.total_bytes))
        .with_usable_bytes(known(disk.free_bytes));
    DescribeLogDirsResponse::default().with_results(vec![directory])
}
