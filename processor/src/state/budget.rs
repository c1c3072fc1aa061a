//! A job's memory budget on one node, and how it is divided.
//!
//! Five eighths go to the operators. An eighth each goes to changes on their way into the changelog, to those on their
//! way into the local store, and to the store's caches. An operator's task may use what the others leave, and can
//! always claim an even share.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Changelog;

#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub bytes: usize,
    /// The changelog's.
    pub partitions: usize,
}

impl Budget {
    pub fn new(changelog: &Changelog, bytes: usize) -> Self {
        Self { bytes, partitions: changelog.topic.partitions as usize }
    }

    /// What a running job's store gathers of one partition before it writes.
    pub fn buffer_bytes(self) -> usize {
        self.bytes / 8 / self.partitions
    }

    /// The same during a restore, when the operators hold nothing.
    pub fn restore_bytes(self) -> usize {
        self.bytes / 4
    }

    /// So much of a changelog fits in the operators' part even when they have unpacked it.
    pub fn resident_bytes(self) -> usize {
        self.bytes / 8
    }

    pub fn cache_bytes(self) -> usize {
        self.bytes / 16 / self.partitions
    }

    /// A partition that has had no more than this is read faster than a store is opened.
    pub fn trivial_bytes(self) -> usize {
        self.bytes / 1024
    }
}

/// The operators' part of a budget.
pub(super) struct Pool {
    bytes: usize,
    used: AtomicUsize,
    shares: AtomicUsize,
    /// How many shares have yet to load their state. An even share is kept for each.
    loading: AtomicUsize,
}

impl Pool {
    pub fn new(budget: Budget) -> Arc<Self> {
        Arc::new(Self { bytes: budget.bytes / 8 * 5, used: 0.into(), shares: 0.into(), loading: 0.into() })
    }

    pub fn share(self: &Arc<Self>) -> Share {
        self.shares.fetch_add(1, Relaxed);
        self.loading.fetch_add(1, Relaxed);
        Share { pool: self.clone(), used: 0, is_loading: true }
    }
}

/// What one task of one operator holds. All shares of a pool end together.
pub(super) struct Share {
    pool: Arc<Pool>,
    used: usize,
    is_loading: bool,
}

impl Share {
    pub fn even(&self) -> usize {
        self.pool.bytes / self.pool.shares.load(Relaxed)
    }

    pub fn finish_loading(&mut self) {
        self.pool.loading.fetch_sub(std::mem::take(&mut self.is_loading).into(), Relaxed);
    }

    /// Says what the task holds, and returns what it may.
    pub fn report(&mut self, used: usize) -> usize {
        let before = std::mem::replace(&mut self.used, used);
        let others = self.pool.used.fetch_add(used.wrapping_sub(before), Relaxed) - before;
        let reserved = (self.pool.loading.load(Relaxed) - usize::from(self.is_loading)) * self.even();
        self.pool.bytes.saturating_sub(others + reserved).max(self.even())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_may_use_what_the_others_leave_until_they_claim_it() {
        let pool = Pool::new(Budget { bytes: 480, partitions: 1 });
        let [mut first, mut second, mut third] = [(); 3].map(|()| pool.share());
        assert_eq!(first.report(0), 100);
        [&mut first, &mut second, &mut third].into_iter().for_each(Share::finish_loading);
        assert_eq!([second.report(20), first.report(280), third.report(90), first.report(280)], [300, 280, 100, 190]);
    }
}
