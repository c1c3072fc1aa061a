//! A key's open windows, and what each value and timer does to them.
//!
//! A window's entry is named by its end and its start, and that name is the tag of its timers. The entry holds where
//! its contents are, its trigger's timers and its trigger's state. A session that grows gets a new name and keeps its
//! place, so its contents stay where they are.

use std::marker::PhantomData;

use super::contents::Contents;
use super::trigger::{Action, Trigger, TriggerContext};
use super::{Window, Windows};
use crate::context::TIMER_BYTES;
use crate::data::decoded;
use crate::interface::{Entry, Reader, Store, Writer, entry, sortable, time_at};
use crate::{Data, KeyedContext, KeyedProcessFunction, SideOutput, TaskContext, Timer};

type Name = [u8; 17];

pub(super) struct WindowOperator<K, T, R, C> {
    pub windows: Windows,
    pub trigger: R,
    pub contents: C,
    pub lateness_ms: i64,
    pub late_output: Option<SideOutput<T>>,
    pub key: PhantomData<fn(K)>,
}

fn name(kind: u8, window: Window) -> Name {
    let mut name = [kind; 17];
    name[1..9].copy_from_slice(&sortable(window.end));
    name[9..].copy_from_slice(&sortable(window.start));
    name
}

fn window_named(name: &[u8]) -> Window {
    Window { end: time_at(&name[1..]), start: time_at(&name[9..]) }
}

struct Pane<S> {
    window: Window,
    place: Name,
    timers: Vec<Timer>,
    state: S,
    /// The entry as it is stored, and the timers that are.
    stored: Option<(Entry, Vec<Timer>)>,
}

impl<S: Data + Default> Pane<S> {
    fn new(window: Window) -> Self {
        Self {
            window,
            place: name(entry::WINDOW_CONTENTS, window),
            timers: Vec::new(),
            state: S::default(),
            stored: None,
        }
    }

    fn read(entry: Entry) -> Self {
        let (place, rest) = entry.value().split_first_chunk().expect("a window's entry begins with its place");
        let mut rest = Reader(rest);
        let timers = rest.bytes().expect("a window's entry has its timers").chunks(TIMER_BYTES);
        let timers: Vec<_> = timers.map(|name| Timer::named(name).0).collect();
        let (place, state) = (*place, decoded(rest.0, "a trigger's saved state"));
        Self { window: window_named(entry.name()), place, timers: timers.clone(), state, stored: Some((entry, timers)) }
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = self.place.to_vec();
        Writer(&mut bytes).bytes(&self.timers.iter().flat_map(|timer| timer.name(&[])).collect::<Vec<_>>());
        self.state.encode(&mut bytes);
        bytes
    }

    /// Stores what has changed. `cleanup` is the timer that frees the window, which the trigger's may coincide with.
    fn save(&self, store: &mut dyn Store, cleanup: Option<Timer>) {
        let (name, bytes) = (name(entry::WINDOW, self.window), self.encode());
        let had = match &self.stored {
            Some((entry, _)) if entry.value() == bytes => return,
            Some((_, timers)) => timers.as_slice(),
            None => &[],
        };
        for timer in had.iter().filter(|timer| !self.timers.contains(timer) && Some(**timer) != cleanup) {
            store.remove(&timer.name(&name));
        }
        for timer in self.timers.iter().filter(|timer| !had.contains(timer)).chain(&cleanup) {
            store.put(&timer.name(&name), &[]);
        }
        store.put(&name, &bytes);
    }

    /// Notes that the host has removed a timer, and says whether it was the trigger's. The next save stores all
    /// anew, so it sets the cleanup timer even if the allowed lateness has changed since the last.
    fn take_fired(&mut self, timer: Timer) -> bool {
        let was_triggers = self.timers.contains(&timer);
        self.timers.retain(|other| *other != timer);
        self.stored = Some((Entry::new(&name(entry::WINDOW, self.window), &[]), self.timers.clone()));
        was_triggers
    }

    /// Removes the entry and the timers, but not the contents.
    fn remove(&mut self, store: &mut dyn Store, cleanup: Option<Timer>) {
        if let Some((entry, timers)) = self.stored.take() {
            timers.iter().chain(&cleanup).for_each(|timer| store.remove(&timer.name(entry.name())));
            store.remove(entry.name());
        }
        self.timers.clear();
    }
}

impl<K: Data, T: Data, R: Trigger<T>, C: Contents<K, T>> WindowOperator<K, T, R, C> {
    fn cleanup(&self, window: Window) -> Option<Timer> {
        let lateness_ms = if self.windows.is_event_time { self.lateness_ms } else { 0 };
        (window != Window::GLOBAL).then(|| self.windows.timer_at(window.last().saturating_add(lateness_ms)))
    }

    /// The open window that a value in `window` belongs to. `None` if that is gone.
    fn open_pane(&self, window: Window, task: &mut TaskContext<'_>) -> Option<Pane<R::State>> {
        let found: Vec<Pane<R::State>> = if self.windows.merges() {
            // Sessions do not overlap, so they end in the order in which they start.
            let later = task.store.scan(name(entry::WINDOW, Window { start: i64::MIN, end: window.start }).into(), 1);
            later.take_while(|entry| window_named(entry.name()).start <= window.end).map(Pane::read).collect()
        } else {
            task.store.get(&name(entry::WINDOW, window)).map(Pane::read).into_iter().collect()
        };
        let whole = found.iter().fold(window, |whole, pane| Window {
            start: whole.start.min(pane.window.start),
            end: whole.end.max(pane.window.end),
        });
        if matches!(self.cleanup(whole), Some(Timer::EventTime(time)) if time <= task.watermark) {
            return None;
        }
        let merged = found.into_iter().map(|mut pane| {
            if pane.window != whole {
                pane.remove(task.store, self.cleanup(pane.window));
                pane.window = whole;
            }
            pane
        });
        let merged = merged.collect::<Vec<_>>().into_iter().reduce(|earlier, later| {
            self.contents.merge(task.store, &earlier.place, &later.place);
            Pane { state: self.trigger.merge(earlier.state, later.state), ..earlier }
        });
        Some(merged.unwrap_or_else(|| Pane::new(window)))
    }

    fn consult(
        &self,
        pane: &mut Pane<R::State>,
        time: i64,
        task: &TaskContext<'_>,
        ask: impl FnOnce(&mut R::State, &mut TriggerContext<'_>) -> Action,
    ) -> Action {
        let (windows, window, now_ms, watermark) = (self.windows, pane.window, task.now_ms, task.watermark);
        ask(&mut pane.state, &mut TriggerContext { windows, window, time, now_ms, watermark, timers: &mut pane.timers })
    }

    fn act(&mut self, action: Action, mut pane: Pane<R::State>, is_over: bool, cx: &mut KeyedContext<'_, K, C::Out>) {
        if matches!(action, Action::Fire | Action::FireAndPurge) {
            let timestamp = cx.timestamp();
            cx.emitter.timestamp = if pane.window == Window::GLOBAL { timestamp } else { pane.window.last() };
            self.contents.fire(&pane.place, pane.window, cx);
            cx.emitter.timestamp = timestamp;
        }
        let is_purged = matches!(action, Action::Purge | Action::FireAndPurge);
        if is_purged || is_over {
            cx.store.remove_all(&pane.place);
        }
        // No timer frees a global window, so one that is as good as new goes now.
        let is_blank = || pane.window == Window::GLOBAL && pane.encode() == Pane::<R::State>::new(pane.window).encode();
        let cleanup = self.cleanup(pane.window);
        if is_over || (is_purged && is_blank()) { pane.remove(cx.store, cleanup) } else { pane.save(cx.store, cleanup) }
    }
}

impl<K: Data, T: Data, R: Trigger<T>, C: Contents<K, T>> KeyedProcessFunction for WindowOperator<K, T, R, C> {
    type Key = K;
    type In = T;
    type Out = C::Out;

    fn process(&mut self, value: T, cx: &mut KeyedContext<'_, K, C::Out>) {
        let time = if self.windows.is_event_time { cx.timestamp() } else { cx.now() };
        let mut is_late = self.windows.is_event_time && time.saturating_add(self.lateness_ms) <= cx.watermark();
        for window in self.windows.containing(time) {
            let Some(mut pane) = self.open_pane(window, cx) else { continue };
            is_late = false;
            self.contents.add(cx.store, &pane.place, value.clone());
            let action = self.consult(&mut pane, time, cx, |state, cx| self.trigger.on_value(&value, state, cx));
            self.act(action, pane, false, cx);
        }
        match &self.late_output {
            _ if !is_late => {}
            Some(side) => cx.emit_to(side, value),
            None => {
                let emitter = &mut cx.emitter;
                Writer(emitter.reply).late(emitter.row);
            }
        }
    }

    fn on_timer(&mut self, timer: Timer, cx: &mut KeyedContext<'_, K, C::Out>) {
        let found =
            Some(cx.timer_tag).filter(|tag| tag.starts_with(&[entry::WINDOW])).and_then(|tag| cx.store.get(tag));
        let Some(mut pane) = found.map(Pane::<R::State>::read) else { return };
        let was_triggers = pane.take_fired(timer);
        let action = match was_triggers {
            true => self.consult(&mut pane, timer.time(), cx, |state, cx| self.trigger.on_timer(timer, state, cx)),
            false => Action::Continue,
        };
        let is_over = self.cleanup(pane.window) == Some(timer);
        self.act(action, pane, is_over, cx);
    }
}
