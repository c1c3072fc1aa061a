//! A verdict on the cluster, with its reasons.

use schemars::JsonSchema;
use serde::Serialize;
use skidway_broker::metadata::PartitionState;

use super::Snapshot;
use crate::job::outlines;

/// A voter is always a few records behind while metadata is changing.
const MAX_VOTER_LAG: u64 = 100;
const EXAMPLES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Healthy,
    /// Clients are served, but something needs attention.
    Degraded,
    /// Some reads, writes or changes are failing.
    Critical,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Health {
    pub verdict: Verdict,
    /// The gravest first.
    pub reasons: Vec<Reason>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Reason {
    pub verdict: Verdict,
    pub text: String,
}

impl Snapshot {
    pub fn health(&self) -> Health {
        let mut reasons = Vec::new();
        let mut add = |verdict, text| reasons.push(Reason { verdict, text });
        if self.quorum.is_none() {
            add(Verdict::Critical, "There is no controller: a majority of the voters must be running.".into());
        }
        for (&node, heard) in &self.nodes {
            match (&heard.problem, heard.fresh()) {
                (Some(problem), _) => add(Verdict::Degraded, format!("Broker {node} does not answer: {problem}.")),
                (_, Some(report)) if report.disk.free_bytes.is_some_and(|free| free < report.disk.floor_bytes) => {
                    add(Verdict::Critical, format!("Broker {node} refuses records: its disk is nearly full."));
                }
                _ if !self.image.is_live(node) => add(Verdict::Degraded, format!("Broker {node} is not serving yet.")),
                _ => {}
            }
        }
        for voter in self.image.voters.iter().filter(|voter| !self.nodes.contains_key(voter)) {
            add(Verdict::Degraded, format!("Voter {voter} has not joined."));
        }
        for (quorum, member) in self.quorum.iter().flat_map(|quorum| quorum.members.iter().map(move |m| (quorum, m))) {
            let lag = quorum.committed.saturating_sub(member.matched);
            if member.voter && self.image.is_live(member.node) && lag > MAX_VOTER_LAG {
                add(Verdict::Degraded, format!("Voter {} is {lag} metadata records behind.", member.node));
            }
        }
        let is_led = |state: &PartitionState| state.leader.is_some();
        let can_commit = |state: &PartitionState| state.isr.len() >= state.min_isr;
        let troubles = [
            (Verdict::Critical, self.partitions_that(|state| !is_led(state), "no leader")),
            (
                Verdict::Critical,
                self.partitions_that(|s| is_led(s) && !can_commit(s), "too few replicas in sync to write"),
            ),
            (
                Verdict::Degraded,
                self.partitions_that(|s| is_led(s) && can_commit(s) && s.lacks_a_replica(), "a replica out of sync"),
            ),
        ];
        troubles.into_iter().filter_map(|(verdict, text)| Some((verdict, text?))).for_each(|(v, text)| add(v, text));
        for job in outlines(&self.image).filter(|job| job.has_failed) {
            add(Verdict::Degraded, format!("Job {} has failed.", job.name));
        }
        reasons.sort_by_key(|reason| std::cmp::Reverse(reason.verdict));
        Health { verdict: reasons.first().map_or(Verdict::Healthy, |gravest| gravest.verdict), reasons }
    }

    fn partitions_that(&self, is_so: impl Fn(&PartitionState) -> bool, have: &str) -> Option<String> {
        let found = Vec::from_iter(self.image.partitions().filter(|(_, state)| is_so(state)).map(|(id, _)| id));
        let names = found.iter().take(EXAMPLES).map(|id| format!("{}-{}", self.image.topics[&id.topic].name, id.index));
        let (names, more) = (Vec::from_iter(names).join(", "), if found.len() > EXAMPLES { " and others" } else { "" });
        match found.len() {
            0 => None,
            1 => Some(format!("Partition {names} has {have}.")),
            count => Some(format!("{count} partitions have {have}: {names}{more}.")),
        }
    }
}
