//! The geometry of tumbling, hopping and cumulating windows, in wall-clock milliseconds.
//!
//! Time is cut into slices so that every window is a run of whole slices. A row is in one slice, however many
//! windows it is in. Slices and windows both go by their ends.

use skidway_plan::Window;

use super::zone::MAX_MS;

#[derive(Clone)]
pub(super) struct Grid {
    size_ms: i64,
    /// From one window's end to the next.
    step_ms: i64,
    /// From one window's start to the next that differs.
    period_ms: i64,
    slice_ms: i64,
    offset_ms: i64,
    /// The slice that was last asked for. Most rows fall into it, which saves a division.
    last: std::ops::Range<i64>,
}

impl Grid {
    pub fn new(window: Window) -> Self {
        let (size_ms, step_ms, period_ms, offset_ms) = match window {
            Window::Tumble { size_ms, offset_ms } => (size_ms, size_ms, size_ms, offset_ms),
            Window::Hop { slide_ms, size_ms, offset_ms } => (size_ms, slide_ms, slide_ms, offset_ms),
            Window::Cumulate { step_ms, size_ms, offset_ms } => (size_ms, step_ms, size_ms, offset_ms),
            Window::Session { .. } => unreachable!("sessions are on no grid"),
        };
        let [size_ms, step_ms, period_ms] = [size_ms, step_ms, period_ms].map(|length| length.min(MAX_MS));
        let (mut slice_ms, mut rest) = (size_ms, step_ms);
        while rest > 0 {
            (slice_ms, rest) = (rest, slice_ms % rest);
        }
        Self { size_ms, step_ms, period_ms, slice_ms, offset_ms: offset_ms.rem_euclid(period_ms), last: 0..0 }
    }

    /// Whether consecutive windows can share their start.
    pub fn cumulates(&self) -> bool {
        self.step_ms < self.period_ms
    }

    #[inline]
    pub fn slice_of(&mut self, time: i64) -> i64 {
        if !self.last.contains(&time) {
            let start = floor(time, self.slice_ms, self.offset_ms);
            self.last = start..start + self.slice_ms;
        }
        self.last.end
    }

    /// The first window that ends at or after `time`.
    pub fn first_window(&self, time: i64) -> i64 {
        floor(time - 1, self.step_ms, self.offset_ms + self.size_ms) + self.step_ms
    }

    /// The last window that starts before the slice ends. If that ends before the slice, the slice is in no window.
    pub fn last_window(&self, slice: i64) -> i64 {
        floor(slice - 1, self.period_ms, self.offset_ms) + self.size_ms
    }

    /// The windows that hold the slice and end at or after `from`.
    pub fn windows(&self, slice: i64, from: i64) -> impl Iterator<Item = i64> + use<> {
        (self.first_window(slice.max(from))..=self.last_window(slice)).step_by(self.step_ms as usize)
    }

    pub fn start(&self, window: i64) -> i64 {
        if self.cumulates() { floor(window - 1, self.period_ms, self.offset_ms) } else { window - self.size_ms }
    }
}

fn floor(time: i64, unit: i64, offset: i64) -> i64 {
    time - (time - offset).rem_euclid(unit)
}
