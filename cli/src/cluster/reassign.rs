//! `skidway cluster reassign`.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde_json::json;

use super::members::Members;
use super::moves::{self, Move, Ongoing};
use super::placement::{Placement, Racks};
use crate::client::Client;
use crate::options::ClientOptions;
use crate::output::{self, commas, count};
use crate::watch::Watch;
use crate::{Misuse, units};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").conflicts_with("watch"))]
#[command(after_help = "Spreads replicas evenly over brokers and racks, unless --replicas names them. \
With no topic and no --all, shows the reassignments under way.

Examples:
  skidway cluster reassign --all
  skidway cluster reassign --all -r 3 --throttle 50MB
  skidway cluster reassign clicks -p 0 --replicas 2,3,4")]
pub struct Args {
    /// The topics to move
    #[arg(group = "what", value_name = "TOPIC")]
    topics: Vec<String>,
    /// Move every topic, internal ones too
    #[arg(short, long, group = "what")]
    all: bool,
    /// Only these partitions
    #[arg(short, long, value_name = "N", value_delimiter = ',', requires = "topics")]
    partition: Vec<i32>,
    /// The brokers to spread the replicas over [default: all that are running]
    #[arg(long, alias = "broker-list", value_name = "ID", value_delimiter = ',', requires = "what")]
    brokers: Vec<i32>,
    /// The number of replicas [default: as many as now]
    #[arg(short, long, value_name = "N", requires = "what", value_parser = clap::value_parser!(u16).range(1..))]
    replication_factor: Option<u16>,
    /// Exactly these replicas for each partition, the preferred leader first
    #[arg(long, value_name = "ID", value_delimiter = ',', requires = "topics")]
    #[arg(conflicts_with_all = ["brokers", "replication_factor"])]
    replicas: Vec<i32>,
    /// The bytes per second that each broker may copy, such as 50MB. Alone, it changes the throttle in force
    #[arg(long, value_name = "RATE", value_parser = units::size)]
    throttle: Option<u64>,
    /// Show the moves, and start none
    #[arg(long, requires = "what")]
    dry_run: bool,
    /// Return once the moves have started
    #[arg(long, requires = "what")]
    no_wait: bool,
    /// Wait for the reassignments under way, then remove the throttle
    #[arg(long, conflicts_with_all = ["no_wait", "dry_run", "watch"])]
    wait: bool,
    /// Return the partitions being moved (all, unless topics are named) to their old replicas
    #[arg(long, conflicts_with_all = ["brokers", "replication_factor", "replicas", "throttle"])]
    #[arg(conflicts_with_all = ["dry_run", "no_wait", "wait", "watch"])]
    cancel: bool,
    #[command(flatten)]
    watch: Watch,
}

impl Args {
    fn selects(&self, topic: &str, partition: i32) -> bool {
        (self.topics.is_empty() || self.topics.iter().any(|name| name == topic))
            && (self.partition.is_empty() || self.partition.contains(&partition))
    }
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    if BTreeSet::from_iter(&args.replicas).len() < args.replicas.len() {
        bail!(Misuse("--replicas names a broker twice".to_owned()));
    }
    let mut client = options.connect()?;
    for name in &args.topics {
        client.topic(name)?.select(&args.partition)?;
    }
    let mut ongoing = client.retry(moves::ongoing)?;
    ongoing.retain(|entry| args.selects(&entry.topic, entry.partition));
    if args.cancel {
        moves::cancel(&mut client, &ongoing)?;
        moves::wait(&mut client, |entry| args.selects(&entry.topic, entry.partition))?;
        moves::lift_throttle(&mut client)?;
        let result = json!({"cancelled": ongoing.len()});
        return options.format.print(&result, |_| format!("Cancelled {}.", count(ongoing.len(), "reassignment")));
    }
    if args.topics.is_empty() && !args.all {
        return follow(&args, &mut client, &ongoing, options);
    }
    // The controller widens the internal topics by itself when the cluster grows, and that is soon done.
    let is_controllers_own = |entry: &Ongoing| args.all && entry.topic.starts_with("__");
    if ongoing.extract_if(.., |entry| is_controllers_own(entry)).count() > 0 && !args.dry_run {
        moves::wait(&mut client, is_controllers_own)?;
    }
    if let Some(Ongoing { topic, partition, .. }) = ongoing.first() {
        bail!(
            "{topic}-{partition} is already being reassigned; use `skidway cluster reassign` with --wait or --cancel"
        );
    }

    let moves = plan(&args, &mut client)?;
    let moved = count(moves.len(), "partition");
    let (state, summary) = if moves.is_empty() {
        ("finished", "Every replica is already where it should be.".to_owned())
    } else if args.dry_run {
        ("planned", format!("Dry run: {moved} would move."))
    } else {
        let started = moves::start(&mut client, &moves, args.throttle);
        let outcome = started.and_then(|()| if args.no_wait { Ok(()) } else { moves::finish(&mut client, &moves) });
        if args.throttle.is_some() && (outcome.is_err() || !args.no_wait) {
            outcome.and(moves::lift_throttle(&mut client))?;
        } else {
            outcome?;
        }
        match args.no_wait {
            true => ("started", format!("Started to move {moved}. `skidway cluster reassign --wait` follows them.")),
            false => ("finished", format!("Moved {moved}.")),
        }
    };
    options
        .format
        .print(&json!({"state": state, "moves": moves}), |_| output::sections([moves::table(&moves), summary]))
}

fn plan(args: &Args, client: &mut Client) -> Result<Vec<Move>> {
    let members = client.retry(Members::read)?;
    let mut moves = moves::standing(&client.retry(Client::all_topics)?);
    moves.retain(|entry| args.selects(&entry.topic, entry.partition));
    for &id in args.brokers.iter().chain(&args.replicas) {
        if !members.broker(id)?.running && moves.iter().any(|entry| !entry.from.contains(&id)) {
            bail!("broker {id} is not running, so it cannot be given replicas");
        }
    }
    if !args.replicas.is_empty() {
        return Ok(moves::aim(moves, std::iter::repeat(args.replicas.clone())));
    }
    let eligible = members.brokers.iter().filter(|broker| match args.brokers.is_empty() {
        true => broker.running,
        false => args.brokers.contains(&broker.id),
    });
    let racks: Racks = eligible.map(|broker| (broker.id, broker.rack.as_deref())).collect();
    let replication_factor = args.replication_factor.map(usize::from);
    let needed = |entry: &Move| replication_factor.unwrap_or(entry.from.len());
    if let Some(entry) = moves.iter().find(|entry| needed(entry) > racks.len()) {
        let (topic, needed, brokers) = (&entry.topic, needed(entry), commas(racks.keys()));
        bail!("{topic} needs {needed} replicas, and the only brokers to use are {brokers}; -r sets fewer replicas");
    }
    let current: Vec<_> = moves.iter().map(|entry| entry.from.clone()).collect();
    Ok(moves::aim(moves, Placement::fit(&current, &racks, replication_factor).balance().into_partitions()))
}

fn follow(args: &Args, client: &mut Client, ongoing: &[Ongoing], options: &ClientOptions) -> Result<()> {
    if args.throttle.is_some() {
        if ongoing.is_empty() {
            bail!("no reassignment is under way, so there is nothing to throttle");
        }
        moves::set_throttle(client, args.throttle)?;
    }
    if args.wait {
        moves::wait(client, |_| true)?;
        moves::lift_throttle(client)?;
    }
    let read = || {
        // After a wait, another broker may not have heard yet that the moves have ended.
        let mut ongoing = if args.wait { Vec::new() } else { client.retry(moves::ongoing)? };
        moves::measure(client, &mut ongoing);
        Ok(ongoing)
    };
    args.watch.show(options.format, read, |ongoing| {
        if ongoing.is_empty() {
            return "No reassignment is under way.".to_owned();
        }
        let row = |entry: &Ongoing| {
            [
                entry.topic.clone(),
                entry.partition.to_string(),
                commas(&entry.replicas),
                commas(&entry.adding),
                commas(&entry.removing),
                format!("{} of {}", units::format_size(entry.copied_bytes), units::format_size(entry.total_bytes)),
            ]
        };
        output::table(["TOPIC", "PARTITION", "REPLICAS", "ADDING", "REMOVING", "COPIED"], ongoing.iter().map(row))
    })
}
