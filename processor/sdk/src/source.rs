//! Reading topics: decoding records, and finding their time.

use std::time::Duration;

use crate::chain::{Chain, Emitter};
use crate::interface::{Alignment, Header, Malformed, SourceInfo, Startup, Writer};
use crate::stage::{Stage, Turn};
use crate::{Decoder, millis};

type Decode<T> = Box<dyn FnMut(&Record<'_>) -> Result<Option<T>, String> + Send>;
type EventTime<T> = Box<dyn Fn(&T) -> i64 + Send>;
type Punctuate<T> = Box<dyn Fn(&T, i64) -> Option<i64> + Send>;

/// Topics to read, `read_committed`, and how their records become values.
///
/// ```
/// # use skidway_sdk::*;
/// # use std::time::Duration;
/// #[derive(Clone, serde::Deserialize)]
/// struct Click {
///     at: i64,
/// }
///
/// let clicks = Source::<Click>::new("clicks", Json)
///     .event_time(|click| click.at)
///     .watermarks(Watermarks::bounded(Duration::from_secs(5)).idle_after(Duration::from_secs(60)));
/// ```
#[must_use]
pub struct Source<T> {
    name: String,
    info: SourceInfo,
    decode: Decode<T>,
    event_time: Option<EventTime<T>>,
    punctuate: Option<Punctuate<T>>,
    delay_ms: Option<i64>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    pub topic: &'a str,
    pub partition: u32,
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Names and values, sorted by name. Of several with one name, the last.
    pub headers: Vec<Header<'a>>,
}

/// Where a source begins when its job first runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    Earliest,
    Latest,
    /// The first record at or after this time.
    Timestamp(i64),
}

/// How a source's watermark follows its values. Each partition has its own, which moves after each batch, and the
/// source's is the least of them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Watermarks {
    delay_ms: Option<i64>,
    idle_timeout_ms: Option<u64>,
    alignment: Option<Alignment>,
}

impl Watermarks {
    /// Only [`Source::punctuate`] and the end of a bounded source move the watermark. This is the default.
    pub fn none() -> Self {
        Self::default()
    }

    /// For times that never go back within a partition.
    pub fn monotonous() -> Self {
        Self::bounded(Duration::ZERO)
    }

    /// For times that lie at most this far behind the latest in their partition.
    pub fn bounded(out_of_orderness: Duration) -> Self {
        Self { delay_ms: Some(millis(out_of_orderness)), ..Self::default() }
    }

    /// A partition that has been read to its end, and has had no record for this long, holds nothing back.
    pub fn idle_after(self, timeout: Duration) -> Self {
        Self { idle_timeout_ms: Some(millis(timeout).max(1) as u64), ..self }
    }

    /// A partition is not read while its watermark is more than `max_drift` ahead of the least in `group`.
    pub fn aligned(self, group: &str, max_drift: Duration) -> Self {
        Self { alignment: Some(Alignment { group: group.into(), max_drift_ms: millis(max_drift) as u64 }), ..self }
    }
}

impl<K: 'static, V: 'static> Source<(K, Option<V>)> {
    /// Each record's key and value. A record without a value, which deletes its key, has `None`.
    pub fn upserts(topic: &str, key: impl Decoder<K>, value: impl Decoder<V>) -> Self {
        Self::decoding(topic, false, move |record| {
            let bytes = record.key.ok_or("it has no key")?;
            let key = key.decode(bytes).map_err(|cause| format!("its key: {cause}"))?;
            Ok(Some((key, record.value.map(|bytes| value.decode(bytes)).transpose()?)))
        })
    }
}

impl<T: 'static> Source<T> {
    /// Each record's value. A record without one is passed over.
    pub fn new(topic: &str, format: impl Decoder<T>) -> Self {
        Self::decoding(topic, false, move |record| record.value.map(|bytes| format.decode(bytes)).transpose())
    }

    /// What `decode` makes of each whole record. An error is treated as a [`Decoder`]'s is.
    pub fn records(topic: &str, mut decode: impl FnMut(&Record<'_>) -> Result<T, String> + Send + 'static) -> Self {
        Self::decoding(topic, true, move |record| decode(record).map(Some))
    }

    /// Reads this topic too.
    pub fn and_topic(mut self, topic: &str) -> Self {
        self.info.topics.push(topic.into());
        self
    }

    /// The name under which the source's positions are saved. The default is its first topic.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The default is [`Start::Earliest`].
    pub fn start(mut self, start: Start) -> Self {
        self.info.start = match start {
            Start::Earliest => Startup::Earliest,
            Start::Latest => Startup::Latest,
            Start::Timestamp(time) => Startup::Timestamp(time),
        };
        self
    }

    /// Ends at what the topics hold when the job first runs. A job whose sources have all ended finishes.
    pub fn bounded(mut self) -> Self {
        self.info.bounded = true;
        self
    }

    /// Each value's timestamp. The default is its record's.
    pub fn event_time(self, time: impl Fn(&T) -> i64 + Send + 'static) -> Self {
        Self { event_time: Some(Box::new(time)), ..self }
    }

    pub fn watermarks(self, Watermarks { delay_ms, idle_timeout_ms, alignment }: Watermarks) -> Self {
        Self { delay_ms, info: SourceInfo { idle_timeout_ms, alignment, ..self.info }, ..self }
    }

    /// Also raises a partition's watermark to what this returns for a value and its timestamp.
    pub fn punctuate(self, watermark: impl Fn(&T, i64) -> Option<i64> + Send + 'static) -> Self {
        Self { punctuate: Some(Box::new(watermark)), ..self }
    }

    fn decoding(
        topic: &str,
        headers: bool,
        decode: impl FnMut(&Record<'_>) -> Result<Option<T>, String> + Send + 'static,
    ) -> Self {
        let (topics, start) = (vec![topic.into()], Startup::Earliest);
        let info = SourceInfo { topics, start, bounded: false, headers, idle_timeout_ms: None, alignment: None };
        Self { name: topic.into(), info, decode: Box::new(decode), event_time: None, punctuate: None, delay_ms: None }
    }

    pub(crate) fn describe(&self) -> (String, SourceInfo) {
        (self.name.clone(), self.info.clone())
    }

    pub(crate) fn into_stage(self, next: Chain<T>) -> Box<dyn Stage> {
        Box::new(Reading { source: self, next })
    }
}

struct Reading<T> {
    source: Source<T>,
    next: Chain<T>,
}

impl<T> Stage for Reading<T> {
    fn read(&mut self, Turn { mut fields, reply, .. }: Turn<'_>) -> Result<(), Malformed> {
        let Source { decode, event_time, punctuate, delay_ms, .. } = &mut self.source;
        let (topic, partition) = (fields.text()?, fields.u32()?);
        let (mut row, mut watermark) = (0, None);
        while !fields.is_empty() {
            let (offset, timestamp) = (fields.i64()?, fields.i64()?);
            let (key, value, headers) = (fields.optional()?, fields.optional()?, fields.headers()?);
            match decode(&Record { topic, partition, offset, timestamp, key, value, headers }) {
                Ok(Some(value)) => {
                    let timestamp = event_time.as_ref().map_or(timestamp, |time| time(&value));
                    watermark = watermark
                        .max(delay_ms.map(|delay_ms| timestamp.saturating_sub(delay_ms).saturating_sub(1)))
                        .max(punctuate.as_ref().and_then(|punctuate| punctuate(&value, timestamp)));
                    (self.next)(value, &mut Emitter { reply, row, timestamp });
                }
                Ok(None) => {}
                Err(cause) => Writer(reply).undecodable(row, &cause),
            }
            row += 1;
        }
        if let Some(watermark) = watermark {
            Writer(reply).watermark(watermark);
        }
        Ok(())
    }
}
