//! When the record at an offset was written, which turns a group's lag from records into seconds.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skidway_protocol::{NodeId, Offset, PartitionId};

use crate::Broker;
use crate::peer::{PeerError, Rpc};

const TIMEOUT_MS: u64 = 2000;

impl Broker {
    /// For each place, the time of the batch that a reader would get next. None if only markers follow.
    /// `node` must hold a replica of each partition.
    pub async fn times_at(
        self: &Arc<Self>,
        node: NodeId,
        places: Vec<(PartitionId, Offset)>,
    ) -> Result<Vec<Option<i64>>, PeerError> {
        self.call(node, FindTimes(places)).await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FindTimes(Vec<(PartitionId, Offset)>);

impl Rpc for FindTimes {
    type Reply = Vec<Option<i64>>;

    fn timeout_ms(&self) -> u64 {
        TIMEOUT_MS
    }

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let host = broker.host.clone();
        host.blocking(move || self.0.into_iter().map(|(id, from)| broker.replicas.get(id)?.time_at(from)).collect())
            .await
    }
}
