//! The transaction state machine, through its log.

use kafka_protocol::ResponseError::{self as ErrorCode, *};
use skidway_protocol::batch::Outcome::{self, Abort, Commit};
use skidway_protocol::{ProducerEpoch, ProducerId};

use super::record::Version::{self, V1, V2};
use super::record::{Producer, State};
use super::requests::{Grant, Init};
use super::shard::{Decision, Limits, TransactionShard};
use crate::coordinator::bench::Bench;

const TIMEOUT_MS: u64 = 60_000;
const EXPIRATION_MS: u64 = 1_000_000;
const FRESH: Init = Init { timeout_ms: TIMEOUT_MS as i32, held: None, job_generation: None };

struct Coordinator {
    bench: Bench<TransactionShard>,
    next_id: i64,
}

fn producer(id: i64, epoch: i16) -> Producer {
    Producer { id: ProducerId(id), epoch: ProducerEpoch(epoch) }
}

fn holding(held: Producer) -> Init {
    Init { held: Some(held), ..FRESH }
}

fn generation(generation: u64) -> Init {
    Init { job_generation: Some(generation), ..FRESH }
}

impl Coordinator {
    fn new() -> Self {
        let limits = Limits { max_timeout_ms: 3_600_000, id_expiration_ms: EXPIRATION_MS as i64, max_ids: 3 };
        let mut bench = Bench::new(move || TransactionShard::new(limits));
        bench.put_topic("out", 3);
        Self { bench, next_id: 0 }
    }

    /// With id "t" in a transaction that holds partition 0.
    fn open(version: Version) -> (Self, Producer) {
        let mut coordinator = Self::new();
        let producer = coordinator.init("t", FRESH).unwrap();
        coordinator.add(producer, 0, version).unwrap();
        (coordinator, producer)
    }

    fn grant(
        &mut self,
        mut ask: impl FnMut(&mut Bench<TransactionShard>, Option<ProducerId>) -> Result<Grant, ErrorCode>,
    ) -> Result<Producer, ErrorCode> {
        let mut unused = None;
        loop {
            match ask(&mut self.bench, unused)? {
                Grant::Granted(producer) => return Ok(producer),
                Grant::NeedsId => assert!(unused.replace(ProducerId(self.next_id)).is_none()),
            }
            self.next_id += 1;
        }
    }

    fn init(&mut self, id: &str, init: Init) -> Result<Producer, ErrorCode> {
        self.grant(|bench, unused| bench.step(|shard, step| shard.init(step, id, init, unused)))
    }

    fn add(&mut self, producer: Producer, index: i32, version: Version) -> Result<(), ErrorCode> {
        self.bench.step(|shard, step| shard.add(step, "t", producer, &[("out", index)], version))
    }

    fn end(&mut self, producer: Producer, outcome: Outcome, version: Version) -> Result<Producer, ErrorCode> {
        self.grant(|bench, unused| bench.step(|shard, step| shard.end(step, "t", producer, (outcome, version), unused)))
    }

    fn verify(&self, producer: Producer, index: i32) -> Result<(), ErrorCode> {
        self.bench.machine.verify("t", producer, "out", index)
    }

    fn write_markers(&mut self) -> Decision {
        let decision = self.bench.machine.poll_decision().expect("a transaction is prepared");
        self.bench.step(|shard, step| shard.complete(step, &decision));
        decision
    }

    fn state(&self, id: &str) -> Option<State> {
        self.bench.machine.get(id).map(|transaction| transaction.state)
    }

    fn use_up_epochs(&mut self) -> Producer {
        (0..i16::MAX).map(|_| self.init("t", FRESH).unwrap()).last().unwrap()
    }
}

#[test]
fn an_unseen_id_starts_at_epoch_zero_and_a_known_one_does_not() {
    let mut coordinator = Coordinator::new();
    assert_eq!(coordinator.init("a", FRESH), Ok(producer(0, 0)));
    assert_eq!(coordinator.init("b", FRESH), Ok(producer(1, 0)));
    assert_eq!(coordinator.init("a", FRESH), Ok(producer(0, 1)));
}

#[test]
fn a_bad_id_or_timeout_is_refused() {
    let mut coordinator = Coordinator::new();
    assert_eq!(coordinator.init("", FRESH), Err(InvalidRequest));
    assert_eq!(coordinator.init(&"x".repeat(40_000), FRESH), Err(InvalidRequest));
    assert_eq!(coordinator.init("t", Init { timeout_ms: 0, ..FRESH }), Err(InvalidTransactionTimeout));
    assert_eq!(coordinator.init("t", Init { timeout_ms: 3_600_001, ..FRESH }), Err(InvalidTransactionTimeout));
    assert!(coordinator.init("t", Init { timeout_ms: 3_600_000, ..FRESH }).is_ok());
}

/// P3: the reply to an epoch bump is lost.
#[test]
fn a_repeated_epoch_bump_gets_the_same_answer_even_after_a_failover() {
    let mut coordinator = Coordinator::new();
    let first = coordinator.init("t", FRESH).unwrap();
    let second = coordinator.init("t", holding(first)).unwrap();
    coordinator.bench.fail_over();
    assert_eq!(coordinator.init("t", holding(first)), Ok(second));
    assert_eq!(coordinator.init("t", holding(second)), Ok(producer(0, 2)));
    assert_eq!(coordinator.init("t", holding(first)), Err(ProducerFenced));
}

#[test]
fn a_replaced_producer_can_neither_reclaim_the_id_nor_abort_its_successor() {
    let mut coordinator = Coordinator::new();
    let zombie = coordinator.init("t", FRESH).unwrap();
    let successor = coordinator.init("t", FRESH).unwrap();
    assert_eq!(coordinator.init("t", holding(zombie)), Err(ProducerFenced));
    coordinator.add(successor, 0, V1).unwrap();
    assert_eq!(coordinator.init("t", holding(zombie)), Err(ProducerFenced));
    assert_eq!(coordinator.end(zombie, Abort, V2), Err(ProducerFenced));
    assert_eq!(coordinator.add(zombie, 1, V1), Err(ProducerFenced));
    assert_eq!(coordinator.add(producer(9, 1), 1, V1), Err(InvalidProducerIdMapping));
    assert_eq!(coordinator.state("t"), Some(State::Ongoing));
}

/// P7: the epoch overflows.
#[test]
fn the_producer_id_is_replaced_before_its_epochs_run_out() {
    let mut coordinator = Coordinator::new();
    let last = coordinator.use_up_epochs();
    assert_eq!(last, producer(0, i16::MAX - 1));
    assert_eq!(coordinator.init("t", holding(last)), Ok(producer(1, 0)));
    assert_eq!(coordinator.init("t", holding(last)), Ok(producer(1, 0)));

    let mut coordinator = Coordinator::new();
    let last = coordinator.use_up_epochs();
    coordinator.add(last, 0, V2).unwrap();
    assert_eq!(coordinator.end(last, Commit, V2), Ok(producer(1, 0)));
    assert_eq!(coordinator.add(producer(1, 0), 0, V2), Err(ConcurrentTransactions));
    coordinator.bench.fail_over();
    assert_eq!(coordinator.write_markers().producer, producer(0, i16::MAX));
    assert_eq!(coordinator.end(last, Commit, V2), Ok(producer(1, 0)));
    assert_eq!(coordinator.add(producer(1, 0), 0, V2), Ok(()));
}

#[test]
fn a_timeout_at_the_last_usable_epoch_still_fences() {
    let mut coordinator = Coordinator::new();
    let last = coordinator.use_up_epochs();
    coordinator.add(last, 0, V1).unwrap();
    coordinator.bench.advance(TIMEOUT_MS);
    assert_eq!(coordinator.write_markers().producer, producer(0, i16::MAX));
    assert_eq!(coordinator.add(producer(0, i16::MAX), 0, V1), Err(ProducerFenced));
    assert_eq!(coordinator.init("t", holding(last)), Ok(producer(1, 0)));
}

/// P8: a delayed write arrives after the abort.
#[test]
fn a_write_is_verified_only_while_its_partition_is_in_the_transaction() {
    let (mut coordinator, producer) = Coordinator::open(V1);
    assert_eq!((coordinator.verify(producer, 0), coordinator.verify(producer, 1)), (Ok(()), Err(InvalidTxnState)));
    coordinator.end(producer, Abort, V1).unwrap();
    assert_eq!(coordinator.verify(producer, 0), Err(ConcurrentTransactions));
    coordinator.write_markers();
    assert_eq!(coordinator.verify(producer, 0), Err(InvalidTxnState));
}

/// P9: a delayed request of one transaction arrives during the next.
#[test]
fn in_v2_a_delayed_request_cannot_act_on_the_next_transaction() {
    let (mut coordinator, first) = Coordinator::open(V2);
    let second = coordinator.end(first, Commit, V2).unwrap();
    assert_eq!(coordinator.write_markers().producer, second);
    coordinator.add(second, 1, V2).unwrap();
    assert_eq!(coordinator.end(first, Commit, V2), Err(ProducerFenced));
    assert_eq!(coordinator.add(first, 0, V2), Err(ProducerFenced));
    assert_eq!(coordinator.state("t"), Some(State::Ongoing));
}

/// P12: a new epoch writes before the old transaction's abort marker.
#[test]
fn a_new_epoch_is_granted_only_after_the_old_markers() {
    let (mut coordinator, old) = Coordinator::open(V1);
    assert_eq!(coordinator.init("t", FRESH), Err(ConcurrentTransactions));
    assert_eq!(coordinator.init("t", FRESH), Err(ConcurrentTransactions));
    assert_eq!(coordinator.end(old, Commit, V1), Err(ProducerFenced));
    let decision = coordinator.write_markers();
    assert_eq!((decision.outcome, decision.producer), (Abort, producer(0, 1)));
    assert_eq!(coordinator.init("t", holding(old)), Err(ProducerFenced));
    assert_eq!(coordinator.init("t", FRESH), Ok(producer(0, 2)));
}

/// P13 and C2: the coordinator fails over after each step.
#[test]
fn a_new_coordinator_knows_every_partition_and_finishes_what_was_prepared() {
    let (mut coordinator, producer) = Coordinator::open(V1);
    coordinator.bench.fail_over();
    coordinator.add(producer, 2, V1).unwrap();
    coordinator.bench.fail_over();
    coordinator.end(producer, Commit, V1).unwrap();
    let before = coordinator.bench.machine.poll_decision();
    coordinator.bench.compact();
    coordinator.bench.fail_over();
    coordinator.bench.advance(10 * EXPIRATION_MS);
    let decision = coordinator.write_markers();
    assert_eq!((decision.outcome, &decision.partitions["out"]), (Commit, &[0, 2].into()));
    assert_eq!(Some(decision), before);
    coordinator.bench.fail_over();
    assert_eq!(coordinator.bench.machine.poll_decision(), None);
}

#[test]
fn a_step_that_cannot_be_written_changes_nothing() {
    let (mut coordinator, producer) = Coordinator::open(V2);
    coordinator.bench.is_read_only = true;
    coordinator.add(producer, 1, V2).unwrap();
    coordinator.end(producer, Commit, V2).unwrap();
    assert_eq!((coordinator.verify(producer, 0), coordinator.verify(producer, 1)), (Ok(()), Err(InvalidTxnState)));
    assert_eq!(coordinator.bench.machine.poll_decision(), None);
}

#[test]
fn a_repeated_commit_succeeds_in_either_version_as_flink_needs() {
    for (first, repeat) in [(V1, V1), (V1, V2), (V2, V1), (V2, V2)] {
        let (mut coordinator, producer) = Coordinator::open(first);
        coordinator.bench.fail_over();
        let next = coordinator.end(producer, Commit, first).unwrap();
        assert_eq!(coordinator.end(producer, Commit, repeat), Ok(next));
        coordinator.write_markers();
        coordinator.bench.fail_over();
        let length = coordinator.bench.log_length();
        assert_eq!(coordinator.end(producer, Commit, repeat), Ok(next));
        assert_eq!(coordinator.end(producer, Abort, first), Err(InvalidTxnState));
        assert_eq!(coordinator.bench.log_length(), length);
    }
}

#[test]
fn only_v2_may_abort_and_nobody_may_commit_without_a_transaction() {
    let mut coordinator = Coordinator::new();
    let first = coordinator.init("t", FRESH).unwrap();
    for (outcome, version) in [(Commit, V1), (Abort, V1), (Commit, V2)] {
        assert_eq!(coordinator.end(first, outcome, version), Err(InvalidTxnState));
    }
    assert_eq!(coordinator.end(first, Abort, V2), Ok(producer(0, 1)));
    assert_eq!(coordinator.end(first, Abort, V2), Ok(producer(0, 1)));
    assert_eq!(coordinator.state("t"), Some(State::Complete(Abort)));
    coordinator.add(producer(0, 1), 0, V2).unwrap();
    let third = coordinator.end(producer(0, 1), Commit, V2).unwrap();
    coordinator.write_markers();
    assert_eq!(coordinator.end(third, Commit, V2), Err(InvalidTxnState));
}

#[test]
fn a_transaction_times_out_from_its_start_and_can_then_never_commit() {
    let (mut coordinator, old) = Coordinator::open(V2);
    coordinator.bench.advance(TIMEOUT_MS / 2);
    coordinator.bench.fail_over();
    coordinator.bench.now.wall_ms += 86_400_000;
    coordinator.add(old, 1, V2).unwrap();
    coordinator.bench.advance(TIMEOUT_MS / 2 - 1);
    assert_eq!(coordinator.state("t"), Some(State::Ongoing));
    coordinator.bench.advance(1);
    assert_eq!(coordinator.write_markers().outcome, Abort);
    assert_eq!(coordinator.end(old, Commit, V2), Err(InvalidTxnState));
    assert_eq!(coordinator.end(old, Commit, V1), Err(ProducerFenced));
    assert_eq!(coordinator.end(old, Abort, V1), Err(ProducerFenced));
    assert_eq!(coordinator.add(old, 0, V2), Err(ProducerFenced));
    assert_eq!(coordinator.end(old, Abort, V2), Ok(producer(0, 1)));
}

#[test]
fn an_unknown_partition_cannot_be_added() {
    let (mut coordinator, producer) = Coordinator::open(V1);
    assert_eq!(coordinator.add(producer, 3, V1), Err(UnknownTopicOrPartition));
    assert_eq!(coordinator.add(producer, -1, V1), Err(UnknownTopicOrPartition));
}

/// M4: churn creates unlimited ids.
#[test]
fn idle_ids_expire_and_the_oldest_gives_way_at_the_limit() {
    let (mut coordinator, _) = Coordinator::open(V1);
    for (id, init) in [("job", generation(1)), ("a", FRESH), ("b", FRESH)] {
        coordinator.bench.advance(1);
        coordinator.init(id, init).unwrap();
    }
    let kept = ["t", "job", "a", "b"].map(|id| coordinator.state(id).is_some());
    assert_eq!(kept, [true, true, false, true]);
    coordinator.bench.advance(TIMEOUT_MS);
    coordinator.write_markers();
    coordinator.bench.advance(EXPIRATION_MS);
    assert_eq!((coordinator.bench.machine.transactions().count(), coordinator.bench.live_keys()), (0, 0));
}

#[test]
fn an_older_job_generation_is_refused_from_the_moment_a_newer_one_asks() {
    let mut coordinator = Coordinator::new();
    let old = coordinator.init("t", generation(5)).unwrap();
    coordinator.add(old, 0, V2).unwrap();
    assert_eq!(coordinator.init("t", generation(7)), Err(ConcurrentTransactions));
    coordinator.bench.fail_over();
    coordinator.write_markers();
    assert_eq!(coordinator.init("t", generation(5)), Err(ProducerFenced));
    assert_eq!(coordinator.end(old, Abort, V2), Err(ProducerFenced));
    assert_eq!(coordinator.init("t", generation(7)), Ok(producer(0, 2)));
    coordinator.init("t", FRESH).unwrap();
    assert_eq!(coordinator.init("t", generation(6)), Err(ProducerFenced));
}
