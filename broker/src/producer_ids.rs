//! Hands out producer ids from blocks that the controller has committed, so that none is ever issued twice.

use std::ops::Range;
use std::sync::Arc;

use skidway_protocol::{ErrorCode, ProducerId};
use tokio::sync::Mutex;

use crate::Broker;
use crate::controller::{Command, Outcome};

const BLOCK: u32 = 1000;
const TIMEOUT_MS: u64 = 5000;

#[derive(Default)]
pub(crate) struct ProducerIds(Mutex<Range<i64>>);

impl Broker {
    /// Fails, with an error that clients retry, only if no controller can be reached.
    pub(crate) async fn next_producer_id(self: &Arc<Self>) -> Result<ProducerId, ErrorCode> {
        let next = async {
            let mut block = self.producer_ids.0.lock().await;
            if block.is_empty() {
                let verdict = self.petition(vec![Command::AllocateProducerIds { count: BLOCK }]).await;
                if let [Ok(Outcome::ProducerIds { first })] = verdict.results[..] {
                    *block = first..first + i64::from(BLOCK);
                }
            }
            block.next().map(ProducerId)
        };
        self.host.timeout(TIMEOUT_MS, next).await.flatten().ok_or(ErrorCode::CoordinatorLoadInProgress)
    }
}
