//! `skidway topic list` and `describe`.

use anyhow::Result;
use serde::Serialize;

use crate::client::{Client, ConfigEntry, EARLIEST, LATEST, Partition, Resource};
use crate::options::ClientOptions;
use crate::output::{self, commas, or_dash};
use crate::settings;
use crate::watch::Watch;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  skidway topic list --format json")]
pub struct ListArgs {
    /// Include internal topics
    #[arg(short, long, alias = "internal")]
    all: bool,
    /// Kafka's flag for the default
    #[arg(long, hide = true, conflicts_with = "all")]
    exclude_internal: bool,
    #[command(flatten)]
    watch: Watch,
}

#[derive(Serialize)]
struct Summary {
    name: String,
    partitions: usize,
    replication_factor: usize,
    internal: bool,
}

pub fn list(args: ListArgs, options: &ClientOptions) -> Result<()> {
    let read = || {
        let topics =
            options.connect()?.retry(Client::all_topics)?.into_iter().filter(|topic| args.all || !topic.internal);
        let summaries = topics.map(|topic| Summary {
            partitions: topic.partitions.len(),
            replication_factor: topic.replication_factor(),
            internal: topic.internal,
            name: topic.name,
        });
        Ok(summaries.collect::<Vec<_>>())
    };
    args.watch.show(options.format, read, |topics| {
        let row =
            |topic: &Summary| [topic.name.clone(), topic.partitions.to_string(), topic.replication_factor.to_string()];
        output::table(["NAME", "PARTITIONS", "REPLICAS"], topics.iter().map(row))
    })
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skidway topic describe clicks\n  skidway topic describe clicks --watch")]
pub struct Args {
    /// The topic
    name: String,
    /// Show settings that are at their defaults too
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    watch: Watch,
}

#[derive(Serialize)]
struct Description {
    name: String,
    id: String,
    internal: bool,
    replication_factor: usize,
    partitions: Vec<PartitionRow>,
    configs: Vec<ConfigEntry>,
}

#[derive(Serialize)]
struct PartitionRow {
    #[serde(flatten)]
    partition: Partition,
    start_offset: Option<i64>,
    end_offset: Option<i64>,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    args.watch.show(options.format, || read(&args, options), text)
}

fn read(args: &Args, options: &ClientOptions) -> Result<Description> {
    let mut client = options.connect()?;
    let topic = client.topic(&args.name)?;
    let (starts, ends) = (client.available_offsets(&topic, EARLIEST), client.available_offsets(&topic, LATEST));
    let mut configs = client.visible_configs(Resource::Topic(&topic.name))?;
    configs.retain(|entry| args.all || entry.source != "default");
    let row = |partition: Partition| PartitionRow {
        start_offset: starts.get(&partition.index).copied(),
        end_offset: ends.get(&partition.index).copied(),
        partition,
    };
    Ok(Description {
        id: topic.id.to_string(),
        internal: topic.internal,
        replication_factor: topic.replication_factor(),
        name: topic.name,
        partitions: topic.partitions.into_iter().map(row).collect(),
        configs,
    })
}

fn text(topic: &Description) -> String {
    let summary = [
        ("Topic", topic.name.clone()),
        ("Id", topic.id.clone()),
        ("Partitions", topic.partitions.len().to_string()),
        ("Replicas", topic.replication_factor.to_string()),
    ];
    let row = |PartitionRow { partition, start_offset, end_offset }: &PartitionRow| {
        [
            partition.index.to_string(),
            or_dash(partition.leader),
            partition.leader_epoch.to_string(),
            commas(&partition.replicas),
            commas(&partition.isr),
            or_dash(*start_offset),
            or_dash(*end_offset),
        ]
    };
    let heading = ["PARTITION", "LEADER", "EPOCH", "REPLICAS", "IN-SYNC", "START", "END"];
    let partitions = output::table(heading, topic.partitions.iter().map(row));
    output::sections([output::fields(summary), partitions, settings::table(&topic.configs)])
}
