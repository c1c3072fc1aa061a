//! A plan as tasks and channels.
//!
//! An operator with one input is fused into its input's task if the edge is forward, or if the job has
//! one task anyway. Every other edge has a channel from each sending task to each receiving one, so all
//! tasks of an operator see the same watermarks.

use std::collections::BTreeMap;

use crossbeam_channel::Sender;
use skidway_plan::{Edge, Node, NodeIndex, Operator as Spec, Partitioning};

use super::Job;
use super::exchange::{Exchange, Route};
use super::gate::Gate;
use super::task::{Input, Task};
use crate::key::KeyGroups;
use crate::operator::{Blueprint, Link, Operator, Print, Sink, TaskContext};
use crate::source::{AlignmentGroups, SourceReader};
use crate::state::Restored;
use crate::{Failure, Topic};

/// How many messages one task may be ahead of another.
const CHANNEL_CAPACITY: usize = 4;

pub(super) struct Topology {
    pub tasks: Vec<Task>,
    /// One for each source task. Dropping them stops the job's tasks.
    pub barriers: Vec<Sender<()>>,
}

pub(super) fn build(
    job: &Job,
    restored: Restored,
    sink_topics: &BTreeMap<String, Topic>,
    seed: u64,
) -> Result<Topology, Failure> {
    let mut builder = Builder { job, restored, sink_topics, gates: BTreeMap::new(), seed };
    let mut topology = Topology { tasks: Vec::new(), barriers: Vec::new() };
    let source_tasks: usize =
        job.plan.nodes().iter().filter(|node| node.inputs.is_empty()).map(|node| builder.width(node)).sum();

    let mut groups = AlignmentGroups::default();

    // In topological order, a gate has all its channels before its task is built.
    for (index, node) in job.plan.nodes().iter().enumerate() {
        let (index, parallelism) = (NodeIndex(index), builder.width(node));
        for task in (0..parallelism).filter(|_| !is_fused(job, node)) {
            let context = TaskContext { index: task, parallelism, changelog: &job.changelog, limits: &job.limits };
            topology.tasks.push(if let Spec::Source(spec) = &node.operator {
                let splits = builder.restored.splits.iter().filter(|(split, _)| split.source == node.id);
                let splits = splits.skip(task).step_by(parallelism).map(|(split, state)| (split.clone(), *state));
                let epoch_bytes = job.limits.epoch_bytes.div_ceil(source_tasks);
                let reader = SourceReader::new(spec, &job.plan.settings, splits.collect(), epoch_bytes, &mut groups);
                let (sender, barriers) = crossbeam_channel::bounded(1);
                topology.barriers.push(sender);
                Task {
                    input: Input::Source { reader: Box::new(reader), barriers },
                    links: builder.after(index, context)?,
                }
            } else {
                let gate = builder.gates.remove(&(index, task)).expect("its inputs were built before it");
                Task { input: Input::Gate(gate), links: vec![builder.link(index, context)?] }
            });
        }
    }
    Ok(topology)
}

fn is_fused(job: &Job, node: &Node) -> bool {
    matches!(&node.inputs[..], [edge] if edge.partitioning == Partitioning::Forward || job.parallelism == 1)
}

struct Builder<'a> {
    job: &'a Job,
    restored: Restored,
    sink_topics: &'a BTreeMap<String, Topic>,
    gates: BTreeMap<(NodeIndex, usize), Gate>,
    seed: u64,
}

impl Builder<'_> {
    /// How many tasks an operator that is not fused has. A source has no more than it has splits.
    fn width(&self, node: &Node) -> usize {
        let parallelism = usize::from(self.job.parallelism);
        match node.operator {
            Spec::Source(_) => {
                self.restored.splits.keys().filter(|s| s.source == node.id).count().clamp(1, parallelism)
            }
            _ => parallelism,
        }
    }

    fn link(&mut self, index: NodeIndex, task: TaskContext<'_>) -> Result<Link, Failure> {
        let plan = &self.job.plan;
        let node = plan.node(index);
        let operator: Box<dyn Operator> = match &node.operator {
            Spec::Source(_) => unreachable!("a source has no input"),
            Spec::Sink(spec) if spec.topics.is_empty() => Box::new(Print { spec: (**spec).clone() }),
            Spec::Sink(spec) => {
                self.seed = self.seed.wrapping_add(1);
                Box::new(Sink::new(spec, self.sink_topics, task.index, self.seed))
            }
            _ => blueprint(self.job, node).build(task, &mut self.restored)?,
        };
        Ok(Link { operator, next: self.after(index, task)? })
    }

    /// What follows an operator within one of its tasks: fused operators, and exchanges to the others.
    fn after(&mut self, from: NodeIndex, task: TaskContext<'_>) -> Result<Vec<Link>, Failure> {
        let mut links = Vec::new();
        for (index, node) in self.job.plan.nodes().iter().enumerate() {
            for (input, edge) in node.inputs.iter().enumerate().filter(|(_, edge)| edge.from == from) {
                let (combiner, key_column) = blueprint(self.job, node).combiner().unzip();
                let link = if is_fused(self.job, node) {
                    self.link(NodeIndex(index), task)?
                } else {
                    let route = key_column.map_or_else(|| route(edge, task.index), Route::EncodedKey);
                    self.exchange(route, NodeIndex(index), input)
                };
                links.push(match combiner {
                    Some(operator) => Link { operator, next: vec![link] },
                    None => link,
                });
            }
        }
        Ok(links)
    }

    fn exchange(&mut self, route: Route, to: NodeIndex, input: usize) -> Link {
        let connect = |task| {
            let (sender, receiver) = crossbeam_channel::bounded(CHANNEL_CAPACITY);
            self.gates.entry((to, task)).or_default().add(input, receiver);
            sender
        };
        let receivers = (0..self.job.parallelism.into()).map(connect).collect();
        let key_groups = KeyGroups(self.job.changelog.key_groups);
        Link { operator: Box::new(Exchange { route, key_groups, receivers }), next: Vec::new() }
    }
}

fn blueprint<'a>(job: &'a Job, node: &'a Node) -> Blueprint<'a> {
    Blueprint { plan: &job.plan, node, is_fused: is_fused(job, node) }
}

fn route(edge: &Edge, sender: usize) -> Route {
    match &edge.partitioning {
        Partitioning::Forward => Route::To(sender),
        Partitioning::KeyHash(keys) => Route::Keys(keys.clone()),
        Partitioning::Broadcast => Route::All,
        Partitioning::Rebalance => Route::InTurn(sender),
    }
}
