//! `skidway cluster elect`.

use anyhow::{Result, bail};
use serde::Serialize;
use skidway_protocol::ErrorCode;
use skidway_protocol::messages::ElectLeadersRequest;
use skidway_protocol::messages::elect_leaders_request::TopicPartitions;

use crate::caution::Caution;
use crate::client::{Client, Partition, Topic, check, check_with, topic_name};
use crate::options::ClientOptions;
use crate::output::{self, count, or_dash};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skidway cluster elect\n  skidway cluster elect clicks -p 2 --unclean --dry-run")]
pub struct Args {
    /// The topic [default: all]
    topic: Option<String>,
    /// The partitions [default: all]
    #[arg(short, long, value_name = "N", value_delimiter = ',', requires = "topic")]
    partition: Vec<i32>,
    /// Instead, give partitions that have no leader to any running replica. Committed records may be lost
    #[arg(long, requires = "topic")]
    unclean: bool,
    #[command(flatten)]
    caution: Caution,
    /// Kafka's flag for --unclean, and for its absence
    #[arg(long, hide = true, ignore_case = true, value_parser = ["preferred", "unclean"], conflicts_with = "unclean")]
    election_type: Option<String>,
    /// Kafka's flag for the default
    #[arg(long, hide = true, conflicts_with = "topic")]
    all_topic_partitions: bool,
}

#[derive(Serialize)]
struct Election {
    topic: String,
    partition: i32,
    previous_leader: Option<i32>,
    leader: Option<i32>,
    error: Option<String>,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let unclean = args.unclean || args.election_type.as_ref().is_some_and(|kind| kind.eq_ignore_ascii_case("unclean"));
    if unclean && args.topic.is_none() {
        bail!(crate::Misuse("an unclean election may lose records, so it needs a topic".to_owned()));
    }
    let mut client = options.connect()?;
    let topics = match &args.topic {
        Some(name) => vec![client.topic(name)?],
        None => client.retry(Client::all_topics)?,
    };
    let mut elections = Vec::new();
    for topic in topics {
        let is_due = |partition: &Partition| match unclean {
            true => partition.leader.is_none(),
            false => partition.leader.as_ref() != partition.replicas.first(),
        };
        let mut due = topic.select(&args.partition)?;
        due.retain(|&index| topic.partition(index).is_ok_and(is_due));
        if due.is_empty() {
            continue;
        }
        if args.caution.dry_run {
            let planned = topic.partitions.iter().filter(|partition| due.contains(&partition.index));
            elections.extend(planned.map(|partition| Election {
                topic: topic.name.clone(),
                partition: partition.index,
                previous_leader: partition.leader,
                leader: partition.replicas.first().copied().filter(|id| !unclean && partition.isr.contains(id)),
                error: None,
            }));
            continue;
        }
        if unclean {
            let partitions = count(due.len(), "partition");
            let effect = format!("give {partitions} of {} to replicas that may lack committed records", topic.name);
            args.caution.confirm(options, effect)?;
        }
        elections.extend(elect(&mut client, &topic, due, unclean)?);
    }
    let printed = options
        .format
        .print(&elections, |elections| text(elections, if args.caution.dry_run { "dry run" } else { "elected" }));
    match elections.iter().filter(|election| election.error.is_some()).count() {
        0 => printed,
        failed => bail!("{} could not be given a new leader", count(failed, "partition")),
    }
}

fn elect(client: &mut Client, topic: &Topic, partitions: Vec<i32>, unclean: bool) -> Result<Vec<Election>> {
    let wanted = TopicPartitions::default().with_topic(topic_name(&topic.name)).with_partitions(partitions);
    let request = ElectLeadersRequest::default()
        .with_election_type(unclean.into())
        .with_topic_partitions(Some(vec![wanted]))
        .with_timeout_ms(client.request_timeout_ms());
    let results = client.retry(|client| {
        let response = client.call(&request)?;
        check(response.error_code).map(|()| response.replica_election_results)
    })?;
    let mut elections = Vec::new();
    for result in results.into_iter().flat_map(|topic| topic.partition_result) {
        let failure = check_with(result.error_code, &result.error_message).err();
        let failure = failure.filter(|_| result.error_code != ErrorCode::ElectionNotNeeded.code());
        let previous_leader = topic.partition(result.partition_id)?.leader;
        let (topic, partition, error) =
            (topic.name.clone(), result.partition_id, failure.map(|error| error.to_string()));
        elections.push(Election { topic, partition, previous_leader, leader: None, error });
    }
    let leader =
        |topic: &Option<Topic>, election: &Election| topic.as_ref()?.partition(election.partition).ok()?.leader;
    client.settle(|client, broker| {
        let now = client.find_topic_at(broker, &topic.name)?;
        Ok(elections
            .iter()
            .all(|election| election.error.is_some() || leader(&now, election) != election.previous_leader))
    });
    let now = client.retry(|client| client.find_topic(&topic.name, false))?;
    for election in &mut elections {
        election.leader = leader(&now, election);
    }
    elections.sort_by_key(|election| election.partition);
    Ok(elections)
}

fn text(elections: &[Election], success: &str) -> String {
    if elections.is_empty() {
        return "No partition needs an election.".to_owned();
    }
    let row = |election: &Election| {
        [
            election.topic.clone(),
            election.partition.to_string(),
            or_dash(election.previous_leader),
            or_dash(election.leader),
            election.error.clone().unwrap_or_else(|| success.to_owned()),
        ]
    };
    output::table(["TOPIC", "PARTITION", "OLD-LEADER", "LEADER", "RESULT"], elections.iter().map(row))
}
