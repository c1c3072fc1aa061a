//! Idempotent and transactional producers, across elections, truncations and late messages.

use std::collections::BTreeSet;

use skidway_broker::metadata::TRANSACTIONS_TOPIC;
use skidway_protocol::batch::{BatchBuilder, ValidBatch};
use skidway_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use skidway_protocol::messages::{AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest};
use skidway_protocol::{Codec, ErrorCode, NodeId, Offset, ProducerEpoch, ProducerId};
use skidway_simulator::{Fate, Spec, checked, text};
use skidway_storage::rules::Rule;

use crate::requests::fill;
use crate::stage::{A, B, C, CONTROLLER, Stage, TOPIC, needs, play, spec};

const ID: &str = "writer";

/// A producer of the older protocol, whose epoch stays the same from one transaction to the next.
#[derive(Clone)]
pub struct Transactional {
    stage: Stage,
    id: i64,
    epoch: i16,
    sequences: [i32; 2],
}

impl Transactional {
    /// Begins a transaction on these partitions. B coordinates it, with C and the controller's node as followers.
    pub async fn begin(s: &Stage, partitions: &[i32]) -> Self {
        s.client.coordinator(1, ID).await;
        s.reassign(TRANSACTIONS_TOPIC, &[B, C, CONTROLLER]).await;
        s.healthy().await;
        s.elect_in(TRANSACTIONS_TOPIC, B).await;
        s.healthy().await;
        let request = InitProducerIdRequest::default().with_transactional_id(Some(text(ID).into()));
        let granted = s.client.call(B, 4, request.with_transaction_timeout_ms(600_000)).await.unwrap();
        checked(granted.error_code).unwrap();
        let (id, epoch) = (granted.producer_id.0, granted.producer_epoch);
        let producer = Self { stage: s.clone(), id, epoch, sequences: [0; 2] };
        producer.add(B, partitions).await.unwrap();
        producer
    }

    pub async fn add(&self, coordinator: NodeId, partitions: &[i32]) -> Result<(), ErrorCode> {
        let topic = AddPartitionsToTxnTopic::default().with_name(text(TOPIC).into());
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(ID).into())
            .with_v3_and_below_producer_id(self.id.into())
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic.with_partitions(partitions.to_vec())]);
        let results = self.stage.client.call(coordinator, 3, request).await?.results_by_topic_v3_and_below;
        results[0].results_by_partition.iter().try_for_each(|result| checked(result.partition_error_code))
    }

    pub async fn write(&mut self, leader: NodeId, index: i32, value: &str) -> Result<Offset, ErrorCode> {
        let (id, epoch, sequence) = (ProducerId(self.id), ProducerEpoch(self.epoch), self.sequences[index as usize]);
        self.sequences[index as usize] += 1;
        let batch = fill(BatchBuilder::new(Codec::None).transactional(id, epoch, sequence), value);
        self.stage.client.produce(leader, 11, (TOPIC, index), Some(ID), &batch).await
    }

    pub async fn end(&self, coordinator: NodeId, commit: bool) -> Result<(), ErrorCode> {
        let request = EndTxnRequest::default().with_transactional_id(text(ID).into()).with_committed(commit);
        let request = request.with_producer_id(self.id.into()).with_producer_epoch(self.epoch);
        checked(self.stage.client.call(coordinator, 3, request).await?.error_code)
    }

    /// Asks B to end the transaction, and does not wait for the answer.
    pub fn start_to_end(&self, commit: bool) {
        let producer = self.clone();
        drop(self.stage.world.spawn(async move { producer.end(B, commit).await }));
    }

    fn start_to_write(&self, value: &'static str) -> impl Future<Output = Result<Offset, ErrorCode>> + use<> {
        let mut producer = self.clone();
        self.stage.world.spawn(async move { producer.write(A, 0, value).await })
    }
}

/// An idempotent producer's first two batches.
async fn two_batches(s: &Stage) -> [ValidBatch; 2] {
    let (id, epoch) = s.client.new_producer().await;
    [(0, "p0"), (1, "p1")].map(|(at, value)| fill(BatchBuilder::new(Codec::None).producer(id, epoch, at), value))
}

#[test]
fn a_retry_at_a_new_leader_gets_its_original_offset_but_only_once_that_is_committed() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        let [batch, _] = two_batches(&s).await;
        s.stop_fetches(&[C]);
        assert_eq!(s.send(A, &batch).await, Err(ErrorCode::RequestTimedOut));
        s.elect(B).await;
        assert_eq!(s.send(B, &batch).await, Err(ErrorCode::RequestTimedOut));
        s.heal().await;
        assert_eq!(s.send(B, &batch).await, Ok(1));
        s.ends_with("m p0").await;
    });
}

#[test]
fn the_retry_of_a_batch_that_was_truncated_is_no_duplicate() {
    needs(Rule::RebuildProducersOnTruncation, "an acknowledged batch is lost", || {
        play(spec(), async |s| {
            s.create(&[A, B, C], &[]).await;
            let [first, second] = two_batches(&s).await;
            assert_eq!(s.send(A, &first).await, Ok(0));
            s.stop_fetches(&[B, C]);
            assert_eq!(s.send(A, &second).await, Err(ErrorCode::RequestTimedOut));
            s.elect(B).await;
            s.send_with_acks_1(B, "n").await.unwrap();
            s.ends_with("p0 n").await;
            s.elect(A).await;
            assert_eq!(s.send(A, &second).await, Ok(2));
            s.ends_with("p0 n p1").await;
        })
    });
}

#[test]
fn a_fork_that_lies_below_the_leaders_log_start_leaves_no_producer_state_behind() {
    for tail in ["n", "n o"] {
        play(spec(), async move |s| {
            s.create(&[A, B, C], &[]).await;
            let [first, second] = two_batches(&s).await;
            assert_eq!(s.send(A, &first).await, Ok(0));
            let stopped = s.stop_fetches(&[B, C]);
            assert_eq!(s.send(A, &second).await, Err(ErrorCode::RequestTimedOut));
            if tail == "n o" {
                s.send_with_acks_1(A, "x").await.unwrap();
            }
            s.kill(A);
            s.until("B leads", || s.leads(B, TOPIC)).await;
            stopped.lift();
            s.write(tail).await;
            s.delete_records(2).await;
            s.heal().await;
            s.elect(A).await;
            let end = s.marks(A).1;
            assert_eq!(s.send(A, &second).await, Ok(end));
            assert!(s.values(A).ends_with("p1"));
        });
    }
}

#[test]
fn a_replica_that_began_at_the_log_start_knows_the_producers_before_it() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        let [first, second] = two_batches(&s).await;
        assert_eq!(s.send(A, &first).await, Ok(1));
        s.delete_records(2).await;
        s.wipe(C);
        s.revive(C).await;
        s.healthy().await;
        s.elect(C).await;
        assert_eq!([s.send(C, &first).await, s.send(C, &second).await], [Ok(1), Ok(2)]);
        s.ends_with("p1").await;
    });
}

#[test]
fn no_producer_id_is_issued_twice_through_failovers_and_power_cuts() {
    play(Spec::default(), async |s| {
        let mut issued = BTreeSet::new();
        for round in 0..4 {
            for node in s.node_ids() {
                let request = InitProducerIdRequest::default().with_transactional_id(None);
                let granted = s.client.call(node, 4, request).await.unwrap();
                assert!(granted.error_code == 0 && issued.insert(granted.producer_id), "{granted:?}");
            }
            let controller = s.broker(CONTROLLER).unwrap().controller().unwrap();
            let victims = if round % 2 == 0 { vec![controller] } else { s.node_ids() };
            victims.into_iter().for_each(|node| s.cut_power(node));
            s.heal().await;
        }
    });
}

#[test]
fn a_write_that_arrives_after_the_abort_marker_cannot_hang_the_partition() {
    needs(Rule::VerifyTransactions, "waited in vain until the cluster is healthy and no transaction is open", || {
        play(spec().set("broker.heartbeat.interval.ms", 400), async |s| {
            s.create_with_m(&[]).await;
            let producer = Transactional::begin(&s, &[0]).await;
            s.hold(Fate::Arrives { after_ms: 1000 }, |message| message.kind == "Produce" && !message.is_reply);
            let late = producer.start_to_write("late");
            producer.end(B, false).await.unwrap();
            let outcome = late.await;
            s.ends_with("m").await;
            assert_eq!(outcome, Err(ErrorCode::TransactionAbortable));
        })
    });
}

#[test]
fn a_marker_that_overtakes_the_coordinators_approval_voids_it() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        let producer = Transactional::begin(&s, &[0]).await;
        let approval = s.hold_replies("Enlist", A, Fate::Arrives { after_ms: 1000 });
        let late = producer.start_to_write("late");
        s.until("the coordinator has approved", || approval.has_caught()).await;
        approval.lift();
        producer.end(B, false).await.unwrap();
        assert_eq!(late.await, Err(ErrorCode::TransactionAbortable));
        s.ends_with("m").await;
    });
}

#[test]
fn a_marker_that_meets_a_storage_error_is_retried_until_it_is_written() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        let mut producer = Transactional::begin(&s, &[0]).await;
        producer.write(A, 0, "t").await.unwrap();
        s.disk(A).set_capacity(Some(s.disk(A).used_bytes()));
        let refusal = s.hold_replies("WriteMarkers", B, Fate::Arrives { after_ms: 0 });
        producer.start_to_end(true);
        s.until("A has refused the marker", || refusal.has_caught()).await;
        s.stays("the marker is missing", 2000, || s.marks(A) == (2, 2)).await;
        s.disk(A).set_capacity(None);
        s.ends_with("m t").await;
    });
}

#[test]
fn a_late_marker_from_an_old_coordinator_cannot_end_the_next_transaction() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        let mut producer = Transactional::begin(&s, &[0]).await;
        producer.write(A, 0, "aborted").await.unwrap();
        let late = s.hold_requests("WriteMarkers", B, Fate::Arrives { after_ms: 2000 });
        producer.start_to_end(false);
        s.until("the marker is on its way", || late.has_caught()).await;
        s.elect_in(TRANSACTIONS_TOPIC, C).await;
        s.until("C has finished the abort", || s.is_settled()).await;
        producer.add(C, &[0]).await.unwrap();
        assert_eq!(producer.write(A, 0, "committed").await, Ok(Offset(3)));
        let answer = s.hold_replies("WriteMarkers", B, Fate::Reset);
        s.until("the old marker has arrived", || answer.has_caught()).await;
        assert_eq!(s.marks(A), (4, 4));
        producer.end(C, true).await.unwrap();
        s.ends_with("m committed").await;
    });
}

#[test]
fn a_partition_is_added_only_once_the_next_coordinator_would_know_it() {
    play(spec(), async |s| {
        s.client.create_topic(TOPIC, &[&[A.0], &[A.0]], &[]).await;
        let mut producer = Transactional::begin(&s, &[1]).await;
        let stopped = s.stop_fetches(&[C, CONTROLLER]);
        assert!(producer.add(B, &[0]).await.is_err_and(|error| error.is_retriable()));
        stopped.lift();
        producer.add(B, &[0]).await.unwrap();
        s.wipe(B);
        s.until("C coordinates", || s.leads(C, TRANSACTIONS_TOPIC)).await;
        producer.write(A, 0, "t").await.unwrap();
        producer.end(C, true).await.unwrap();
        s.ends_with("t").await;
    });
}
