//! `skidway topic create`.

use anyhow::{Context, Result};
use serde_json::json;
use skidway_protocol::ErrorCode;
use skidway_protocol::messages::CreateTopicsRequest;
use skidway_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};

use crate::client::{Change, check_with, code_of, sole, text, topic_name};
use crate::options::ClientOptions;
use crate::output::count;
use crate::settings;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  skidway topic create clicks -p 6 -c retention.ms=7d")]
pub struct Args {
    /// The topic
    name: String,
    /// The number of partitions [default: the cluster's num.partitions]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// The number of replicas [default: the number of voters, at most 3]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// A topic setting
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = settings::assignment)]
    config: Vec<Change>,
    /// Succeed, and change nothing, if the topic exists
    #[arg(long)]
    if_not_exists: bool,
    /// Have the cluster check it, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let (name, mut client) = (&args.name, options.connect()?);
    let config = |Change { name, value }: &Change| {
        CreatableTopicConfig::default().with_name(text(name)).with_value(value.as_deref().map(text))
    };
    let topic = CreatableTopic::default()
        .with_name(topic_name(name))
        .with_num_partitions(args.partitions.unwrap_or(-1))
        .with_replication_factor(args.replication_factor.unwrap_or(-1))
        .with_configs(args.config.iter().map(config).collect());
    let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(client.request_timeout_ms());
    let request = request.with_validate_only(args.dry_run);

    let existed = client.retry(|client| client.find_topic(name, false))?.is_some();
    let mut attempts = 0;
    let outcome = client.retry(|client| {
        attempts += 1;
        let result = sole(client.call(&request)?.topics)?;
        check_with(result.error_code, &result.error_message)
            .map(|()| (result.num_partitions, result.replication_factor))
    });
    let exists = outcome.as_ref().is_err_and(|error| code_of(error) == Some(ErrorCode::TopicAlreadyExists));
    // An attempt whose answer was lost may have created it.
    let created = !exists || (!existed && attempts > 1);
    let accepted = match exists && (created || args.if_not_exists) {
        true => None,
        false => Some(outcome.with_context(|| format!("cannot create topic {name:?}"))?),
    };
    let (partitions, replicas) = match accepted.filter(|_| args.dry_run) {
        Some((partitions, replicas)) => (partitions as usize, replicas as usize),
        None => {
            client.settle(|client, broker| Ok(client.find_topic_at(broker, name)?.is_some()));
            client.topic(name).map(|topic| (topic.partitions.len(), topic.replication_factor()))?
        }
    };
    let result = json!({"name": name, "created": created && !args.dry_run, "partitions": partitions, "replication_factor": replicas});
    let shape = format!("{} and {}", count(partitions, "partition"), count(replicas, "replica"));
    options.format.print(&result, |_| match created {
        true if args.dry_run => format!("Would create topic {name} with {shape}."),
        true => format!("Created topic {name} with {shape}."),
        false => format!("Topic {name} already exists, with {shape}."),
    })
}
