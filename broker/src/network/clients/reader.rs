//! Reads a client's requests, within its quota, the budget and the deadline.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use skidway_protocol::guard;
use skidway_protocol::messages::ApiKey;
use tokio::sync::mpsc;

use super::{Link, MAX_QUEUED_BYTES, Request};
use crate::api::Hangup;
use crate::metadata::Flow;
use crate::network::budget::{GRACE_MS, Share};
use crate::network::frames::{FrameReader, LargeFrame, ORDINARY_BYTES, SMALL_BYTES};
use crate::network::socket::Source;

/// How much of a large frame must be there before it may take a share, or a larger one.
const EARNEST_BYTES: usize = SMALL_BYTES / 2;
/// While the budget is short, a sender must bring this part of its share in each period of grace.
const PACE_DIVISOR: usize = 10;
const PACE_CHECK_MS: u64 = 200;
/// The key, the version, the correlation id and the length of the client id.
const FIXED_HEADER_BYTES: usize = 10;
/// A node that is cut off closes a connection at one of these, after which clients look for the leader again.
const DISMISSING: [ApiKey; 4] = [ApiKey::Produce, ApiKey::Fetch, ApiKey::Metadata, ApiKey::FindCoordinator];

pub(super) struct Reader<'a> {
    link: &'a Link,
    source: FrameReader<Source>,
    /// When the login ends.
    expiry_ms: Option<u64>,
    /// The requests with a quota that this connection has yet to make.
    unused: Vec<(ApiKey, Flow)>,
}

impl<'a> Reader<'a> {
    pub fn new(link: &'a Link, source: FrameReader<Source>, expiry_ms: Option<u64>) -> Self {
        Self { link, source, expiry_ms, unused: vec![(ApiKey::Produce, Flow::Produce), (ApiKey::Fetch, Flow::Fetch)] }
    }

    pub async fn run(mut self, frames: &mpsc::Sender<Request>) -> Result<(), Hangup> {
        let link = self.link;
        let (host, settings) = (&link.broker.host, &link.broker.fixed_settings);
        let idle_ms = settings.connections_max_idle_ms as u64;
        let mut dismissals = link.broker.isolation.dismissals();
        loop {
            let length = match host.timeout(idle_ms, self.source.length()).await {
                Some(length) => length?,
                None if link.busy.load(Ordering::Relaxed) && self.source.is_between_frames() => continue,
                None => return Ok(()),
            };
            if self.expiry_ms.is_some_and(|expiry_ms| host.monotonic_ms() >= expiry_ms) {
                return Ok(());
            }
            let limit = settings.socket_request_max_bytes as usize;
            if length > limit {
                return Err(Hangup::FrameTooLarge { length, limit });
            }
            let key = self.peek(length.min(2)).await?.first_chunk().map_or(-1, |key| i16::from_be_bytes(*key));
            if link.broker.isolation.dismissals() != dismissals && DISMISSING.iter().any(|&api| api as i16 == key) {
                if link.broker.isolation.is_cut_off() {
                    return Ok(());
                }
                dismissals = link.broker.isolation.dismissals();
            }
            if let Some(index) = self.unused.iter().position(|(api, _)| *api as i16 == key) {
                let (_, flow) = self.unused.swap_remove(index);
                link.broker.inherit_debt(&link.client, flow, &self.client_id(length).await?);
            }
            // Here, so that a client that is over its quota holds none of the budget while it waits.
            while let Some(until_ms) = link.client.mute.take() {
                let wait_ms = until_ms.saturating_sub(host.monotonic_ms());
                host.sleep(wait_ms.min(idle_ms)).await;
                if wait_ms > idle_ms {
                    return Ok(());
                }
            }
            let request = if length <= SMALL_BYTES {
                self.peek(length).await?;
                Request { frame: self.source.small(length).await?, share: None }
            } else {
                self.large(length, key == ApiKey::Produce as i16).await?
            };
            link.enqueue(request.weight());
            if frames.send(request).await.is_err() {
                return Ok(());
            }
        }
    }

    async fn peek(&mut self, count: usize) -> Result<&[u8], Hangup> {
        let broker = &self.link.broker;
        let deadline_ms = broker.fixed_settings.request_frame_timeout_ms as u64;
        Ok(broker.host.timeout(deadline_ms, self.source.peek(count)).await.ok_or(Hangup::SlowRequest)??)
    }

    /// Of the next frame. The decoder refuses one that is cut short.
    async fn client_id(&mut self, length: usize) -> Result<String, Hangup> {
        let fixed = self.peek(FIXED_HEADER_BYTES.min(length)).await?;
        let id_bytes = fixed.last_chunk().map_or(0, |bytes| i16::from_be_bytes(*bytes).max(0) as usize);
        let header = self.peek((FIXED_HEADER_BYTES + id_bytes).min(length)).await?;
        Ok(String::from_utf8_lossy(header.get(FIXED_HEADER_BYTES..).unwrap_or_default()).into_owned())
    }

    /// While memory is plentiful, a frame gets its buffer at once. Otherwise the buffer doubles as it fills, so a false
    /// length holds at most twice what was really sent.
    async fn large(&mut self, length: usize, is_produce: bool) -> Result<Request, Hangup> {
        let link = self.link;
        if !is_produce && length > guard::MAX_FRAME_BYTES {
            return Err(Hangup::FrameTooLarge { length, limit: guard::MAX_FRAME_BYTES });
        }
        while link.queued() >= MAX_QUEUED_BYTES {
            link.queue_shrank.notified().await;
        }
        self.peek(EARNEST_BYTES).await?;
        let mut share = if length <= ORDINARY_BYTES { &link.budget.ordinary } else { &link.budget.large }.share();
        let is_trusted = share.grow_on_trust(length.min(ORDINARY_BYTES));
        let mut frame = if is_trusted { LargeFrame::new(length) } else { LargeFrame::default() };
        share.set(frame.capacity());
        let mut patience_ms = link.broker.fixed_settings.request_frame_timeout_ms as u64;
        loop {
            self.receive(&mut frame, &share, length, &mut patience_ms).await?;
            match length.saturating_sub(share.bytes()) {
                0 => break,
                missing => share.grow(missing.min(share.bytes().max(SMALL_BYTES))).await,
            }
        }
        Ok(Request { frame: Bytes::from_owner(frame), share: Some(share) })
    }

    /// Fills the frame as far as its share reaches. Only the client's own slowness uses up patience, never a wait for
    /// the budget.
    async fn receive(
        &mut self,
        frame: &mut LargeFrame,
        share: &Share,
        length: usize,
        patience_ms: &mut u64,
    ) -> Result<(), Hangup> {
        let (link, upto) = (self.link, share.bytes().min(length));
        let (mut mark, mut behind_ms) = (frame.as_ref().len(), 0);
        loop {
            let wait_ms = PACE_CHECK_MS.min(*patience_ms);
            let arrival = async {
                self.source.fill(frame, upto).await?;
                self.source.peek(EARNEST_BYTES.min(length - upto)).await.map(drop)
            };
            if let Some(arrived) = link.broker.host.timeout(wait_ms, arrival).await {
                return Ok(arrived?);
            }
            *patience_ms -= wait_ms;
            if *patience_ms == 0 {
                return Err(Hangup::SlowRequest);
            }
            behind_ms += wait_ms;
            if frame.as_ref().len() - mark >= share.bytes() / PACE_DIVISOR {
                (mark, behind_ms) = (frame.as_ref().len(), 0);
            } else if behind_ms >= GRACE_MS && share.is_wanted_back() {
                return Err(Hangup::Crowded);
            }
        }
    }
}
