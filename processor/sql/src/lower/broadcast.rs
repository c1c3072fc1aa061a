//! Whether a join does as a `BROADCAST` hint asks.

use skidway_plan::{Edge, JoinMode, JoinSpec, Partitioning};

use super::Lowering;
use crate::relation::Join;

impl Lowering<'_> {
    /// Changes the join's edges if it can, and returns what that adds to the description of its state. A hint that
    /// cannot be followed changes no result, so it gets only a notice.
    pub(super) fn broadcast(&mut self, join: &Join, spec: &JoinSpec, edges: &mut [Edge]) -> &'static str {
        let Some(small) = join.hints.iter().rposition(|hints| hints.broadcast) else { return "" };
        let job_ttl_ms = self.plan.settings.state_ttl_ms;
        let expires = join.hints.iter().any(|hints| hints.ttl_ms.or(job_ttl_ms).is_some_and(|ttl_ms| ttl_ms > 0));
        let obstacle = match join.mode {
            JoinMode::Interval { .. } | JoinMode::Window { .. } => "the join is bounded in time",
            _ if !spec.can_broadcast(small) => "each row of that side must be in one task only",
            _ if join.inputs[1 - small].is_updating() => "the other side is updating",
            JoinMode::Regular if expires => "the join has a time to live",
            _ => {
                edges[small].partitioning = Partitioning::Broadcast;
                edges[1 - small].partitioning = Partitioning::Forward;
                return ["; left broadcast", "; right broadcast"][small];
            }
        };
        self.notices.remark(format!("a side of a join in '{}' is not broadcast, as {obstacle}", join.owner));
        ""
    }
}
