//! Who is in the cluster and what each one holds. Each function makes one attempt.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;
use skidway_config::Address;
use skidway_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use skidway_protocol::messages::{DescribeClusterRequest, DescribeLogDirsRequest, DescribeQuorumRequest};

use crate::client::{Client, check, check_with, sole, topic_name};

pub struct Members {
    pub cluster_id: String,
    /// By id, whether running or not.
    pub brokers: Vec<Broker>,
}

#[derive(Clone, Serialize)]
pub struct Broker {
    pub id: i32,
    pub address: String,
    pub rack: Option<String>,
    pub running: bool,
}

impl Members {
    pub fn read(client: &mut Client) -> Result<Self> {
        let with_fenced = client.supports::<DescribeClusterRequest>(2)?;
        let response = client.call(&DescribeClusterRequest::default().with_include_fenced_brokers(with_fenced))?;
        check_with(response.error_code, &response.error_message)?;
        let brokers = response.brokers.into_iter().map(|broker| Broker {
            id: broker.broker_id.0,
            address: Address::new(&*broker.host, broker.port as u16).to_string(),
            rack: broker.rack.map(|rack| rack.to_string()),
            running: !broker.is_fenced,
        });
        let mut brokers: Vec<_> = brokers.collect();
        brokers.sort_by_key(|broker| broker.id);
        Ok(Self { cluster_id: response.cluster_id.to_string(), brokers })
    }

    pub fn running(&self) -> impl Iterator<Item = &Broker> {
        self.brokers.iter().filter(|broker| broker.running)
    }

    pub fn broker(&self, id: i32) -> Result<&Broker> {
        let known = || crate::output::commas(self.brokers.iter().map(|broker| broker.id));
        let found = self.brokers.iter().find(|broker| broker.id == id);
        found.with_context(|| format!("there is no broker {id}; the brokers are {}", known()))
    }
}

#[derive(Serialize)]
pub struct Quorum {
    pub leader: i32,
    pub epoch: i32,
    pub high_watermark: i64,
    pub voters: Vec<Voter>,
}

#[derive(Serialize)]
pub struct Voter {
    pub id: i32,
    /// The committed metadata records that it lacks.
    pub lag: i64,
}

impl Quorum {
    pub fn read(client: &mut Client) -> Result<Self> {
        let log = TopicData::default().with_topic_name(topic_name("__cluster_metadata"));
        let request =
            DescribeQuorumRequest::default().with_topics(vec![log.with_partitions(vec![PartitionData::default()])]);
        let response = client.call(&request)?;
        check_with(response.error_code, &response.error_message)?;
        let log = sole(sole(response.topics)?.partitions)?;
        check_with(log.error_code, &log.error_message)?;
        let voters = log.current_voters.iter().map(|voter| Voter {
            id: voter.replica_id.0,
            lag: (log.high_watermark - voter.log_end_offset.max(0)).max(0),
        });
        let mut voters: Vec<_> = voters.collect();
        voters.sort_by_key(|voter| voter.id);
        Ok(Self { leader: log.leader_id.0, epoch: log.leader_epoch, high_watermark: log.high_watermark, voters })
    }

    pub fn has_voter(&self, id: i32) -> bool {
        self.voters.iter().any(|voter| voter.id == id)
    }
}

#[derive(Default)]
pub struct Disk {
    /// The bytes of each replica, by topic and partition.
    pub replicas: BTreeMap<(String, i32), i64>,
    pub free_bytes: Option<i64>,
}

impl Disk {
    pub fn read(client: &mut Client, broker: i32) -> Result<Self> {
        let response = client.call_broker(broker, &DescribeLogDirsRequest::default().with_topics(None))?;
        check(response.error_code)?;
        let mut disk = Self::default();
        for directory in response.results {
            check(directory.error_code).with_context(|| format!("the directory {}", directory.log_dir))?;
            disk.free_bytes = disk.free_bytes.max(Some(directory.usable_bytes).filter(|bytes| *bytes >= 0));
            for topic in directory.topics {
                let sizes = topic
                    .partitions
                    .iter()
                    .map(|log| ((topic.name.to_string(), log.partition_index), log.partition_size));
                disk.replicas.extend(sizes);
            }
        }
        Ok(disk)
    }
}
