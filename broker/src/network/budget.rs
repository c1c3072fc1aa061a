//! The memory that clients' requests and replies may hold at once (`queued.max.request.bytes`). Peers are outside it,
//! or waiting producers could starve the fetches that would release them.
//!
//! It is split into pools, so that one kind of hoarding holds no other kind of request up. A request waits in line for
//! its share. While a pool is short, whoever sits on a share of it for [`GRACE_MS`] is disconnected.
//!
//! While nobody waits, taking and giving back a share take no lock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use skidway_config::NodeSettings;
use tokio::sync::Notify;

pub(super) const GRACE_MS: u64 = 1000;

pub(super) struct Budget {
    /// Frames of an ordinary size, until they are served.
    pub ordinary: Arc<Pool>,
    pub large: Arc<Pool>,
    /// What frames other than Produce are decoded into.
    pub decoded: Arc<Pool>,
    /// What stays at a client's pleasure: a reply that is not read, or a long poll. It exists already, so it is only
    /// counted.
    pub lingering: Arc<Pool>,
}

#[derive(Default)]
pub(super) struct Pool {
    limit: usize,
    used: AtomicUsize,
    /// The length of the line.
    waiters: AtomicUsize,
    line: Mutex<Line>,
}

#[derive(Default)]
struct Line {
    places: BTreeMap<u64, Arc<Notify>>,
    last_ticket: u64,
    /// What those in line hold already.
    held: usize,
}

pub(super) struct Share {
    pool: Arc<Pool>,
    bytes: usize,
    /// Its place whenever it has to wait, so that memory goes to finishing old requests before beginning new ones.
    ticket: Option<u64>,
}

impl Budget {
    pub fn new(settings: &NodeSettings) -> Self {
        let total = usize::try_from(settings.queued_max_request_bytes).ok().filter(|&total| total > 0);
        let part = |divisor| Pool::new(total.unwrap_or(usize::MAX / 2) / divisor);
        Self { ordinary: part(3), large: part(6), decoded: part(6), lingering: part(3) }
    }
}

impl Pool {
    fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, ..Self::default() })
    }

    pub fn share(self: &Arc<Self>) -> Share {
        Share { pool: self.clone(), bytes: 0, ticket: None }
    }

    pub fn is_half_spent(&self) -> bool {
        self.used.load(SeqCst) > self.limit / 2
    }

    pub fn is_short(&self) -> bool {
        self.has_waiters() || self.used.load(SeqCst) > self.limit
    }

    fn has_waiters(&self) -> bool {
        self.waiters.load(SeqCst) > 0
    }

    fn take_if(&self, bytes: usize, may: impl Fn(usize) -> bool) -> bool {
        self.used.fetch_update(SeqCst, SeqCst, |used| may(used).then_some(used + bytes)).is_ok()
    }
}

impl Line {
    fn wake_first(&self) {
        self.places.values().take(1).for_each(|first| first.notify_one());
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_wanted_back(&self) -> bool {
        self.pool.is_short()
    }

    /// Whether the others hold twice what there is, which leaves no time for grace.
    pub fn is_one_too_many(&self) -> bool {
        self.pool.used.load(SeqCst) - self.bytes > 2 * self.pool.limit
    }

    /// Whether or not there is room.
    pub fn set(&mut self, bytes: usize) {
        let (pool, before) = (&self.pool, std::mem::replace(&mut self.bytes, bytes));
        if bytes > before {
            pool.used.fetch_add(bytes - before, SeqCst);
        } else if bytes < before {
            pool.used.fetch_sub(before - bytes, SeqCst);
            if pool.has_waiters() {
                pool.line.lock().wake_first();
            }
        }
    }

    /// For bytes that are only announced, which may therefore have only half of the pool.
    pub fn grow_on_trust(&mut self, bytes: usize) -> bool {
        self.grow_within(bytes, self.pool.limit / 2)
    }

    fn grow_within(&mut self, bytes: usize, limit: usize) -> bool {
        let is_taken = !self.pool.has_waiters() && self.pool.take_if(bytes, |used| used + bytes <= limit);
        self.bytes += if is_taken { bytes } else { 0 };
        is_taken
    }

    /// If everyone who holds anything is in line, nothing will be given back, so the first takes more than there is.
    pub async fn grow(&mut self, bytes: usize) {
        if self.grow_within(bytes, self.pool.limit) {
            return;
        }
        let place = Place::take(&self.pool, &mut self.ticket, self.bytes);
        while !place.try_take(bytes) {
            place.turn.notified().await;
        }
        self.bytes += bytes;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}

struct Place<'a> {
    pool: &'a Pool,
    ticket: u64,
    held: usize,
    turn: Arc<Notify>,
}

impl<'a> Place<'a> {
    fn take(pool: &'a Pool, ticket: &mut Option<u64>, held: usize) -> Self {
        let (mut line, turn) = (pool.line.lock(), Arc::new(Notify::new()));
        line.last_ticket += 1;
        let ticket = *ticket.get_or_insert(line.last_ticket);
        line.places.insert(ticket, turn.clone());
        line.held += held;
        pool.waiters.fetch_add(1, SeqCst);
        line.wake_first();
        Self { pool, ticket, held, turn }
    }

    fn try_take(&self, bytes: usize) -> bool {
        let (pool, line) = (self.pool, self.pool.line.lock());
        line.places.keys().next() == Some(&self.ticket)
            && pool.take_if(bytes, |used| used + bytes <= pool.limit || used == line.held)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut line = self.pool.line.lock();
        line.places.remove(&self.ticket);
        line.held -= self.held;
        self.pool.waiters.fetch_sub(1, SeqCst);
        line.wake_first();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    fn is_done(work: impl Future) -> bool {
        work.now_or_never().is_some()
    }

    #[test]
    fn announced_bytes_get_only_half_of_the_pool() {
        let pool = Pool::new(100);
        let (mut announced, mut sent) = (pool.share(), pool.share());
        assert!(announced.grow_on_trust(50) && !sent.grow_on_trust(1));
        assert!(is_done(sent.grow(50)) && !is_done(sent.grow(1)));
    }

    #[test]
    fn nobody_passes_one_who_waits_unless_that_one_leaves() {
        let pool = Pool::new(100);
        let (mut holder, mut large, mut small) = (pool.share(), pool.share(), pool.share());
        holder.set(50);
        let (mut large, mut small) = (Box::pin(large.grow(60)), pin!(small.grow(1)));
        assert!(!is_done(&mut large) && !is_done(&mut small) && holder.is_wanted_back());
        drop(large);
        assert!(is_done(small) && !holder.is_wanted_back());
    }

    #[test]
    fn when_all_wait_for_each_other_only_the_oldest_overdraws() {
        let pool = Pool::new(100);
        let (mut first, mut second) = (pool.share(), pool.share());
        first.set(50);
        second.set(50);
        assert!(!is_done(first.grow(100)));
        {
            let mut waiting = pin!(second.grow(100));
            assert!(!is_done(&mut waiting));
            assert!(is_done(first.grow(100)) && is_done(first.grow(100)) && !is_done(&mut waiting));
            drop(first);
            assert!(is_done(waiting));
        }
        assert_eq!(pool.used.load(SeqCst), 150);
        drop(second);
        assert!(!pool.is_short() && pool.used.load(SeqCst) == 0);
    }
}
