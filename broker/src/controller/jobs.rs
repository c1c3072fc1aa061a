//! Job records: compare-and-set on opaque bytes, and a node and a generation for each job that should run.

use std::sync::Arc;

use bytes::Bytes;
use skidway_protocol::{ErrorCode, NodeId};

use super::{Draft, Refusal};
use crate::metadata::{Job, Record};

impl Draft<'_> {
    /// Creates the job if `expected_version` is none, and otherwise replaces that version of it.
    pub(super) fn put_job(
        &mut self,
        name: &str,
        expected_version: Option<u64>,
        payload: Bytes,
        runnable: bool,
    ) -> Result<Arc<Job>, Refusal> {
        let old = self.image.jobs.get(name);
        if old.map(|old| old.version) != expected_version {
            let repeated = old.filter(|old| old.payload == payload && old.runnable == runnable);
            return repeated.cloned().ok_or_else(|| conflict(name));
        }
        let version = self.image.last_serial + 1;
        let (node, generation) = old.map_or((None, version), |old| (old.node, old.generation));
        self.record(Record::Job(Arc::new(Job { name: name.into(), version, payload, runnable, node, generation })));
        self.place_jobs();
        Ok(self.image.jobs[name].clone())
    }

    pub(super) fn delete_job(&mut self, name: &str, expected_version: u64) -> Result<(), Refusal> {
        match self.image.jobs.get(name) {
            Some(job) if job.version == expected_version => self.record(Record::JobRemoved(job.name.clone())),
            Some(_) => return Err(conflict(name)),
            None => {}
        }
        Ok(())
    }

    /// Moves each job that is not where it should be: off nodes that are down, and onto the node with the fewest jobs.
    pub(super) fn place_jobs(&mut self) {
        for job in self.image.jobs.clone().into_values() {
            let hosts =
                || self.image.live_brokers().filter(|(_, broker)| broker.profile.runs_jobs).map(|(node, _)| node);
            let load = |node: &NodeId| self.image.jobs.values().filter(|other| other.node == Some(*node)).count();
            let staying = job.node.filter(|&node| hosts().any(|host| host == node));
            let node = staying.or_else(|| hosts().min_by_key(load)).filter(|_| job.runnable);
            if node != job.node {
                let generation = self.image.last_serial + 1;
                self.record(Record::Job(Arc::new(Job { node, generation, ..Job::clone(&job) })));
            }
        }
    }
}

fn conflict(name: &str) -> Refusal {
    Refusal::new(ErrorCode::InvalidUpdateVersion, format!("job {name:?} was changed by someone else"))
}
