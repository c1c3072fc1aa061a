//! The requests that this broker serves, and in which versions. ApiVersions advertises exactly this table.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::protocol::Request;
use skidway_protocol::messages::*;

use super::{Answer, Call, Hangup, rules};

/// A handler is `async fn handle(&Call, Request) -> Response`, or under `own_reply` gives the whole [`Answer`].
/// Each of the former needs a [`rules::Rule`]. The latter check the caller's rights themselves, as they find each topic.
macro_rules! requests {
    (
        own_reply { $($special:ident $special_versions:expr => $special_module:ident,)* }
        $($request:ident $versions:expr => $module:ident,)*
    ) => {
        pub(super) const SERVED: &[(i16, RangeInclusive<i16>)] =
            &[$(($special::KEY, $special_versions),)* $(($request::KEY, $versions),)*];

        pub(super) fn name(key: i16) -> &'static str {
            let name = match key {
                $($special::KEY => stringify!($special),)*
                $($request::KEY => stringify!($request),)*
                _ => "",
            };
            name.trim_end_matches("Request")
        }

        pub(super) async fn dispatch(call: Call, key: i16, body: Bytes) -> Result<Answer, Hangup> {
            let version = call.version;
            match key {
                $($special::KEY if $special_versions.contains(&version) => {
                    let request = call.decode::<$special>(body)?;
                    super::$special_module::handle(call, request).await
                })*
                // Boxed, so that the largest handler does not set the size of every request's future.
                $($request::KEY if $versions.contains(&version) => {
                    let request = call.decode::<$request>(body)?;
                    let response = Box::pin(rules::serve(&call, request, |it| super::$module::handle(&call, it))).await;
                    call.reply(&response).map(Answer::Now)
                })*
                ApiVersionsRequest::KEY => super::api_versions::too_new(call),
                _ => Err(Hangup::Unsupported { key, version }),
            }
        }
    };
}

requests! {
    own_reply {
        ProduceRequest 3..=13 => produce,
        FetchRequest 4..=16 => fetch,
    }
    ListOffsetsRequest 1..=10 => list_offsets,
    MetadataRequest 0..=13 => metadata,
    ApiVersionsRequest 0..=4 => api_versions,
    CreateTopicsRequest 2..=7 => create_topics,
    DeleteTopicsRequest 1..=6 => delete_topics,
    DeleteRecordsRequest 0..=2 => delete_records,
    OffsetForLeaderEpochRequest 2..=4 => offset_for_leader_epoch,
    DescribeConfigsRequest 1..=4 => describe_configs,
    AlterConfigsRequest 0..=2 => alter_configs,
    DescribeLogDirsRequest 1..=4 => describe_log_dirs,
    CreatePartitionsRequest 0..=3 => create_partitions,
    ElectLeadersRequest 0..=2 => elect_leaders,
    IncrementalAlterConfigsRequest 0..=1 => incremental_alter_configs,
    AlterPartitionReassignmentsRequest 0..=1 => alter_partition_reassignments,
    ListPartitionReassignmentsRequest 0..=0 => list_partition_reassignments,
    DescribeQuorumRequest 0..=2 => describe_quorum,
    DescribeClusterRequest 0..=2 => describe_cluster,
    DescribeProducersRequest 0..=0 => describe_producers,
    UnregisterBrokerRequest 0..=0 => unregister_broker,
    DescribeTopicPartitionsRequest 0..=0 => describe_topic_partitions,
    DescribeAclsRequest 1..=3 => describe_acls,
    CreateAclsRequest 1..=3 => create_acls,
    DeleteAclsRequest 1..=3 => delete_acls,
    DescribeClientQuotasRequest 0..=1 => describe_client_quotas,
    AlterClientQuotasRequest 0..=1 => alter_client_quotas,
    OffsetCommitRequest 2..=9 => offset_commit,
    OffsetFetchRequest 1..=9 => offset_fetch,
    FindCoordinatorRequest 0..=5 => find_coordinator,
    JoinGroupRequest 0..=9 => join_group,
    HeartbeatRequest 0..=4 => heartbeat,
    LeaveGroupRequest 0..=5 => leave_group,
    SyncGroupRequest 0..=5 => sync_group,
    DescribeGroupsRequest 0..=6 => describe_groups,
    ListGroupsRequest 0..=5 => list_groups,
    DeleteGroupsRequest 0..=2 => delete_groups,
    OffsetDeleteRequest 0..=0 => offset_delete,
    ConsumerGroupHeartbeatRequest 0..=1 => consumer_group_heartbeat,
    ConsumerGroupDescribeRequest 0..=1 => consumer_group_describe,
    InitProducerIdRequest 0..=5 => init_producer_id,
    AddPartitionsToTxnRequest 0..=3 => add_partitions_to_txn,
    AddOffsetsToTxnRequest 0..=4 => add_offsets_to_txn,
    EndTxnRequest 0..=5 => end_txn,
    WriteTxnMarkersRequest 1..=1 => write_txn_markers,
    TxnOffsetCommitRequest 0..=5 => txn_offset_commit,
    DescribeTransactionsRequest 0..=0 => describe_transactions,
    ListTransactionsRequest 0..=2 => list_transactions,
    SaslHandshakeRequest 0..=1 => sasl_handshake,
    SaslAuthenticateRequest 0..=2 => sasl_authenticate,
    DescribeUserScramCredentialsRequest 0..=0 => describe_user_scram_credentials,
    AlterUserScramCredentialsRequest 0..=0 => alter_user_scram_credentials,
}
