//! Brokers, topics and leaders from Metadata, and sending each partition's request to its leader.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use skidway_config::Address;
use skidway_protocol::messages::metadata_request::MetadataRequestTopic;
use skidway_protocol::messages::metadata_response::MetadataResponseTopic;
use skidway_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};
use skidway_protocol::{ErrorCode, TopicId};

use super::refusal::is_retriable;
use super::{Client, Refusal, check, sole, topic_name};

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    pub id: TopicId,
    pub internal: bool,
    /// In order of their index.
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Partition {
    #[serde(rename = "partition")]
    pub index: i32,
    pub leader: Option<i32>,
    pub leader_epoch: i32,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
}

impl Topic {
    /// `None` if the topic does not exist.
    fn read(topic: MetadataResponseTopic) -> Result<Option<Self>> {
        if topic.error_code == ErrorCode::UnknownTopicOrPartition.code() {
            return Ok(None);
        }
        check(topic.error_code)?;
        let ids = |ids: Vec<BrokerId>| ids.into_iter().map(|id| id.0).collect();
        let partitions = topic.partitions.into_iter().map(|partition| Partition {
            index: partition.partition_index,
            leader: Some(partition.leader_id.0).filter(|id| *id >= 0),
            leader_epoch: partition.leader_epoch,
            replicas: ids(partition.replica_nodes),
            isr: ids(partition.isr_nodes),
        });
        let mut partitions: Vec<_> = partitions.collect();
        partitions.sort_by_key(|partition| partition.index);
        let name = topic.name.unwrap_or_default().to_string();
        Ok(Some(Self { name, id: TopicId(topic.topic_id), internal: topic.is_internal, partitions }))
    }

    pub fn replication_factor(&self) -> usize {
        self.partitions.first().map_or(0, |partition| partition.replicas.len())
    }

    pub fn partition(&self, index: i32) -> Result<&Partition> {
        let (name, last) = (&self.name, self.partitions.len().saturating_sub(1));
        let found = self.partitions.binary_search_by_key(&index, |partition| partition.index);
        found
            .ok()
            .map(|at| &self.partitions[at])
            .with_context(|| format!("{name} has partitions 0 to {last}, and no partition {index}"))
    }

    /// The `wanted` partitions, sorted and checked, or all of them if none is named.
    pub fn select(&self, wanted: &[i32]) -> Result<Vec<i32>> {
        wanted.iter().try_for_each(|&index| self.partition(index).map(drop))?;
        let all = self.partitions.iter().map(|partition| partition.index);
        Ok(all.filter(|index| wanted.is_empty() || wanted.contains(index)).collect())
    }
}

fn request(names: Option<&[&str]>, create: bool) -> MetadataRequest {
    let entry = |name: &&str| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
    let topics = names.map(|names| names.iter().map(entry).collect());
    MetadataRequest::default().with_topics(topics).with_allow_auto_topic_creation(create)
}

impl Client {
    fn metadata(&mut self, names: Option<&[&str]>, create: bool) -> Result<MetadataResponse> {
        let response = self.call(&request(names, create))?;
        let brokers = response.brokers.iter();
        self.brokers =
            brokers.map(|broker| (broker.node_id.0, Address::new(&*broker.host, broker.port as u16))).collect();
        // With these known, a command outlives the broker that it was started on.
        let new: Vec<_> = self.brokers.values().filter(|address| !self.seeds.contains(address)).cloned().collect();
        self.seeds.extend(new);
        Ok(response)
    }

    /// The live brokers, in one attempt.
    pub fn broker_ids(&mut self) -> Result<Vec<i32>> {
        self.metadata(Some(&[]), false)?;
        Ok(self.brokers.keys().copied().collect())
    }

    /// The racks of the live brokers that have one, in one attempt.
    pub fn racks(&mut self) -> Result<BTreeMap<i32, String>> {
        let brokers = self.metadata(Some(&[]), false)?.brokers.into_iter();
        Ok(brokers.filter_map(|broker| Some((broker.node_id.0, broker.rack?.to_string()))).collect())
    }

    pub(super) fn broker_address(&mut self, broker: i32) -> Result<Address> {
        if !self.brokers.contains_key(&broker) {
            self.broker_ids()?;
        }
        let absent = || Refusal::new(ErrorCode::BrokerNotAvailable, format!("broker {broker} is not running")).into();
        self.brokers.get(&broker).cloned().ok_or_else(absent)
    }

    /// Every topic, by name, in one attempt.
    pub fn all_topics(&mut self) -> Result<Vec<Topic>> {
        let topics = self.metadata(None, false)?.topics.into_iter().filter_map(|topic| Topic::read(topic).transpose());
        let mut topics = topics.collect::<Result<Vec<_>>>()?;
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    /// One attempt. `create` lets a cluster with `auto.create.topics.enable` begin to create a missing topic.
    pub fn find_topic(&mut self, name: &str, create: bool) -> Result<Option<Topic>> {
        Topic::read(sole(self.metadata(Some(&[name]), create)?.topics)?).with_context(|| format!("topic {name:?}"))
    }

    /// One broker's view of a topic.
    pub fn find_topic_at(&mut self, broker: i32, name: &str) -> Result<Option<Topic>> {
        Topic::read(sole(self.call_broker(broker, &request(Some(&[name]), false))?.topics)?)
    }

    /// A topic that must exist.
    pub fn topic(&mut self, name: &str) -> Result<Topic> {
        self.retry(|client| client.cached_topic(name))
    }

    pub fn no_such_topic(&mut self, name: &str) -> anyhow::Error {
        let known = self.all_topics().unwrap_or_default().into_iter().map(|topic| topic.name);
        anyhow::Error::msg(crate::output::missing("topic", name, known, "skidway topic list"))
    }

    /// Has each topic looked up anew when it is next needed.
    pub fn forget_topics(&mut self) {
        self.topics.clear();
    }

    fn cached_topic(&mut self, name: &str) -> Result<Topic> {
        if let Some(topic) = self.topics.get(name) {
            return Ok(topic.clone());
        }
        let Some(topic) = self.find_topic(name, false)? else { return Err(self.no_such_topic(name)) };
        self.topics.insert(name.to_owned(), topic.clone());
        Ok(topic)
    }

    /// Has `ask` put one request to each leader of `partitions`, and asks again for those that failed in a way that
    /// may pass. `done` is given each partition's result once.
    pub fn at_leaders<T>(
        &mut self,
        topic: &str,
        partitions: &[i32],
        mut ask: impl FnMut(&mut Self, i32, &Topic, &[i32]) -> Result<Vec<(i32, Result<T>)>>,
        mut done: impl FnMut(i32, T),
    ) -> Result<()> {
        let mut waiting: std::collections::BTreeSet<i32> = partitions.iter().copied().collect();
        self.retry(|client| {
            let topic = client.cached_topic(topic)?;
            let mut by_leader: BTreeMap<Option<i32>, Vec<i32>> = BTreeMap::new();
            for &index in &waiting {
                by_leader.entry(topic.partition(index)?.leader).or_default().push(index);
            }
            let mut failures = Vec::new();
            for (leader, indexes) in by_leader {
                let leaderless = || format!("{}-{} has no leader", topic.name, indexes[0]);
                let answers = match leader {
                    Some(leader) => ask(client, leader, &topic, &indexes),
                    None => Err(Refusal::new(ErrorCode::LeaderNotAvailable, leaderless()).into()),
                };
                for (index, answer) in answers.map_err(|error| failures.push(error)).unwrap_or_default() {
                    match answer {
                        Ok(value) if waiting.remove(&index) => done(index, value),
                        Ok(_) => {}
                        Err(error) => failures.push(error.context(format!("{}-{index}", topic.name))),
                    }
                }
            }
            match (failures.into_iter().min_by_key(is_retriable), waiting.first()) {
                (Some(failure), _) => Err(failure),
                (None, Some(index)) => bail!("the broker's answer leaves out {}-{index}", topic.name),
                (None, None) => Ok(()),
            }
        })
    }
}
