//! The causes that last only a moment on a real node. `tests/jobs/test_why.py` has the others.

use skidway_plan::OperatorId;
use skidway_processor::TaskPlace;
use skidway_processor::facts::{Commits, Observed, TaskFacts, Timer, Wait};
use skidway_protocol::{NodeId, TopicId};

use super::*;

fn task(operator: &str, held_back_by: &[usize], observed: Option<Observed>) -> TaskFacts {
    let place = TaskPlace { operator: operator.into(), index: 1, node: NodeId(3), partitions: Vec::new() };
    TaskFacts { place, held_back_by: held_back_by.into(), observed }
}

fn texts(findings: Vec<Finding>) -> Vec<(Cause, String)> {
    findings.into_iter().map(|finding| (finding.cause, finding.text)).collect()
}

#[test]
fn of_a_chain_of_full_channels_only_the_last_task_is_blamed() {
    let tasks = vec![task("Source t", &[1], None), task("Join", &[2], None), task("Rank", &[], None)];
    let found = texts(progress::pressure(&Facts { tasks, ..Facts::default() }, 0));
    let [(Cause::Backpressure, slow), (Cause::NoAnswer, silent)] = &found[..] else { panic!("{found:?}") };
    assert!(slow.contains("task 1 of Rank on node 3") && silent.contains("task 1 of Rank on node 3"), "{found:?}");
}

#[test]
fn a_slow_commit_says_what_it_waits_for() {
    for (is_writing, awaited) in [(true, "the brokers"), (false, "the tasks")] {
        let commits = Commits { under_way_since_ms: Some(1_000), is_writing, ..Commits::default() };
        let facts = Facts { commits, tasks: Vec::new() };
        assert!(progress::pressure(&facts, 1_500).is_empty());
        let found = texts(progress::pressure(&facts, 6_000));
        assert!(matches!(&found[..], [(Cause::SlowCommit, text)] if text.contains("5 s") && text.contains(awaited)));
    }
}

#[test]
fn a_partition_with_a_backlog_is_not_advised_to_go_idle() {
    let split = |index, watermark| SplitFacts {
        topic: "in".into(),
        id: Some(PartitionId { topic: TopicId(uuid::Uuid::nil()), index }),
        position: Offset(10),
        bound: None,
        watermark: Some(watermark),
        is_idle: false,
        ahead_of: None,
    };
    let splits = vec![split(0, 9_000), split(1, 500)];
    let source = SourceFacts { table: "t".into(), idle_timeout_ms: None, awaits_topics: false, splits };
    let measured = source.splits.iter().zip([Offset(10), Offset(250)]).map(|(facts, end)| Split {
        source: &source,
        facts,
        edges: Some(Edges { start: Offset(0), last_stable: end, end }),
    });
    let measured: Vec<_> = measured.collect();
    let timer = Timer { operator: OperatorId(1), due: 999, by_wall_clock: false, watermark: Some(500) };
    let waits = vec![Wait { timer, what: "window".into(), tables: vec!["t".into()] }];
    let tasks = vec![task("Source t", &[], Some(Observed { waits, ..Observed::default() }))];

    let found = texts(time::findings(&Facts { tasks, ..Facts::default() }, &measured, 0));
    let held = "The watermark is held back by partition 1 of topic in, which is at 1970-01-01 00:00:00.5.";
    assert_eq!(found[1], (Cause::Watermark, format!("{held} It is still being read.")));
    let behind = "The job has 240 offsets left to read, 240 of them in partition 1 of topic in.";
    assert_eq!(texts(Vec::from_iter(input::behind(&measured))), [(Cause::Behind, behind.into())]);
}
