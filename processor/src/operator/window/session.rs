//! Aggregates over sessions.
//!
//! A key has an entry for each open session, named by its start and holding its end and its aggregates, so a row in
//! order changes one entry in place. No two touch. A row is first merged with the sessions that it touches, and is late only if it is then still alone and due.

use skidway_plan::{RowKind, RowType, Time, WindowAggregateSpec};

use super::write_window;
use super::zone::{MAX_MS, Zone};
use crate::Failure;
use crate::operator::aggregate::Mergeable;
use crate::operator::keyed::order::{take_number, time_of, timed};
use crate::operator::keyed::{Bucket, Context, Entry, Input, Logic, Traits};

const SESSION: u8 = 0;

pub(in crate::operator) struct SessionAggregate {
    gap_ms: i64,
    zone: Zone,
    time: Time,
    aggregates: Mergeable,
    /// The start of a session that is in the aggregates, and whose outdated entry is still in the bucket.
    outdated: Option<i64>,
    buffer: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Span {
    start: i64,
    end: i64,
}

impl Span {
    fn touches(self, other: Self) -> bool {
        self.start <= other.end && other.start <= self.end
    }

    fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// A session's span, and its saved aggregates.
fn parse(entry: &Entry) -> Result<(Span, &[u8]), Failure> {
    let mut saved = entry.value();
    Ok((Span { start: time_of(entry.name()), end: take_number(&mut saved)? }, saved))
}

impl SessionAggregate {
    pub fn new(spec: &WindowAggregateSpec, gap_ms: i64, input: &RowType) -> Self {
        let (zone, aggregates) = (Zone::new(&spec.zone, spec.time, input), Mergeable::new(&spec.aggregates, input));
        Self { gap_ms: gap_ms.min(MAX_MS), zone, time: spec.time, aggregates, outdated: None, buffer: Vec::new() }
    }

    /// Adds the stored sessions that touch `span` and start by `latest` to the aggregates, earliest first, and returns
    /// what they all span, if any does.
    fn absorb(&mut self, span: Span, latest: i64, bucket: &mut Bucket) -> Result<Option<Span>, Failure> {
        let Some(entry) = bucket.last_up_to(&timed(SESSION, latest)) else { return Ok(None) };
        let (stored, saved) = parse(entry)?;
        let is_absorbed = self.outdated == Some(stored.start);
        if !is_absorbed && !stored.touches(span) {
            return Ok(None);
        }
        let earlier = if stored.start > span.start {
            let saved = saved.to_vec();
            let earlier = self.absorb(span, stored.start - 1, bucket)?;
            if is_absorbed {
                return Ok(earlier);
            }
            self.aggregates.merge(&saved)?;
            earlier
        } else if is_absorbed {
            return Ok(None);
        } else {
            self.aggregates.merge(saved)?;
            None
        };
        self.outdate(Some(stored.start), bucket);
        Ok(Some(earlier.unwrap_or(span).union(stored)))
    }

    fn outdate(&mut self, start: Option<i64>, bucket: &mut Bucket) {
        if let Some(old) = std::mem::replace(&mut self.outdated, start) {
            bucket.remove(&timed(SESSION, old));
        }
    }

    fn store(&mut self, span: Option<Span>, bucket: &mut Bucket) {
        if let Some(span) = span {
            self.outdated.take_if(|start| *start == span.start);
            self.outdate(None, bucket);
            span.end.to_le_bytes().as_slice().clone_into(&mut self.buffer);
            self.aggregates.save(&mut self.buffer);
            bucket.put(&timed(SESSION, span.start), &self.buffer);
        }
    }
}

impl Logic for SessionAggregate {
    fn traits(&self) -> Traits {
        Traits { processing_time: self.time == Time::Processing, ..Traits::default() }
    }

    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        // The session that is in the aggregates.
        let mut current: Option<Span> = None;
        for &row in rows {
            let start = self.zone.local(input.time(self.time, row)?)?;
            let own = Span { start, end: start + self.gap_ms };
            if !current.is_some_and(|current| current.touches(own)) {
                self.store(current.take(), bucket);
                self.aggregates.reset();
            }
            current = match (current, self.absorb(own, own.end, bucket)?) {
                (None, None) if self.zone.trigger(own.end) <= cx.clock.0 => {
                    cx.drop_late(input, row);
                    continue;
                }
                (current, absorbed) => Some(current.into_iter().chain(absorbed).fold(own, Span::union)),
            };
            self.aggregates.add(input, row);
        }
        self.store(current, bucket);
        Ok(())
    }

    fn next_due(&self, bucket: &Bucket) -> Option<i64> {
        // Firing reports an entry that does not parse.
        bucket.first(&[SESSION]).map(|entry| parse(entry).map_or(i64::MIN, |(span, _)| self.zone.trigger(span.end)))
    }

    fn fire(&mut self, _due: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        let Some(entry) = bucket.pop(&[SESSION]) else { return Ok(()) };
        let (span, saved) = parse(&entry)?;
        self.aggregates.reset();
        self.aggregates.merge(saved)?;
        self.buffer.clear();
        self.aggregates.results(&mut self.buffer);
        write_window(cx.row, cx.key, self.zone.labels(span.start, span.end), &self.buffer)?;
        cx.emit(RowKind::Insert)
    }
}
