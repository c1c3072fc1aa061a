//! Which windows a time falls in.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Timer, millis};

/// The times from `start` up to, and without, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    pub start: i64,
    pub end: i64,
}

impl Window {
    pub const GLOBAL: Self = Self { start: i64::MIN, end: i64::MAX };

    /// Its last millisecond. Only the end of the input reaches the global window's.
    pub fn last(self) -> i64 {
        if self == Self::GLOBAL { i64::MAX } else { self.end.saturating_sub(1) }
    }
}

/// A kind of window, in event time unless [`Self::in_processing_time`] says otherwise.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Windows {
    shape: Shape,
    pub(super) is_event_time: bool,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Sliding { size_ms: i64, slide_ms: i64, offset_ms: i64 },
    Session { gap_ms: i64 },
    Global,
}

impl Windows {
    /// Windows that follow one another, counted from 1970.
    pub fn tumbling(size: Duration) -> Self {
        Self::sliding(size, size)
    }

    /// Windows that start every `slide`. A value is kept once for each that it falls in.
    pub fn sliding(size: Duration, slide: Duration) -> Self {
        Self::of(Shape::Sliding { size_ms: length(size), slide_ms: length(slide), offset_ms: 0 })
    }

    /// Runs of values that lie at most `gap` apart. A session ends `gap` after its last.
    pub fn session(gap: Duration) -> Self {
        Self::of(Shape::Session { gap_ms: length(gap) })
    }

    /// One window for each key, for use with a trigger.
    pub fn global() -> Self {
        Self::of(Shape::Global)
    }

    /// Starts tumbling or sliding windows this much later.
    pub fn offset(mut self, offset: Duration) -> Self {
        let Shape::Sliding { offset_ms, .. } = &mut self.shape else {
            panic!("only tumbling and sliding windows have an offset")
        };
        *offset_ms = millis(offset);
        self
    }

    /// Goes by the wall clock when a value arrives. The end of a bounded input does not fire such windows.
    pub fn in_processing_time(self) -> Self {
        Self { is_event_time: false, ..self }
    }

    fn of(shape: Shape) -> Self {
        Self { shape, is_event_time: true }
    }

    pub(super) fn merges(self) -> bool {
        matches!(self.shape, Shape::Session { .. })
    }

    pub(super) fn timer_at(self, time: i64) -> Timer {
        if self.is_event_time { Timer::EventTime(time) } else { Timer::ProcessingTime(time) }
    }

    /// Latest first.
    pub(super) fn containing(self, time: i64) -> impl Iterator<Item = Window> {
        let (latest, slide_ms) = match self.shape {
            Shape::Sliding { size_ms, slide_ms, offset_ms } => {
                let into = (time.rem_euclid(slide_ms) - offset_ms % slide_ms).rem_euclid(slide_ms);
                let start = time.saturating_sub(into);
                (Window { start, end: start.saturating_add(size_ms) }, Some(slide_ms))
            }
            Shape::Session { gap_ms } => (Window { start: time, end: time.saturating_add(gap_ms) }, None),
            Shape::Global => (Window::GLOBAL, None),
        };
        let earlier = move |later: &Window| {
            Some(Window { start: later.start.checked_sub(slide_ms?)?, end: later.end.checked_sub(slide_ms?)? })
        };
        std::iter::successors(Some(latest), earlier)
            .take_while(move |window| window.end == i64::MAX || window.end > time)
    }
}

fn length(duration: Duration) -> i64 {
    assert!(millis(duration) > 0, "a window's size, slide or gap must be at least a millisecond");
    millis(duration)
}
