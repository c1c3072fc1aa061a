//! `skidway topic trim`.

use anyhow::{Context, Result};
use serde::Serialize;
use skidway_protocol::Isolation::ReadUncommitted;
use skidway_protocol::messages::DeleteRecordsRequest;
use skidway_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};

use crate::caution::Caution;
use crate::client::{Client, EARLIEST, Topic, check, topic_name};
use crate::options::ClientOptions;
use crate::output::{self, count};
use crate::position::{self, Position};

#[derive(clap::Args)]
#[command(after_help = format!("{}\n\nExample:\n  skidway topic trim clicks --before @-7d", position::HELP))]
pub struct Args {
    /// The topic
    name: String,
    /// The first position to keep
    #[arg(long, aliases = ["to", "offset"], value_name = "POSITION", allow_hyphen_values = true)]
    #[arg(value_parser = position::prefix)]
    before: Position,
    /// The partitions to trim [default: all]
    #[arg(short, long, alias = "partitions", value_name = "N", value_delimiter = ',')]
    partition: Vec<i32>,
    #[command(flatten)]
    caution: Caution,
}

#[derive(Serialize)]
struct Trimmed {
    partition: i32,
    previous_start_offset: i64,
    start_offset: i64,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let (name, mut client) = (&args.name, options.connect()?);
    let partitions = client.topic(name)?.select(&args.partition)?;
    let before = client.offsets(name, &partitions, EARLIEST, ReadUncommitted)?;
    // A partition that already starts at or after the offset has nothing to lose, so a trim can be repeated.
    let mut due = partitions.clone();
    due.retain(|index| !matches!(args.before, Position::Offset(offset) if offset <= before[index]));
    let targets = args.before.resolve_within_log(&mut client, name, &due, ReadUncommitted)?;
    let mut after = before.clone();
    after.extend(&targets);
    let ask = |client: &mut Client, leader, _: &Topic, indexes: &[i32]| {
        let entry =
            |index: &i32| DeleteRecordsPartition::default().with_partition_index(*index).with_offset(targets[index]);
        let topic = DeleteRecordsTopic::default().with_name(topic_name(name));
        let request = DeleteRecordsRequest::default()
            .with_topics(vec![topic.with_partitions(indexes.iter().map(entry).collect())])
            .with_timeout_ms(client.request_timeout_ms());
        let answers = client.call_broker(leader, &request)?.topics.into_iter().flat_map(|topic| topic.partitions);
        Ok(answers
            .map(|answer| (answer.partition_index, check(answer.error_code).map(|()| answer.low_watermark)))
            .collect())
    };
    let doomed: i64 = after.iter().map(|(index, start)| (start - before[index]).max(0)).sum();
    let effect = format!("delete up to {} from topic {name} for good", count(doomed as usize, "record"));
    if args.caution.proceed(options, effect)? {
        let trimmed = client.at_leaders(name, &due, ask, |index, start| {
            after.insert(index, start);
        });
        trimmed.with_context(|| format!("cannot trim topic {name:?}"))?;
    }
    let row =
        |&partition| Trimmed { partition, previous_start_offset: before[&partition], start_offset: after[&partition] };
    options.format.print(&partitions.iter().map(row).collect::<Vec<_>>(), |rows| {
        let cells =
            |row: &Trimmed| [row.partition.into(), row.previous_start_offset, row.start_offset].map(|n| n.to_string());
        output::table(["PARTITION", "OLD-START", "START"], rows.iter().map(cells))
    })
}
