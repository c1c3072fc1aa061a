//! When a window gives a result.

use std::time::Duration;

use super::{Window, Windows};
use crate::{Data, Timer, millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Continue,
    /// Emits the window's result, if it holds anything, and keeps what it holds.
    Fire,
    /// Empties the window.
    Purge,
    FireAndPurge,
}

/// Decides, for each key's window, when it fires and when it is emptied. A window, with its trigger's state and timers,
/// is freed at its end and after its allowed lateness, fired or not.
pub trait Trigger<T>: Send + 'static {
    /// Saved for each window.
    type State: Data + Default;

    /// The window will hold `value` by the time that the action is taken.
    fn on_value(&self, value: &T, state: &mut Self::State, cx: &mut TriggerContext<'_>) -> Action;

    fn on_timer(&self, _timer: Timer, _state: &mut Self::State, _cx: &mut TriggerContext<'_>) -> Action {
        Action::Continue
    }

    /// Joins two sessions' states. When a session grows its timers are deleted, and [`Self::on_value`] is called next.
    fn merge(&self, earlier: Self::State, later: Self::State) -> Self::State;
}

pub struct TriggerContext<'a> {
    pub(super) windows: Windows,
    pub(super) window: Window,
    pub(super) time: i64,
    pub(super) now_ms: i64,
    pub(super) watermark: i64,
    pub(super) timers: &'a mut Vec<Timer>,
}

impl TriggerContext<'_> {
    pub fn window(&self) -> Window {
        self.window
    }

    /// The time by which the value was put in the window, or the timer's.
    pub fn time(&self) -> i64 {
        self.time
    }

    pub fn now(&self) -> i64 {
        self.now_ms
    }

    pub fn watermark(&self) -> i64 {
        self.watermark
    }

    /// Whether the watermark has reached the end of an event-time window.
    pub fn is_over(&self) -> bool {
        self.windows.is_event_time && self.window.last() <= self.watermark
    }

    /// A timer on the windows' own clock.
    pub fn timer_at(&self, time: i64) -> Timer {
        self.windows.timer_at(time)
    }

    pub fn set_timer(&mut self, timer: Timer) {
        if !self.timers.contains(&timer) {
            self.timers.push(timer);
        }
    }

    pub fn delete_timer(&mut self, timer: Timer) {
        self.timers.retain(|other| *other != timer);
    }
}

/// Fires at the window's end, and for each value that comes within the allowed lateness.
#[derive(Clone, Copy, Debug)]
pub struct OnTime;

impl<T> Trigger<T> for OnTime {
    type State = ();

    fn on_value(&self, _value: &T, (): &mut (), cx: &mut TriggerContext<'_>) -> Action {
        if cx.is_over() {
            return Action::Fire;
        }
        cx.set_timer(cx.timer_at(cx.window.last()));
        Action::Continue
    }

    fn on_timer(&self, _timer: Timer, (): &mut (), _cx: &mut TriggerContext<'_>) -> Action {
        Action::Fire
    }

    fn merge(&self, (): (), (): ()) {}
}

/// Fires after each so many values, and not at the window's end.
#[derive(Clone, Copy, Debug)]
pub struct Count(u64);

impl Count {
    pub fn of(values: u64) -> Self {
        assert!(values > 0, "a count must be at least 1");
        Self(values)
    }
}

impl<T> Trigger<T> for Count {
    type State = u64;

    fn on_value(&self, _value: &T, count: &mut u64, _cx: &mut TriggerContext<'_>) -> Action {
        *count = if *count + 1 >= self.0 { 0 } else { *count + 1 };
        if *count == 0 { Action::Fire } else { Action::Continue }
    }

    fn merge(&self, earlier: u64, later: u64) -> u64 {
        earlier + later
    }
}

/// As [`OnTime`], and before that at each multiple of an interval on the windows' clock.
#[derive(Clone, Copy, Debug)]
pub struct Continuous(i64);

impl Continuous {
    pub fn every(interval: Duration) -> Self {
        assert!(millis(interval) > 0, "an interval must be at least a millisecond");
        Self(millis(interval))
    }

    fn after(self, cx: &TriggerContext<'_>) -> i64 {
        // An ended input would otherwise fire a window that has no end for ever.
        let is_endless = cx.window.end == i64::MAX && cx.is_over();
        if is_endless { i64::MAX } else { cx.time.saturating_add(self.0 - cx.time.rem_euclid(self.0)) }
    }
}

impl<T> Trigger<T> for Continuous {
    /// The next multiple to fire at.
    type State = Option<i64>;

    fn on_value(&self, _value: &T, next: &mut Option<i64>, cx: &mut TriggerContext<'_>) -> Action {
        if cx.is_over() {
            return Action::Fire;
        }
        let next = *next.get_or_insert(self.after(cx));
        cx.set_timer(cx.timer_at(next.min(cx.window.last())));
        Action::Continue
    }

    fn on_timer(&self, timer: Timer, next: &mut Option<i64>, cx: &mut TriggerContext<'_>) -> Action {
        *next = (timer.time() < cx.window.last()).then(|| self.after(cx));
        if let Some(next) = *next {
            cx.set_timer(cx.timer_at(next.min(cx.window.last())));
        }
        Action::Fire
    }

    fn merge(&self, earlier: Option<i64>, later: Option<i64>) -> Option<i64> {
        earlier.into_iter().chain(later).min()
    }
}

/// Empties the window each time that another trigger fires it.
#[derive(Clone, Copy, Debug)]
pub struct Purging<R>(pub R);

fn purging(action: Action) -> Action {
    if action == Action::Fire { Action::FireAndPurge } else { action }
}

impl<T, R: Trigger<T>> Trigger<T> for Purging<R> {
    type State = R::State;

    fn on_value(&self, value: &T, state: &mut R::State, cx: &mut TriggerContext<'_>) -> Action {
        purging(self.0.on_value(value, state, cx))
    }

    fn on_timer(&self, timer: Timer, state: &mut R::State, cx: &mut TriggerContext<'_>) -> Action {
        purging(self.0.on_timer(timer, state, cx))
    }

    fn merge(&self, earlier: R::State, later: R::State) -> R::State {
        self.0.merge(earlier, later)
    }
}
