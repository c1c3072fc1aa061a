//! Giving a job other SQL, and judging which state that SQL can go on from.

use std::collections::BTreeSet;

use skidway_plan::{JobPlan, State, Succession};
use skidway_protocol::acl::Operation::Read;

use super::access::{check_owner, check_plan, readable_topics};
use super::orders::check_changeable;
use super::record::JobRecord;
use super::submit::{check_size, check_sources, notices, topics_of};
use super::{JobError, Jobs, StateReport, Update, Updated};
use crate::caller::Caller;

/// A script as the successor of another.
pub(super) struct Successor {
    pub plan: JobPlan,
    /// What the script must be compiled with from now on.
    pub kept_columns: BTreeSet<u64>,
    pub succession: Succession,
    pub report: StateReport,
}

/// What a job, or a savepoint of one, leaves to its successor.
pub(super) struct Legacy<'a> {
    pub states: &'a [State],
    pub stored_columns: &'a BTreeSet<u64>,
    pub key_groups: u16,
    /// The successor's owner.
    pub heir: &'a Caller,
}

impl Jobs {
    /// The job becomes the caller's, so that nobody's SQL runs with another's rights.
    pub async fn update_sql(&self, caller: &Caller, name: &str, update: Update) -> Result<Updated, JobError> {
        let Update { sql, dry_run, drop_state, if_revision } = update;
        check_size(&sql)?;
        self.catch_up().await?;
        let (job, old) = self.find(name)?;
        let rights = self.rights_of(caller, "updating a job");
        check_owner(caller, &rights, Read, &old)?;
        check_changeable(name, "updated", &old)?;
        let changed = || JobError::Conflict(format!("job {name:?} was changed by someone else meanwhile; try again"));
        if if_revision.is_some_and(|revision| revision != old.revision) && sql != old.sql {
            return Err(changed());
        }

        let image = self.broker.image();
        let old_plan = self.compile(old.sql.clone(), old.kept_columns.clone()).await?;
        let states = &self.states(&old_plan, &old.owner);
        let legacy =
            Legacy { states, stored_columns: &old_plan.stored_columns, key_groups: old.key_groups, heir: caller };
        let Successor { plan, kept_columns, succession, report } = self.succeed(&legacy, &sql).await?;
        check_plan(&rights, &plan, &image)?;
        check_sources(&plan, &image)?;
        let (sources, sinks) = topics_of(&plan)?;
        let mut notices = notices(&plan, &image);
        if plan.settings.parallelism.is_some_and(|asked| Some(asked) != old_plan.settings.parallelism) {
            notices.push("'parallelism.default' counts only at submit; `skidway job rescale` changes a job's".into());
        }
        if plan.settings.name != old_plan.settings.name {
            notices.push("'pipeline.name' counts only at submit, so the job keeps its name".into());
        }
        let changes_hands = !caller.is(&old.owner);
        if changes_hands {
            notices.push(format!("the job passes from {} to {caller}, whose rights it then runs with", old.owner));
        }
        if dry_run || sql == old.sql && !changes_hands {
            return Ok(Updated { job: self.view(job, old).await, state: report, notices });
        }
        check_dropped(&report, drop_state)?;

        let new = JobRecord { sql, sources, sinks, kept_columns, owner: caller.clone(), ..old.clone() };
        notices.extend(self.create_sinks(&new).await?.iter().map(|topic| format!("created the sink topic {topic}")));
        let change = |_: &_, record: &mut JobRecord| {
            check_changeable(name, "updated", record)?;
            if (record.id, record.revision) != (old.id, old.revision) {
                return Err(changed());
            }
            let JobRecord { sql, sources, sinks, kept_columns, .. } = new.clone();
            (record.sql, record.sources, record.sinks, record.kept_columns) = (sql, sources, sinks, kept_columns);
            (record.state, record.owner) = (plan.settings.state, caller.clone());
            (record.revision, record.culprit) = (record.revision + 1, None);
            let discard = record.chores.discard.drain(..).chain(succession.dropped.iter().map(|it| it.name.clone()));
            record.chores.discard = Vec::from_iter(discard.collect::<BTreeSet<_>>());
            // A source that is new to a job in mid-drain needs an end too.
            record.chores.end_input |= record.draining;
            let start = record.chores.start.drain(..).chain(succession.new_positions());
            record.chores.start = Vec::from_iter(start.collect::<BTreeSet<_>>());
            Ok(())
        };
        let (job, record) = self.update(name, change).await?;
        caller.log_action(&self.broker, format_args!("updated job {name:?}"));
        Ok(Updated { job: self.view(job, record).await, state: report, notices })
    }

    /// Stores columns that the script does not read only if that saves some state.
    pub(super) async fn succeed(&self, legacy: &Legacy<'_>, sql: &str) -> Result<Successor, JobError> {
        let pruned = self.successor(legacy, sql, BTreeSet::new()).await?;
        if pruned.succession.dropped.is_empty() || legacy.stored_columns.is_empty() {
            return Ok(pruned);
        }
        let keeping = self.successor(legacy, sql, legacy.stored_columns.clone()).await?;
        Ok(if keeping.succession.kept.len() > pruned.succession.kept.len() { keeping } else { pruned })
    }

    async fn successor(
        &self,
        legacy: &Legacy<'_>,
        sql: &str,
        kept_columns: BTreeSet<u64>,
    ) -> Result<Successor, JobError> {
        let plan = self.compile(sql.to_owned(), kept_columns.clone()).await?;
        if let Some(asked) = plan.settings.key_groups.filter(|asked| *asked != legacy.key_groups) {
            return Err(JobError::Invalid(format!(
                "'pipeline.max-parallelism' is {asked}, but the state is in {} key groups, which cannot change",
                legacy.key_groups
            )));
        }
        // A topic that was read and is missing here must be missed, and not taken for one that is no longer wanted.
        let mut topics = self.topic_names(legacy.heir);
        topics.extend(legacy.states.iter().filter_map(|state| state.name.topic.clone()).filter(|it| !it.is_empty()));
        let succession = Succession::between(legacy.states, &plan.states(&Vec::from_iter(topics)));
        let succession = succession.map_err(|error| JobError::Invalid(error.to_string()))?;
        Ok(Successor { plan, kept_columns, report: report(legacy.states, &succession), succession })
    }

    pub(super) fn states(&self, plan: &JobPlan, owner: &Caller) -> Vec<State> {
        plan.states(&Vec::from_iter(self.topic_names(owner)))
    }

    fn topic_names(&self, owner: &Caller) -> BTreeSet<String> {
        BTreeSet::from_iter(readable_topics(&self.rights_of(owner, "listing a job's topics"), &self.broker.image()))
    }
}

fn report(old: &[State], succession: &Succession) -> StateReport {
    let labels = |states: &[State]| states.iter().map(|state| state.note.label.clone()).collect();
    let kept = succession.kept.iter().map(|State { name, note, .. }| {
        let is_fed_alike = old.iter().any(|earlier| earlier.name == *name && earlier.note.detail == note.detail);
        let caveat = if is_fed_alike { "" } else { " (only new rows get the edited filters and expressions)" };
        format!("{}{caveat}", note.label)
    });
    StateReport { kept: kept.collect(), empty: labels(&succession.empty), dropped: labels(&succession.dropped) }
}

pub(super) fn check_dropped(report: &StateReport, drop_state: bool) -> Result<(), JobError> {
    if drop_state || report.dropped.is_empty() {
        return Ok(());
    }
    Err(JobError::Invalid(format!(
        "the SQL has no place for {}; `--drop-state` goes on without",
        report.dropped.join(", nor for ")
    )))
}
