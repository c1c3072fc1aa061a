//! Deciding where replicas go, moving as few as will do.
//!
//! In order of importance: a partition's replicas lie on distinct brokers, then in as many racks as possible, then
//! on the brokers that hold the fewest.

use std::collections::{BTreeMap, BTreeSet};

/// The brokers that may hold replicas, and their racks.
pub type Racks<'a> = BTreeMap<i32, Option<&'a str>>;

/// Replica lists, the preferred leader first, being rearranged.
pub struct Placement<'a> {
    racks: &'a Racks<'a>,
    partitions: Vec<Vec<i32>>,
    load: BTreeMap<i32, usize>,
    led: BTreeMap<i32, usize>,
}

impl<'a> Placement<'a> {
    /// Takes every replica off brokers outside `racks`, and gives each partition `replication_factor` replicas, or
    /// as many as it had. There must be at least that many brokers.
    pub fn fit(current: &[Vec<i32>], racks: &'a Racks<'a>, replication_factor: Option<usize>) -> Self {
        let zeros: BTreeMap<_, _> = racks.keys().map(|&broker| (broker, 0)).collect();
        let mut placement = Self { racks, partitions: Vec::new(), load: zeros.clone(), led: zeros };
        for replicas in current {
            for (position, broker) in replicas.iter().enumerate() {
                placement.load.entry(*broker).and_modify(|load| *load += 1);
                placement.led.entry(*broker).and_modify(|led| *led += usize::from(position == 0));
            }
        }
        let fit_one = |replicas: &Vec<i32>| placement.fit_one(replicas, replication_factor.unwrap_or(replicas.len()));
        let mut partitions: Vec<_> = current.iter().map(fit_one).collect();
        // A partition that has lost its preferred leader may take any of its replicas for the next.
        let is_orphan = |at: &usize| current[*at].first().is_some_and(|leader| !racks.contains_key(leader));
        let orphans: Vec<_> = (0..current.len()).filter(is_orphan).collect();
        for &at in &orphans {
            placement.led.entry(partitions[at][0]).and_modify(|led| *led += 1);
        }
        while orphans.iter().filter(|&&at| placement.hand_over(&mut partitions[at])).count() > 0 {}
        Self { partitions, ..placement }
    }

    fn fit_one(&mut self, current: &[i32], count: usize) -> Vec<i32> {
        let mut replicas: Vec<_> = current.iter().copied().filter(|broker| self.racks.contains_key(broker)).collect();
        while replicas.len() > count {
            let cost = |&at: &usize| (self.rack_mates(&replicas, replicas[at]), self.load[&replicas[at]]);
            let dropped = replicas.remove((1..replicas.len()).max_by_key(cost).expect("the count is at least 1"));
            self.load.entry(dropped).and_modify(|load| *load -= 1);
        }
        while replicas.len() < count {
            let added = self.best_addition(&replicas).expect("there are enough brokers");
            self.load.entry(added).and_modify(|load| *load += 1);
            replicas.push(added);
        }
        replicas
    }

    /// Also moves replicas that could stay, until no single move improves racks, load or preferred leadership.
    pub fn balance(mut self) -> Self {
        let mut partitions = std::mem::take(&mut self.partitions);
        // Every step adds a rack to a partition or narrows a gap between two brokers, so both loops end.
        while partitions.iter_mut().map(|replicas| self.move_one(replicas)).filter(|moved| *moved).count() > 0 {}
        while partitions.iter_mut().map(|replicas| self.hand_over(replicas)).filter(|moved| *moved).count() > 0 {}
        Self { partitions, ..self }
    }

    fn move_one(&mut self, replicas: &mut [i32]) -> bool {
        for at in (0..replicas.len()).rev() {
            let (from, others) = (replicas[at], [&replicas[..at], &replicas[at + 1..]].concat());
            let Some(to) = self.best_addition(&others) else { continue };
            let (mates_to, mates_from) = (self.rack_mates(&others, to), self.rack_mates(&others, from));
            if (mates_to, self.load[&to] + 1) < (mates_from, self.load[&from]) {
                shift(&mut self.load, from, to);
                if at == 0 {
                    shift(&mut self.led, from, to);
                }
                replicas[at] = to;
                return true;
            }
        }
        false
    }

    fn hand_over(&mut self, replicas: &mut [i32]) -> bool {
        let idlest = (1..replicas.len()).min_by_key(|&at| self.led[&replicas[at]]);
        let Some(at) = idlest.filter(|&at| self.led[&replicas[at]] + 1 < self.led[&replicas[0]]) else { return false };
        shift(&mut self.led, replicas[0], replicas[at]);
        replicas.swap(0, at);
        true
    }

    fn best_addition(&self, replicas: &[i32]) -> Option<i32> {
        let taken: BTreeSet<_> = replicas.iter().collect();
        let free = self.racks.keys().filter(|broker| !taken.contains(broker));
        free.min_by_key(|&&broker| (self.rack_mates(replicas, broker), self.load[&broker])).copied()
    }

    /// How many others of `replicas` share `broker`'s rack. A broker without a rack shares with none.
    fn rack_mates(&self, replicas: &[i32], broker: i32) -> usize {
        let rack = self.racks[&broker];
        replicas.iter().filter(|&&other| other != broker && rack.is_some() && self.racks[&other] == rack).count()
    }

    /// In the order that they were given.
    pub fn into_partitions(self) -> Vec<Vec<i32>> {
        self.partitions
    }
}

fn shift(counts: &mut BTreeMap<i32, usize>, from: i32, to: i32) {
    counts.entry(from).and_modify(|count| *count -= 1);
    counts.entry(to).and_modify(|count| *count += 1);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rackless(brokers: &[i32]) -> Racks<'static> {
        brokers.iter().map(|&broker| (broker, None)).collect()
    }

    fn tally<'a>(brokers: impl Iterator<Item = &'a i32>) -> Vec<(i32, usize)> {
        let mut counts = BTreeMap::new();
        brokers.for_each(|&broker| *counts.entry(broker).or_default() += 1);
        counts.into_iter().collect()
    }

    #[test]
    fn a_leaving_broker_is_replaced_evenly_and_nothing_else_moves() {
        let current: Vec<_> = (0..12).map(|i| vec![i % 4 + 1, (i + 1) % 4 + 1]).collect();
        let placed = Placement::fit(&current, &rackless(&[1, 2, 3]), None).into_partitions();
        assert_eq!(tally(placed.iter().flatten()), [(1, 8), (2, 8), (3, 8)]);
        assert_eq!(tally(placed.iter().map(|replicas| &replicas[0])), [(1, 4), (2, 4), (3, 4)]);
        for (before, after) in current.iter().zip(&placed) {
            assert!(before.iter().all(|broker| *broker == 4 || after.contains(broker)), "{before:?} {after:?}");
        }
    }

    #[test]
    fn a_replacement_goes_to_an_unused_rack_however_loaded() {
        let racks = Racks::from([(1, Some("a")), (2, Some("a")), (3, Some("b"))]);
        let placed = Placement::fit(&[vec![1, 4], vec![3], vec![3]], &racks, None).into_partitions();
        assert_eq!(placed, [vec![1, 3], vec![3], vec![3]]);
    }

    #[test]
    fn growing_from_one_broker_spreads_leaders_too() {
        let placed = Placement::fit(&vec![vec![1]; 6], &rackless(&[1, 2, 3]), Some(3)).balance().into_partitions();
        assert_eq!(tally(placed.iter().flatten()), [(1, 6), (2, 6), (3, 6)]);
        assert_eq!(tally(placed.iter().map(|replicas| &replicas[0])), [(1, 2), (2, 2), (3, 2)]);
    }

    #[test]
    fn shrinking_keeps_the_leader_and_both_racks() {
        let racks = Racks::from([(1, Some("a")), (2, Some("a")), (3, Some("b"))]);
        assert_eq!(Placement::fit(&[vec![2, 1, 3]], &racks, Some(2)).into_partitions(), [[2, 3]]);
    }

    #[test]
    fn any_layout_balances_to_distinct_racks_or_even_load_and_then_stays() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (brokers, rack_count) = (random.i32(3..9), random.usize(0..4));
            let rack = |broker: i32| (rack_count > 0).then(|| ["a", "b", "c"][broker as usize % rack_count]);
            let racks: Racks = (0..brokers).map(|broker| (broker, rack(broker))).collect();
            let replicas = |_| {
                let count = random.usize(1..4);
                random.choose_multiple(0..brokers + 2, count)
            };
            let current: Vec<_> = (0..40).map(replicas).collect();
            let placed = Placement::fit(&current, &racks, None).balance().into_partitions();
            for (before, after) in current.iter().zip(&placed) {
                assert_eq!(BTreeSet::from_iter(after).len(), before.len(), "seed {seed}");
                let used: BTreeSet<_> = after.iter().filter_map(|broker| racks[broker]).collect();
                assert_eq!(used.len(), rack_count.min(after.len()), "seed {seed}");
            }
            let loads: BTreeSet<_> = tally(placed.iter().flatten()).into_iter().map(|(_, load)| load).collect();
            assert!(rack_count > 1 || loads.last().unwrap() - loads.first().unwrap() <= 1, "seed {seed}");
            assert_eq!(Placement::fit(&placed, &racks, None).balance().into_partitions(), placed, "seed {seed}");
        }
    }
}
