//! One node's part of a layout, as tasks and channels.
//!
//! Every edge that is not fused has a channel from each sending task to each receiving one, so all tasks of an
//! operator see the same watermarks.

use std::sync::Arc;

use skidway_plan::{Edge, Node, NodeIndex, Operator as Spec, Partitioning};

use super::Job;
use super::channel::{Channel, ChannelId, Receiver, Sender};
use super::crew::Crew;
use super::exchange::{Exchange, Route};
use super::feed::Feed;
use super::gate::Gate;
use super::layout::{TaskId, is_fused, name};
use super::pace::Pace;
use super::task::{Input, Parts, Task};
use crate::Failure;
use crate::facts::Meters;
use crate::key::KeyGroups;
use crate::operator::{Allowance, Blueprint, Link, Operator, Print, Sink, TaskContext};
use crate::source::SourceReader;
use crate::state::Restored;

pub(super) fn build(
    crew: &Arc<Crew>,
    job: &Arc<Job>,
    mut restored: Restored,
    now_ms: i64,
) -> Result<Vec<Task>, Failure> {
    let (layout, head) = (&crew.deployment.layout, &crew.deployment.head);
    let source_tasks: usize = job.plan.sources().map(|(source, _)| layout.tasks_of(source).count()).sum();
    let (mut tasks, allowance) = (Vec::new(), Allowance::new(&job.limits));
    for (index, node) in job.plan.nodes().iter().enumerate() {
        let (index, parallelism) = (NodeIndex(index), layout.tasks_of(node.id).count());
        for (id, place) in layout.tasks_of(node.id).filter(|(_, place)| place.node == crew.site.node) {
            let task = TaskContext { index: place.index, parallelism, changelog: &job.changelog, limits: &job.limits };
            let meters = Meters { stage: index.0, ..Meters::default() };
            let mut builder = Builder { crew, job, restored: &mut restored, id, task, outlets: Vec::new(), meters };
            let (input, links) = if let Spec::Source(spec) = &node.operator {
                let splits = place.splits.iter().map(|split| (split.clone(), head.splits[split])).collect();
                let epoch_bytes = job.limits.epoch_bytes.div_ceil(source_tasks);
                let reader = SourceReader::new(spec, &job.plan.settings, splits, epoch_bytes, crew.host().now());
                builder.meters.operators.push(name(&node.operator));
                let feed = Feed::new(reader, Pace::of(node.id, spec, &job.plan));
                (Input::Source(Box::new(feed)), builder.after(index)?)
            } else {
                (builder.gate(node), vec![builder.link(index)?])
            };
            let Builder { outlets, meters, .. } = builder;
            let parts = Parts { id, input, links, outlets, meters, allowance: allowance.clone() };
            tasks.push(Task::new(crew, job, parts, now_ms));
        }
    }
    Ok(tasks)
}

/// Builds one task.
struct Builder<'a> {
    crew: &'a Arc<Crew>,
    job: &'a Job,
    restored: &'a mut Restored,
    id: TaskId,
    task: TaskContext<'a>,
    outlets: Vec<Arc<Channel>>,
    meters: Meters,
}

impl Builder<'_> {
    fn gate(&mut self, node: &Node) -> Input {
        let (mut gate, mut receivers) = (Gate::default(), Vec::new());
        for (input, edge) in node.inputs.iter().enumerate() {
            let (plan, mut head) = (&self.job.plan, edge.from);
            while is_fused(self.job, plan.node(head)) {
                head = plan.node(head).inputs[0].from;
            }
            self.meters.inputs.push((head.0, edge_name(edge).into()));
            for (from, _) in self.crew.deployment.layout.tasks_of(plan.node(head).id) {
                gate.add(input);
                let channel = self.crew.channel(ChannelId { from, to: self.id, input });
                receivers.push(Receiver::new(self.crew.clone(), channel));
            }
        }
        Input::Gate(gate, receivers)
    }

    fn link(&mut self, index: NodeIndex) -> Result<Link, Failure> {
        let (node, deployment) = (self.job.plan.node(index), &self.crew.deployment);
        self.meters.operators.push(name(&node.operator));
        let operator: Box<dyn Operator> = match &node.operator {
            Spec::Source(_) => unreachable!("a source has no input"),
            Spec::Sink(spec) if spec.topics.is_empty() => Box::new(Print { spec: (**spec).clone() }),
            Spec::Sink(spec) => {
                let seed = (deployment.seed ^ node.id.0).wrapping_add(self.id.0 as u64);
                Box::new(Sink::new(spec, &deployment.topics, self.task.index, seed))
            }
            _ => blueprint(self.job, node).build(self.task, self.restored)?,
        };
        Ok(Link { operator, next: self.after(index)? })
    }

    /// What follows an operator within the task: fused operators, and exchanges to the others.
    fn after(&mut self, from: NodeIndex) -> Result<Vec<Link>, Failure> {
        let mut links = Vec::new();
        for (index, node) in self.job.plan.nodes().iter().enumerate() {
            for (input, edge) in node.inputs.iter().enumerate().filter(|(_, edge)| edge.from == from) {
                let (combiner, key_column) = blueprint(self.job, node).combiner().unzip();
                let link = if is_fused(self.job, node) {
                    self.link(NodeIndex(index))?
                } else {
                    let route = key_column.map_or_else(|| route(edge, self.task.index), Route::EncodedKey);
                    self.exchange(route, node, input)
                };
                links.push(match combiner {
                    Some(operator) => Link { operator, next: vec![link] },
                    None => link,
                });
            }
        }
        Ok(links)
    }

    fn exchange(&mut self, route: Route, to: &Node, input: usize) -> Link {
        let connect = |(to, _)| {
            let channel = self.crew.channel(ChannelId { from: self.id, to, input });
            self.outlets.push(channel.clone());
            Sender { crew: self.crew.clone(), channel }
        };
        let receivers = self.crew.deployment.layout.tasks_of(to.id).map(connect).collect();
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

fn edge_name(edge: &Edge) -> &'static str {
    match edge.partitioning {
        Partitioning::Forward => "forward",
        Partitioning::KeyHash(_) => "hash",
        Partitioning::Broadcast => "broadcast",
        Partitioning::Rebalance => "rebalance",
    }
}
