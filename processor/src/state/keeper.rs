//! Who has one partition's store: its follower, a restore that has borrowed it, or nobody.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use skidway_protocol::PartitionId;

use super::budget::Budget;
use super::copy::LocalCopy;
use super::follower::{self, Follower};
use super::marks::{Awaited, Marks};
use super::table::remove_directory;
use super::tail::Tail;
use crate::shared::Shared;
use crate::{Failure, Log};

pub(super) struct Keeper {
    partition: PartitionId,
    directory: PathBuf,
    log: Arc<dyn Log>,
    checkpoint_interval: Duration,
    marks: Arc<Marks>,
    is_warm: Arc<AtomicBool>,
    /// `None` while it is lent.
    seat: Shared<Option<Seat>>,
    /// Each lease has a clone.
    leases: Arc<()>,
}

enum Seat {
    Closed,
    Following(Follower),
}

/// Keeps a store open and followed.
#[derive(Clone)]
pub(super) struct Lease {
    pub partition: i32,
    /// For files that go with the lease's holder.
    pub directory: PathBuf,
    marks: Arc<Marks>,
    _held: Arc<()>,
}

impl Lease {
    pub fn await_mark(&self) -> Awaited {
        self.marks.expect(self.partition)
    }
}

/// A tail for a restore's own use. A keeper's is followed again once this is dropped.
pub(super) struct Loan {
    tail: Option<Tail>,
    keeper: Option<Arc<Keeper>>,
}

impl Keeper {
    pub fn new(partition: PartitionId, directory: PathBuf, log: Arc<dyn Log>, checkpoint_interval: Duration) -> Self {
        let (marks, seat, leases) = (Arc::default(), Shared::new(Some(Seat::Closed)), Arc::default());
        let is_warm = Arc::new(AtomicBool::new(directory.exists()));
        Self { partition, directory, log, checkpoint_interval, marks, is_warm, seat, leases }
    }

    /// Whether a restore would likely find most of the partition here.
    pub fn is_warm(&self) -> bool {
        self.is_warm.load(Ordering::Relaxed)
    }

    pub async fn lend(self: Arc<Self>, budget: Budget) -> Loan {
        let seat = self.seat.wait(Option::take).await;
        let mut tail = seat.stop().unwrap_or_else(|| self.unopened(budget));
        tail.copy.budget = budget;
        Loan { tail: Some(tail), keeper: Some(self) }
    }

    pub fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.leases) > 1 || self.seat.read(Option::is_none)
    }

    pub fn keep_warm(&self, budget: Budget) {
        if self.seat.change(|seat| seat.take_if(|seat| matches!(seat, Seat::Closed))).is_some() {
            self.follow(self.unopened(budget));
        }
    }

    /// Frees its memory and its threads, and with `removes` its files, unless it is in use. Returns whether it did.
    pub fn close(&self, removes: bool) -> bool {
        let Some(seat) = self.seat.change(|seat| seat.take_if(|_| Arc::strong_count(&self.leases) == 1)) else {
            return false;
        };
        if let Some(tail) = seat.stop().filter(|_| !removes) {
            follower::close(tail, &*self.log);
        }
        if removes {
            remove_directory(&self.directory);
        }
        self.seat.change(|seat| *seat = Some(Seat::Closed));
        true
    }

    fn unopened(&self, budget: Budget) -> Tail {
        let mut tail =
            Tail::new(self.partition, LocalCopy::new(Some(self.directory.clone()), budget), self.marks.clone());
        tail.is_warm = self.is_warm.clone();
        tail
    }

    fn follow(&self, tail: Tail) {
        let started = Follower::start(tail, self.log.clone(), self.checkpoint_interval);
        let started = started.inspect_err(|error| tracing::warn!("cannot start a thread for a local store: {error}"));
        self.seat.change(|seat| *seat = Some(started.map_or(Seat::Closed, Seat::Following)));
    }
}

impl Seat {
    fn stop(self) -> Option<Tail> {
        match self {
            Self::Closed => None,
            Self::Following(follower) => follower.stop(),
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.seat.change(Option::take).and_then(Seat::stop);
        self.marks.fail(&Failure::Transient("the local store was closed".into()));
    }
}

impl Loan {
    /// A tail that starts empty and stays in memory.
    pub fn temporary(partition: PartitionId, budget: Budget, with_keyed_state: bool) -> Self {
        let tail = Tail::new(partition, LocalCopy::new(None, budget), Arc::default());
        Self { tail: Some(if with_keyed_state { tail } else { tail.without_keyed_state() }), keeper: None }
    }

    pub fn tail(&mut self) -> &mut Tail {
        self.tail.as_mut().expect("only dropping a loan takes its tail")
    }

    pub fn lease(&self) -> Option<Lease> {
        let Keeper { partition, directory, marks, leases, .. } = self.keeper.as_deref()?;
        Some(Lease {
            partition: partition.index,
            directory: directory.clone(),
            marks: marks.clone(),
            _held: leases.clone(),
        })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some((keeper, tail)) = self.keeper.as_ref().zip(self.tail.take()) {
            keeper.follow(tail);
        }
    }
}
