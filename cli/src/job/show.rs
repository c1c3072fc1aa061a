//! Jobs as text.

use skidway_node::{JobState, JobView, Pending};

use crate::output::{commas, count, fields, or_dash, printable, sections, table};

pub(super) fn list(jobs: &[JobView]) -> String {
    let row = |job: &JobView| {
        let counters = job.counters;
        let [read, written, late, bad] =
            [counters.records_in, counters.records_out, counters.late_records, counters.bad_records]
                .map(|n| n.to_string());
        [job.name.clone(), state(job), or_dash(job.node), read, written, late, bad]
    };
    table(["NAME", "STATE", "NODE", "IN", "OUT", "LATE", "BAD"], jobs.iter().map(row))
}

pub(super) fn describe(job: &JobView) -> String {
    let head = [("Name", job.name.clone()), ("State", state(job))];
    let rest = [
        ("Node", or_dash(job.node)),
        ("Parallelism", format!("{} over {}", job.parallelism, count(job.key_groups.into(), "key group"))),
        ("Sources", commas(&job.sources)),
        ("Sinks", commas(&job.sinks)),
        ("Records in", job.counters.records_in.to_string()),
        ("Records out", job.counters.records_out.to_string()),
        ("Late records", job.counters.late_records.to_string()),
        ("Bad records", job.counters.bad_records.to_string()),
        ("Epochs", job.epochs.to_string()),
        ("Restarts", job.restarts.to_string()),
        ("Changelog", job.changelog.clone()),
        ("Owner", job.owner.clone()),
    ];
    let fields = fields(head.into_iter().chain(error(job).map(|error| ("Error", error))).chain(rest));
    let tasks = job
        .tasks
        .iter()
        .map(|task| [task.operator.clone(), task.index.to_string(), task.node.to_string(), commas(&task.partitions)]);
    if job.tasks.is_empty() { fields } else { sections([fields, table(["TASK", "INDEX", "NODE", "READS"], tasks)]) }
}

pub(super) fn summary(job: &JobView) -> String {
    let (name, counters) = (&job.name, job.counters);
    printable(&match job.state {
        JobState::Finished => {
            let dropped = [(counters.late_records, "late"), (counters.bad_records, "bad")];
            let dropped: String =
                dropped.iter().filter(|(n, _)| *n > 0).map(|(n, why)| format!(", {n} {why}")).collect();
            format!("Job {name} finished: {} records in, {} out{dropped}.", counters.records_in, counters.records_out)
        }
        JobState::Failed => format!("Job {name} has failed{}", cause(job)),
        state => format!("Job {name} is {state}."),
    })
}

pub(super) fn rescaled(job: &JobView) -> String {
    format!("{} Its parallelism is {}.", summary(job), job.parallelism)
}

/// The job's error after a colon, or nothing.
pub(super) fn cause(job: &JobView) -> String {
    error(job).map(|error| format!(": {error}")).unwrap_or_default()
}

fn error(job: &JobView) -> Option<String> {
    let advice = if job.can_skip { "; `skidway job resume --skip-record` passes over it" } else { "" };
    job.error.as_ref().map(|error| format!("{error}{advice}"))
}

fn state(job: &JobView) -> String {
    match job.pending {
        Some(Pending::Stop) => format!("{} (being stopped)", job.state),
        Some(Pending::Delete) => format!("{} (being deleted)", job.state),
        Some(Pending::Drain) => format!("{} (being drained)", job.state),
        Some(Pending::Change) => format!("{} (being changed)", job.state),
        None => job.state.to_string(),
    }
}
