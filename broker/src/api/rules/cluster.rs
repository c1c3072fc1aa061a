//! The rules of requests about the cluster as a whole.

use skidway_protocol::acl::Operation::{self, Alter, AlterConfigs, Describe, DescribeConfigs};
use skidway_protocol::messages::*;

use super::{Call, Rule, Verdict, narrow, refused};
use crate::controller::Refusal;
use crate::security::Resource::Cluster;
use crate::security::Rights;

fn needs<R: Default + 'static>(call: &Call, operation: Operation, refuse: impl FnOnce(Refusal) -> R) -> Verdict<R> {
    Verdict::whole(call.rights.check(operation, Cluster), refuse)
}

/// Even these are shown only with Describe.
pub(super) fn cluster_operations(rights: &Rights) -> i32 {
    if rights.allow(Describe, Cluster) { rights.operations(Cluster) } else { 0 }
}

impl Rule for ApiVersionsRequest {
    fn judge(&mut self, _: &Call) -> Verdict<ApiVersionsResponse> {
        Verdict::Serve
    }
}

impl Rule for SaslHandshakeRequest {
    fn judge(&mut self, _: &Call) -> Verdict<SaslHandshakeResponse> {
        Verdict::Serve
    }
}

impl Rule for SaslAuthenticateRequest {
    fn judge(&mut self, _: &Call) -> Verdict<SaslAuthenticateResponse> {
        Verdict::Serve
    }
}

/// Every client needs the brokers' addresses.
impl Rule for DescribeClusterRequest {
    fn judge(&mut self, _: &Call) -> Verdict<DescribeClusterResponse> {
        Verdict::Serve.redacting(|rights, response: &mut DescribeClusterResponse| {
            narrow(&mut response.cluster_authorized_operations, || cluster_operations(rights));
        })
    }
}

impl Rule for DescribeLogDirsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<DescribeLogDirsResponse> {
        needs(call, Describe, |refusal| DescribeLogDirsResponse::default().with_error_code(refusal.code().code()))
    }
}

impl Rule for DescribeQuorumRequest {
    fn judge(&mut self, call: &Call) -> Verdict<DescribeQuorumResponse> {
        needs(call, Describe, |refusal| refused!(DescribeQuorumResponse::default(), refusal))
    }
}

impl Rule for UnregisterBrokerRequest {
    fn judge(&mut self, call: &Call) -> Verdict<UnregisterBrokerResponse> {
        needs(call, Alter, |refusal| refused!(UnregisterBrokerResponse::default(), refusal))
    }
}

impl Rule for ElectLeadersRequest {
    fn judge(&mut self, call: &Call) -> Verdict<ElectLeadersResponse> {
        use elect_leaders_response::{PartitionResult, ReplicaElectionResult};
        needs(call, Alter, |refusal| {
            let code = refusal.code().code();
            let partition = |index: &i32| PartitionResult::default().with_partition_id(*index).with_error_code(code);
            let topics = self.topic_partitions.iter().flatten().map(|topic| {
                let answer = ReplicaElectionResult::default().with_topic(topic.topic.clone());
                answer.with_partition_result(topic.partitions.iter().map(partition).collect())
            });
            let response = ElectLeadersResponse::default().with_replica_election_results(topics.collect());
            response.with_error_code(if call.version >= 1 { code } else { 0 })
        })
    }
}

impl Rule for AlterPartitionReassignmentsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<AlterPartitionReassignmentsResponse> {
        needs(call, Alter, |refusal| refused!(AlterPartitionReassignmentsResponse::default(), refusal))
    }
}

impl Rule for ListPartitionReassignmentsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<ListPartitionReassignmentsResponse> {
        needs(call, Describe, |refusal| refused!(ListPartitionReassignmentsResponse::default(), refusal))
    }
}

impl Rule for DescribeAclsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<DescribeAclsResponse> {
        needs(call, Describe, |refusal| refused!(DescribeAclsResponse::default(), refusal))
    }
}

impl Rule for CreateAclsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<CreateAclsResponse> {
        needs(call, Alter, |refusal| {
            let result = refused!(create_acls_response::AclCreationResult::default(), refusal);
            CreateAclsResponse::default().with_results(vec![result; self.creations.len()])
        })
    }
}

impl Rule for DeleteAclsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<DeleteAclsResponse> {
        needs(call, Alter, |refusal| {
            let result = refused!(delete_acls_response::DeleteAclsFilterResult::default(), refusal);
            DeleteAclsResponse::default().with_filter_results(vec![result; self.filters.len()])
        })
    }
}

impl Rule for DescribeClientQuotasRequest {
    fn judge(&mut self, call: &Call) -> Verdict<DescribeClientQuotasResponse> {
        let response = DescribeClientQuotasResponse::default().with_entries(None);
        needs(call, DescribeConfigs, |refusal| refused!(response, refusal))
    }
}

impl Rule for AlterClientQuotasRequest {
    fn judge(&mut self, call: &Call) -> Verdict<AlterClientQuotasResponse> {
        needs(call, AlterConfigs, |refusal| {
            let refuse = |entry| crate::api::alter_client_quotas::answer::<()>(entry, &Err(refusal.clone()));
            AlterClientQuotasResponse::default().with_entries(self.entries.iter().map(refuse).collect())
        })
    }
}

impl Rule for DescribeUserScramCredentialsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<DescribeUserScramCredentialsResponse> {
        needs(call, Describe, |refusal| refused!(DescribeUserScramCredentialsResponse::default(), refusal))
    }
}

impl Rule for AlterUserScramCredentialsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<AlterUserScramCredentialsResponse> {
        use alter_user_scram_credentials_response::AlterUserScramCredentialsResult as Answer;
        needs(call, Alter, |refusal| {
            let users = self.deletions.iter().map(|it| &it.name).chain(self.upsertions.iter().map(|it| &it.name));
            let users = std::collections::BTreeSet::from_iter(users).into_iter();
            let results = users.map(|user| refused!(Answer::default().with_user(user.clone()), refusal));
            AlterUserScramCredentialsResponse::default().with_results(results.collect())
        })
    }
}
