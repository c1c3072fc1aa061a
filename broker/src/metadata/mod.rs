//! The cluster's metadata: the records that Raft replicates and the image that replaying them builds.
//!
//! Records and the image are stored with postcard, which names neither fields nor variants. Adding a [`Record`] variant
//! at the end is compatible, as is a collection at the end of the image (see [`decode_image`]). Any other change to
//! these types needs a new [`FORMAT`] and a migration in [`decode`].

mod acls;
mod image;
mod partition;
mod quotas;
mod record;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use acls::Acls;
pub use image::{Availability, Configs, Endpoint, Image, Job, Member, Profile, Registration, Topic};
pub use partition::{PartitionState, Reassignment};
pub use quotas::{Flow, Party, QuotaEntity, Quotas};
pub(crate) use record::Record;

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
/// Topics with this prefix belong to the node itself, as job changelogs do.
pub const INTERNAL_PREFIX: &str = "__skidway";

/// Whether only the node may create and write this topic.
pub fn is_internal(topic: &str) -> bool {
    topic == OFFSETS_TOPIC || topic == TRANSACTIONS_TOPIC || topic.starts_with(INTERNAL_PREFIX)
}

/// Names one run of a broker. Every registration gets a higher one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct BrokerEpoch(pub u64);

/// A node's name in Raft: its node id below, and above a number that changes whenever it loses its disk, so that a
/// node that has forgotten its votes never votes under its old name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct RaftId(pub u64);

impl RaftId {
    pub(crate) fn of_founder(node: skidway_protocol::NodeId) -> Self {
        Self(1 << 32 | u64::from(node.0 as u32))
    }

    pub(crate) fn of_joiner(node: skidway_protocol::NodeId, random: u64) -> Self {
        Self((random >> 32).max(2) << 32 | u64::from(node.0 as u32))
    }

    pub(crate) fn node(self) -> skidway_protocol::NodeId {
        skidway_protocol::NodeId(self.0 as u32 as i32)
    }
}

const FORMAT: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("metadata has format {0}, and this version reads format {FORMAT}: upgrade this node")]
    Newer(u8),
    #[error("metadata cannot be decoded: {0}")]
    Malformed(#[from] postcard::Error),
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, vec![FORMAT]).expect("metadata types always serialize")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, FormatError> {
    match bytes.split_first() {
        Some((&FORMAT, body)) => Ok(postcard::from_bytes(body)?),
        Some((&other, _)) => Err(FormatError::Newer(other)),
        None => Err(postcard::Error::DeserializeUnexpectedEnd.into()),
    }
}

/// An image from before a collection was added at the end of [`Image`] lacks the zero that would say it is empty.
pub(crate) fn decode_image(bytes: &[u8]) -> Result<Image, FormatError> {
    // Users, ACLs with their count, and quotas.
    const ADDED_COLLECTIONS: usize = 4;
    decode(&[bytes, &[0; ADDED_COLLECTIONS]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_from_before_the_added_collections_is_read() {
        // The index, no cluster, nine empty collections, the next producer id and the last serial.
        let old = [&[FORMAT, 7, 0][..], &[0; 9], &[0, 5]].concat();
        assert_eq!(decode_image(&old).unwrap(), Image { index: 7, last_serial: 5, ..Image::default() });
    }
}
