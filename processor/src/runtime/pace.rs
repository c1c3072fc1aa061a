//! Keeping a source's partitions abreast in event time while its tasks work off a backlog.
//!
//! Rows that are ahead of the watermark wait in state. Left alone, partitions and tasks drift apart for as long as the
//! backlog lasts, so state would grow with the backlog. Unlike alignment this needs no setting, because it stops
//! nobody: whatever is ahead keeps half of its speed.

use std::time::Instant;

use skidway_plan::{JobPlan, Operator as Spec, OperatorId, SourceSpec};

use crate::rows::Watermark;

/// A task notes its watermark whenever it has read this much.
const STRIDE_BYTES: usize = 2 << 20;
/// A task is ahead once another has yet to reach the oldest of this many notes. Event time has no scale of its own.
const STRIDES: usize = 3;

pub(super) struct Pace {
    pub source: OperatorId,
    /// The oldest first.
    notes: [Watermark; STRIDES],
    stride_bytes: usize,
    favours_laggard: bool,
    rests_until: Option<Instant>,
}

impl Pace {
    /// `None` if nothing waits for the source's watermark.
    pub fn of(source: OperatorId, spec: &SourceSpec, plan: &JobPlan) -> Option<Self> {
        let may_wait = plan.nodes().iter().any(|node| {
            matches!(
                node.operator,
                Spec::WindowAggregate(_)
                    | Spec::ClosingAggregate { .. }
                    | Spec::Over(_)
                    | Spec::Rank(_)
                    | Spec::Join(_)
                    | Spec::Guest(_)
            )
        });
        (may_wait && spec.watermark.is_some()).then(|| Self::new(source))
    }

    fn new(source: OperatorId) -> Self {
        Self { source, notes: [Watermark::START; STRIDES], stride_bytes: 0, favours_laggard: false, rests_until: None }
    }

    /// Whether the next read is for the partition that is furthest behind, and not for the one that has waited longest.
    pub fn favours_laggard(&self) -> bool {
        self.favours_laggard
    }

    /// After a read that took from `began` until `now`. `slowest` is the least that any task has said of itself.
    pub fn handle_read(&mut self, bytes: usize, watermark: Watermark, slowest: Watermark, [began, now]: [Instant; 2]) {
        self.favours_laggard = !self.favours_laggard;
        self.stride_bytes += bytes;
        if self.stride_bytes >= STRIDE_BYTES {
            self.stride_bytes = 0;
            self.notes.rotate_left(1);
            self.notes[STRIDES - 1] = watermark;
        }
        self.rests_until = (slowest < self.notes[0]).then(|| now + (now - began));
    }

    /// What the others should not get far ahead of. They owe nothing to a task that has no backlog.
    pub fn position(&self, is_lagging: bool) -> Watermark {
        Some(self.notes[STRIDES - 1]).filter(|note| is_lagging && *note != Watermark::START).unwrap_or(Watermark::END)
    }

    /// When the next read may begin, unless it may now.
    pub fn rests_until(&self, now: Instant) -> Option<Instant> {
        self.rests_until.filter(|until| *until > now)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Two tasks read a mebibyte, which is a second of event time, in so many milliseconds each. Returns their
    /// watermarks in seconds after a minute.
    fn race(read_ms: [u64; 2], starts: [i64; 2], is_lagging: [bool; 2]) -> [i64; 2] {
        let start = Instant::now();
        let (mut paces, mut free, mut seconds) = ([(); 2].map(|()| Pace::new(OperatorId(0))), [start; 2], starts);
        loop {
            let task = usize::from(free[1] < free[0]);
            let (began, now) = (free[task], free[task] + Duration::from_millis(read_ms[task]));
            if began >= start + Duration::from_secs(60) {
                return seconds;
            }
            seconds[task] += 1;
            let slowest = paces[0].position(is_lagging[0]).min(paces[1].position(is_lagging[1]));
            paces[task].handle_read(1 << 20, Watermark(seconds[task] * 1000), slowest, [began, now]);
            free[task] = paces[task].rests_until(now).unwrap_or(now);
        }
    }

    #[test]
    fn a_faster_task_stays_near_a_slower_one_which_never_rests() {
        let [fast, slow] = race([2, 3], [0, 0], [true; 2]);
        assert_eq!(slow, 20_000);
        assert!((20_000..20_010).contains(&fast), "{fast}");
        assert_eq!(race([2, 2], [0, 0], [true; 2]), [30_000; 2]);
    }

    #[test]
    fn a_task_that_is_far_ahead_keeps_half_its_speed_or_all_of_it_if_the_other_has_no_backlog() {
        let [ahead, behind] = race([2, 2], [1_000_000, 0], [true; 2]);
        assert_eq!(behind, 30_000);
        assert!((1_015_000..1_015_010).contains(&ahead), "{ahead}");
        assert_eq!(race([2, 2], [1_000_000, 0], [true, false]), [1_030_000, 30_000]);
    }
}
