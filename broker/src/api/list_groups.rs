//! ListGroups: the groups that this node coordinates. A client asks every node.
//!
//! v4 filters by state (KIP-518), and v5 by type (KIP-848).

use skidway_protocol::StrBytes;
use skidway_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use super::Call;
use crate::coordinator::{self, code_of};
use crate::group::GroupShard;

pub(super) async fn handle(call: &Call, request: ListGroupsRequest) -> ListGroupsResponse {
    let listed = coordinator::read_all(&call.broker, GroupShard::list).await;
    let response = ListGroupsResponse::default().with_error_code(code_of(&listed));
    let passes = |filter: &[StrBytes], value: &str| {
        filter.is_empty() || filter.iter().any(|wanted| wanted.trim().eq_ignore_ascii_case(value))
    };
    let mut groups = listed.unwrap_or_default();
    groups.retain(|group| {
        passes(&request.states_filter, &group.group_state) && passes(&request.types_filter, &group.group_type)
    });
    response.with_groups(groups)
}
