//! Compares what the clients were told with what every replica holds, once the cluster has healed.

use std::collections::{BTreeMap, BTreeSet};

use skidway_protocol::batch::{Batch, Outcome, batches};
use skidway_protocol::{NodeId, Offset, PartitionId};

use crate::cluster::Cluster;
use crate::workload::{Notes, PARTITIONS, TABLE};

/// A record whose key and value are text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub offset: Offset,
    pub key: Option<String>,
    pub value: Option<String>,
}

pub(crate) fn rows_of(batch: &Batch) -> Vec<Row> {
    let text = |bytes: Option<&[u8]>| bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    batch.verify_crc().expect("a stored batch is intact");
    let (mut records, mut rows) = (batch.records(), Vec::new());
    while let Some(record) = records.next_record().expect("a stored batch is well formed") {
        rows.push(Row { offset: record.offset, key: text(record.key), value: text(record.value) });
    }
    rows
}

/// The records in one replica's log, less those of aborted and open transactions. It goes by the markers in the log,
/// not by the broker's index of aborts.
pub fn rows(cluster: &Cluster, node: NodeId, id: PartitionId) -> Vec<Row> {
    let (broker, view) =
        (cluster.broker(node).expect("the node runs"), cluster.view(node, id).expect("the replica is online"));
    let (mut rows, mut open, mut from) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), view.start);
    while from < view.end {
        let bytes = broker.read_replica(id, from, 1 << 20).expect("the log can be read");
        assert!(!bytes.is_empty(), "nothing covers offset {from} of {view:?}");
        for batch in batches(&bytes).map(|batch| batch.expect("a whole batch")) {
            from = batch.header.next_offset();
            match batch.marker().expect("a valid marker") {
                Some(marker) => rows.extend(
                    open.remove(&batch.header.producer_id)
                        .into_iter()
                        .flatten()
                        .filter(|_| marker.outcome == Outcome::Commit),
                ),
                None if batch.header.is_control() => {}
                None if batch.header.is_transactional() => {
                    open.entry(batch.header.producer_id).or_default().extend(rows_of(&batch))
                }
                None => rows.extend(rows_of(&batch)),
            }
        }
    }
    rows.retain(|row| row.offset >= view.start);
    rows.sort();
    rows
}

/// What a reader of a compacted topic ends up with.
fn latest_values<'a>(rows: impl IntoIterator<Item = &'a Row>) -> BTreeMap<String, String> {
    let latest: BTreeMap<_, _> = rows.into_iter().map(|row| (row.key.clone(), row.value.clone())).collect();
    latest.into_iter().filter_map(|(key, value)| key.zip(value)).collect()
}

/// What a compacted partition holds. Fails the run unless every replica holds the same.
pub fn table(cluster: &Cluster, topic: &str, index: i32) -> BTreeMap<String, String> {
    let (id, state) = (cluster.partition_id(topic, index), cluster.state(topic, index));
    let mut copies = state.replicas.iter().map(|&node| latest_values(&rows(cluster, node, id)));
    let table = copies.next().expect("a partition has a replica");
    copies.for_each(|copy| assert_eq!(copy, table, "the table's replicas differ"));
    table
}

/// `offsets` is what each transactional producer's group has committed.
pub(crate) fn audit(cluster: &Cluster, notes: &Notes, offsets: &BTreeMap<&'static str, i64>) {
    let strict = cluster.spec.keeps_committed_records;
    let mut committed_in = Vec::new();
    for ((topic, index), acknowledged) in PARTITIONS.into_iter().zip(&notes.acknowledged) {
        let id = cluster.partition_id(topic, index);
        let copies: Vec<_> = cluster.state(topic, index).replicas.iter().map(|&node| rows(cluster, node, id)).collect();
        let log = &copies[0];
        if topic == TABLE {
            let mut table = table(cluster, topic, index);
            for (name, number) in offsets {
                assert_eq!(
                    table.remove(*name),
                    Some(format!("{name} {number}")),
                    "the table disagrees with the offset"
                );
            }
            assert!(!strict || table == latest_values(acknowledged), "the table {table:?} is not what was written");
            continue;
        }
        copies.iter().for_each(|copy| assert_eq!(copy, log, "the replicas of {topic}-{index} differ"));
        let (plain, transactional): (Vec<_>, Vec<_>) =
            log.iter().cloned().partition(|row| row.value.as_ref().is_some_and(|value| value.starts_with("plain")));
        assert!(
            !strict || plain == *acknowledged,
            "{topic}-{index} holds {plain:?}, but {acknowledged:?} was acknowledged"
        );
        assert!(
            !strict || index > 0 || log.starts_with(&notes.consumed),
            "the consumer read {:?} from {log:?}",
            notes.consumed
        );
        let values: Vec<_> = transactional.into_iter().filter_map(|row| row.value).collect();
        let distinct = BTreeSet::from_iter(values.iter().cloned());
        assert_eq!(distinct.len(), values.len(), "a transaction's record is in {topic}-{index} twice");
        committed_in.push(distinct);
    }

    assert_eq!(committed_in[0], committed_in[1], "a transaction is in one partition only");
    for (&(name, number), told) in &notes.transactions {
        let is_committed = committed_in[0].contains(&format!("{name} {number}"));
        assert!(told.is_none_or(|told| told == is_committed), "{name} was told {told:?} about committing {number}");
        assert!(
            is_committed == (number == offsets[name]) || number < offsets[name],
            "{name}'s offset {} disagrees with {number}",
            offsets[name]
        );
    }
}
