//! The rules of requests about topics and settings.

use skidway_protocol::ErrorCode;
use skidway_protocol::acl::Operation::{Alter, AlterConfigs, ClusterAction, Delete, Describe, DescribeConfigs, Read};
use skidway_protocol::messages::*;

use super::cluster::cluster_operations;
use super::{Call, Rule, Verdict, narrow, refused};
use crate::api::describe_configs;
use crate::security::Resource::{self, Cluster, Topic};

const DENIED: i16 = ErrorCode::TopicAuthorizationFailed.code();
const GROUP_SETTINGS: i8 = 32;

/// Describe on each topic, and to make a missing one, Create on it or on the cluster.
impl Rule for MetadataRequest {
    fn judge(&mut self, _: &Call) -> Verdict<MetadataResponse> {
        Verdict::ServeChecking.redacting(|rights, response: &mut MetadataResponse| {
            narrow(&mut response.cluster_authorized_operations, || cluster_operations(rights));
            for topic in &mut response.topics {
                let allowed = || topic.name.as_ref().map_or(0, |name| rights.operations(Topic(name)));
                narrow(&mut topic.topic_authorized_operations, allowed);
            }
        })
    }
}

/// Describe on each topic.
impl Rule for DescribeTopicPartitionsRequest {
    fn judge(&mut self, _: &Call) -> Verdict<DescribeTopicPartitionsResponse> {
        Verdict::ServeChecking
    }
}

/// Delete on each topic, or on the cluster.
impl Rule for DeleteTopicsRequest {
    fn judge(&mut self, _: &Call) -> Verdict<DeleteTopicsResponse> {
        Verdict::ServeChecking
    }
}

impl Rule for ListOffsetsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<ListOffsetsResponse> {
        use list_offsets_response::{ListOffsetsPartitionResponse as Partition, ListOffsetsTopicResponse as Answer};
        Verdict::each(
            &mut self.topics,
            |topic| call.rights.check(Describe, Topic(&topic.name)),
            |topic, _| {
                let denied = Partition::default().with_error_code(DENIED);
                let partitions =
                    topic.partitions.iter().map(|it| denied.clone().with_partition_index(it.partition_index));
                Answer::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
            },
            |response: &mut ListOffsetsResponse| &mut response.topics,
        )
    }
}

impl Rule for OffsetForLeaderEpochRequest {
    fn judge(&mut self, call: &Call) -> Verdict<OffsetForLeaderEpochResponse> {
        use offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult as Answer};
        if call.rights.allow(ClusterAction, Cluster) {
            return Verdict::Serve;
        }
        Verdict::each(
            &mut self.topics,
            |topic| call.rights.check(Describe, Topic(&topic.topic)),
            |topic, _| {
                let denied = EpochEndOffset::default().with_error_code(DENIED);
                let partitions = topic.partitions.iter().map(|it| denied.clone().with_partition(it.partition));
                Answer::default().with_topic(topic.topic.clone()).with_partitions(partitions.collect())
            },
            |response: &mut OffsetForLeaderEpochResponse| &mut response.topics,
        )
    }
}

impl Rule for DescribeProducersRequest {
    fn judge(&mut self, call: &Call) -> Verdict<DescribeProducersResponse> {
        use describe_producers_response::{PartitionResponse, TopicResponse};
        Verdict::each(
            &mut self.topics,
            |topic| call.rights.check(Read, Topic(&topic.name)),
            |topic, _| {
                let denied = PartitionResponse::default().with_error_code(DENIED);
                let partitions =
                    topic.partition_indexes.iter().map(|index| denied.clone().with_partition_index(*index));
                TopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
            },
            |response: &mut DescribeProducersResponse| &mut response.topics,
        )
    }
}

impl Rule for DeleteRecordsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<DeleteRecordsResponse> {
        use delete_records_response::{DeleteRecordsPartitionResult as Partition, DeleteRecordsTopicResult as Answer};
        Verdict::each(
            &mut self.topics,
            |topic| call.rights.check(Delete, Topic(&topic.name)),
            |topic, _| {
                let denied = Partition::default().with_error_code(DENIED).with_low_watermark(-1);
                let partitions =
                    topic.partitions.iter().map(|it| denied.clone().with_partition_index(it.partition_index));
                Answer::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
            },
            |response: &mut DeleteRecordsResponse| &mut response.topics,
        )
    }
}

impl Rule for CreateTopicsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<CreateTopicsResponse> {
        use create_topics_response::CreatableTopicResult as Answer;
        let verdict = Verdict::each(
            &mut self.topics,
            |topic| call.rights.check_create(&topic.name),
            |topic, refusal| refused!(Answer::default().with_name(topic.name.clone()), refusal),
            |response: &mut CreateTopicsResponse| &mut response.topics,
        );
        verdict.redacting(|rights, response| {
            for topic in &mut response.topics {
                if topic.error_code == 0 && !rights.allow(DescribeConfigs, Topic(&topic.name)) {
                    (topic.num_partitions, topic.replication_factor) = (-1, -1);
                    (topic.configs, topic.topic_config_error_code) = (Some(Vec::new()), DENIED);
                }
            }
        })
    }
}

impl Rule for CreatePartitionsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<CreatePartitionsResponse> {
        use create_partitions_response::CreatePartitionsTopicResult as Answer;
        Verdict::each(
            &mut self.topics,
            |topic| call.rights.check(Alter, Topic(&topic.name)),
            |topic, refusal| refused!(Answer::default().with_name(topic.name.clone()), refusal),
            |response: &mut CreatePartitionsResponse| &mut response.results,
        )
    }
}

/// Whose settings a request names. All but a topic's and a group's count as the cluster's.
fn owner(resource_type: i8, name: &str) -> Resource<'_> {
    match resource_type {
        describe_configs::TOPIC => Topic(name),
        GROUP_SETTINGS => Resource::Group(name),
        _ => Cluster,
    }
}

/// The three requests about settings have the same fields, in types of their own.
macro_rules! settings_rule {
    ($request:ident needs $operation:ident, $response:ident.$answers:ident: $answer:ty) => {
        impl Rule for $request {
            fn judge(&mut self, call: &Call) -> Verdict<$response> {
                Verdict::each(
                    &mut self.resources,
                    |asked| call.rights.check($operation, owner(asked.resource_type, &asked.resource_name)),
                    |asked, refusal| {
                        let answer = <$answer>::default().with_resource_type(asked.resource_type);
                        refused!(answer.with_resource_name(asked.resource_name.clone()), refusal)
                    },
                    |response: &mut $response| &mut response.$answers,
                )
            }
        }
    };
}

settings_rule! {
    DescribeConfigsRequest needs DescribeConfigs,
    DescribeConfigsResponse.results: describe_configs_response::DescribeConfigsResult
}
settings_rule! {
    AlterConfigsRequest needs AlterConfigs,
    AlterConfigsResponse.responses: alter_configs_response::AlterConfigsResourceResponse
}
settings_rule! {
    IncrementalAlterConfigsRequest needs AlterConfigs,
    IncrementalAlterConfigsResponse.responses: incremental_alter_configs_response::AlterConfigsResourceResponse
}
