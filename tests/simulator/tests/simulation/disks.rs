//! Power cuts, rot, failed syncs, and disks that are full or slow.

use skidway_protocol::{ErrorCode, Isolation, NodeId, Offset};
use skidway_simulator::{Spec, rows};
use skidway_storage::rules::Rule;

use crate::requests::plain;
use crate::stage::{A, B, C, CONTROLLER, ELECTABLE_WITHOUT_COMMITTED, Stage, TOPIC, needs, path, play, spec};

const SEGMENT: &str = "t-0/00000000000000000000.log";
const SYNCED: [(&str, &str); 1] = [("flush.messages", "1")];

/// Flips a bit in the last of three records on A, which was flushed after the last checkpoint.
async fn rot_on_a(s: &Stage, replicas: &[NodeId]) -> Vec<u8> {
    s.create(replicas, &SYNCED).await;
    for value in ["m", "n", "o"] {
        s.write(value).await;
    }
    s.kill(A);
    s.disk(A).flip_bit(&path(SEGMENT), s.file(A, SEGMENT).len() as u64 - 2).unwrap();
    s.file(A, SEGMENT)
}

#[test]
fn a_replica_with_rot_in_flushed_data_is_set_aside_and_refilled_from_a_peer() {
    play(spec(), async |s| {
        let rotten = rot_on_a(&s, &[A, B, C]).await;
        s.revive(A).await;
        s.ends_with("m n o").await;
        let aside = s.files(A, "").into_iter().find(|name| name.ends_with("-damaged")).unwrap();
        assert_eq!(s.file(A, &SEGMENT.replace("t-0", &aside)), rotten);
    });
}

#[test]
fn a_leader_that_sends_rot_to_a_follower_finds_out_and_both_are_refilled_from_the_third() {
    play(spec(), async |s| {
        s.create_with_m(&SYNCED).await;
        s.disk(A).flip_bit(&path(SEGMENT), s.file(A, SEGMENT).len() as u64 - 2).unwrap();
        s.wipe(C);
        s.ends_with("m").await;
        assert_eq!(s.leader().await, B);
    });
}

/// Of the last two in sync, A has rot and B is empty. C left the ISR when it had these of "m n o".
/// Returns A's segment as it was before.
async fn rot_on_a_and_nothing_on_b(s: &Stage, records_on_c: usize) -> Vec<u8> {
    s.create(&[A, B, C], &SYNCED).await;
    for (index, value) in ["m", "n", "o"].into_iter().enumerate() {
        s.write(value).await;
        if index + 1 == records_on_c {
            s.kill(C);
            s.until("C has left the ISR", || s.isr() == [A, B]).await;
        }
    }
    s.kill(A);
    let sound = s.file(A, SEGMENT);
    s.disk(A).flip_bit(&path(SEGMENT), sound.len() as u64 - 2).unwrap();
    s.wipe(B);
    s.until("nobody leads", || s.partition().leader.is_none()).await;
    for node in [A, B, C] {
        s.revive(node).await;
    }
    sound
}

#[test]
fn a_replica_that_has_all_that_a_damaged_one_had_leads_in_its_place() {
    play(spec(), async |s| {
        rot_on_a_and_nothing_on_b(&s, 3).await;
        assert_eq!(s.leader().await, C);
        s.ends_with("m n o").await;
    });
}

#[test]
fn a_replica_that_has_less_than_a_damaged_one_had_does_not_lead() {
    play(Spec { keeps_committed_records: false, ..spec() }, async |s| {
        let sound = rot_on_a_and_nothing_on_b(&s, 2).await;
        s.stays("nobody leads", 3000, || s.partition().leader.is_none()).await;
        s.stop(A).await;
        s.disk(A).mount().open(&path(SEGMENT)).unwrap().write_at(&sound, 0).unwrap();
        s.ends_with("m n o").await;
    });
}

#[test]
fn the_only_copy_stays_offline_and_uncut_until_an_operator_salvages_it() {
    play(Spec { keeps_committed_records: false, ..spec() }, async |s| {
        let rotten = rot_on_a(&s, &[A]).await;
        s.revive(A).await;
        s.stays("nobody leads", 2000, || s.partition().leader.is_none()).await;
        assert_eq!(s.read(A, Isolation::ReadUncommitted).await, Err(ErrorCode::KafkaStorageError));
        assert_eq!(s.file(A, SEGMENT), rotten);
        s.stop(A).await;
        s.disk(A).mount().remove_file(&path("t-0/skidway.checkpoint")).unwrap();
        s.ends_with("m n").await;
    });
}

#[test]
fn a_synced_record_outlives_a_power_cut_because_its_files_name_was_synced_too() {
    const PARTITIONS: usize = 16;
    needs(Rule::SyncDirectories, ELECTABLE_WITHOUT_COMMITTED, || {
        play(spec(), async |s| {
            // The node's own files are spared, so that it can start and show what became of the records.
            let write_back = |directory| s.disk(A).mount().sync_directory(&path(directory)).unwrap();
            ["/", ""].into_iter().for_each(write_back);
            s.client.create_topic(TOPIC, &[&[A.0][..]; PARTITIONS], &SYNCED).await;
            s.healthy().await;
            for index in 0..PARTITIONS as i32 {
                assert_eq!(s.client.produce(A, 11, (TOPIC, index), None, &plain("m")).await, Ok(Offset(0)));
            }
            write_back("quorum");
            s.cut_power(A);
            s.heal().await;
            assert!((0..PARTITIONS as i32).all(|index| rows(&s, A, s.partition_id(TOPIC, index)).len() == 1));
        })
    });
}

#[test]
fn with_every_message_flushed_a_power_cut_everywhere_loses_nothing_acknowledged() {
    play(Spec { voters: 3, ..spec() }.set("log.flush.scheduler.interval.ms", 600_000), async |s| {
        s.create(&[A, B, C], &SYNCED).await;
        let mut values = Vec::new();
        for _ in 0..2 {
            values.push(s.write_pages().await);
            s.node_ids().into_iter().for_each(|node| s.cut_power(node));
            s.ends_with(&values.join(" ")).await;
        }
    });
}

#[test]
fn a_failed_sync_ends_leadership_and_the_clean_shutdown_and_the_replica_returns_whole() {
    play(spec(), async |s| {
        s.create_with_m(&SYNCED).await;
        s.stop_fetches(&[B, C]);
        s.disk(A).fail_after_syncs(0);
        assert_eq!(s.send(A, &plain("unsynced")).await, Err(ErrorCode::NotLeaderOrFollower));
        s.until("B leads", || s.leads(B, TOPIC)).await;
        s.heal_network();
        s.write("n").await;
        s.stays("A stays offline", 2000, || s.isr() == [B, C] && s.view(A, s.id()).is_none()).await;
        s.stop(A).await;
        assert!(!s.files(A, "").contains(&".clean-shutdown".to_owned()));
        s.ends_with("m n").await;
        s.cut_power(A);
        s.ends_with("m n").await;
    });
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_and_can_still_delete_a_topic() {
    let floor = spec().set("log.min.free.bytes", 10_000).set("log.reserve.bytes", 4000);
    for (free_bytes, restarts) in [(5000, false), (0, false), (0, true)] {
        play(floor.clone(), async move |s| {
            let (node, disk) = (CONTROLLER, s.disk(CONTROLLER));
            s.create(&[node], &[]).await;
            s.write_pages().await;
            s.until("all is flushed", || s.log(node).flushed == s.log(node).end).await;
            disk.set_capacity(Some(disk.used_bytes() + free_bytes));
            if restarts {
                s.kill(node);
                s.revive(node).await;
            }
            s.world.sleep(1500).await;
            assert_eq!(s.send(node, &plain("refused")).await, Err(ErrorCode::KafkaStorageError));
            assert_eq!(s.read(node, Isolation::ReadUncommitted).await, Ok(vec![0]));
            s.delete_topic(node, TOPIC).await;
            s.create(&[node], &[]).await;
            s.world.sleep(1500).await;
            assert_eq!((s.write("m").await, s.take_failure(node)), (0, None));
        });
    }
}

#[test]
fn a_slow_sync_holds_up_no_write_read_or_heartbeat() {
    play(spec().set("log.stall.timeout.ms", 30_000), async |s| {
        s.create_with_m(&[]).await;
        s.until("m is flushed", || s.log(A).flushed == Offset(1)).await;
        s.stall_disk(A, 10_000);
        for number in 1..=4 {
            assert_eq!(s.write("n").await, number);
            assert_eq!(s.read(A, Isolation::ReadUncommitted).await.unwrap().last(), Some(&number));
            s.stays("A leads with its flush stuck", 1000, || s.leads(A, TOPIC) && s.log(A).flushed == Offset(1)).await;
        }
    });
}
