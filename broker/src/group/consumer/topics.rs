//! Which topics a group's subscriptions name, and noticing when they change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_protocol::TopicId;

use super::ConsumerGroup;
use crate::coordinator::pattern::compile;
use crate::metadata::{INTERNAL_PREFIX, Image};

impl ConsumerGroup {
    /// The existing topics of each member, in the order of `members`. A pattern matches Kafka's internal
    /// topics, as it does in Kafka, but no job's changelog, and none that its member may not describe.
    pub(super) fn resolve_topics(&self, image: &Image) -> Vec<BTreeSet<TopicId>> {
        let mut matches = BTreeMap::<_, Vec<TopicId>>::new();
        let subscriptions = self.members.values().map(|member| &member.subscription);
        let resolved = subscriptions.map(|subscription| {
            let named = subscription.topics.iter().filter_map(|name| image.topic_ids.get(name));
            let matched = subscription.regex.as_deref().map(|pattern| {
                let grantee = subscription.grantee.as_ref();
                matches.entry((pattern, grantee)).or_insert_with(|| {
                    let Ok(regex) = compile(pattern) else { return Vec::new() };
                    let topics = image
                        .topic_ids
                        .iter()
                        .filter(|(name, _)| !name.starts_with(INTERNAL_PREFIX) && regex.is_match(name))
                        .filter(|(name, _)| grantee.is_none_or(|grantee| grantee.may_describe(&image.acls, name)));
                    topics.map(|(_, id)| *id).collect()
                })
            });
            named.chain(matched.into_iter().flat_map(|ids| ids.iter())).copied().collect()
        });
        resolved.collect()
    }

    fn topic_ids(&self, image: &Image) -> BTreeSet<TopicId> {
        self.resolve_topics(image).into_iter().flatten().collect()
    }

    pub fn subscribed_topics(&self, image: &Image) -> BTreeSet<Arc<str>> {
        self.topic_ids(image).iter().map(|id| image.topics[id].name.clone()).collect()
    }

    pub fn topics_changed(&mut self) {
        self.topics_hash.set(None);
    }

    /// Changes when a subscribed topic is created, deleted, re-created or grown, or a member's right to it changes.
    pub(super) fn current_topics_hash(&self, image: &Image) -> i64 {
        let hash = self.topics_hash.get().unwrap_or_else(|| {
            let each = self.resolve_topics(image);
            let all: BTreeSet<_> = each.iter().flatten().collect();
            let hash = all.into_iter().fold(0, |hash, id| {
                let partitions = image.topics[id].partitions.len() as u32;
                crc32c::crc32c_append(crc32c::crc32c_append(hash, id.0.as_bytes()), &partitions.to_be_bytes())
            });
            let narrowed = self.members.values().zip(&each).filter(|(member, _)| member.subscription.grantee.is_some());
            let hash = narrowed.fold(hash, |hash, (_, ids)| {
                let hash = crc32c::crc32c_append(hash, &(ids.len() as u32).to_be_bytes());
                ids.iter().fold(hash, |hash, id| crc32c::crc32c_append(hash, id.0.as_bytes()))
            });
            hash.into()
        });
        self.topics_hash.set(Some(hash));
        hash
    }
}
