//! Fetch: read from many partitions, waiting up to `max_wait_ms` for `min_bytes`.
//!
//! v7 added sessions (KIP-227), v9 leader epochs, v11 reading from a follower in the client's rack
//! (KIP-392), v12 divergence, v13 topic ids, and v16 the new leader's address. Followers do not use this request.

mod encode;
mod session;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use skidway_protocol::messages::FetchRequest;
use skidway_protocol::{ErrorCode, Isolation, NodeId};

pub(crate) use session::FetchSessions;
use session::{Key, Session};

use super::{Answer, Call, Hangup};
use crate::metadata::{Flow, Image};
use crate::replica::{Fetched, ReadRequest};

/// A reply takes in no further partition once its records weigh this much, since a reader may be slow to take it.
const MAX_WEIGHT_BYTES: usize = 4 << 20;
const RATIONED_WEIGHT_BYTES: usize = 128 << 10;

type Outcome = Result<Fetched, ErrorCode>;

pub(super) async fn handle(call: Call, request: FetchRequest) -> Result<Answer, Hangup> {
    let broker = &call.broker;
    let isolation = Isolation::from_wire(request.isolation_level).ok_or(ErrorCode::InvalidRequest);
    let (isolation, mut session) =
        match isolation.and_then(|level| Ok((level, broker.fetch_sessions.check_out(&call, &request)?))) {
            Ok(opened) => opened,
            Err(error) => return Ok(Answer::Now(encode::failure(&call, error))),
        };
    let deadline_ms = broker.host.monotonic_ms() + request.max_wait_ms.max(0) as u64;
    let max_bytes = request.max_bytes.clamp(0, broker.fixed_settings.fetch_max_bytes) as usize;
    let allowance = call.allowance(&broker.image(), Flow::Fetch);
    // A second's worth at a time, so that a consumer is held back often and briefly.
    let max_bytes = allowance.as_ref().map_or(max_bytes, |it| it.bytes_per_second.min(max_bytes as u64) as usize);
    let min_bytes = (request.min_bytes.max(0) as usize).min(max_bytes);
    let reader = Reader { call: &call, isolation, rack: Some(&*request.rack_id).filter(|rack| !rack.is_empty()) };

    let mut outcomes = BTreeMap::new();
    let mut expired = request.max_wait_ms <= 0;
    loop {
        let (bytes, urgent) = reader.read_due(&mut session, max_bytes, &mut outcomes);
        if bytes >= min_bytes || urgent || expired || session.is_empty() {
            break;
        }
        expired = broker.host.timeout_at(deadline_ms, session.watch.rung()).await.is_none();
    }
    let (id, outcomes) = (session.id, session.worth_reporting(outcomes));
    broker.fetch_sessions.check_in(session, broker.host.monotonic_ms());
    let bytes = || outcomes.iter().flat_map(|(_, outcome)| outcome).map(|fetched| fetched.records.len()).sum();
    let throttle_ms = allowance.map_or(0, |allowance| call.charge(allowance, bytes()));
    Ok(Answer::Now(encode::response(&call, id, throttle_ms, isolation, outcomes)))
}

struct Reader<'a> {
    call: &'a Call,
    isolation: Isolation,
    rack: Option<&'a str>,
}

impl Reader<'_> {
    /// Reads every partition that may have something new. Gives the bytes found, and whether to answer at once.
    fn read_due(
        &self,
        session: &mut Session,
        max_bytes: usize,
        outcomes: &mut BTreeMap<Key, Outcome>,
    ) -> (usize, bool) {
        let image = self.call.broker.image();
        let is_rationed = self.call.client.is_rationed.load(Ordering::Relaxed);
        let mut room = if is_rationed { RATIONED_WEIGHT_BYTES } else { MAX_WEIGHT_BYTES };
        let (mut bytes, mut urgent) = (0, false);
        for key in session.take_due() {
            let watch = session.watch.clone();
            let outcome = session.resolve(&image, &self.call.rights, &key).and_then(|(topic, entry)| {
                let request = ReadRequest {
                    offset: entry.offset,
                    leader_epoch: entry.leader_epoch,
                    last_epoch: entry.last_epoch,
                    max_bytes: if room == 0 { 0 } else { entry.max_bytes.min(max_bytes.saturating_sub(bytes)) },
                    at_least_one: bytes == 0,
                    isolation: self.isolation,
                    follower_may_serve: self.rack.is_some(),
                };
                let partition = self.call.local_partition(Some(&topic), key.1)?;
                match self
                    .rack
                    .and_then(|rack| partition.nearer_replica(&request, |node| self.is_near(&image, node, rack)))
                {
                    Some(redirect) => Ok(redirect),
                    None => partition.read(&request, &watch),
                }
            });
            let ends_wait =
                outcome.as_ref().map_or(true, |fetched| fetched.read_from.is_some() || fetched.diverged.is_some());
            if ends_wait || outcome.as_ref().is_ok_and(|fetched| fetched.has_more) {
                session.keep_due(key.clone());
            }
            room = room.saturating_sub(outcome.as_ref().map_or(0, |fetched| fetched.records.weight()));
            urgent |= ends_wait || room == 0;
            bytes += outcome.as_ref().map_or(0, |fetched| fetched.records.len());
            outcomes.insert(key, outcome);
        }
        (bytes, urgent)
    }

    fn is_near(&self, image: &Image, node: NodeId, rack: &str) -> bool {
        image.rack(node) == Some(rack) && self.call.endpoint(image, node).is_some()
    }
}
