//! When to end an epoch: soon if output is waiting and the job has caught up, late if nobody is
//! waiting or a backlog makes long epochs cheaper, and never if nothing has happened.

use std::time::{Duration, Instant};

use crate::Limits;
use crate::operator::Need;

pub(super) struct Schedule {
    min_epoch: Duration,
    max_epoch: Duration,
    last_barrier: Option<Instant>,
    /// The open epoch's greatest need, and when it had its first.
    need: Option<(Need, Instant)>,
    lagging_sources: usize,
}

impl Schedule {
    pub fn new(limits: &Limits) -> Self {
        let Limits { min_epoch, max_epoch, .. } = *limits;
        Self { min_epoch, max_epoch, last_barrier: None, need: None, lagging_sources: 0 }
    }

    pub fn handle_need(&mut self, need: Need, now: Instant) {
        let (greatest, _) = self.need.get_or_insert((need, now));
        *greatest = need.max(*greatest);
    }

    /// A source task has begun or ceased to lag.
    pub fn handle_lag(&mut self, lagging: bool) {
        self.lagging_sources = if lagging { self.lagging_sources + 1 } else { self.lagging_sources.saturating_sub(1) };
    }

    pub fn handle_barrier(&mut self, now: Instant) {
        (self.last_barrier, self.need) = (Some(now), None);
    }

    pub fn next_barrier(&self) -> Option<Instant> {
        let (need, since) = self.need?;
        match need {
            Need::Nothing => None,
            Need::Barrier => Some(since),
            Need::Output if self.lagging_sources == 0 => {
                Some(self.last_barrier.map_or(since, |last| (last + self.min_epoch).min(since + self.max_epoch)))
            }
            Need::Output | Need::Progress => Some(since + self.max_epoch),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urgency_and_lag_decide_when_an_epoch_ends() {
        let (start, ms) = (Instant::now(), Duration::from_millis);
        let limits = Limits {
            epoch_bytes: 1,
            output_bytes: 1,
            min_epoch: ms(10),
            max_epoch: ms(500),
            firings_per_epoch: 1,
            state_bytes: 0,
        };
        let mut schedule = Schedule::new(&limits);
        schedule.handle_barrier(start);
        assert_eq!(schedule.next_barrier(), None);

        schedule.handle_need(Need::Progress, start + ms(2));
        assert_eq!(schedule.next_barrier(), Some(start + ms(502)));
        schedule.handle_lag(true);
        schedule.handle_need(Need::Output, start + ms(3));
        assert_eq!(schedule.next_barrier(), Some(start + ms(502)));
        schedule.handle_lag(false);
        assert_eq!(schedule.next_barrier(), Some(start + ms(10)));
        schedule.handle_need(Need::Barrier, start + ms(4));
        assert_eq!(schedule.next_barrier(), Some(start + ms(2)));

        schedule.handle_barrier(start + ms(4));
        assert_eq!(schedule.next_barrier(), None);
    }
}
