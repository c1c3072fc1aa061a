//! Having glibc's allocator give freed memory back to the system.
//!
//! It has several heaps, and by itself shrinks one only from the end, and only once up to 64 MiB are free there. A
//! job's threads get other heaps at each start, so a node would keep the peak of every job that it has run.
#![allow(unsafe_code)]

use std::time::Duration;
use std::{env, io, thread};

/// Larger blocks are mapped apart. Requests and fetches are mostly smaller, and so reuse their pages.
const MMAP_BYTES: i32 = 4 << 20;
/// How much may stay free at the end of each heap.
const TRIM_BYTES: i32 = 2 * MMAP_BYTES;
/// How often free pages in the middle of a heap go back. That locks each heap for some milliseconds.
const TRIM_INTERVAL: Duration = Duration::from_secs(10);

/// For the rest of the process. It must be called before any other thread is started.
pub fn return_freed_memory() -> io::Result<()> {
    let thresholds = [
        ("mmap_threshold", libc::M_MMAP_THRESHOLD, MMAP_BYTES),
        ("trim_threshold", libc::M_TRIM_THRESHOLD, TRIM_BYTES),
    ];
    for (_, parameter, bytes) in thresholds.into_iter().filter(|(name, ..)| !is_tuned(name, |key| env::var(key).ok())) {
        // SAFETY: it takes no pointers, and no other thread is using the allocator while its settings change.
        unsafe { libc::mallopt(parameter, bytes) };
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

/// Whether the operator has set this parameter, in either of the two ways that glibc reads.
fn is_tuned(name: &str, variable: impl Fn(&str) -> Option<String>) -> bool {
    variable(&format!("MALLOC_{}_", name.to_uppercase())).is_some()
        || variable("GLIBC_TUNABLES").is_some_and(|tunables| tunables.contains(&format!("glibc.malloc.{name}=")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_threshold_in_the_environment_is_left_alone() {
        let with = |key: &str, value: &str| is_tuned("mmap_threshold", |asked| (asked == key).then(|| value.into()));
        assert!(with("MALLOC_MMAP_THRESHOLD_", "1048576"));
        assert!(with("GLIBC_TUNABLES", "glibc.malloc.arena_max=2:glibc.malloc.mmap_threshold=1048576"));
        assert!(!with("MALLOC_TRIM_THRESHOLD_", "1048576"));
        assert!(!with("GLIBC_TUNABLES", "glibc.malloc.trim_threshold=1048576"));
    }
}
