//! Writing topics.

use crate::interface::{Partitioning, SinkInfo, Writer};
use crate::partitioner::Choose;
use crate::{Encoder, Outgoing, Partition, Stream};

/// Appends a part of a record, and says whether the record has that part.
type Write<T> = Box<dyn Fn(&T, &mut Vec<u8>) -> bool + Send>;
type Timestamp<T> = Box<dyn Fn(&T) -> i64 + Send>;

/// A topic to write, exactly once, and how values become its records. Submitting the job creates the topic if need be.
///
/// By default a record goes to the partition that Kafka's Java client gives its key, and records without a key fill one
/// partition for a while.
#[must_use]
pub struct Sink<T> {
    topic: String,
    key: Option<Write<T>>,
    value: Write<T>,
    headers: Vec<(String, Write<T>)>,
    timestamp: Option<Timestamp<T>>,
    placement: Placement,
}

enum Placement {
    BuiltIn(Partitioning),
    Custom(Choose),
}

fn part<T, U>(format: impl Encoder<U>, part: impl Fn(&T) -> U + Send + 'static) -> Write<T> {
    Box::new(move |value, out| {
        format.encode(&part(value), out);
        true
    })
}

impl<K: 'static, V: 'static> Sink<(K, Option<V>)> {
    /// A record for each key and value. `None` writes one without a value, which deletes its key.
    pub fn upserts(topic: &str, key: impl Encoder<K>, value: impl Encoder<V>) -> Self {
        let key = move |(of, _): &(K, Option<V>), out: &mut Vec<u8>| {
            key.encode(of, out);
            true
        };
        let value = move |(_, of): &(K, Option<V>), out: &mut Vec<u8>| {
            of.as_ref().inspect(|of| value.encode(of, out)).is_some()
        };
        Self { key: Some(Box::new(key)), ..Self::writing(topic, Box::new(value)) }
    }
}

impl<T: 'static> Sink<T> {
    /// A record for each value.
    pub fn new(topic: &str, format: impl Encoder<T>) -> Self {
        let value = move |value: &T, out: &mut Vec<u8>| {
            format.encode(value, out);
            true
        };
        Self::writing(topic, Box::new(value))
    }

    pub fn key<K>(self, format: impl Encoder<K>, key: impl Fn(&T) -> K + Send + 'static) -> Self {
        Self { key: Some(part(format, key)), ..self }
    }

    /// Adds a header to each record.
    pub fn header<H>(mut self, name: &str, format: impl Encoder<H>, value: impl Fn(&T) -> H + Send + 'static) -> Self {
        self.headers.push((name.into(), part(format, value)));
        self
    }

    /// Each record's timestamp. The default is the time of writing, from which retention counts.
    pub fn timestamp(self, time: impl Fn(&T) -> i64 + Send + 'static) -> Self {
        Self { timestamp: Some(Box::new(time)), ..self }
    }

    /// Sends each record to the next partition in turn, whatever its key.
    pub fn round_robin(self) -> Self {
        Self { placement: Placement::BuiltIn(Partitioning::RoundRobin), ..self }
    }

    /// Sends each record to a partition at random.
    pub fn random(self) -> Self {
        Self { placement: Placement::BuiltIn(Partitioning::Random), ..self }
    }

    /// Sends all of a task's records to one partition: its index, modulo their number.
    pub fn fixed(self) -> Self {
        Self { placement: Placement::BuiltIn(Partitioning::Fixed), ..self }
    }

    /// Sends each record to the partition whose index this returns.
    pub fn partitioner(self, choose: impl FnMut(&Outgoing<'_>, &[Partition]) -> u32 + Send + 'static) -> Self {
        Self { placement: Placement::Custom(Box::new(choose)), ..self }
    }

    fn writing(topic: &str, value: Write<T>) -> Self {
        let placement = Placement::BuiltIn(Partitioning::Default);
        Self { topic: topic.into(), key: None, value, headers: Vec::new(), timestamp: None, placement }
    }

    pub(crate) fn attach(self, stream: &Stream<T>)
    where
        T: Clone,
    {
        let Self { topic, key, value: write_value, headers, timestamp, placement } = self;
        let mut graph = stream.job.graph();
        let partitioning = match placement {
            Placement::BuiltIn(partitioning) => partitioning,
            Placement::Custom(choose) => {
                graph.partitioners.push(choose);
                Partitioning::Custom(graph.partitioners.len() as u32 - 1)
            }
        };
        let port = graph.add_port(stream.stage);
        graph.info.sinks.push(SinkInfo {
            topic,
            stage: stream.stage,
            port,
            headers: !headers.is_empty(),
            partitioning,
        });
        stream.consumers.add(move || {
            Box::new(move |value: T, emitter| {
                let record = Writer(emitter.reply)
                    .row(port, emitter.row, timestamp.as_ref().map(|time| time(&value)))
                    .written(|out| key.as_ref().is_some_and(|key| key(&value, out)))
                    .written(|out| write_value(&value, out))
                    .u32(headers.len() as u32);
                headers.iter().fold(record, |record, (name, write)| {
                    record.bytes(name.as_bytes()).written(|out| write(&value, out))
                });
            })
        });
    }
}
