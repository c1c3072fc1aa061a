//! Having glibc's allocator give freed memory back to the system.
//!
//! It has several heaps, and by itself shrinks one only from the end, and only once up to 64 MiB are free there. A
//! job's threads get other heaps at each start, so a node would keep the peak of every job that it has run.
#![allow(unsafe_code)]

use std::time::Duration;
use std::{io, thread};

/// Larger blocks are mapped apart. Requests and fetches are mostly smaller, and so reuse their pages.
const MMAP_BYTES: i32 = 4 << 20;
/// How much may stay free at the end of each heap.
const TRIM_BYTES: i32 = 2 * MMAP_BYTES;
/// How often free pages in the middle of a heap go back. That locks each heap for some milliseconds.
const TRIM_INTERVAL: Duration = Duration::from_secs(10);

/// For the rest of the process. It must be called before any other thread is started.
pub fn return_freed_memory() -> io::Result<()> {
    // SAFETY: these take no pointers, and no other thread is using the allocator while its settings change.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, MMAP_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, TRIM_BYTES);
    }
    let trim = || {
        loop {
            thread::sleep(TRIM_INTERVAL);
            // SAFETY: it takes the allocator's own locks, and touches only memory that is free.
            unsafe { libc::malloc_trim(0) };
        }
    };
    thread::Builder::new().name("trim".into()).spawn(trim).map(drop)
}
