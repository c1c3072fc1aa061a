//! One client's connection: a reader and a responder. Both run on the I/O threads, so that a request is usually read,
//! served and answered without waking a second thread.

mod reader;
mod responder;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{Either, select};
use tokio::net::TcpStream;
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;

use self::reader::Reader;
use self::responder::Responder;
use super::budget::{Budget, GRACE_MS, Share};
use super::frames::SMALL_BYTES;
use super::login::Entrance;
use super::seats::Seat;
use super::socket::Socket;
use crate::Broker;
use crate::api::{Client, Hangup};
use crate::host::Lane;

/// How long a connection that came early waits for the node to start serving.
const STARTUP_WAIT: Duration = Duration::from_secs(2);
const QUEUED_FRAMES: usize = 8;
/// A connection starts on no large request while those before it hold this much.
const MAX_QUEUED_BYTES: usize = 8 << 20;
/// What a connection may keep lingering outside the budget.
const FREE_BYTES: usize = 64 << 10;

struct Request {
    frame: Bytes,
    /// A small frame has none.
    share: Option<Share>,
}

impl Request {
    fn weight(&self) -> usize {
        self.share.as_ref().map_or(self.frame.len(), Share::bytes)
    }
}

/// What the reader and the responder share.
struct Link {
    broker: Arc<Broker>,
    budget: Arc<Budget>,
    client: Arc<Client>,
    /// The client is waiting for a reply, so its silence is not idleness.
    busy: AtomicBool,
    /// The weight of the requests that were read and are not yet served.
    queued_bytes: AtomicUsize,
    queue_grew: Notify,
    queue_shrank: Notify,
    reader_gone: Notify,
    _seat: Seat,
}

pub(super) async fn serve(
    broker: Arc<Broker>,
    budget: Arc<Budget>,
    entrance: Arc<Entrance>,
    (stream, address): (TcpStream, SocketAddr),
    seat: Seat,
) {
    if timeout(STARTUP_WAIT, broker.ready()).await.is_err() {
        return;
    }
    let (Socket { source, sink }, client) = match entrance.admit(&broker, stream, address).await {
        Ok(admitted) => admitted,
        Err(reason) => return report(address, Err(reason)),
    };
    let (frames, queue) = mpsc::channel(QUEUED_FRAMES);
    let link = Arc::new(Link {
        broker: broker.clone(),
        budget,
        client: Arc::new(client),
        busy: false.into(),
        queued_bytes: 0.into(),
        queue_grew: Notify::new(),
        queue_shrank: Notify::new(),
        reader_gone: Notify::new(),
        _seat: seat,
    });
    let responder = Responder::new(link.clone(), sink);
    broker.host.spawn(Lane::Io, async move { report(address, responder.run(queue).await) });

    let lifetime_ms = broker.fixed_settings.connections_max_reauth_ms as u64;
    let expiry_ms = (entrance.sasl.is_some() && lifetime_ms > 0).then(|| broker.host.monotonic_ms() + lifetime_ms);
    let reader = Reader::new(&link, source, expiry_ms);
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

impl Link {
    fn queued(&self) -> usize {
        self.queued_bytes.load(Ordering::Relaxed)
    }

    /// Always true while a request has a share.
    fn has_backlog(&self) -> bool {
        self.queued() > SMALL_BYTES
    }

    fn enqueue(&self, weight: usize) {
        let before = self.queued_bytes.fetch_add(weight, Ordering::Relaxed);
        if before <= SMALL_BYTES && before + weight > SMALL_BYTES {
            self.queue_grew.notify_one();
        }
    }

    fn dequeue(&self, weight: usize) {
        if self.queued_bytes.fetch_sub(weight, Ordering::Relaxed) >= MAX_QUEUED_BYTES {
            self.queue_shrank.notify_one();
        }
    }

    /// Awaits something that the client can drag out, while `bytes` and the requests behind it stay in memory. Gives
    /// up if the budget needs them back.
    async fn linger<T>(&self, bytes: usize, work: impl Future<Output = T>) -> Result<T, Hangup> {
        let crowded_out = async {
            while bytes <= FREE_BYTES && !self.has_backlog() {
                self.queue_grew.notified().await;
            }
            let Budget { ordinary, large, lingering, .. } = &*self.budget;
            let mut share = lingering.share();
            loop {
                // Larger frames have a share of another pool.
                share.set(bytes + self.queued().min(QUEUED_FRAMES * SMALL_BYTES));
                if share.is_one_too_many() {
                    return;
                }
                self.broker.host.sleep(GRACE_MS).await;
                let holds_others_up = self.has_backlog() && (ordinary.is_short() || large.is_short());
                if holds_others_up || lingering.is_short() {
                    return;
                }
            }
        };
        match select(pin!(work), pin!(crowded_out)).await {
            Either::Left((value, _)) => Ok(value),
            Either::Right(_) => Err(Hangup::Crowded),
        }
    }
}
