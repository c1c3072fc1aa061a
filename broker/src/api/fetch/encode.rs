//! Writes a Fetch response by hand, because the generated encoder needs the records in memory.

use std::collections::BTreeSet;

use bytes::BufMut;
use skidway_protocol::messages::FetchResponse;
use skidway_protocol::{ErrorCode, Isolation, NodeId, Offset, PartitionId, TopicId};

use super::Outcome;
use super::session::{Key, TopicKey};
use crate::api::Call;
use crate::metadata::Image;
use crate::replica::Fetched;
use crate::reply::Reply;

const DIVERGING_EPOCH_TAG: u32 = 0;
const CURRENT_LEADER_TAG: u32 = 1;
const NODE_ENDPOINTS_TAG: u32 = 0;

pub(super) fn failure(call: &Call, error: ErrorCode) -> Reply {
    let mut encoder = Encoder::new(call, error.code(), 0, 0);
    encoder.length(Some(0));
    encoder.tagged_fields(Vec::new());
    encoder.reply
}

pub(super) fn response(
    call: &Call,
    session_id: i32,
    throttle_ms: i32,
    isolation: Isolation,
    outcomes: Vec<(Key, Outcome)>,
) -> Reply {
    let mut encoder = Encoder::new(call, 0, session_id, throttle_ms);
    let runs: Vec<_> = outcomes
        .chunk_by(|(left, _), (right, _)| left.0 == right.0)
        .map(|run| (run[0].0.0.clone(), run.len()))
        .collect();
    let mut outcomes = outcomes.into_iter();
    encoder.length(Some(runs.len()));
    for (topic, count) in runs {
        match &topic {
            TopicKey::Id(id) => encoder.reply.buffer().put_slice(id.0.as_bytes()),
            TopicKey::Name(name) if encoder.is_flexible() => compact_string(encoder.reply.buffer(), Some(name)),
            TopicKey::Name(name) => {
                encoder.reply.buffer().put_i16(name.len() as i16);
                encoder.reply.buffer().put_slice(name.as_bytes());
            }
        }
        encoder.length(Some(count));
        for ((_, index), outcome) in outcomes.by_ref().take(count) {
            encoder.partition(&topic, index, isolation, outcome);
        }
        encoder.tagged_fields(Vec::new());
    }
    encoder.finish()
}

struct Encoder<'a> {
    call: &'a Call,
    image: std::sync::Arc<Image>,
    reply: Reply,
    new_leaders: BTreeSet<NodeId>,
}

impl<'a> Encoder<'a> {
    fn new(call: &'a Call, error_code: i16, session_id: i32, throttle_ms: i32) -> Self {
        let mut reply = call.begin_reply::<FetchResponse>();
        reply.buffer().put_i32(throttle_ms);
        if call.version >= 7 {
            reply.buffer().put_i16(error_code);
            reply.buffer().put_i32(session_id);
        }
        Self { call, image: call.broker.image(), reply, new_leaders: BTreeSet::new() }
    }

    fn is_flexible(&self) -> bool {
        self.call.version >= 12
    }

    /// Of an array or of records; none is null.
    fn length(&mut self, length: Option<usize>) {
        match self.is_flexible() {
            true => varint(self.reply.buffer(), length.map_or(0, |length| length as u32 + 1)),
            false => self.reply.buffer().put_i32(length.map_or(-1, |length| length as i32)),
        }
    }

    fn tagged_fields(&mut self, fields: Vec<(u32, Vec<u8>)>) {
        if self.is_flexible() {
            let out = self.reply.buffer();
            varint(out, fields.len() as u32);
            for (tag, bytes) in fields {
                varint(out, tag);
                varint(out, bytes.len() as u32);
                out.put_slice(&bytes);
            }
        }
    }

    fn partition(&mut self, topic: &TopicKey, index: i32, isolation: Isolation, outcome: Outcome) {
        let (version, error) = (self.call.version, outcome.as_ref().err().copied());
        let unknown = Fetched {
            start: Offset::NONE,
            high_watermark: Offset::NONE,
            last_stable: Offset::NONE,
            ..Fetched::default()
        };
        let fetched = outcome.unwrap_or(unknown);
        let out = self.reply.buffer();
        out.put_i32(index);
        // Clients from before v6 do not know the storage error, and would not retry it.
        let known = |error| {
            if version < 6 && error == ErrorCode::KafkaStorageError { ErrorCode::NotLeaderOrFollower } else { error }
        };
        out.put_i16(error.map_or(0, |error| known(error).code()));
        out.put_i64(fetched.high_watermark.0);
        out.put_i64(fetched.last_stable.0);
        if version >= 5 {
            out.put_i64(fetched.start.0);
        }
        self.length((isolation == Isolation::ReadCommitted).then_some(fetched.aborted.len()));
        for aborted in &fetched.aborted {
            self.reply.buffer().put_i64(aborted.producer_id.0);
            self.reply.buffer().put_i64(aborted.first_offset.0);
            self.tagged_fields(Vec::new());
        }
        if version >= 11 {
            self.reply.buffer().put_i32(fetched.read_from.unwrap_or(NodeId::NONE).0);
        }
        self.length(Some(fetched.records.len()));
        self.reply.push_records(fetched.records);

        let mut tagged = Vec::new();
        if let Some((epoch, end)) = fetched.diverged {
            tagged.push((DIVERGING_EPOCH_TAG, [&epoch.0.to_be_bytes()[..], &end.0.to_be_bytes(), &[0]].concat()));
        }
        let topic = match topic {
            TopicKey::Id(id) if version >= 16 => *id,
            _ => TopicId::NONE,
        };
        if let Some((leader, epoch)) =
            error.and_then(|error| self.call.redirect(&self.image, PartitionId { topic, index }, error))
        {
            tagged.push((CURRENT_LEADER_TAG, [&leader.0.to_be_bytes()[..], &epoch.0.to_be_bytes(), &[0]].concat()));
            self.new_leaders.insert(leader);
        }
        self.tagged_fields(tagged);
    }

    fn finish(mut self) -> Reply {
        let endpoints =
            self.new_leaders.iter().filter_map(|&node| Some((node, self.call.endpoint(&self.image, node)?)));
        let endpoints: Vec<_> = endpoints.collect();
        let mut tagged = Vec::new();
        if !endpoints.is_empty() {
            let mut out = Vec::new();
            varint(&mut out, endpoints.len() as u32 + 1);
            for (node, (endpoint, rack)) in endpoints {
                out.put_i32(node.0);
                compact_string(&mut out, Some(&endpoint.host));
                out.put_i32(endpoint.port.into());
                compact_string(&mut out, rack.as_deref());
                out.put_u8(0);
            }
            tagged.push((NODE_ENDPOINTS_TAG, out));
        }
        self.tagged_fields(tagged);
        self.reply
    }
}

fn varint(out: &mut Vec<u8>, mut value: u32) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn compact_string(out: &mut Vec<u8>, text: Option<&str>) {
    varint(out, text.map_or(0, |text| text.len() as u32 + 1));
    out.put_slice(text.unwrap_or_default().as_bytes());
}
