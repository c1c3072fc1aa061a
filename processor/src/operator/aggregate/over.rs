//! `OVER` aggregates: each row with the aggregates of the frame that ends at it.
//!
//! Rows wait for the watermark, so that they enter the frame in order of time. A bounded frame keeps its rows,
//! to take each back as it leaves. As in Flink, a row is late for an unbounded frame once the watermark has
//! reached it, and for a bounded one once a row of its key, at least as recent, has been emitted.

use skidway_plan::{Frame, OverCall, OverSpec, RowKind, RowType, Time};

use super::running::Running;
use crate::column::{Lane, Value};
use crate::operator::keyed::order::{misfit, take_number, time_of, timed};
use crate::operator::keyed::{Bucket, Context, Expiry, Input, Logic, Traits};
use crate::{Failure, key};

const WAITING: u8 = 0;
const IN_FRAME: u8 = 1;
/// The last values of a `LAG`, after the call's position.
const RECENT: u8 = 2;
/// How many different times a key has emitted rows of. Kept only for a dense rank.
const TIMES: [u8; 1] = [3];

pub(in crate::operator) struct Over {
    spec: OverSpec,
    lanes: Vec<Lane>,
    running: Running,
    buffer: Vec<u8>,
}

impl Over {
    pub fn new(spec: &OverSpec, input: &RowType) -> Self {
        let aggregates = spec.calls.iter().filter_map(|call| match call {
            OverCall::Aggregate(call) => Some(call),
            OverCall::Lag { .. } | OverCall::Rank { .. } => None,
        });
        Self {
            spec: spec.clone(),
            lanes: input.columns.iter().map(|column| Lane::of(&column.sql_type)).collect(),
            running: Running::new(aggregates, input, spec.frame.is_bounded()),
            buffer: Vec::new(),
        }
    }

    /// Moves the frame on to the waiting rows of this time, and emits them.
    fn emit_rows_at(&mut self, time: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        let rows: Vec<_> = std::iter::from_fn(|| bucket.pop(&timed(WAITING, time))).collect();
        self.running.load(bucket)?;
        let mut ranks = [self.running.rows() + 1, 0];
        if self.spec.calls.contains(&OverCall::Rank { dense: true }) {
            ranks[1] = bucket.get(&TIMES).as_mut().map_or(Ok(0), take_number)? + 1;
            bucket.put(&TIMES, &ranks[1].to_le_bytes());
        }
        for peers in rows.chunks(if let Frame::Range(_) = self.spec.frame { rows.len() } else { 1 }) {
            let mut last = Vec::new();
            for row in peers {
                last = self.decode(row.value())?;
                self.enter(time, &last, row.value(), bucket)?;
            }
            self.evict(time, bucket)?;
            self.write_results(&last, ranks, bucket);
            for row in peers {
                cx.row.encoded(row.value())?.encoded(&self.buffer)?;
                cx.emit(RowKind::Insert)?;
            }
        }
        self.running.store(bucket);
        Ok(())
    }

    fn enter(&mut self, time: i64, values: &[Value<'_>], encoded: &[u8], bucket: &mut Bucket) -> Result<(), Failure> {
        self.running.apply(bucket, |column| values[column], true)?;
        if self.spec.frame.is_bounded() {
            bucket.push(&timed(IN_FRAME, time), encoded, false);
        }
        for (position, call) in self.spec.calls.iter().enumerate() {
            if let OverCall::Lag { column, offset, .. } = *call {
                let recent = timed(RECENT, position as i64);
                self.buffer.clear();
                key::encode(values[column], &mut self.buffer);
                bucket.push(&recent, &self.buffer, false);
                if self.running.rows() > i64::from(offset) + 1 {
                    bucket.pop(&recent);
                }
            }
        }
        Ok(())
    }

    fn evict(&mut self, time: i64, bucket: &mut Bucket) -> Result<(), Failure> {
        loop {
            let leaving = match self.spec.frame {
                Frame::Rows(Some(preceding)) if self.running.rows().cast_unsigned() - 1 > preceding => {
                    bucket.pop(&[IN_FRAME])
                }
                Frame::Range(Some(range_ms)) => bucket.pop_if(&[IN_FRAME], |row| {
                    row.name()[0] == IN_FRAME && time_of(row.name()) < time.saturating_sub(range_ms)
                }),
                _ => None,
            };
            let Some(row) = leaving else { return Ok(()) };
            let values = self.decode(row.value())?;
            self.running.apply(bucket, |column| values[column], false)?;
        }
    }

    /// `ranks` are the plain one and the dense one.
    fn write_results(&mut self, last_row: &[Value<'_>], ranks: [i64; 2], bucket: &Bucket) {
        self.buffer.clear();
        let mut aggregates = 0..;
        for (position, call) in self.spec.calls.iter().enumerate() {
            match *call {
                OverCall::Aggregate(_) => {
                    aggregates.by_ref().take(1).for_each(|call| self.running.result(call, bucket, &mut self.buffer))
                }
                OverCall::Rank { dense } => key::encode(Value::Int(ranks[usize::from(dense)]), &mut self.buffer),
                OverCall::Lag { offset, default, .. } => {
                    match bucket.first(&timed(RECENT, position as i64)).filter(|_| self.running.rows() > offset.into())
                    {
                        Some(earlier) => self.buffer.extend_from_slice(earlier.value()),
                        None => key::encode(default.map_or(Value::Null, |column| last_row[column]), &mut self.buffer),
                    }
                }
            }
        }
    }

    fn decode<'a>(&self, mut row: &'a [u8]) -> Result<Vec<Value<'a>>, Failure> {
        self.lanes.iter().map(|lane| key::decode(*lane, &mut row)).collect::<Option<_>>().ok_or_else(misfit)
    }
}

fn last_emitted(bucket: &Bucket) -> Option<i64> {
    bucket.last(&[IN_FRAME]).map(|row| time_of(row.name()))
}

impl Logic for Over {
    fn traits(&self) -> Traits {
        Traits {
            processing_time: self.spec.time == Time::Processing,
            expiry: if let Frame::Range(Some(_)) = self.spec.frame { Expiry::Never } else { Expiry::PerKey },
            ..Traits::default()
        }
    }

    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let passed = if self.spec.frame.is_bounded() { last_emitted(bucket) } else { Some(cx.clock.0) };
        let is_event_time = self.spec.time != Time::Processing;
        let mut time = i64::MIN;
        for &row in rows {
            time = input.time(self.spec.time, row)?;
            if is_event_time && passed.is_some_and(|passed| time <= passed) {
                cx.drop_late(input, row);
            } else {
                bucket.push(&timed(WAITING, time), input.encode(row, &[], &mut self.buffer), false);
            }
        }
        if is_event_time { Ok(()) } else { self.emit_rows_at(time, bucket, cx) }
    }

    fn next_due(&self, bucket: &Bucket) -> Option<i64> {
        bucket.first(&[WAITING]).map(|row| time_of(row.name())).or_else(|| match self.spec.frame {
            // No row that is on time can see the frame any more, and a little grace is left for others.
            Frame::Range(Some(range_ms)) => {
                Some(last_emitted(bucket)?.saturating_add(range_ms).saturating_add(range_ms / 2 + 1))
            }
            _ => None,
        })
    }

    fn fire(&mut self, due: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        if bucket.first(&[WAITING]).is_some() {
            return self.emit_rows_at(due, bucket, cx);
        }
        bucket.clear();
        Ok(())
    }
}
