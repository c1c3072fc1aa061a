//! On whose behalf the node acts: the sender of an HTTP request, or the owner of a job.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skidway_broker::{Broker, Principal, Rights};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Caller {
    /// The program that has the node inside it. No ACL limits it.
    Program,
    User {
        name: Arc<str>,
        host: IpAddr,
    },
}

/// The owner of a job whose record names none.
impl Default for Caller {
    fn default() -> Self {
        Self::new(&Principal::Anonymous, Ipv4Addr::UNSPECIFIED.into())
    }
}

impl Caller {
    pub fn new(principal: &Principal, host: IpAddr) -> Self {
        Self::User { name: principal.name().into(), host }
    }

    /// As the ACLs stand now. `request` is for the log of denials.
    pub fn rights(&self, broker: &Arc<Broker>, request: impl FnOnce() -> String) -> Rights {
        match self {
            Self::User { name, host } => broker.rights(&Principal::User(name.clone()), *host, request),
            Self::Program => Rights::UNLIMITED,
        }
    }

    pub fn log_action(&self, broker: &Broker, action: impl fmt::Display) {
        if let Self::User { name, host } = self {
            broker.log_action(&Principal::User(name.clone()), *host, action);
        }
    }

    /// From whichever address.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::User { name, .. }, Self::User { name: theirs, .. }) => name == theirs,
            _ => self == other,
        }
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User { name, .. } => Principal::User(name.clone()).fmt(f),
            Self::Program => f.write_str("the embedding program"),
        }
    }
}
