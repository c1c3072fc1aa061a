//! The rules of requests about producers and transactions.

use skidway_protocol::ErrorCode;
use skidway_protocol::acl::Operation::{Alter, ClusterAction, Describe, IdempotentWrite, Read, Write};
use skidway_protocol::messages::*;

use super::{Call, Rule, Verdict};
use crate::controller::Refusal;
use crate::security::Resource::{Cluster, Group, Topic, TransactionalId};

const DENIED: i16 = ErrorCode::TransactionalIdAuthorizationFailed.code();

pub(super) fn check_offsets(call: &Call, transactional_id: &str, group: &str) -> Result<(), Refusal> {
    call.rights.check(Write, TransactionalId(transactional_id))?;
    call.rights.check(Read, Group(group))
}

/// Whoever may write to some topic may be an idempotent producer (KIP-679).
impl Rule for InitProducerIdRequest {
    fn judge(&mut self, call: &Call) -> Verdict<InitProducerIdResponse> {
        let checked = match &self.transactional_id {
            Some(id) => call.rights.check(Write, TransactionalId(id)).map_err(|refusal| refusal.code()),
            None if call.rights.allow(IdempotentWrite, Cluster) => Ok(()),
            None => call.rights.check_some(Write, Topic("")).map_err(|_| ErrorCode::ClusterAuthorizationFailed),
        };
        Verdict::whole(checked.map_err(Refusal::from), |refusal| {
            InitProducerIdResponse::default().with_error_code(refusal.code().code()).with_producer_epoch(-1)
        })
    }
}

/// Write on the transactional id, and on each topic.
impl Rule for AddPartitionsToTxnRequest {
    fn judge(&mut self, call: &Call) -> Verdict<AddPartitionsToTxnResponse> {
        match call.rights.check(Write, TransactionalId(&self.v3_and_below_transactional_id)) {
            Ok(()) => Verdict::ServeChecking,
            Err(refusal) => Verdict::Refuse(crate::api::add_partitions_to_txn::answer(self, Err(refusal.code()))),
        }
    }
}

impl Rule for AddOffsetsToTxnRequest {
    fn judge(&mut self, call: &Call) -> Verdict<AddOffsetsToTxnResponse> {
        Verdict::whole(check_offsets(call, &self.transactional_id, &self.group_id), |refusal| {
            AddOffsetsToTxnResponse::default().with_error_code(refusal.code().code())
        })
    }
}

impl Rule for EndTxnRequest {
    fn judge(&mut self, call: &Call) -> Verdict<EndTxnResponse> {
        let checked = call.rights.check(Write, TransactionalId(&self.transactional_id));
        Verdict::whole(checked, |_| EndTxnResponse::default().with_error_code(DENIED))
    }
}

impl Rule for WriteTxnMarkersRequest {
    fn judge(&mut self, call: &Call) -> Verdict<WriteTxnMarkersResponse> {
        use write_txn_markers_response::{
            WritableTxnMarkerPartitionResult as Partition, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
        };
        if call.rights.allow(ClusterAction, Cluster) {
            return Verdict::Serve;
        }
        Verdict::whole(call.rights.check(Alter, Cluster), |refusal| {
            let denied = Partition::default().with_error_code(refusal.code().code());
            let markers = self.markers.iter().map(|marker| {
                let topics = marker.topics.iter().map(|topic| {
                    let partitions = topic.partition_indexes.iter().map(|it| denied.clone().with_partition_index(*it));
                    let answer = WritableTxnMarkerTopicResult::default().with_name(topic.name.clone());
                    answer.with_partitions(partitions.collect())
                });
                WritableTxnMarkerResult::default().with_producer_id(marker.producer_id).with_topics(topics.collect())
            });
            WriteTxnMarkersResponse::default().with_markers(markers.collect())
        })
    }
}

impl Rule for DescribeTransactionsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<DescribeTransactionsResponse> {
        use describe_transactions_response::TransactionState;
        let verdict = Verdict::each(
            &mut self.transactional_ids,
            |id| call.rights.check(Describe, TransactionalId(id)),
            |id, _| TransactionState::default().with_transactional_id(id.clone()).with_error_code(DENIED),
            |response: &mut DescribeTransactionsResponse| &mut response.transaction_states,
        );
        verdict.redacting(|rights, response| {
            for state in &mut response.transaction_states {
                state.topics.retain(|topic| rights.allow(Describe, Topic(&topic.topic)));
            }
        })
    }
}

impl Rule for ListTransactionsRequest {
    fn judge(&mut self, _: &Call) -> Verdict<ListTransactionsResponse> {
        Verdict::Serve.redacting(|rights, response: &mut ListTransactionsResponse| {
            response.transaction_states.retain(|it| rights.allow(Describe, TransactionalId(&it.transactional_id)));
        })
    }
}
