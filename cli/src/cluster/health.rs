//! `skidway cluster health`: healthy means that any one broker could be stopped now with no more harm than the
//! topics' replication factors imply.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::Serialize;

use super::members::{Disk, Members, Quorum};
use super::moves;
use crate::client::{Client, Resource};
use crate::options::{ClientOptions, Target};
use crate::output::{self, count};
use crate::units;
use crate::watch::Watch;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// One look at the cluster never waits long, so that a hung broker becomes a reason instead of a hung command.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// A voter is always a few records behind while metadata is changing.
const MAX_VOTER_LAG: i64 = 100;
const EXAMPLES: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "The exit code is 0 if the cluster is healthy, and 1 if it is not.

Examples:
  skidway cluster health --wait 2m
  skidway cluster health --watch")]
pub struct Args {
    /// Wait until the cluster is healthy, for at most DURATION [default: --timeout]
    #[arg(short, long, value_name = "DURATION", num_args = 0..=1, value_parser = units::duration)]
    #[arg(conflicts_with = "watch")]
    wait: Option<Option<Duration>>,
    #[command(flatten)]
    watch: Watch,
}

#[derive(Default, Serialize)]
struct Health {
    healthy: bool,
    reasons: Vec<String>,
    controller: Option<i32>,
    brokers: usize,
    partitions: usize,
    leaderless_partitions: usize,
    under_replicated_partitions: usize,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let target = options.target()?;
    if args.watch.watch {
        return args.watch.show(options.format, || Ok(probe(&target)), text);
    }
    let patience = args.wait.map_or(Duration::ZERO, |limit| limit.unwrap_or(options.timeout));
    let start = Instant::now();
    let health = loop {
        let health = probe(&target);
        if health.healthy || start.elapsed() >= patience {
            break health;
        }
        thread::sleep(POLL_INTERVAL);
    };
    let printed = options.format.print(&health, text);
    if !health.healthy {
        bail!("the cluster is not healthy{}", args.wait.map(|_| format!(" after {patience:?}")).unwrap_or_default());
    }
    printed
}

fn text(health: &Health) -> String {
    match health.controller.filter(|_| health.healthy) {
        Some(controller) => {
            let (brokers, partitions) = (count(health.brokers, "broker"), count(health.partitions, "partition"));
            format!("Healthy: {brokers}, {partitions}, controller {controller}.")
        }
        None => health
            .reasons
            .iter()
            .fold("Not healthy:".to_owned(), |text, reason| text + "\n  " + &output::printable(reason)),
    }
}

fn probe(target: &Target) -> Health {
    let mut health = Health::default();
    if let Err(error) = target.connect(PROBE_TIMEOUT).and_then(|mut client| examine(&mut client, &mut health)) {
        health.reasons.push(format!("{error:#}").replace(".\n", ". ").replace('\n', ". "));
    }
    health.healthy = health.reasons.is_empty();
    health
}

fn examine(client: &mut Client, health: &mut Health) -> Result<()> {
    let quorum = Quorum::read(client);
    match &quorum {
        Ok(quorum) if quorum.leader >= 0 => {
            health.controller = Some(quorum.leader);
            // The controller's view is never stale. If it cannot be asked, that shows among the brokers below.
            let _ = client.prefer(quorum.leader);
        }
        Ok(_) => health.reasons.push("there is no controller: a majority of the voters must be running".to_owned()),
        Err(error) => health.reasons.push(format!("the controller does not answer: {error:#}")),
    }
    let members = Members::read(client)?;
    health.brokers = members.running().count();
    for broker in &members.brokers {
        let problem = match broker.running {
            true => disk_problem(client, broker.id).unwrap_or_else(|error| Some(format!("has a problem: {error:#}"))),
            false => Some(format!("({}) is not running", broker.address)),
        };
        health.reasons.extend(problem.map(|problem| format!("broker {} {problem}", broker.id)));
    }
    for voter in quorum.iter().flat_map(|quorum| &quorum.voters) {
        match members.broker(voter.id) {
            Err(_) => health.reasons.push(format!("voter {} has not joined", voter.id)),
            Ok(broker) if broker.running && voter.lag > MAX_VOTER_LAG => {
                health.reasons.push(format!("voter {} is {} metadata records behind", voter.id, voter.lag));
            }
            Ok(_) => {}
        }
    }
    examine_partitions(client, health)
}

fn disk_problem(client: &mut Client, broker: i32) -> Result<Option<String>> {
    let free_bytes = Disk::read(client, broker)?.free_bytes;
    let floor = client.config(Resource::Broker(broker), "log.min.free.bytes")?.and_then(|text| text.parse().ok());
    let short = free_bytes.zip(floor).filter(|(free, floor)| free < floor);
    let describe = |(free, floor)| {
        let (free, floor) = (units::format_size(free), units::format_size(floor));
        format!("refuses records: it has {free} of disk free, and log.min.free.bytes is {floor}")
    };
    Ok(short.map(describe))
}

fn examine_partitions(client: &mut Client, health: &mut Health) -> Result<()> {
    let topics = client.all_topics()?;
    let moving = health.controller.map(|_| moves::ongoing(client)).transpose()?.unwrap_or_default();
    let (mut leaderless, mut under_replicated) = (Vec::new(), Vec::new());
    for topic in &topics {
        for partition in &topic.partitions {
            health.partitions += 1;
            let name = || format!("{}-{}", topic.name, partition.index);
            // A replica that is still being added is not missing.
            let is_new = |replica: &i32| {
                moving
                    .iter()
                    .any(|at| at.topic == topic.name && at.partition == partition.index && at.adding.contains(replica))
            };
            let missing =
                partition.replicas.iter().filter(|replica| !partition.isr.contains(replica) && !is_new(replica));
            let missing: Vec<_> = missing.collect();
            if partition.leader.is_none() {
                leaderless.push(format!("{} (replicas {})", name(), output::commas(&partition.replicas)));
            } else if !missing.is_empty() {
                under_replicated.push(format!("{} (lacks {})", name(), output::commas(missing)));
            }
        }
    }
    (health.leaderless_partitions, health.under_replicated_partitions) = (leaderless.len(), under_replicated.len());
    for (partitions, state) in [(leaderless, "without a leader"), (under_replicated, "with replicas out of sync")] {
        if !partitions.is_empty() {
            let examples = partitions[..partitions.len().min(EXAMPLES)].join(", ");
            let more = if partitions.len() > EXAMPLES { ", ..." } else { "" };
            health.reasons.push(format!("{} {state}: {examples}{more}", count(partitions.len(), "partition")));
        }
    }
    Ok(())
}
