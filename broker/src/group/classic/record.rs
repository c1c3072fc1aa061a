//! A settled classic group as the log holds it: Kafka's `GroupMetadataValue`.

use std::sync::Arc;

use bytes::Bytes;

use crate::coordinator::wire::{Malformed, Reader, Style, TooLong, Writer};

/// Version 4 only adds room for tags, and Kafka does not write it.
const WRITTEN_VERSION: i16 = 3;
const NEWEST_VERSION: i16 = 4;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredGroup {
    pub protocol_type: Arc<str>,
    pub generation: i32,
    pub protocol: Option<Arc<str>>,
    /// Members with no leader come from a consumer group that was downgraded, and must rebalance.
    pub leader: Option<Arc<str>>,
    pub settled_ms: Option<i64>,
    pub members: Vec<StoredMember>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredMember {
    pub id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    /// For the group's chosen protocol.
    pub metadata: Bytes,
    pub assignment: Bytes,
}

impl StoredGroup {
    pub fn encode(&self) -> Result<Vec<u8>, TooLong> {
        let mut value = Writer::new(WRITTEN_VERSION, Style::Fixed);
        value.string(&self.protocol_type).i32(self.generation);
        value.nullable_string(self.protocol.as_deref()).nullable_string(self.leader.as_deref());
        value.i64(self.settled_ms.unwrap_or(-1)).array(&self.members, |value, member| {
            value.string(&member.id).nullable_string(member.instance_id.as_deref());
            value.string(&member.client_id).string(&member.client_host);
            value.i32(member.rebalance_timeout_ms).i32(member.session_timeout_ms);
            value.bytes(&member.metadata).bytes(&member.assignment)
        });
        value.finish()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let (version, mut value) = Reader::open_value(bytes, 4, NEWEST_VERSION)?;
        Ok(Self {
            protocol_type: value.string()?,
            generation: value.i32()?,
            protocol: value.nullable_string()?,
            leader: value.nullable_string()?,
            settled_ms: if version >= 2 { Some(value.i64()?).filter(|at| *at >= 0) } else { None },
            members: value.array(|value| StoredMember::decode(value, version))?,
        })
    }
}

impl StoredMember {
    fn decode(value: &mut Reader<'_>, version: i16) -> Result<Self, Malformed> {
        let id = value.string()?;
        let instance_id = if version >= 3 { value.nullable_string()? } else { None };
        let (client_id, client_host) = (value.string()?, value.string()?);
        let rebalance_timeout_ms = value.i32()?;
        let session_timeout_ms = if version >= 1 { value.i32()? } else { rebalance_timeout_ms };
        let (metadata, assignment) = (value.bytes()?, value.bytes()?);
        value.skip_tags()?;
        Ok(Self {
            id,
            instance_id,
            client_id,
            client_host,
            rebalance_timeout_ms,
            session_timeout_ms,
            metadata,
            assignment,
        })
    }
}
