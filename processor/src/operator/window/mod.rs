//! Event-time windows. A window fires when the watermark reaches its end less 1 ms, and a row is
//! late once its window has fired.

mod accumulator;
mod aggregate;
mod assign;
mod groups;
mod partial;

pub(crate) use aggregate::WindowAggregate;
pub(crate) use assign::WindowAssign;
pub(crate) use partial::{PARTIAL_KEY_COLUMN, PartialAggregate};
use skidway_plan::Window;

use crate::Failure;
use crate::rows::Watermark;

/// Names a window among those of one operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct WindowEnd(i64);

impl WindowEnd {
    fn is_due(self, watermark: Watermark) -> bool {
        self.0 - 1 <= watermark.0
    }
}

/// Finds the window of a time. Most rows fall into the last row's, which saves a division.
struct Assigner {
    size_ms: i64,
    offset_ms: i64,
    last: std::ops::Range<i64>,
}

impl Assigner {
    fn new(window: Window) -> Self {
        let Window::Tumble { size_ms, offset_ms } = window else { unreachable!("only tumbling windows are planned") };
        Self { size_ms, offset_ms, last: 0..0 }
    }

    #[inline]
    fn assign(&mut self, time: i64) -> Result<WindowEnd, Failure> {
        if !self.last.contains(&time) {
            let bounds = || {
                let start = time.checked_sub(time.checked_sub(self.offset_ms)?.rem_euclid(self.size_ms))?;
                Some(start..start.checked_add(self.size_ms)?)
            };
            self.last = bounds().ok_or_else(|| Failure::Fatal(format!("the event time {time} ms is in no window")))?;
        }
        Ok(WindowEnd(self.last.end))
    }

    /// `window_start`, `window_end` and `window_time`.
    fn columns(&self, end: WindowEnd) -> [i64; 3] {
        [end.0 - self.size_ms, end.0, end.0 - 1]
    }

    /// Whether some window becomes due as the watermark rises from `from` to `to`.
    fn fires_between(&self, from: Watermark, to: Watermark) -> bool {
        let windows_due = |watermark: Watermark| {
            (i128::from(watermark.0) + 1 - i128::from(self.offset_ms)).div_euclid(self.size_ms.into())
        };
        to == Watermark::END || windows_due(from) < windows_due(to)
    }
}

fn time_column(time: skidway_plan::Time) -> usize {
    let skidway_plan::Time::Event(column) = time else { unreachable!("only event time is planned") };
    column
}
