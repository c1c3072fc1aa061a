//! The cluster's quotas, and which of them applies to a client.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Flow {
    Produce,
    Fetch,
}

impl Flow {
    pub(crate) const ALL: [Self; 2] = [Self::Produce, Self::Fetch];

    /// Kafka's name for its quota.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Produce => "producer_byte_rate",
            Self::Fetch => "consumer_byte_rate",
        }
    }
}

/// The user, or the client id, that a quota is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Party {
    /// The quota does not tell them apart, so they all share it.
    #[default]
    Absent,
    /// Each that has no quota under its name gets one of its own.
    Default,
    Named(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QuotaEntity {
    pub user: Party,
    pub client_id: Party,
}

/// Bytes a second, on each node. No entity in it has an empty map.
pub type Quotas = BTreeMap<QuotaEntity, BTreeMap<Flow, u64>>;

impl QuotaEntity {
    pub(crate) const USER: &str = "user";
    pub(crate) const CLIENT_ID: &str = "client-id";

    /// Those whose quotas could apply to a client, in Kafka's order of precedence.
    pub(crate) fn candidates(user: &str, client_id: &str) -> impl Iterator<Item = Self> {
        let parties = |name: &str| [Party::Named(name.to_owned()), Party::Default, Party::Absent].into_iter();
        parties(user)
            .flat_map(move |user| parties(client_id).map(move |client_id| Self { user: user.clone(), client_id }))
    }

    /// Each that is not absent, with Kafka's name for its type. The default has no name.
    pub(crate) fn parts(&self) -> impl Iterator<Item = (&'static str, Option<&str>)> {
        [(Self::USER, &self.user), (Self::CLIENT_ID, &self.client_id)].into_iter().filter_map(|(kind, party)| {
            match party {
                Party::Absent => None,
                Party::Default => Some((kind, None)),
                Party::Named(name) => Some((kind, Some(name.as_str()))),
            }
        })
    }
}

impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |(kind, name): (_, Option<&str>)| {
            name.map_or(format!("the default {kind}"), |name| format!("{kind} {name:?}"))
        };
        f.write_str(&Vec::from_iter(self.parts().map(part)).join(" with "))
    }
}
