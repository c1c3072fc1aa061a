//! ListTransactions: the transactional ids that this node coordinates (KIP-664). A client asks every node.
//!
//! v1 filters by how long ago the transaction began (KIP-994), and v2 by a pattern on the id (KIP-1152).

use std::collections::BTreeSet;

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::list_transactions_response::TransactionState;
use skidway_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse, ProducerId, TransactionalId};

use super::Call;
use super::wire::text;
use crate::coordinator::{self, code_of, pattern};
use crate::transaction::{State, TransactionShard};

pub(super) async fn handle(call: &Call, request: ListTransactionsRequest) -> ListTransactionsResponse {
    let pattern = request.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty());
    let Ok(pattern) = pattern.map(pattern::compile).transpose() else {
        return ListTransactionsResponse::default().with_error_code(ErrorCode::InvalidRegularExpression.code());
    };
    let states: BTreeSet<&str> = request.state_filters.iter().map(|state| state.as_str()).collect();
    let producers: BTreeSet<i64> = request.producer_id_filters.iter().map(|id| id.0).collect();
    let now_ms = call.broker.host.wall_ms();
    let list = |shard: &TransactionShard| {
        let wanted = shard.transactions().filter(|(id, transaction)| {
            (states.is_empty() || states.contains(transaction.state.name()))
                && (producers.is_empty() || producers.contains(&transaction.producer.id.0))
                && (request.duration_filter < 0
                    || now_ms.saturating_sub(transaction.started_ms) > request.duration_filter)
                && pattern.as_ref().is_none_or(|pattern| pattern.is_match(id))
        });
        let listed = wanted.map(|(id, transaction)| {
            (TransactionState::default().with_transactional_id(TransactionalId(text(id))))
                .with_producer_id(ProducerId(transaction.producer.id.0))
                .with_transaction_state(transaction.state.name().into())
        });
        listed.collect()
    };
    let listed = coordinator::read_all(&call.broker, list).await;
    ListTransactionsResponse::default()
        .with_error_code(code_of(&listed))
        .with_unknown_state_filters(
            states.iter().filter(|state| !State::is_name(state)).map(|state| text(state)).collect(),
        )
        .with_transaction_states(listed.unwrap_or_default())
}
