//! What fails a job, what only restarts it, and what it leaves behind.

use std::time::Duration;

use skidway_plan::{ExpressionError, JobPlan};
use skidway_processor::{Changelog, Job, Outcome};
use skidway_protocol::batch::BatchBuilder;
use skidway_protocol::{Codec, Offset};

use crate::memory_log::{Crash, MemoryLog, State};
use crate::plans::{Pipeline, function, source, unbounded, values};
use crate::running::{self, Running, job, run};

fn copy() -> JobPlan {
    Pipeline::from(unbounded()).values()
}

/// A log whose job has copied the values 0 to 2 and stopped.
fn after_copying_three() -> MemoryLog {
    let log = running::log(1);
    (0..3).for_each(|value| log.with(|state| state.partition("in", 0).produce(&values([value]))));
    let running = run(&log, copy(), 1);
    log.wait_until(|state| state.rows("out").len() == 3);
    running.stop();
    log
}

/// A job that commits only when it is stopped.
fn hoarder(log: &MemoryLog) -> Running {
    let mut job = job(log, copy(), 1);
    (job.limits.min_epoch, job.limits.max_epoch) = (Duration::from_secs(3600), Duration::from_secs(3600));
    let running = Running::started(log, job);
    // The first output is always committed at once.
    log.with(|state| state.partition("in", 0).produce(&values([0])));
    log.wait_until(|state| state.rows("out").len() == 1);
    running
}

#[test]
fn an_undecodable_record_is_named_by_topic_partition_offset_and_field() {
    let log = running::log(2);
    log.with(|state| state.partition("in", 1).produce(&[r#"{"v":1}"#, r#"{"v":"offline"}"#]));
    assert_eq!(
        run(&log, copy(), 2).failure(),
        "cannot decode the value of the record at topic in, partition 1, offset 1, field `v`: \
         \"offline\" is not a valid INT"
    );
}

#[test]
fn a_failing_or_panicking_expression_fails_only_its_job() {
    let failing = function(|_| Err(ExpressionError("division by zero".into())));
    let panicking = function(|_| panic!("broken invariant"));
    let in_row = "division by zero, in the row (k = NULL, v = 1, t = NULL)";
    for (filter, cause) in [(failing, in_row), (panicking, "the job panicked: broken invariant")] {
        let log = running::log(3);
        log.with(|state| state.partition("in", 2).produce(&values([1])));
        assert_eq!(run(&log, Pipeline::from(source()).filter(filter).values(), 3).failure(), cause);
    }
}

#[test]
fn a_job_stopped_after_a_broken_commit_settles_it() {
    for (crash, copied) in [(Crash::WhileAppending, 1), (Crash::AfterPrepare, 2)] {
        let log = running::log(1);
        let running = hoarder(&log);
        log.with(|state| {
            state.crashes.push_back(Some(crash));
            state.partition("in", 0).produce(&values([1]));
        });
        log.wait_until(|state| state.is_awaited("in", 2));
        assert_eq!(running.stop().records_out, copied as u64);
        assert_eq!(log.with(|state| (state.has_open_transaction(), state.rows("out"))), (false, values(0..copied)));
    }
}

#[test]
fn a_predecessor_that_wakes_up_commits_nothing() {
    let log = running::log(1);
    let old = hoarder(&log);
    log.with(|state| state.partition("in", 0).produce(&values([1])));
    log.wait_until(|state| state.is_awaited("in", 2));

    let new = run(&log, copy(), 1);
    log.wait_until(|state| state.rows("out").len() == 2);
    old.stop();
    new.stop();
    assert_eq!(log.with(|state| state.rows("out")), values(0..2));
}

/// A power cut takes input that was read but not committed, and its offsets are used again.
#[test]
fn input_lost_before_its_commit_is_forgotten() {
    for replacements in [0..0, 5..6, 5..8] {
        let log = running::log(1);
        let running = hoarder(&log);
        log.with(|state| state.partition("in", 0).produce(&values([-1])));
        log.wait_until(|state| state.is_awaited("in", 2));
        log.with(|state| {
            state.partition("in", 0).lose_power();
            replacements.clone().for_each(|value| state.partition("in", 0).produce(&values([value])));
        });
        running.stop();

        log.with(|state| state.partition("in", 0).produce(&values([9])));
        let running = run(&log, copy(), 1);
        log.wait_until(|state| state.rows("out").last() == values([9]).last());
        running.stop();
        assert_eq!(log.with(|state| state.rows("out")), values([0].into_iter().chain(replacements).chain([9])));
    }
}

#[test]
fn lost_input_fails_the_job_until_it_is_told_to_skip() {
    let check = |lose: fn(&mut State), gap: &str| {
        let log = after_copying_three();
        log.with(lose);
        let failure = run(&log, copy(), 1).failure();
        assert!(failure.contains(gap) && failure.contains("--skip-lost"), "{failure}");

        let running = Running::start(&log, Job { skip_lost: true, ..job(&log, copy(), 1) });
        log.wait_until(|state| state.rows("out") == values([0, 1, 2, 8, 9]));
        running.stop();
    };
    check(
        |state| {
            state.partition("in", 0).produce(&values([6, 7, 8, 9]));
            state.partition("in", 0).start = Offset(5);
        },
        "offsets 3 to 4 of topic in, partition 0 were deleted",
    );
    check(
        |state| {
            state.create("in", 1);
            state.partition("in", 0).produce(&values([8, 9]));
        },
        "topic in was deleted and created again",
    );
    check(
        |state| {
            state.partition("in", 0).truncate(Offset(1));
            state.partition("in", 0).produce(&values([8, 9]));
        },
        "topic in, partition 0 has lost records below offset 3",
    );
}

#[test]
fn skipping_covers_only_what_was_lost_before_the_start() {
    let log = after_copying_three();
    let running = Running::started(&log, Job { skip_lost: true, ..job(&log, copy(), 1) });
    log.with(|state| state.create("in", 1));
    assert!(running.failure().contains("created again"));
}

#[test]
fn a_job_with_nothing_to_do_commits_nothing_and_mirrors_its_position() {
    let log = after_copying_three();
    let commits = log.with(|state| {
        state.mirror.clear();
        state.commits
    });
    let running = run(&log, copy(), 4);
    log.wait_until(|state| state.mirror.get(&state.id("in", 0)) == Some(&Offset(3)));
    assert_eq!(running.stop().records_in, 3);
    assert_eq!(log.with(|state| state.commits), commits);
}

#[test]
fn a_finished_job_stays_finished() {
    let log = running::log(1);
    for value in 0..2 {
        log.with(|state| state.partition("in", 0).produce(&values([value])));
        assert_eq!(run(&log, Pipeline::from(source()).values(), 1).outcome(), Outcome::Finished);
    }
    assert_eq!(log.with(|state| state.rows("out")), values([0]));
}

#[test]
fn a_changelog_in_another_format_is_refused() {
    let log = after_copying_three();
    log.with(|state| state.partition("changelog", 1).produce(&["foreign"]));
    assert!(run(&log, copy(), 1).failure().contains("not in format 1"));
}

/// The entry is of an operator that the plan lacks, so the job would fail if it came back.
#[test]
fn a_slow_restore_does_not_bring_back_an_entry_whose_tombstone_was_compacted_away() {
    let log = after_copying_three();
    log.with(|state| {
        for (name, value) in [(b'a', Some(&b"state"[..])), (b'b', None), (b'a', None), (b'b', None)] {
            let mut batch = BatchBuilder::new(Codec::None);
            batch.push(0, Some(&[1, 3, 0, 0, 0, 0, 0, 0, 0, 7, 0, 15, name]), value);
            state.partition("changelog", 1).append(batch.finish());
        }
        state.before_fetch = Some(|state, fetch| {
            if (fetch.partition, fetch.offset) == (state.id("changelog", 1), Offset(2)) {
                [0, 2].into_iter().for_each(|offset| state.partition("changelog", 1).remove_batch(offset));
                state.elapsed_ms = Changelog::TOMBSTONE_RETENTION_MS;
            }
        });
    });
    let running = Running::started(&log, job(&log, copy(), 1));
    assert_eq!(running.control.status().restarts, 1);
    running.stop();
}
