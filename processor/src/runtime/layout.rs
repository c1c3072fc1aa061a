//! Which tasks a plan has, and on which nodes.
//!
//! An operator with one input is fused into its input's task if the edge is forward, or if the job has one task
//! anyway. The tasks with one index make a slot, which is on one node, so a node has all the state of a range of key
//! groups or none of it. Source tasks are apart from slots: they go to their partitions' leaders.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use skidway_plan::{JobPlan, Node, Operator as Spec, OperatorId, Partitioning};
use skidway_protocol::{NodeId, PartitionId};

use super::message::Offer;
use super::{Job, TaskPlace};
use crate::key::{KeyGroup, KeyGroups};
use crate::state::{Split, SplitState};

/// A position in [`Layout::tasks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct TaskId(pub usize);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Layout {
    pub slots: Vec<NodeId>,
    /// In the plan's order, and then by index.
    pub tasks: Vec<Place>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Place {
    /// The first of the task's operators.
    pub operator: OperatorId,
    pub index: usize,
    pub node: NodeId,
    pub splits: Vec<Split>,
}

type Offers = BTreeMap<NodeId, Offer>;
/// A source's splits in order, each with its leader if that node has made an offer.
type Led<'a> = Vec<(&'a Split, Option<NodeId>)>;

pub(super) fn is_fused(job: &Job, node: &Node) -> bool {
    matches!(&node.inputs[..], [edge] if edge.partitioning == Partitioning::Forward || job.parallelism == 1)
}

impl Layout {
    /// There must be an offer.
    pub fn new(
        job: &Job,
        splits: &BTreeMap<Split, SplitState>,
        offers: &Offers,
        coordinator: NodeId,
        leader_of: impl Fn(PartitionId) -> Option<NodeId>,
    ) -> Self {
        let leader = |split, state: &SplitState| leader_of(state.partition(split)).filter(|id| offers.contains_key(id));
        let led: Led<'_> = splits.iter().map(|(split, state)| (split, leader(split, state))).collect();
        let heads: Vec<_> = job.plan.nodes().iter().filter(|node| !is_fused(job, node)).collect();
        let parallelism = usize::from(job.parallelism);
        let slots = slots(parallelism, KeyGroups(job.changelog.key_groups), offers, |node| {
            (Reverse(led.iter().filter(|(_, leader)| *leader == Some(node)).count()), node != coordinator)
        });

        let mut tasks = Vec::new();
        for head in heads {
            let places = match head.operator {
                Spec::Source(_) => {
                    readers(led.iter().filter(|(split, _)| split.source == head.id).copied().collect(), &slots)
                }
                _ => slots.iter().map(|node| (*node, Vec::new())).collect(),
            };
            let place = |(index, (node, splits))| Place { operator: head.id, index, node, splits };
            tasks.extend(places.into_iter().enumerate().map(place));
        }
        Self { slots, tasks }
    }

    pub fn nodes(&self) -> BTreeSet<NodeId> {
        self.tasks.iter().map(|place| place.node).collect()
    }

    pub fn tasks_of(&self, operator: OperatorId) -> impl Iterator<Item = (TaskId, &Place)> {
        self.places().filter(move |(_, place)| place.operator == operator)
    }

    pub fn places(&self) -> impl Iterator<Item = (TaskId, &Place)> {
        self.tasks.iter().enumerate().map(|(id, place)| (TaskId(id), place))
    }

    /// Whether a node has more than its share of the slots, were there this many nodes.
    pub fn is_crowded_for(&self, nodes: usize) -> bool {
        let count = |node| self.slots.iter().filter(|other| *other == node).count();
        self.slots.iter().any(|node| count(node) > self.slots.len().div_ceil(nodes))
    }

    /// Whether it is a layout of this job. A node of another version may plan the same text differently.
    pub fn fits(&self, job: &Job) -> bool {
        let mut operators: Vec<_> = self.tasks.iter().map(|place| place.operator).collect();
        operators.dedup();
        self.slots.len() == usize::from(job.parallelism)
            && job.plan.nodes().iter().filter(|node| !is_fused(job, node)).map(|node| node.id).eq(operators)
    }

    pub fn describe(&self, plan: &JobPlan) -> Vec<TaskPlace> {
        let mut described = Vec::new();
        for head in plan.nodes() {
            for (_, &Place { index, node, ref splits, .. }) in self.tasks_of(head.id) {
                let read = splits.iter().filter(|split| !split.is_generated());
                let partitions = read.map(|split| format!("{}-{}", split.topic, split.partition)).collect();
                described.push(TaskPlace { operator: name(&head.operator), index, node, partitions });
            }
        }
        described
    }
}

pub(super) fn name(operator: &Spec) -> String {
    match operator {
        Spec::Source(spec) => format!("Source {}", spec.table),
        Spec::Sink(spec) => format!("Sink {}", spec.table),
        other => format!("{other:?}").chars().take_while(char::is_ascii_alphanumeric).collect(),
    }
}

/// No node gets more than an even share. Within that, a slot goes where most of its state already is, and otherwise
/// to the least loaded node. The lower `rank` wins a tie.
fn slots<R: Ord>(count: usize, groups: KeyGroups, offers: &Offers, rank: impl Fn(NodeId) -> R) -> Vec<NodeId> {
    let share = count.div_ceil(offers.len());
    let mut taken: BTreeMap<_, _> = offers.keys().map(|node| (*node, 0)).collect();
    let mut slots = vec![None; count];

    let mut warmth = BTreeMap::<(usize, NodeId), usize>::new();
    for (node, offer) in offers {
        for group in offer.warm.range(..groups.0) {
            *warmth.entry((groups.owner(KeyGroup(*group), count), *node)).or_default() += 1;
        }
    }
    let mut warmth = Vec::from_iter(warmth);
    // A slot with one warm node chooses before a slot with two.
    let choices = |slot| warmth.iter().filter(|((other, _), _)| *other == slot).count();
    let choices: Vec<_> = (0..count).map(choices).collect();
    warmth.sort_by_key(|&((slot, node), warm)| (choices[slot], Reverse(warm), offers[&node].tasks));
    for ((slot, node), _) in warmth {
        if slots[slot].is_none() && taken[&node] < share {
            slots[slot] = Some(node);
            *taken.entry(node).or_default() += 1;
        }
    }

    let mut rest = Vec::new();
    for _ in slots.iter().filter(|slot| slot.is_none()) {
        let open = taken.iter_mut().filter(|(_, taken)| **taken < share);
        let least = open.min_by_key(|(node, taken)| (offers[*node].tasks + **taken, rank(**node)));
        let (node, taken) = least.expect("the shares add up to all the slots");
        *taken += 1;
        rest.push(*node);
    }
    // Neighbouring slots share changelog partitions, which only one node then has to read.
    rest.sort_unstable();
    let mut rest = rest.into_iter();
    slots.into_iter().filter_map(|slot| slot.or_else(|| rest.next())).collect()
}

/// A source's tasks: no more than it has splits, or the job has slots. As many splits as that allows are read on their
/// leader's node.
fn readers(splits: Led<'_>, slots: &[NodeId]) -> Vec<(NodeId, Vec<Split>)> {
    let width = splits.len().clamp(1, slots.len());
    // The only task of a job has keyed operators fused into it.
    let home =
        |index: usize, leader: Option<NodeId>| leader.filter(|_| slots.len() > 1).unwrap_or(slots[index % slots.len()]);
    let mut by_node = BTreeMap::<NodeId, Vec<Split>>::new();
    for (index, (split, leader)) in splits.into_iter().enumerate() {
        by_node.entry(home(index, leader)).or_default().push(split.clone());
    }
    let mut groups: Vec<_> = by_node.into_iter().map(|(node, splits)| (node, splits, 1)).collect();
    groups.sort_by_key(|(node, splits, _)| (Reverse(splits.len()), !slots.contains(node)));
    let far: Vec<_> = groups.drain(width.min(groups.len())..).flat_map(|(_, splits, _)| splits).collect();
    if groups.is_empty() {
        groups.push((slots[0], Vec::new(), 1));
    }
    for split in far {
        groups.iter_mut().min_by_key(|(_, splits, _)| splits.len()).expect("there is a group").1.push(split);
    }
    for _ in groups.len()..width {
        let busiest = groups.iter_mut().max_by_key(|(_, splits, tasks)| splits.len().div_ceil(*tasks));
        busiest.expect("there is a group").2 += 1;
    }

    let mut readers = Vec::new();
    for (node, splits, tasks) in groups {
        readers.extend((0..tasks).map(|task| (node, Vec::from_iter(splits.iter().skip(task).step_by(tasks).cloned()))));
    }
    readers.sort_by(|(_, one), (_, other)| one.first().cmp(&other.first()));
    readers
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// For nodes from 1 on, each with its load and the key groups of 12 that it has.
    fn placed(count: usize, nodes: &[(usize, Range<u16>)]) -> Vec<i32> {
        let offer = |(tasks, warm): &(usize, Range<u16>)| Offer { tasks: *tasks, warm: warm.clone().collect() };
        let offers = (1..).map(NodeId).zip(nodes.iter().map(offer)).collect();
        slots(count, KeyGroups(12), &offers, |_| ()).into_iter().map(|node| node.0).collect()
    }

    fn read(leaders: &[Option<i32>], slots: &[i32]) -> Vec<(i32, Vec<i32>)> {
        let split = |partition| Split { source: OperatorId(0), topic: "t".into(), partition };
        let splits: Vec<_> = (0..leaders.len() as i32).map(split).collect();
        let led = splits.iter().zip(leaders.iter().map(|leader| leader.map(NodeId))).collect();
        let readers = readers(led, &Vec::from_iter(slots.iter().copied().map(NodeId))).into_iter();
        readers.map(|(node, splits)| (node.0, splits.iter().map(|split| split.partition).collect())).collect()
    }

    #[test]
    fn slots_spread_evenly_and_begin_with_the_least_loaded_nodes() {
        let nodes = [(9, 0..0), (0, 0..0), (4, 0..0)];
        assert_eq!(placed(1, &nodes), [2]);
        assert_eq!(placed(2, &nodes), [2, 3]);
        assert_eq!(placed(4, &nodes), [2, 2, 3, 3]);
        assert_eq!(placed(6, &nodes), [1, 1, 2, 2, 3, 3]);
    }

    #[test]
    fn slots_stay_with_their_state_as_far_as_an_even_spread_allows() {
        assert_eq!(placed(1, &[(0, 0..0), (9, 0..12)]), [2]);
        assert_eq!(placed(3, &[(0, 8..12), (0, 0..0), (5, 0..4)]), [3, 2, 1]);
        assert_eq!(placed(6, &[(0, 0..6), (0, 6..12), (0, 0..0)]), [1, 1, 3, 2, 2, 3]);
        assert_eq!(placed(2, &[(0, 0..12), (0, 0..6)]), [2, 1]);
    }

    #[test]
    fn splits_are_read_at_their_leaders_if_there_are_tasks_enough() {
        let leaders = [1, 2, 3, 1, 1, 1].map(Some);
        assert_eq!(read(&leaders, &[1, 2, 3]), [(1, vec![0, 3, 4, 5]), (2, vec![1]), (3, vec![2])]);
        assert_eq!(read(&leaders, &[1, 1, 2, 3]), [(1, vec![0, 4]), (2, vec![1]), (3, vec![2]), (1, vec![3, 5])]);
        assert_eq!(read(&leaders, &[2, 3]), [(1, vec![0, 3, 4, 5]), (2, vec![1, 2])]);
        assert_eq!(read(&leaders[..3], &[2]), [(2, vec![0, 1, 2])]);
        assert_eq!(read(&[None, Some(1)], &[3, 2, 1]), [(3, vec![0]), (1, vec![1])]);
        assert_eq!(read(&[], &[3, 2]), [(3, vec![])]);
    }
}
