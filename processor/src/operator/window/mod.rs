//! Windows. One fires when its operator's clock reaches its end less 1 ms, and a row is late once all of its
//! windows have fired.
//!
//! Plain tumbling aggregates, the commonest job, have a columnar operator of their own.

mod assign;
mod grid;
mod groups;
mod partial;
mod session;
mod session_rows;
mod shelved;
mod sliced;
mod tumbling;
mod zone;

pub(super) use assign::WindowAssign;
pub(super) use partial::{PARTIAL_KEY_COLUMN, PartialAggregate};
pub(super) use session::SessionAggregate;
pub(super) use session_rows::SessionRows;
use skidway_plan::{RowType, Time, Window, WindowAggregateSpec};
pub(super) use sliced::SlicedAggregate;
pub(super) use tumbling::TumblingAggregate;

use super::keyed::RowBuilder;
use crate::Failure;
use crate::column::Value;
use crate::rows::Watermark;

/// Names a slice, which for a tumbling aggregate is a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct WindowEnd(i64);

impl WindowEnd {
    fn is_due(self, watermark: Watermark) -> bool {
        self.0 - 1 <= watermark.0
    }
}

/// Whether a row's slice follows from the row alone, so that it can be aggregated before the shuffle.
pub(super) fn can_preaggregate(spec: &WindowAggregateSpec) -> bool {
    spec.time != Time::Processing && !matches!(spec.window, Window::Session { .. })
}

/// Whether windows fire, and stop taking rows, only as the watermark passes the end of a slice.
pub(super) fn follows_slices(spec: &WindowAggregateSpec, input: &RowType) -> bool {
    can_preaggregate(spec) && spec.allowed_lateness_ms == 0 && zone::Zone::new(&spec.zone, spec.time, input).is_utc()
}

fn write_window(row: &mut RowBuilder, key: &[u8], labels: [i64; 3], results: &[u8]) -> Result<(), Failure> {
    labels.into_iter().fold(row.encoded(key)?, |row, label| row.value(Value::Int(label))).encoded(results).map(drop)
}
