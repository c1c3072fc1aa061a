//! Showing a job's committed positions in its consumer group, beside its commits and never in their way.

use std::time::Duration;

use skidway_protocol::PartitionId;

use crate::shared::Shared;
use crate::{Host, Log, Position};

/// The group is for people, so it need not follow every commit.
const INTERVAL: Duration = Duration::from_millis(500);

pub(super) type Positions = Vec<(PartitionId, Position)>;

#[derive(Default)]
pub(super) struct Mirror(Shared<State>);

#[derive(Default)]
struct State {
    unsent: Option<Positions>,
    is_ending: bool,
}

impl Mirror {
    pub fn show(&self, positions: Positions) {
        self.0.change(|state| state.unsent = Some(positions));
    }

    pub fn end(&self) {
        self.0.change(|state| state.is_ending = true);
    }

    /// Returns after [`Mirror::end`], once the latest positions have had one try.
    pub async fn keep(&self, log: &dyn Log, host: &dyn Host) {
        loop {
            self.0.until(|state| state.is_ending || state.unsent.is_some()).await;
            let (unsent, is_last) = self.0.change(|state| (state.unsent.take(), state.is_ending));
            if let Some(positions) = unsent
                && let Err(failure) = log.mirror(positions.clone()).await
            {
                tracing::debug!("cannot update a job's consumer group: {failure}");
                self.0.change(|state| _ = state.unsent.get_or_insert(positions));
            }
            if is_last {
                return;
            }
            host.timeout(INTERVAL, self.0.until(|state| state.is_ending)).await;
        }
    }
}
