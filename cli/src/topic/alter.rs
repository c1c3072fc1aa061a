//! `skidway topic alter-config`, `add-partitions` and `delete`.

use anyhow::{Context, Result, bail};
use serde_json::json;
use skidway_protocol::ErrorCode;
use skidway_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use skidway_protocol::messages::{CreatePartitionsRequest, DeleteTopicsRequest};

use crate::caution::Caution;
use crate::client::{Change, Client, EARLIEST, LATEST, Resource, Topic, check_with, sole, topic_name};
use crate::options::ClientOptions;
use crate::output::count;
use crate::settings::{self, Assignments};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("changes").required(true).multiple(true))]
#[command(after_help = "Example:\n  skidway topic alter-config clicks retention.ms=1d --unset segment.bytes")]
pub struct ConfigArgs {
    /// The topic
    name: String,
    /// Settings to give the topic
    #[arg(group = "changes", value_name = "KEY=VALUE", value_parser = settings::assignment)]
    settings: Vec<Change>,
    /// The same, spelt as for `topic create`
    #[arg(short, long, alias = "set", group = "changes", value_name = "KEY=VALUE", value_parser = settings::assignment)]
    config: Vec<Change>,
    /// A setting to return to its default
    #[arg(long, aliases = ["delete", "delete-config"], group = "changes", value_name = "KEY", value_delimiter = ',')]
    unset: Vec<String>,
    /// Kafka's flag for several settings
    #[arg(long, hide = true, group = "changes", value_parser = settings::assignments)]
    add_config: Vec<Assignments>,
    /// Have the cluster check it, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn config(args: ConfigArgs, options: &ClientOptions) -> Result<()> {
    let (name, mut client) = (&args.name, options.connect()?);
    client.topic(name)?;
    let changes = settings::changes(args.settings.into_iter().chain(args.config), args.add_config, args.unset);
    settings::apply(&mut client, Resource::Topic(name), &changes, args.dry_run)
        .with_context(|| format!("cannot change topic {name:?}"))?;
    let result = json!({"name": name, "changes": changes, "dry_run": args.dry_run});
    options.format.print(&result, |_| settings::changes_text(&changes, &format!("topic {name}"), args.dry_run))
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("size").required(true))]
#[command(
    after_help = "Records stay where they are, so a key's new records may go to another partition than its old ones.

Examples:
  skidway topic add-partitions clicks 2
  skidway topic add-partitions clicks --total 12"
)]
pub struct PartitionsArgs {
    /// The topic
    name: String,
    /// How many partitions to add
    #[arg(group = "size", value_parser = clap::value_parser!(i32).range(1..))]
    count: Option<i32>,
    /// How many partitions the topic is to have
    #[arg(short = 'p', long, alias = "partitions", group = "size", value_name = "N")]
    total: Option<i32>,
    /// Have the cluster check it, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn add_partitions(args: PartitionsArgs, options: &ClientOptions) -> Result<()> {
    let (name, mut client) = (&args.name, options.connect()?);
    let before = client.topic(name)?.partitions.len() as i32;
    let total = args.total.unwrap_or(before.saturating_add(args.count.unwrap_or_default()));
    if total <= before {
        bail!("topic {name} already has {before} partitions, and partitions can only be added");
    }
    let grown = CreatePartitionsTopic::default().with_name(topic_name(name)).with_count(total).with_assignments(None);
    let request =
        CreatePartitionsRequest::default().with_topics(vec![grown]).with_timeout_ms(client.request_timeout_ms());
    let request = request.with_validate_only(args.dry_run);
    let has_grown = |topic: Option<Topic>| topic.is_some_and(|topic| topic.partitions.len() as i32 >= total);
    let outcome = client.retry(|client| {
        let result = sole(client.call(&request)?.results)?;
        // An attempt whose answer was lost may have added them.
        if result.error_code == ErrorCode::InvalidPartitions.code() && has_grown(client.find_topic(name, false)?) {
            return Ok(());
        }
        check_with(result.error_code, &result.error_message)
    });
    outcome.with_context(|| format!("cannot add partitions to topic {name:?}"))?;
    if !args.dry_run {
        client.settle(|client, broker| Ok(has_grown(client.find_topic_at(broker, name)?)));
    }
    let result = json!({"name": name, "partitions": total, "added": total - before, "dry_run": args.dry_run});
    let has = if args.dry_run { "would have" } else { "now has" };
    options.format.print(&result, |_| format!("Topic {name} {has} {total} partitions."))
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  skidway topic delete clicks --dry-run\n  skidway topic delete clicks orders --yes"
)]
pub struct DeleteArgs {
    /// The topics
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Pass over topics that do not exist
    #[arg(long)]
    if_exists: bool,
    #[command(flatten)]
    caution: Caution,
}

pub fn delete(args: DeleteArgs, options: &ClientOptions) -> Result<()> {
    let mut client = options.connect()?;
    // Every name is checked first, so that a misspelt one deletes nothing.
    let mut topics: Vec<Topic> = Vec::new();
    for name in &args.names {
        match client.retry(|client| client.find_topic(name, false))? {
            Some(topic) if topics.iter().all(|earlier| earlier.name != topic.name) => topics.push(topic),
            None if !args.if_exists => return Err(client.no_such_topic(name)),
            _ => {}
        }
    }
    let names: Vec<_> = topics.iter().map(|topic| &topic.name).collect();
    if !topics.is_empty() && args.caution.speaks() {
        let contents: Vec<_> = topics.iter().map(|topic| contents(&mut client, topic)).collect();
        if !args.caution.proceed(options, format_args!("delete {} for good", contents.join(", and ")))? {
            return options.format.print(&json!({"deleted": [], "would_delete": names}), |_| String::new());
        }
    }
    for topic in &topics {
        delete_one(&mut client, topic).with_context(|| format!("cannot delete topic {:?}", topic.name))?;
    }
    let lines = || names.iter().map(|name| format!("Deleted topic {name}.\n")).collect();
    options.format.print(&json!({"deleted": names}), |_| lines())
}

fn contents(client: &mut Client, topic: &Topic) -> String {
    let (starts, ends) = (client.available_offsets(topic, EARLIEST), client.available_offsets(topic, LATEST));
    let offsets =
        topic.partitions.iter().map(|partition| Some(ends.get(&partition.index)? - starts.get(&partition.index)?));
    // Compaction and transaction markers leave offsets without a record.
    match offsets.sum::<Option<i64>>() {
        Some(0) => format!("the empty topic {}", topic.name),
        Some(offsets) => format!("topic {} with up to {}", topic.name, count(offsets as usize, "record")),
        None => format!("topic {} with its records", topic.name),
    }
}

fn delete_one(client: &mut Client, topic: &Topic) -> Result<()> {
    let request = DeleteTopicsRequest::default().with_topic_names(vec![topic_name(&topic.name)]);
    let request = request.with_timeout_ms(client.request_timeout_ms());
    client.retry(|client| {
        let result = sole(client.call_at_most(&request, 5)?.responses)?;
        // It existed a moment ago, so an attempt whose answer was lost has deleted it.
        if result.error_code == ErrorCode::UnknownTopicOrPartition.code() {
            return Ok(());
        }
        check_with(result.error_code, &result.error_message)
    })?;
    client.settle(|client, broker| {
        Ok(client.find_topic_at(broker, &topic.name)?.is_none_or(|found| found.id != topic.id))
    });
    Ok(())
}
