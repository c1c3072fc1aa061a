//! The data directory.

use std::path::Path;

use skidway_protocol::{LeaderEpoch, NodeId, Offset, TopicId};
use skidway_storage::sim::SimDisk;
use skidway_storage::{LogError, Origin, Store, StoreError, StoreSettings, StoredLog};
use uuid::Uuid;

use crate::batches::{plain, show};
use crate::fixture::{Replica, TOPIC_ID, finish, path, store_settings, topic};

const OTHER_ID: TopicId = TopicId(Uuid::from_u128(8));

fn directories(disk: &SimDisk) -> Vec<String> {
    let entries = disk.mount().list(Path::new("/data")).unwrap().into_iter();
    entries.filter(|entry| entry.is_directory).map(|entry| entry.name).collect()
}

#[test]
fn a_directory_keeps_its_identity_and_refuses_strangers() {
    let disk = SimDisk::new(0);
    let open = |node, id| {
        Store::open(
            disk.mount(),
            "/a/b",
            StoreSettings { node_id: NodeId(node), new_directory_id: Uuid::from_u128(id), ..store_settings() },
        )
    };
    let store = open(1, 10).unwrap();
    assert!(store.is_new() && !store.was_clean_shutdown() && store.cluster_id().is_none());
    assert!(matches!(open(1, 10), Err(StoreError::Locked(_))));
    store.set_cluster_id("one").unwrap();

    disk.cut_power();
    assert_eq!(open(2, 11).unwrap_err().to_string(), "the data directory /a/b belongs to node 1, not to node 2");
    let store = open(1, 11).unwrap();
    assert_eq!(
        (store.is_new(), store.directory_id(), store.cluster_id()),
        (false, Uuid::from_u128(10), Some("one".into()))
    );
    assert!(
        store.set_cluster_id("one").is_ok()
            && matches!(store.set_cluster_id("two"), Err(StoreError::OtherCluster { .. }))
    );

    disk.kill();
    disk.mount().create(Path::new("/a/b/meta.properties")).unwrap().write_at(b"skidway.format=2\n", 0).unwrap();
    assert!(open(1, 10).unwrap_err().to_string().contains("its format is \"2\""));
}

#[test]
fn a_shutdown_is_clean_only_if_every_log_was_flushed() {
    let mut replica = Replica::new("");
    replica.append(plain("a=1"));
    assert!(matches!(replica.store.mark_clean_shutdown(), Err(StoreError::Unclean(_))));

    replica.disk.kill();
    let store = Store::open(replica.disk.mount(), "/data", store_settings()).unwrap();
    assert!(store.mark_clean_shutdown().is_err(), "the log of the killed process is still not flushed");

    replica.restart();
    assert!(!replica.store.was_clean_shutdown() && replica.store.mark_clean_shutdown().is_err());
    replica.checkpoint().unwrap();
    replica.store.mark_clean_shutdown().unwrap();
    for seed in 0..10 {
        let second = replica.after_power_cut(seed).unwrap();
        assert!(second.store.was_clean_shutdown() && !second.log.needs_flush());
        assert!(!second.after_power_cut(seed).unwrap().store.was_clean_shutdown());
    }
}

#[test]
fn the_files_of_a_deleted_topic_are_moved_aside_when_its_name_returns() {
    let mut replica = Replica::new("");
    replica.commit(plain("old=1"));
    replica.flush().unwrap();
    replica.log.close();
    assert_eq!(
        replica.store.list_logs().unwrap(),
        [StoredLog { topic: "t".into(), index: 0, topic_id: Some(TOPIC_ID) }]
    );
    assert_eq!(replica.file(&path("partition.metadata")), b"version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAABw");

    let log = replica.store.open_log("t", 0, OTHER_ID, topic(""), 0).unwrap();
    assert_eq!((log.end_offset(), directories(&replica.disk)), (Offset(0), vec!["t-0".into(), "t-0.0-stray".into()]));
    assert_eq!(replica.store.list_logs().unwrap()[0].topic_id, Some(OTHER_ID));
    replica.store.move_stray_aside("t", 0).unwrap();
    assert_eq!((replica.store.list_logs().unwrap().len(), replica.store.purge_deleted().unwrap()), (0, 0));
}

#[test]
fn deletion_frees_the_name_at_once_and_the_space_later() {
    let mut replica = Replica::new("");
    replica.commit(plain("old=1"));
    let late = replica.log.plan_flush();
    replica.store.delete_log(&mut replica.log).unwrap();
    assert!(matches!(replica.log.read(Offset(0), Offset(1), 1, true), Err(LogError::Closed)));

    let mut old = std::mem::replace(&mut replica.log, replica.store.open_log("t", 0, TOPIC_ID, topic(""), 0).unwrap());
    replica.commit(plain("new=1"));
    replica.checkpoint().unwrap();
    finish(&mut old, late).unwrap();
    replica.store.delete_log(&mut old).unwrap();
    assert_eq!((replica.store.purge_deleted().unwrap(), directories(&replica.disk)), (1, vec!["t-0".into()]));
    assert_eq!(show(&replica.after_power_cut(0).unwrap().log), "0:new=1");
    replica.store.mark_clean_shutdown().unwrap();
}

#[test]
fn a_name_cannot_leave_the_data_directory() {
    let replica = Replica::new("");
    for (name, index) in [("../t", 0), ("", 0), ("t", -1)] {
        assert!(replica.store.open_log(name, index, TOPIC_ID, topic(""), 0).is_err());
        assert!(replica.store.delete_stored(name, index).is_err());
    }
}

#[test]
fn idle_logs_cost_no_sync_no_open_file_and_no_periodic_work() {
    let replica = Replica::new("cleanup.policy=compact,delete");
    let syncs = replica.disk.counts().syncs;
    let open = |index| replica.store.open_log("u", index, TOPIC_ID, replica.log.settings().clone(), 0).unwrap();
    let mut logs: Vec<_> = (0..10_000).map(open).collect();
    let created = replica.disk.counts();
    assert_eq!((created.syncs, created.open_files), (syncs, 0));
    for log in &mut logs {
        log.begin_epoch(LeaderEpoch(1));
        assert!(log.plan_flush().or(log.plan_checkpoint()).or(log.plan_retention(i64::MAX)).is_none());
        assert!(log.plan_compaction(Offset::MAX, i64::MAX).is_none());
    }
    assert_eq!(replica.disk.counts(), created);
}

#[test]
fn busy_logs_share_a_bounded_number_of_open_files() {
    let replica = Replica::with_limits("", StoreSettings { max_open_files: 8, ..store_settings() });
    let mut logs: Vec<_> =
        (0..50).map(|index| replica.store.open_log("u", index, TOPIC_ID, topic(""), 0).unwrap()).collect();
    for round in 0..3 {
        for log in &mut logs {
            log.append_as_leader(&plain(&format!("a={round}")), LeaderEpoch(0), Origin::Client, 0).unwrap();
            log.set_high_watermark(Offset::MAX);
            let flush = log.plan_flush();
            finish(log, flush).unwrap();
            assert!(replica.disk.counts().open_files <= 8);
        }
    }
    assert!(logs.iter().all(|log| show(log) == "0:a=0 1:a=1 2:a=2"));
}
