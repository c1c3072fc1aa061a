//! The server-side assignors. Each gives every partition of a subscribed topic to exactly one of its subscribers.

use std::collections::{BTreeMap, BTreeSet};

use skidway_protocol::{PartitionId, TopicId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Assignor {
    /// Consecutive partitions of each topic, so that topics of equal size are co-partitioned.
    Range,
    /// As even as the subscriptions allow, moving as little as it can.
    Uniform,
}

pub(super) struct Candidate<'a> {
    pub id: &'a str,
    pub instance_id: Option<&'a str>,
    pub topics: BTreeSet<TopicId>,
    /// Its last target. No two candidates share a partition.
    pub current: &'a BTreeSet<PartitionId>,
}

impl Assignor {
    pub const ALL: [Self; 2] = [Self::Uniform, Self::Range];

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|assignor| assignor.name() == name)
    }

    /// The targets, in the order of `candidates`.
    pub fn assign(self, candidates: &[Candidate<'_>], size_of: impl Fn(TopicId) -> i32) -> Vec<BTreeSet<PartitionId>> {
        // A static member keeps its place in this order across restarts, and with it its range.
        let mut order: Vec<usize> = (0..candidates.len()).collect();
        order.sort_by_key(|&at| (candidates[at].instance_id.is_none(), candidates[at].instance_id, candidates[at].id));
        let mut subscribers = BTreeMap::<TopicId, Vec<usize>>::new();
        for at in order {
            candidates[at].topics.iter().for_each(|topic| subscribers.entry(*topic).or_default().push(at));
        }
        let topics = subscribers.into_iter().map(|(topic, subscribers)| {
            (subscribers, (0..size_of(topic)).map(|index| PartitionId { topic, index }).collect())
        });
        match self {
            Self::Range => range(candidates.len(), topics),
            Self::Uniform => uniform(candidates, topics),
        }
    }
}

/// A topic's subscribers, as indexes of candidates, and its partitions.
type Topic = (Vec<usize>, Vec<PartitionId>);

fn range(count: usize, topics: impl Iterator<Item = Topic>) -> Vec<BTreeSet<PartitionId>> {
    let mut targets = vec![BTreeSet::new(); count];
    for (subscribers, partitions) in topics {
        let (share, extra) = (partitions.len() / subscribers.len(), partitions.len() % subscribers.len());
        let mut partitions = partitions.into_iter();
        for (place, at) in subscribers.into_iter().enumerate() {
            targets[at].extend(partitions.by_ref().take(share + usize::from(place < extra)));
        }
    }
    targets
}

/// Partitions that have the same subscribers, and so may go to any of them.
struct Pool {
    held: BTreeMap<usize, Vec<PartitionId>>,
    free: Vec<PartitionId>,
}

fn uniform(candidates: &[Candidate<'_>], topics: impl Iterator<Item = Topic>) -> Vec<BTreeSet<PartitionId>> {
    let holders =
        candidates.iter().enumerate().flat_map(|(at, candidate)| candidate.current.iter().map(move |p| (p, at)));
    let holders: BTreeMap<&PartitionId, usize> = holders.collect();
    let mut loads = vec![0; candidates.len()];
    let mut pools = BTreeMap::<Vec<usize>, Pool>::new();
    for (subscribers, partitions) in topics {
        let pool = pools.entry(subscribers).or_insert_with_key(|subscribers| Pool {
            held: subscribers.iter().map(|at| (*at, Vec::new())).collect(),
            free: Vec::new(),
        });
        for partition in partitions {
            match holders.get(&partition).and_then(|at| Some((at, pool.held.get_mut(at)?))) {
                Some((at, held)) => {
                    held.push(partition);
                    loads[*at] += 1;
                }
                None => pool.free.push(partition),
            }
        }
    }
    // Pools with the least choice go first. Every move lowers the sum of squared loads, so the passes end.
    let mut pools: Vec<Pool> = pools.into_values().collect();
    pools.sort_by_key(|pool| pool.held.len());
    while pools.iter_mut().map(|pool| pool.level(&mut loads)).sum::<usize>() > 0 {}

    let mut targets = vec![BTreeSet::new(); candidates.len()];
    for (at, held) in pools.into_iter().flat_map(|pool| pool.held) {
        targets[at].extend(held);
    }
    targets
}

impl Pool {
    /// Places the free partitions, then moves held ones while that evens the loads. Returns how many it placed or moved.
    fn level(&mut self, loads: &mut [usize]) -> usize {
        let mut takers: BTreeSet<(usize, usize)> = self.held.keys().map(|&at| (loads[at], at)).collect();
        let mut givers: BTreeSet<_> = takers.iter().filter(|(_, at)| !self.held[at].is_empty()).copied().collect();
        let mut moved = 0;
        while let Some(&(lightest_load, taker)) = takers.first() {
            let mut shift = |at: usize, load: usize, holds_any: bool, givers: &mut BTreeSet<_>| {
                takers.remove(&(loads[at], at));
                givers.remove(&(loads[at], at));
                loads[at] = load;
                takers.insert((load, at));
                givers.extend(holds_any.then_some((load, at)));
            };
            let partition = match (self.free.pop(), givers.last()) {
                (Some(free), _) => free,
                (None, Some(&(load, giver))) if load > lightest_load + 1 => {
                    let held = self.held.entry(giver).or_default();
                    let partition = held.pop().expect("a giver holds a partition");
                    shift(giver, load - 1, !held.is_empty(), &mut givers);
                    partition
                }
                (None, _) => break,
            };
            self.held.entry(taker).or_default().push(partition);
            shift(taker, lightest_load + 1, true, &mut givers);
            moved += 1;
        }
        moved
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    type Targets = Vec<BTreeSet<PartitionId>>;

    fn topic(number: usize) -> TopicId {
        TopicId(Uuid::from_u128(number as u128))
    }

    fn assign(assignor: Assignor, sizes: &[i32], subscriptions: &[Vec<usize>], current: &Targets) -> Targets {
        let ids: Vec<String> = (0..subscriptions.len()).map(|at| format!("{at:04}")).collect();
        let nothing = BTreeSet::new();
        let candidates: Vec<_> = (subscriptions.iter().enumerate())
            .map(|(at, topics)| Candidate {
                id: &ids[at],
                instance_id: None,
                topics: topics.iter().copied().map(topic).collect(),
                current: current.get(at).unwrap_or(&nothing),
            })
            .collect();
        assignor.assign(&candidates, |id| sizes[id.0.as_u128() as usize])
    }

    #[test]
    fn range_gives_a_member_the_same_partitions_of_equal_topics() {
        let targets = assign(Assignor::Range, &[5, 5], &[vec![0, 1], vec![0, 1]], &Vec::new());
        let indexes = |at: usize| targets[at].iter().map(|partition| partition.index).collect::<Vec<_>>();
        assert_eq!((indexes(0), indexes(1)), (vec![0, 1, 2, 0, 1, 2], vec![3, 4, 3, 4]));
    }

    #[test]
    fn uniform_moves_only_what_a_new_member_needs() {
        let before = assign(Assignor::Uniform, &[7, 5], &vec![vec![0, 1]; 3], &Vec::new());
        let after = assign(Assignor::Uniform, &[7, 5], &vec![vec![0, 1]; 4], &before);
        assert_eq!(after.iter().map(BTreeSet::len).collect::<Vec<_>>(), [3, 3, 3, 3]);
        assert!(before.iter().zip(&after).all(|(before, after)| after.is_subset(before)));
    }

    #[test]
    fn uniform_assigns_each_partition_once_and_leaves_no_move_that_would_even_the_loads() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut targets = Vec::new();
            for _ in 0..3 {
                let sizes: Vec<i32> = (0..5).map(|_| random.i32(1..12)).collect();
                let subscriptions: Vec<Vec<usize>> =
                    (0..random.usize(1..7)).map(|_| (0..5).filter(|_| random.bool()).collect()).collect();
                targets = assign(Assignor::Uniform, &sizes, &subscriptions, &targets);
                for (number, size) in sizes.iter().enumerate() {
                    let readers: Vec<_> =
                        (0..targets.len()).filter(|at| subscriptions[*at].contains(&number)).collect();
                    for index in 0..*size {
                        let partition = PartitionId { topic: topic(number), index };
                        let owners: Vec<_> =
                            (0..targets.len()).filter(|at| targets[*at].contains(&partition)).collect();
                        assert_eq!(owners.len(), readers.len().min(1), "seed {seed}");
                        for owner in owners {
                            assert!(readers.contains(&owner), "seed {seed}");
                            assert!(
                                readers.iter().all(|at| targets[owner].len() <= targets[*at].len() + 1),
                                "seed {seed}"
                            );
                        }
                    }
                }
                assert_eq!(assign(Assignor::Uniform, &sizes, &subscriptions, &targets), targets, "seed {seed}");
            }
        }
    }
}
