//! Charging a Produce or a Fetch to its client's quota.

use super::Call;
use crate::metadata::{Flow, Image};
use crate::quota::Allowance;

impl Call {
    pub(super) fn allowance(&self, image: &Image, flow: Flow) -> Option<Allowance> {
        Allowance::find(&image.quotas, flow, self.client.principal.name(), &self.client_id)
    }

    /// Gives the reply's throttle time, for which the connection is also muted.
    pub(super) fn charge(&self, allowance: Allowance, bytes: usize) -> i32 {
        let now_ms = self.broker.host.monotonic_ms();
        let throttle_ms = i32::try_from(self.broker.accounts.charge(allowance, bytes, now_ms)).unwrap_or(i32::MAX);
        if throttle_ms > 0 {
            self.client.mute.extend_to(now_ms + throttle_ms as u64);
        }
        throttle_ms
    }
}
