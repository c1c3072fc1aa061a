//! Serves a client's requests and writes the replies.
//!
//! Requests take effect and are answered in order. Produce requests overlap only in their wait for replication.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, select};
use skidway_protocol::guard::{MAX_FIELD_BYTES, MAX_FIELDS};
use skidway_protocol::messages::ApiKey;
use tokio::sync::mpsc;

use super::{Link, Request};
use crate::api::{Answer, Hangup};
use crate::network::socket::Sink;
use crate::reply::Reply;

const MAX_AWAITED_REPLIES: usize = 256;
const MAX_AWAITED_BYTES: usize = 8 << 20;
/// Replies to requests that arrived together are written together, up to this size.
const MAX_GATHERED_BYTES: usize = 32 << 10;
/// A client whose requests keep coming lets the others have the thread after this long.
const TURN_US: u64 = 2000;

pub(super) struct Responder {
    link: Arc<Link>,
    sink: Sink,
    /// Replies that are ready and not yet written.
    gathered: Reply,
    /// Later replies, in order, starting with one that waits for replication. Each has its weight.
    awaited: VecDeque<(BoxFuture<'static, Result<Reply, Hangup>>, usize)>,
    awaited_bytes: usize,
    /// The time spent on requests since the last pause.
    turn_us: u64,
}

impl Responder {
    pub fn new(link: Arc<Link>, sink: Sink) -> Self {
        Self { link, sink, gathered: Reply::default(), awaited: VecDeque::new(), awaited_bytes: 0, turn_us: 0 }
    }

    pub async fn run(mut self, mut queue: mpsc::Receiver<Request>) -> Result<(), Hangup> {
        let outcome = async {
            while let Some(frame) = self.next_frame(&mut queue).await? {
                self.link.busy.store(true, Ordering::Relaxed);
                self.handle(frame).await?;
                if queue.is_empty() {
                    self.turn_us = 0;
                } else if self.turn_us >= TURN_US {
                    self.turn_us = 0;
                    self.write(0).await?;
                    tokio::task::yield_now().await;
                }
            }
            Ok(())
        };
        let outcome = outcome.await;
        // What came before a bad request is still answered.
        self.write(0).await.and(outcome)
    }

    /// Sends replies as they become ready, until the next request is there.
    async fn next_frame(&mut self, queue: &mut mpsc::Receiver<Request>) -> Result<Option<Request>, Hangup> {
        loop {
            while let Some(reply) = self.awaited.front_mut().and_then(|(reply, _)| reply.now_or_never()) {
                self.take_first(reply)?;
            }
            let has_room = self.awaited.len() < MAX_AWAITED_REPLIES && self.awaited_bytes < MAX_AWAITED_BYTES;
            if queue.is_empty() || !has_room || self.gathered.size() >= MAX_GATHERED_BYTES {
                self.write(0).await?;
            }
            let Some((first, _)) = self.awaited.front_mut() else {
                self.link.busy.store(false, Ordering::Relaxed);
                return Ok(queue.recv().await);
            };
            let reply = match has_room {
                false => first.await,
                true => match select(first, pin!(queue.recv())).await {
                    Either::Left((reply, _)) => reply,
                    Either::Right((frame, _)) => return Ok(frame),
                },
            };
            self.take_first(reply)?;
        }
    }

    fn take_first(&mut self, reply: Result<Reply, Hangup>) -> Result<(), Hangup> {
        self.awaited_bytes -= self.awaited.pop_front().map_or(0, |(_, weight)| weight);
        self.gathered.push_frame(reply?);
        Ok(())
    }

    fn defer(&mut self, reply: BoxFuture<'static, Result<Reply, Hangup>>, weight: usize) {
        self.awaited.push_back((reply, weight));
        self.awaited_bytes += weight;
    }

    async fn handle(&mut self, request: Request) -> Result<(), Hangup> {
        let (link, mut queued_bytes) = (self.link.clone(), request.weight());
        let (Request { frame, mut share }, broker) = (request, &link.broker);
        let key = frame.first_chunk().map_or(-1, |key| i16::from_be_bytes(*key));
        let is = |api: ApiKey| key == api as i16;
        while let Some((first, _)) = self.awaited.front_mut().filter(|_| !is(ApiKey::Produce)) {
            let reply = first.await;
            self.take_first(reply)?;
        }
        let mut decoded = None;
        if share.is_some() && !is(ApiKey::Produce) {
            // First, so that the share is never held while the client is slow to read.
            self.write(0).await?;
            decoded.insert(link.budget.decoded.share()).grow(frame.len().min(MAX_FIELDS) * MAX_FIELD_BYTES).await;
        }
        if is(ApiKey::Fetch) {
            link.client.is_rationed.store(link.budget.lingering.is_half_spent(), Ordering::Relaxed);
        }
        // Coordinators keep parts of requests for long, and those must not hold on to a whole read buffer.
        let frame = if is(ApiKey::Produce) || is(ApiKey::Fetch) { frame } else { Bytes::copy_from_slice(&{ frame }) };
        let (metrics, started_us, length) = (broker.replicas.metrics(), broker.host.monotonic_us(), frame.len());
        metrics.received_bytes.inc_by(length as u64);
        let decoded_bytes = || link.client.fields.load(Ordering::Relaxed) * MAX_FIELD_BYTES;
        let mut answer = pin!(broker.answer(&link.client, frame));
        let answer = match (&mut answer).now_or_never() {
            Some(answer) => answer?,
            // These wait for as long as the client likes. Members of a group also wait for each other, so none may hold
            // what the last one needs to get in.
            None if is(ApiKey::Fetch) || is(ApiKey::JoinGroup) || is(ApiKey::SyncGroup) => {
                (share, decoded) = (None, None);
                link.dequeue(std::mem::take(&mut queued_bytes));
                let held_bytes = length + decoded_bytes();
                self.write(held_bytes).await?;
                match link.linger(held_bytes, select(answer, pin!(link.reader_gone.notified()))).await? {
                    Either::Left((answer, _)) => answer?,
                    Either::Right(_) => return Err(Hangup::Socket(std::io::ErrorKind::UnexpectedEof.into())),
                }
            }
            // A client can make this wait too, with batches that inflate far.
            None if is(ApiKey::Produce) => {
                self.write(decoded_bytes()).await?;
                link.linger(decoded_bytes(), answer).await??
            }
            None => {
                decoded.iter_mut().for_each(|share| share.set(decoded_bytes()));
                self.write(0).await?;
                answer.await?
            }
        };
        drop((share, decoded));
        link.dequeue(queued_bytes);
        let spent_us = broker.host.monotonic_us() - started_us;
        self.turn_us += spent_us;
        if !matches!(answer, Answer::Later(_)) {
            metrics.time_request(key, spent_us);
        }
        if let (Answer::Now(reply), true) = (&answer, is(ApiKey::Fetch)) {
            metrics.fetched_bytes.inc_by(reply.size() as u64);
        }
        match answer {
            Answer::Silence => {}
            Answer::Now(reply) if self.awaited.is_empty() => self.gathered.push_frame(reply),
            Answer::Now(reply) => {
                let weight = reply.weight();
                self.defer(Box::pin(async { Ok(reply) }), weight);
            }
            Answer::Later(reply) => {
                let broker = broker.clone();
                let time =
                    move |_: &_| broker.replicas.metrics().time_request(key, broker.host.monotonic_us() - started_us);
                self.defer(Box::pin(reply.inspect(time)), decoded_bytes());
            }
        }
        Ok(())
    }

    /// `held_bytes` is what the request in hand holds meanwhile, outside the budget.
    async fn write(&mut self, held_bytes: usize) -> Result<(), Hangup> {
        let (gathered, broker) = (std::mem::take(&mut self.gathered), &self.link.broker);
        if gathered.size() == 0 {
            return Ok(());
        }
        broker.replicas.metrics().sent_bytes.inc_by(gathered.size() as u64);
        let deadline_ms = broker.fixed_settings.request_frame_timeout_ms as u64;
        let sending = pin!(self.sink.send(&gathered));
        let sending = self.link.linger(held_bytes + gathered.weight() + self.awaited_bytes, sending);
        Ok(broker.host.timeout(deadline_ms, sending).await.ok_or(Hangup::SlowReader)???)
    }
}
