//! The cluster's ACLs, arranged for finding those that bear on one resource.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skidway_protocol::acl::{Acl, Entry, Pattern, PatternType, ResourceType, WILDCARD};

/// No set in it is empty.
type ByName = BTreeMap<Arc<str>, Arc<BTreeSet<Entry>>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Acls {
    patterns: BTreeMap<(ResourceType, PatternType), ByName>,
    count: usize,
}

impl Acls {
    pub fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn contains(&self, Acl { pattern, entry }: &Acl) -> bool {
        let names = self.patterns.get(&(pattern.resource_type, pattern.pattern_type));
        names.and_then(|names| names.get(&*pattern.name)).is_some_and(|entries| entries.contains(entry))
    }

    pub(crate) fn insert(&mut self, Acl { pattern, entry }: Acl) {
        let names = self.patterns.entry((pattern.resource_type, pattern.pattern_type)).or_default();
        self.count += usize::from(Arc::make_mut(names.entry(pattern.name.into()).or_default()).insert(entry));
    }

    pub(crate) fn remove(&mut self, Acl { pattern, entry }: &Acl) {
        let Some(names) = self.patterns.get_mut(&(pattern.resource_type, pattern.pattern_type)) else { return };
        let Some(entries) = names.get_mut(&*pattern.name) else { return };
        self.count -= usize::from(Arc::make_mut(entries).remove(entry));
        if entries.is_empty() {
            names.remove(&*pattern.name);
        }
    }

    pub(crate) fn patterns(&self) -> impl Iterator<Item = (Pattern, &BTreeSet<Entry>)> {
        self.patterns.iter().flat_map(|(&(resource_type, pattern_type), names)| {
            let pattern = move |name: &str| Pattern { resource_type, pattern_type, name: name.to_owned() };
            names.iter().map(move |(name, entries)| (pattern(name), &**entries))
        })
    }

    /// The names, or the prefixes, that have ACLs.
    pub(crate) fn named(&self, kind: (ResourceType, PatternType)) -> impl Iterator<Item = (&str, &BTreeSet<Entry>)> {
        self.patterns.get(&kind).into_iter().flatten().map(|(name, entries)| (&**name, &**entries))
    }

    /// The entries of every pattern that covers a resource.
    pub(crate) fn covering<'a>(
        &'a self,
        resource_type: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = &'a Entry> {
        let of_type = |pattern_type| self.patterns.get(&(resource_type, pattern_type)).into_iter();
        let literal = of_type(PatternType::Literal).flat_map(move |names| [names.get(name), names.get(WILDCARD)]);
        let prefixed = of_type(PatternType::Prefixed).flat_map(move |names| prefixes(names, name));
        literal.flatten().chain(prefixed).flat_map(|entries| entries.iter())
    }
}

/// Longest first. The greatest key that is not above a name is a prefix of it, or else shows how long one can be.
fn prefixes<'a>(names: &'a ByName, mut rest: &'a str) -> impl Iterator<Item = &'a Arc<BTreeSet<Entry>>> {
    std::iter::from_fn(move || {
        while !rest.is_empty() {
            let (key, entries) = names.range::<str, _>((Bound::Unbounded, Bound::Included(rest))).next_back()?;
            let shared = key.bytes().zip(rest.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
            let is_prefix = shared == key.len();
            rest = &rest[..rest.floor_char_boundary(shared.saturating_sub(usize::from(is_prefix)))];
            if is_prefix {
                return Some(entries);
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use skidway_protocol::acl::{Operation, Permission};

    use super::*;

    #[test]
    fn the_search_finds_what_a_look_at_every_acl_finds() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let word = |random: &mut fastrand::Rng| -> String {
                (0..random.usize(1..5)).map(|_| ['a', 'b', 'é', 'è', '*'][random.usize(..5)]).collect()
            };
            let (mut acls, mut all) = (Acls::default(), Vec::new());
            for number in 0..60 {
                let (resource_type, pattern_type) =
                    (ResourceType::ALL[number % 2], PatternType::ALL[random.usize(..2)]);
                let (principal, host) = (format!("User:{number}"), WILDCARD.into());
                all.push(Acl {
                    pattern: Pattern { resource_type, pattern_type, name: word(&mut random) },
                    entry: Entry { principal, host, operation: Operation::Read, permission: Permission::Allow },
                });
                acls.insert(all[number].clone());
            }
            all.drain(..20).for_each(|acl| acls.remove(&acl));
            assert_eq!(acls.count(), all.len());
            for _ in 0..50 {
                let name = word(&mut random);
                let covers = |acl: &&Acl| acl.pattern.resource_type == ResourceType::Topic && acl.pattern.covers(&name);
                let expected: BTreeSet<_> = all.iter().filter(covers).map(|acl| &acl.entry).collect();
                let found: BTreeSet<_> = acls.covering(ResourceType::Topic, &name).collect();
                assert_eq!(found, expected, "seed {seed}, name {name}");
            }
        }
    }
}
