//! `skidway group delete`.

use anyhow::{Context, Result, bail};
use serde_json::json;
use skidway_protocol::ErrorCode;
use skidway_protocol::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use skidway_protocol::messages::{DeleteGroupsRequest, GroupId, OffsetDeleteRequest};

use super::describe::no_such_group;
use super::members::Group;
use crate::caution::Caution;
use crate::client::{Client, Coordinator, check, sole, text, topic_name};
use crate::options::ClientOptions;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skidway group delete billing\n  skidway group delete billing -t orders --dry-run")]
pub struct Args {
    /// The groups
    #[arg(required = true, value_name = "GROUP")]
    groups: Vec<String>,
    /// Delete only the offsets in these topics
    #[arg(short, long, value_name = "TOPIC", value_delimiter = ',')]
    topic: Vec<String>,
    #[command(flatten)]
    caution: Caution,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let mut client = options.connect()?;
    // Every name is checked first, so that a misspelt one deletes nothing.
    for group in &args.groups {
        let found = Group::read(&mut client, group)?.with_context(|| no_such_group(&mut client, group))?;
        if args.topic.is_empty() && !found.members.is_empty() {
            bail!("group {group:?} has {}; stop them first", output::count(found.members.len(), "member"));
        }
    }
    args.topic.iter().try_for_each(|name| client.topic(name).map(drop))?;
    let what = match args.topic.is_empty() {
        true => "group".to_owned(),
        false => format!("the offsets in {} of group", args.topic.join(", ")),
    };
    let effect = format!("delete {what} {}, and with that the place to go on from", args.groups.join(", "));
    if !args.caution.proceed(options, effect)? {
        let result = json!({"deleted": [], "would_delete": args.groups, "topics": args.topic});
        return options.format.print(&result, |_| String::new());
    }
    for group in &args.groups {
        let outcome = match args.topic.is_empty() {
            true => delete_group(&mut client, group),
            false => delete_offsets(&mut client, group, &args.topic),
        };
        outcome.with_context(|| format!("cannot delete {what} {group:?}"))?;
    }
    let lines =
        || args.groups.iter().map(|group| output::printable(&format!("Deleted {what} {group}.")) + "\n").collect();
    options.format.print(&json!({"deleted": args.groups, "topics": args.topic}), |_| lines())
}

fn delete_group(client: &mut Client, group: &str) -> Result<()> {
    let request = DeleteGroupsRequest::default().with_groups_names(vec![GroupId(text(group))]);
    client.retry(|client| {
        let coordinator = client.coordinator(Coordinator::Group, group)?;
        let code = sole(client.call_broker(coordinator, &request)?.results)?.error_code;
        // It existed a moment ago, so an attempt whose answer was lost has deleted it.
        if code == ErrorCode::GroupIdNotFound.code() { Ok(()) } else { check(code) }
    })
}

fn delete_offsets(client: &mut Client, group: &str, topics: &[String]) -> Result<()> {
    let mut request = OffsetDeleteRequest::default().with_group_id(GroupId(text(group)));
    for name in topics {
        let indexes = client.topic(name)?.select(&[])?.into_iter();
        let partitions = indexes.map(|index| OffsetDeleteRequestPartition::default().with_partition_index(index));
        request.topics.push(
            OffsetDeleteRequestTopic::default().with_name(topic_name(name)).with_partitions(partitions.collect()),
        );
    }
    client.retry(|client| {
        let coordinator = client.coordinator(Coordinator::Group, group)?;
        let response = client.call_broker(coordinator, &request)?;
        check(response.error_code)?;
        response.topics.iter().flat_map(|topic| &topic.partitions).try_for_each(|partition| check(partition.error_code))
    })
}
