//! `skidway topic consume`: reads partitions directly, in no group, and commits nothing.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result, bail};
use skidway_protocol::batch::{AbortedTransaction, Record, read_committed};
use skidway_protocol::messages::FetchRequest;
use skidway_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use skidway_protocol::messages::fetch_response::PartitionData;
use skidway_protocol::{ErrorCode, Isolation, Offset, ProducerId};

use crate::client::{Client, Topic, check, topic_name};
use crate::envelope::Envelope;
use crate::options::ClientOptions;
use crate::output::{Format, PipeWatch, write_failure};
use crate::position::{self, Position};

const PARTITION_BYTES: i32 = 1024 * 1024;
const RESPONSE_BYTES: i32 = 16 * 1024 * 1024;
/// How long each leader is asked to wait once a round has brought nothing.
const IDLE_WAIT_MS: i32 = 100;

#[derive(clap::Args)]
#[command(after_help = format!("{}

Examples:
  skidway topic consume clicks -e
  skidway topic consume clicks --from -10 --format json", position::HELP))]
pub struct Args {
    name: String,
    /// Where to begin in each partition
    #[arg(short = 'o', long, alias = "offset", value_name = "POSITION", default_value = "start")]
    #[arg(allow_negative_numbers = true)]
    from: Position,
    /// Stop before this position in each partition [default: wait for new records]
    #[arg(long, value_name = "POSITION", allow_negative_numbers = true)]
    until: Option<Position>,
    /// Stop at the current end: short for --until end
    #[arg(short, long, conflicts_with = "until")]
    exit: bool,
    /// Stop after this many records
    #[arg(short = 'n', long, alias = "max-messages", value_name = "N")]
    count: Option<u64>,
    /// The partitions to read [default: all]
    #[arg(short, long, value_name = "N", value_delimiter = ',')]
    partition: Vec<i32>,
    /// Print each key and SEPARATOR before its value (\t is a tab)
    #[arg(short = 'K', long, value_name = "SEPARATOR", value_parser = super::produce::separator)]
    key_separator: Option<String>,
    /// Whether to hide records of open and aborted transactions
    #[arg(long, alias = "isolation-level", value_enum, default_value = "read_committed")]
    isolation: IsolationName,
    /// Accepted for those used to Kafka's console consumer: it is the default
    #[arg(long, hide = true, conflicts_with = "from")]
    from_beginning: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum IsolationName {
    #[value(alias = "read-committed")]
    ReadCommitted,
    #[value(alias = "read-uncommitted")]
    ReadUncommitted,
}

struct Consumer<'a> {
    args: &'a Args,
    format: Format,
    topic: Topic,
    isolation: Isolation,
    /// The next offset of each partition that is not finished.
    positions: BTreeMap<i32, i64>,
    ends: BTreeMap<i32, i64>,
    remaining: u64,
    out: BufWriter<io::Stdout>,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let (name, mut client) = (&args.name, options.connect()?);
    let isolation = match args.isolation {
        IsolationName::ReadCommitted => Isolation::ReadCommitted,
        IsolationName::ReadUncommitted => Isolation::ReadUncommitted,
    };
    let topic = client.topic(name)?;
    let partitions = topic.select(&args.partition)?;
    let positions = args.from.resolve_within_log(&mut client, name, &partitions, isolation)?;
    let until = args.until.or(args.exit.then_some(Position::End));
    let ends = until.map(|until| until.resolve(&mut client, name, &partitions, isolation)).transpose()?;
    let mut consumer = Consumer {
        args: &args,
        format: options.format,
        topic,
        isolation,
        positions,
        ends: ends.unwrap_or_default(),
        remaining: args.count.unwrap_or(u64::MAX),
        out: BufWriter::with_capacity(64 * 1024, io::stdout()),
    };
    let (mut wait_ms, pipe) = (0, PipeWatch::start());
    loop {
        pipe.check()?;
        consumer.positions.retain(|index, position| consumer.ends.get(index).is_none_or(|end| *position < *end));
        if consumer.positions.is_empty() || consumer.remaining == 0 {
            return Ok(());
        }
        let before = consumer.positions.clone();
        let (fetched, outcome) = consumer.fetch(&mut client, wait_ms);
        for data in fetched {
            let partition = data.partition_index;
            consumer.print_partition(data).with_context(|| format!("cannot read {name}-{partition}"))?;
        }
        consumer.out.flush().map_err(write_failure)?;
        outcome.with_context(|| format!("cannot read topic {name:?}"))?;
        wait_ms = if consumer.positions == before { IDLE_WAIT_MS } else { 0 };
    }
}

impl Consumer<'_> {
    /// One fetch from each leader. What did arrive is returned even if some partition failed.
    fn fetch(&self, client: &mut Client, wait_ms: i32) -> (Vec<PartitionData>, Result<()>) {
        let ask = |client: &mut Client, leader, topic: &Topic, indexes: &[i32]| {
            if topic.id != self.topic.id {
                bail!("the topic was deleted and created again");
            }
            let entry = |index: &i32| {
                let entry = FetchPartition::default().with_partition(*index).with_fetch_offset(self.positions[index]);
                entry.with_partition_max_bytes(PARTITION_BYTES)
            };
            let mut entries: Vec<_> = indexes.iter().map(entry).collect();
            // A full response favours the partitions that are named first.
            fastrand::shuffle(&mut entries);
            let wanted = FetchTopic::default().with_topic(topic_name(&topic.name)).with_topic_id(topic.id.0);
            let request = FetchRequest::default()
                .with_max_wait_ms(wait_ms)
                .with_min_bytes(1)
                .with_max_bytes(RESPONSE_BYTES)
                .with_isolation_level(self.isolation as i8)
                .with_topics(vec![wanted.with_partitions(entries)]);
            let response = client.call_broker(leader, &request)?;
            check(response.error_code)?;
            let answers = response.responses.into_iter().flat_map(|topic| topic.partitions);
            Ok(answers.map(|data| (data.partition_index, self.check(&data).map(|()| data))).collect())
        };
        let (partitions, mut fetched) = (Vec::from_iter(self.positions.keys().copied()), Vec::new());
        let outcome = client.at_leaders(&self.topic.name, &partitions, ask, |_, data| fetched.push(data));
        fetched.sort_by_key(|data| data.partition_index);
        (fetched, outcome)
    }

    fn check(&self, data: &PartitionData) -> Result<()> {
        match self.positions.get(&data.partition_index) {
            Some(offset) if data.error_code == ErrorCode::OffsetOutOfRange.code() => {
                bail!(
                    "offset {offset} is no longer in the partition: retention or a trim removed it before it was read"
                )
            }
            _ => check(data.error_code),
        }
    }

    fn print_partition(&mut self, data: PartitionData) -> Result<()> {
        let partition = data.partition_index;
        let wanted = self.positions[&partition]..self.ends.get(&partition).copied().unwrap_or(i64::MAX);
        let aborted = data.aborted_transactions.unwrap_or_default().into_iter().map(|aborted| AbortedTransaction {
            producer_id: ProducerId(aborted.producer_id.0),
            first_offset: Offset(aborted.first_offset),
        });
        let bytes = data.records.unwrap_or_default();
        let mut batches = read_committed(&bytes, aborted);
        for batch in &mut batches {
            let batch = batch?;
            batch.verify_crc().with_context(|| format!("offset {}", batch.header.base_offset))?;
            let mut records = batch.records();
            while self.remaining > 0
                && let Some(record) = records.next_record()?
            {
                if wanted.contains(&record.offset.0) {
                    self.print(partition, &record).map_err(write_failure)?;
                    self.remaining -= 1;
                }
            }
        }
        self.positions.insert(partition, batches.next_offset().map_or(wanted.start, |next| next.0.max(wanted.start)));
        Ok(())
    }

    fn print(&mut self, partition: i32, record: &Record) -> io::Result<()> {
        if self.format == Format::Json {
            let topic = Some(self.topic.name.as_str().into());
            serde_json::to_writer(
                &mut self.out,
                &Envelope { topic, partition: Some(partition), ..Envelope::of(record) },
            )?;
        } else {
            if let Some(separator) = &self.args.key_separator {
                self.out.write_all(record.key.unwrap_or_default())?;
                self.out.write_all(separator.as_bytes())?;
            }
            self.out.write_all(record.value.unwrap_or(b"null"))?;
        }
        self.out.write_all(b"\n")
    }
}
