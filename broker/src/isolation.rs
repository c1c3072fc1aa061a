//! Whether this node has lost touch with the controller, and so cannot know if its metadata is still true.
//!
//! The others have then probably replaced it as a leader. Clients ask for metadata where they are already connected, so
//! one whose leaders were all here would never find out. A lost connection is what makes it ask another node.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

/// The time between two dismissals doubles up to this.
const MAX_DISMISSAL_GAP_MS: u64 = 10_000;

pub(crate) struct Isolation {
    session_ms: u64,
    silence: Mutex<Silence>,
    dismissals: AtomicU64,
}

#[derive(Default)]
struct Silence {
    /// Counted in heartbeats, so that time in which this node did not run is left out.
    length_ms: u64,
    /// Its length at the last dismissal.
    dismissed_ms: Option<u64>,
}

impl Isolation {
    pub fn new(session_ms: u64) -> Self {
        Self { session_ms, silence: Mutex::default(), dismissals: 0.into() }
    }

    /// The controller has answered a heartbeat. Hearing from it is not enough: a link may be cut one way.
    pub fn answered(&self) {
        if std::mem::take(&mut *self.silence.lock()).dismissed_ms.is_some() {
            tracing::info!("a controller answers again");
        }
    }

    pub fn waited(&self, elapsed_ms: u64) {
        let mut silence = self.silence.lock();
        silence.length_ms += elapsed_ms;
        let due_ms = silence.dismissed_ms.map_or(self.session_ms, |last| last + last.min(MAX_DISMISSAL_GAP_MS));
        if silence.length_ms <= due_ms {
            return;
        }
        let length_ms = silence.length_ms;
        if silence.dismissed_ms.replace(length_ms).is_none() {
            tracing::warn!("no controller answers: closing clients' connections now and then, so they try other nodes");
        }
        self.dismissals.fetch_add(1, Ordering::Relaxed);
    }

    pub fn is_cut_off(&self) -> bool {
        self.silence.lock().dismissed_ms.is_some()
    }

    /// A connection should be closed once this has changed since it was opened.
    pub fn dismissals(&self) -> u64 {
        self.dismissals.load(Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clients_are_dismissed_after_a_session_and_then_ever_less_often() {
        let isolation = Isolation::new(1500);
        let dismisses = |_: &u64| {
            let before = isolation.dismissals();
            isolation.waited(1000);
            isolation.dismissals() > before
        };
        assert_eq!((1..=50).filter(dismisses).collect::<Vec<_>>(), [2, 5, 11, 22, 33, 44]);
        assert!(isolation.is_cut_off());

        isolation.answered();
        assert!(!isolation.is_cut_off());
        assert_eq!((1..=5).filter(dismisses).collect::<Vec<_>>(), [2, 5]);
    }
}
