//! One client's connection: a reader on the network threads, and a responder on the I/O threads.
//!
//! Requests take effect and are answered in order. Produce requests overlap only in their wait for replication.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, select};
use skidway_protocol::guard;
use skidway_protocol::messages::ApiKey;
use tokio::net::TcpStream;
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc};
use tokio::time::timeout;

use super::budget::{Budget, ORDINARY_BYTES};
use super::frames::{FrameReader, LargeFrame, SMALL_BYTES};
use super::login::Entrance;
use super::socket::{Sink, Socket, Source};
use crate::Broker;
use crate::api::{Answer, Client, Hangup};
use crate::host::Lane;
use crate::quota::Mute;
use crate::reply::Reply;

/// How long a connection that came early waits for the node to start serving.
const STARTUP_WAIT: Duration = Duration::from_secs(2);
const QUEUED_FRAMES: usize = 8;
const MAX_AWAITED_REPLIES: usize = 256;
/// Replies to requests that arrived together are written together, up to this size.
const MAX_GATHERED_BYTES: usize = 32 << 10;

/// A frame, and its share of each half of the [`Budget`].
#[derive(Default)]
struct Request {
    frame: Bytes,
    ordinary: Option<OwnedSemaphorePermit>,
    large: Option<OwnedSemaphorePermit>,
}

#[derive(Default)]
struct Link {
    /// The client is waiting for a reply, so its silence is not idleness.
    busy: AtomicBool,
    reader_gone: Notify,
}

pub(super) async fn serve(
    broker: Arc<Broker>,
    budget: Arc<Budget>,
    entrance: Arc<Entrance>,
    stream: TcpStream,
    address: SocketAddr,
) {
    if timeout(STARTUP_WAIT, broker.ready()).await.is_err() {
        return;
    }
    let (Socket { source, sink }, client) = match entrance.admit(&broker, stream, address).await {
        Ok(admitted) => admitted,
        Err(reason) => return report(address, Err(reason)),
    };
    let (frames, queue) = mpsc::channel(QUEUED_FRAMES);
    let link = Arc::new(Link::default());
    let client = Arc::new(client);
    let responder = Responder {
        broker: broker.clone(),
        client: client.clone(),
        link: link.clone(),
        sink,
        gathered: Reply::default(),
        awaited: VecDeque::new(),
    };
    broker.host.spawn(Lane::Io, async move { report(address, responder.run(queue).await) });

    let lifetime_ms = broker.fixed_settings.connections_max_reauth_ms as u64;
    let expiry_ms = (entrance.sasl.is_some() && lifetime_ms > 0).then(|| broker.host.monotonic_ms() + lifetime_ms);
    let reader = Reader { broker: &broker, budget: &budget, link: &link, mute: &client.mute, source, expiry_ms };
    if let Either::Left((result, _)) = select(pin!(reader.run(&frames)), pin!(frames.closed())).await {
        report(address, result);
    }
    link.reader_gone.notify_one();
}

fn report(address: SocketAddr, result: Result<(), Hangup>) {
    match result {
        Err(Hangup::Socket(_)) | Ok(()) => {}
        Err(reason) => tracing::warn!(client = %address, "closing the connection: {reason}"),
    }
}

struct Reader<'a> {
    broker: &'a Broker,
    budget: &'a Budget,
    link: &'a Link,
    mute: &'a Mute,
    source: FrameReader<Source>,
    /// When the login ends.
    expiry_ms: Option<u64>,
}

impl Reader<'_> {
    async fn run(mut self, frames: &mpsc::Sender<Request>) -> Result<(), Hangup> {
        let (host, settings) = (&self.broker.host, &self.broker.fixed_settings);
        loop {
            let length = match host.timeout(settings.connections_max_idle_ms as u64, self.source.length()).await {
                Some(length) => length?,
                None if self.link.busy.load(Ordering::Relaxed) && self.source.is_between_frames() => continue,
                None => return Ok(()),
            };
            if self.expiry_ms.is_some_and(|expiry_ms| host.monotonic_ms() >= expiry_ms) {
                return Ok(());
            }
            let limit = settings.socket_request_max_bytes as usize;
            if length > limit {
                return Err(Hangup::FrameTooLarge { length, limit });
            }
            // Here, so that a client that is over its quota holds none of the budget while it waits.
            while let Some(until_ms) = self.mute.take() {
                let (wait_ms, idle_ms) =
                    (until_ms.saturating_sub(host.monotonic_ms()), settings.connections_max_idle_ms as u64);
                host.sleep(wait_ms.min(idle_ms)).await;
                if wait_ms > idle_ms {
                    return Ok(());
                }
            }
            if frames.send(self.body(length).await?).await.is_err() {
                return Ok(());
            }
        }
    }

    /// The deadline covers only the client's own slowness, never a wait for the budget.
    async fn body(&mut self, length: usize) -> Result<Request, Hangup> {
        let (host, deadline_ms) = (&self.broker.host, self.broker.fixed_settings.request_frame_timeout_ms as u64);
        if length <= SMALL_BYTES {
            let frame = host.timeout(deadline_ms, self.source.small(length)).await.ok_or(Hangup::SlowRequest)??;
            return Ok(Request { frame, ..Request::default() });
        }
        let key = host.timeout(deadline_ms, self.source.peek(2)).await.ok_or(Hangup::SlowRequest)??;
        let is_produce = key == (ApiKey::Produce as i16).to_be_bytes();
        if !is_produce && length > guard::MAX_FRAME_BYTES {
            return Err(Hangup::FrameTooLarge { length, limit: guard::MAX_FRAME_BYTES });
        }
        host.timeout(deadline_ms, self.source.peek(SMALL_BYTES / 2)).await.ok_or(Hangup::SlowRequest)??;

        let ordinary = length.min(ORDINARY_BYTES);
        let mut request =
            Request { ordinary: Some(self.budget.ordinary.reserve(ordinary).await), ..Request::default() };
        let mut frame = LargeFrame::new(length);
        host.timeout(deadline_ms, self.source.fill(&mut frame, ordinary)).await.ok_or(Hangup::SlowRequest)??;
        if let rest @ 1.. = length * if is_produce { 1 } else { guard::DECODED_SIZE_FACTOR } - ordinary {
            request.large = Some(self.budget.large.reserve(rest).await);
            host.timeout(deadline_ms, self.source.fill(&mut frame, length)).await.ok_or(Hangup::SlowRequest)??;
        }
        Ok(Request { frame: Bytes::from_owner(frame), ..request })
    }
}

struct Responder {
    broker: Arc<Broker>,
    client: Arc<Client>,
    link: Arc<Link>,
    sink: Sink,
    /// Replies that are ready and not yet written.
    gathered: Reply,
    /// Later replies, in order, starting with one that waits for replication.
    awaited: VecDeque<BoxFuture<'static, Result<Reply, Hangup>>>,
}

impl Responder {
    async fn run(mut self, mut queue: mpsc::Receiver<Request>) -> Result<(), Hangup> {
        let outcome = async {
            while let Some(frame) = self.next_frame(&mut queue).await? {
                self.link.busy.store(true, Ordering::Relaxed);
                self.handle(frame).await?;
            }
            Ok(())
        };
        let outcome = outcome.await;
        // What came before a bad request is still answered.
        self.write().await.and(outcome)
    }

    /// Sends replies as they become ready, until the next request is there.
    async fn next_frame(&mut self, queue: &mut mpsc::Receiver<Request>) -> Result<Option<Request>, Hangup> {
        loop {
            while let Some(reply) = self.awaited.front_mut().and_then(|reply| reply.now_or_never()) {
                self.take_first(reply)?;
            }
            let has_room = self.awaited.len() < MAX_AWAITED_REPLIES;
            if queue.is_empty() || !has_room || self.gathered.size() >= MAX_GATHERED_BYTES {
                self.write().await?;
            }
            let Some(first) = self.awaited.front_mut() else {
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
        self.awaited.pop_front();
        self.gathered.push_frame(reply?);
        Ok(())
    }

    async fn handle(&mut self, request: Request) -> Result<(), Hangup> {
        let Request { frame, ordinary: _held, mut large } = request;
        let is = |key: ApiKey| frame.starts_with(&(key as i16).to_be_bytes());
        let (is_produce, is_fetch) = (is(ApiKey::Produce), is(ApiKey::Fetch));
        while let Some(first) = self.awaited.front_mut().filter(|_| !is_produce) {
            let reply = first.await;
            self.take_first(reply)?;
        }
        let (broker, client, link) = (self.broker.clone(), self.client.clone(), self.link.clone());
        // Coordinators keep parts of requests for long, and those must not hold on to a whole read buffer.
        let frame = if is_produce || is_fetch { frame } else { Bytes::copy_from_slice(&{ frame }) };
        let key = frame.first_chunk().map_or(-1, |key| i16::from_be_bytes(*key));
        let (metrics, started_us) = (broker.replicas.metrics(), broker.host.monotonic_us());
        metrics.received_bytes.inc_by(frame.len() as u64);
        let mut answer = pin!(broker.answer(&client, frame));
        let answer = match (&mut answer).now_or_never() {
            Some(answer) => answer,
            None => {
                // Members of a group wait for each other, so none may hold what the last one needs to get in.
                large.take_if(|_| !is_produce);
                self.write().await?;
                match is_fetch {
                    false => answer.await,
                    true => match select(answer, pin!(link.reader_gone.notified())).await {
                        Either::Left((answer, _)) => answer,
                        Either::Right(_) => Err(Hangup::Socket(std::io::ErrorKind::UnexpectedEof.into())),
                    },
                }
            }
        };
        let answer = answer?;
        if !matches!(answer, Answer::Later(_)) {
            metrics.time_request(key, broker.host.monotonic_us() - started_us);
        }
        if let (Answer::Now(reply), true) = (&answer, is_fetch) {
            metrics.fetched_bytes.inc_by(reply.size() as u64);
        }
        match answer {
            Answer::Silence => {}
            Answer::Now(reply) if self.awaited.is_empty() => self.gathered.push_frame(reply),
            Answer::Now(reply) => self.awaited.push_back(Box::pin(async { Ok(reply) })),
            Answer::Later(reply) => {
                let broker = broker.clone();
                let time =
                    move |_: &_| broker.replicas.metrics().time_request(key, broker.host.monotonic_us() - started_us);
                self.awaited.push_back(Box::pin(reply.inspect(time)));
            }
        }
        Ok(())
    }

    async fn write(&mut self) -> Result<(), Hangup> {
        let gathered = std::mem::take(&mut self.gathered);
        self.broker.replicas.metrics().sent_bytes.inc_by(gathered.size() as u64);
        let deadline_ms = self.broker.fixed_settings.request_frame_timeout_ms as u64;
        let sent = self.broker.host.timeout(deadline_ms, self.sink.send(&gathered)).await;
        Ok(sent.ok_or(Hangup::SlowReader)??)
    }
}
