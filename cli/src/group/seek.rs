//! `skidway group seek`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use skidway_protocol::Isolation;

use super::members::Group;
use super::offsets::{self, Offsets};
use crate::caution::Caution;
use crate::client::Client;
use crate::options::ClientOptions;
use crate::output::{self, count, or_dash};
use crate::position::{self, Position};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
#[command(after_help = format!("{}

Examples:
  skidway group seek billing --to @-1h -t orders
  skidway group seek billing --shift-by 1 -t orders -p 3 --dry-run", position::HELP))]
pub struct Args {
    /// The group
    group: String,
    /// Where the group is to go on from
    #[arg(long, alias = "to-offset", group = "target", value_name = "POSITION", allow_negative_numbers = true)]
    to: Option<Position>,
    /// Instead, move each committed offset by this much, as far as the partition goes
    #[arg(long, group = "target", value_name = "N", allow_negative_numbers = true)]
    shift_by: Option<i64>,
    /// The topics to move in [default: all that the group has offsets in]
    #[arg(short, long, alias = "topics", value_name = "TOPIC", value_delimiter = ',')]
    topic: Vec<String>,
    /// The partitions to move in [default: all]
    #[arg(short, long, alias = "partitions", value_name = "N", value_delimiter = ',', requires = "topic")]
    partition: Vec<i32>,
    #[command(flatten)]
    caution: Caution,

    // Kafka's flags for the same.
    #[arg(long, hide = true, group = "target")]
    to_earliest: bool,
    #[arg(long, hide = true, group = "target")]
    to_latest: bool,
    #[arg(long, hide = true, group = "target", value_parser = datetime)]
    to_datetime: Option<Position>,
    #[arg(long, hide = true, group = "target", value_parser = duration_ago)]
    by_duration: Option<Position>,
    #[arg(long, hide = true, conflicts_with = "topic")]
    all_topics: bool,
}

impl Args {
    /// `None` for a shift.
    fn position(&self) -> Option<Position> {
        let named = self.to_earliest.then_some(Position::Start).or(self.to_latest.then_some(Position::End));
        self.to.or(self.to_datetime).or(self.by_duration).or(named)
    }
}

/// Kafka takes a time without a zone as UTC.
fn datetime(text: &str) -> Result<Position, jiff::Error> {
    let time = text.parse::<jiff::Timestamp>().or_else(|_| format!("{text}Z").parse())?;
    Ok(Position::Time(time.as_millisecond().max(0)))
}

/// ISO 8601's spelling, such as `P1DT2H`.
fn duration_ago(text: &str) -> Result<Position, jiff::Error> {
    let ago = text.parse::<jiff::Span>()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?;
    Ok(Position::Time(jiff::Timestamp::now().checked_sub(ago)?.as_millisecond().max(0)))
}

#[derive(Serialize)]
struct Sought<'a> {
    topic: &'a str,
    partition: i32,
    previous_offset: Option<i64>,
    offset: i64,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let (group, mut client) = (&args.group, options.connect()?);
    let members = Group::read(&mut client, group)?.map_or(0, |group| group.members.len());
    if members > 0 && !args.caution.dry_run {
        bail!(
            "group {group:?} has {}, which would overwrite the new offsets; stop them first",
            count(members, "member")
        );
    }
    let previous = offsets::committed(&mut client, group)?;
    let topics: Vec<_> = if args.topic.is_empty() { previous.keys().collect() } else { args.topic.iter().collect() };
    if topics.is_empty() {
        bail!("group {group:?} has no offsets; name a topic with --topic");
    }
    let mut targets = Offsets::new();
    for topic in topics {
        let partitions = client.topic(topic)?.select(&args.partition)?;
        let offsets = match args.position() {
            // The end is the last stable offset, so that no transaction is entered half way.
            Some(position) => position.resolve_within_log(&mut client, topic, &partitions, Isolation::ReadCommitted)?,
            None => shifted(&mut client, topic, &partitions, &previous, args.shift_by.unwrap_or_default())?,
        };
        targets.insert(topic.clone(), offsets);
    }
    if args.caution.proceed(options, effect(group, &previous, &targets))? {
        offsets::commit(&mut client, group, None, &targets).with_context(|| format!("cannot move group {group:?}"))?;
    }
    let mut rows = Vec::new();
    for (topic, offsets) in &targets {
        let before = |partition| previous.get(topic)?.get(&partition).copied();
        let row = |(&partition, &offset)| Sought { topic, partition, previous_offset: before(partition), offset };
        rows.extend(offsets.iter().map(row));
    }
    let cells = |row: &Sought| {
        [row.topic.to_owned(), row.partition.to_string(), or_dash(row.previous_offset), row.offset.to_string()]
    };
    options
        .format
        .print(&rows, |rows| output::table(["TOPIC", "PARTITION", "OLD-OFFSET", "OFFSET"], rows.iter().map(cells)))
}

fn shifted(
    client: &mut Client,
    topic: &str,
    partitions: &[i32],
    from: &Offsets,
    by: i64,
) -> Result<BTreeMap<i32, i64>> {
    let starts = Position::Start.resolve(client, topic, partitions, Isolation::ReadCommitted)?;
    let ends = Position::End.resolve(client, topic, partitions, Isolation::ReadCommitted)?;
    let shift = |index: &i32| {
        let committed = from.get(topic).and_then(|offsets| offsets.get(index));
        let committed = committed.with_context(|| format!("{topic}-{index} has no offset to shift; give --to"))?;
        Ok((*index, committed.saturating_add(by).min(ends[index]).max(starts[index])))
    };
    partitions.iter().map(shift).collect()
}

fn effect(group: &str, previous: &Offsets, targets: &Offsets) -> String {
    let (mut partitions, mut skipped, mut repeated) = (0, 0, 0);
    for (topic, offsets) in targets {
        for (index, offset) in offsets {
            let distance = previous.get(topic).and_then(|offsets| offsets.get(index)).map_or(0, |old| offset - old);
            (partitions, skipped, repeated) = (partitions + 1, skipped + distance.max(0), repeated - distance.min(0));
        }
    }
    let (partitions, skipped) = (count(partitions, "partition"), count(skipped as usize, "offset"));
    format!("move group {group} in {partitions}, so that it skips {skipped} and reads {repeated} again")
}
