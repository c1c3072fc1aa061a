//! `skidway group seek`.

use anyhow::{Context, Result, bail};
use serde::Serialize;
use skidway_protocol::Isolation;

use super::members::Group;
use super::offsets::{self, Offsets};
use crate::options::ClientOptions;
use crate::output::{self, count, or_dash};
use crate::position::{self, Position};

#[derive(clap::Args)]
#[command(after_help = format!("{}\n\nExample:\n  skidway group seek billing --to @-1h -t orders", position::HELP))]
pub struct Args {
    group: String,
    /// Where the group is to go on from
    #[arg(long, value_name = "POSITION", allow_negative_numbers = true)]
    to: Position,
    /// The topics to move in [default: all that the group has offsets in]
    #[arg(short, long, value_name = "TOPIC", value_delimiter = ',')]
    topic: Vec<String>,
    /// The partitions to move in [default: all]
    #[arg(short, long, value_name = "N", value_delimiter = ',', requires = "topic")]
    partition: Vec<i32>,
    /// Show the new offsets, and commit none
    #[arg(long)]
    dry_run: bool,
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
    if members > 0 && !args.dry_run {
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
        // The end is the last stable offset, so that no transaction is entered half way.
        targets.insert(
            topic.clone(),
            args.to.resolve_within_log(&mut client, topic, &partitions, Isolation::ReadCommitted)?,
        );
    }
    if args.dry_run {
        output::note("Dry run: nothing was committed.");
    } else {
        offsets::commit(&mut client, group, &targets).with_context(|| format!("cannot move group {group:?}"))?;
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
