//! A disk in memory that fails as real ones do, and does the same again from the same seed.
//!
//! It tracks unsynced pages and unsynced directory entries apart. A *step* is any call that changes the disk or
//! syncs it; faults are placed by counting steps.

mod medium;
mod mount;

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use crate::fs::FileSystem;
use medium::{Medium, NodeId};

const DEFAULT_CAPACITY_BYTES: u64 = 1 << 40;

/// The disk, as the test that breaks it sees it. Clones are the same disk.
#[derive(Clone, Debug)]
pub struct SimDisk {
    state: Arc<Mutex<State>>,
}

/// What has been asked of a disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub steps: u64,
    pub writes: u64,
    /// Of files and directories.
    pub syncs: u64,
    pub read_bytes: u64,
    pub open_files: u64,
}

#[derive(Debug)]
struct State {
    medium: Medium,
    random: Rng,
    /// Counts deaths. Mounts and files of an earlier process are refused.
    process: u64,
    locked: BTreeSet<NodeId>,
    counts: Counts,
    kill_at_step: Option<u64>,
    fail_at_step: Option<u64>,
    fail_at_sync: Option<u64>,
    capacity_bytes: Option<u64>,
    sync_delay_ms: u64,
    owed_delay_ms: u64,
}

impl SimDisk {
    pub fn new(seed: u64) -> Self {
        Self::holding(Medium::new(), seed)
    }

    /// Another disk with the same content, unsynced parts included, and no faults planned.
    pub fn fork(&self, seed: u64) -> Self {
        Self::holding(self.state.lock().medium.clone(), seed)
    }

    fn holding(medium: Medium, seed: u64) -> Self {
        let state = State {
            medium,
            random: Rng::with_seed(seed),
            process: 0,
            locked: BTreeSet::new(),
            counts: Counts::default(),
            kill_at_step: None,
            fail_at_step: None,
            fail_at_sync: None,
            capacity_bytes: None,
            sync_delay_ms: 0,
            owed_delay_ms: 0,
        };
        Self { state: Arc::new(Mutex::new(state)) }
    }

    /// The file system of the current process. Once that process dies, every call on it and its files fails.
    pub fn mount(&self) -> Arc<dyn FileSystem> {
        Arc::new(mount::Mount { state: self.state.clone(), process: self.state.lock().process })
    }

    /// The process dies. The page cache lives on.
    pub fn kill(&self) {
        self.state.lock().kill();
    }

    /// The process dies, and a random part of what was not synced is lost.
    pub fn cut_power(&self) {
        let state = &mut *self.state.lock();
        state.kill();
        state.medium.lose_power(&mut state.random);
    }

    /// The process dies, and the disk is replaced by an empty one.
    pub fn wipe(&self) {
        let mut state = self.state.lock();
        state.kill();
        state.medium = Medium::new();
    }

    /// Lets `steps` more steps pass and kills the process in the next. A write is left partly done.
    pub fn kill_after_steps(&self, steps: u64) {
        let mut state = self.state.lock();
        state.kill_at_step = Some(state.counts.steps + steps);
    }

    /// How many processes have died on this disk.
    pub fn deaths(&self) -> u64 {
        self.state.lock().process
    }

    /// Lets `steps` more steps pass and fails the next with an I/O error. The process lives on.
    pub fn fail_after_steps(&self, steps: u64) {
        let mut state = self.state.lock();
        state.fail_at_step = Some(state.counts.steps + steps);
    }

    /// Lets `syncs` more syncs pass and fails the next. Its pages are marked clean, and some never reach the disk.
    pub fn fail_after_syncs(&self, syncs: u64) {
        let mut state = self.state.lock();
        state.fail_at_sync = Some(state.counts.syncs + syncs);
    }

    /// Limits the total size of all files. A write that does not fit is cut short and fails.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.state.lock().capacity_bytes = bytes;
    }

    pub fn used_bytes(&self) -> u64 {
        self.state.lock().medium.used_bytes()
    }

    /// Makes every sync take this long. The disk has no clock: see [`SimDisk::take_delay_ms`].
    pub fn set_sync_delay_ms(&self, delay_ms: u64) {
        self.state.lock().sync_delay_ms = delay_ms;
    }

    /// The time spent in syncs since the last call. A simulator holds back their caller for this long.
    pub fn take_delay_ms(&self) -> u64 {
        std::mem::take(&mut self.state.lock().owed_delay_ms)
    }

    /// Flips one bit of a byte, both on the disk and in the page cache.
    pub fn flip_bit(&self, path: &Path, position: u64) -> io::Result<()> {
        let state = &mut *self.state.lock();
        let node = state.medium.find(path)?;
        let content = state.medium.file(node)?;
        let mask = 1 << state.random.u8(..8);
        *content.cached.get_mut(position as usize).ok_or(io::ErrorKind::UnexpectedEof)? ^= mask;
        if let Some(byte) = content.durable.get_mut(position as usize) {
            *byte ^= mask;
        }
        Ok(())
    }

    pub fn counts(&self) -> Counts {
        self.state.lock().counts
    }
}

impl State {
    fn kill(&mut self) {
        self.process += 1;
        self.locked.clear();
        self.counts.open_files = 0;
        (self.kill_at_step, self.fail_at_step, self.fail_at_sync) = (None, None, None);
    }

    /// Counts a step, and fails if a fault was planned for it.
    fn step(&mut self) -> io::Result<()> {
        let step = Some(self.counts.steps);
        self.counts.steps += 1;
        if step == self.kill_at_step {
            self.kill();
            return Err(dead());
        }
        if step == self.fail_at_step { Err(fault()) } else { Ok(()) }
    }

    fn sync_step(&mut self) -> io::Result<()> {
        let sync = Some(self.counts.syncs);
        self.counts.syncs += 1;
        self.owed_delay_ms += self.sync_delay_ms;
        self.step()?;
        if sync == self.fail_at_sync { Err(fault()) } else { Ok(()) }
    }

    fn free_bytes(&self) -> u64 {
        self.capacity_bytes.map_or(DEFAULT_CAPACITY_BYTES, |bytes| bytes.saturating_sub(self.medium.used_bytes()))
    }
}

fn dead() -> io::Error {
    io::Error::other("the simulated process is dead")
}

fn fault() -> io::Error {
    io::Error::other("simulated input/output error")
}
