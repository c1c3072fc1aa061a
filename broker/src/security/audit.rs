//! The log's lines about who was denied what, and who changed what. Each starts with `audit:`.
//!
//! Anyone can be denied at will, so those lines are rationed. Names are written as quoted strings, so that none can
//! forge a line.

use std::fmt::Display;
use std::net::IpAddr;

use parking_lot::Mutex;

use super::Principal;
use crate::Broker;

const MAX_DENIALS_PER_SECOND: u64 = 100;

/// The second that is being counted, and its denials.
#[derive(Default)]
pub(crate) struct Denials(Mutex<(u64, u64)>);

impl Broker {
    /// `action` is in the past tense.
    pub fn log_action(&self, principal: &Principal, host: IpAddr, action: impl Display) {
        tracing::info!(principal = principal.to_string(), %host, "audit: {action}");
    }

    pub fn log_denial(&self, principal: &Principal, host: IpAddr, request: &str, right: impl Display) {
        let second = self.host.monotonic_ms() / 1000;
        let earlier = {
            let mut counted = self.denials.0.lock();
            let earlier = if counted.0 == second { counted.1 } else { 0 };
            *counted = (second, earlier + 1);
            earlier
        };
        if earlier < MAX_DENIALS_PER_SECOND {
            tracing::warn!(principal = principal.to_string(), %host, request, "audit: denied {right}");
        } else if earlier == MAX_DENIALS_PER_SECOND {
            tracing::warn!("audit: the rest of this second's denials are not logged");
        }
    }
}
