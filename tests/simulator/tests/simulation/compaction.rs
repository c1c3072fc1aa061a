//! Tombstones and markers that a replica was not there to see.

use skidway_simulator::{rows, table};
use skidway_storage::rules::Rule;

use crate::producers::Transactional;
use crate::stage::{A, B, C, Stage, TOPIC, needs, play, spec};

const QUICKLY_CLEANED: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("delete.retention.ms", "100"),
    ("segment.bytes", "100"),
    ("min.cleanable.dirty.ratio", "0"),
];

/// Deletes the key, and gives the cleaner many times `delete.retention.ms`.
async fn delete_and_clean(s: &Stage) {
    for records in ["deleted=", "filler=1", "filler=2"] {
        s.write(records).await;
    }
    s.world.sleep(4000).await;
}

fn keys(s: &Stage) -> Vec<String> {
    table(s, TOPIC, 0).into_keys().collect()
}

fn has_tombstone(s: &Stage) -> bool {
    rows(s, A, s.id()).iter().any(|row| row.value.is_none())
}

#[test]
fn tombstones_and_markers_wait_for_a_replica_that_is_away() {
    needs(Rule::WaitForReplicasToClean, "the table's replicas differ", || {
        play(spec(), async |s| {
            s.create(&[A, B, C], &QUICKLY_CLEANED).await;
            s.write("deleted=1").await;
            let mut producer = Transactional::begin(&s, &[0]).await;
            producer.write(A, 0, "aborted=1").await.unwrap();
            s.stop(C).await;
            producer.end(B, false).await.unwrap();
            delete_and_clean(&s).await;
            s.heal().await;
            assert_eq!(keys(&s), ["filler"]);
            assert!(s.is_settled());
            s.until("the tombstone goes at last", || !has_tombstone(&s)).await;
        })
    });
}

#[test]
fn a_replica_that_was_removed_and_added_again_while_away_copies_everything_anew() {
    for is_running in [false, true] {
        play(spec(), async move |s| {
            s.create(&[A, B, C], &QUICKLY_CLEANED).await;
            s.write("deleted=1").await;
            if is_running {
                s.isolate(C)
            } else {
                s.stop(C).await
            }
            s.reassign(TOPIC, &[A, B]).await;
            delete_and_clean(&s).await;
            s.until("the tombstone is gone", || !has_tombstone(&s)).await;
            s.reassign(TOPIC, &[A, B, C]).await;
            s.heal().await;
            assert_eq!(keys(&s), ["filler"]);
        });
    }
}
