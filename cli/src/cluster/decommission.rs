//! `skidway cluster decommission`. It keeps no state of its own, so after an interruption it is simply run again.

use anyhow::{Context, Result, bail};
use serde_json::json;
use skidway_protocol::ErrorCode;
use skidway_protocol::messages::{BrokerId, UnregisterBrokerRequest};

use super::members::{Members, Quorum};
use super::moves::{self, Move};
use super::placement::{Placement, Racks};
use crate::caution::Caution;
use crate::client::{Client, check_with};
use crate::options::ClientOptions;
use crate::output::{self, count};
use crate::units;

#[derive(clap::Args)]
#[command(after_help = "The broker may be running or lost for good. A voter also leaves the quorum.

Example:
  skidway cluster decommission 4 --throttle 50MB")]
pub struct Args {
    /// The broker's node id
    id: i32,
    /// The bytes per second that each broker may copy, such as 50MB
    #[arg(long, value_name = "RATE", value_parser = units::size)]
    throttle: Option<u64>,
    #[command(flatten)]
    caution: Caution,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let (id, mut client) = (args.id, options.connect()?);
    let members = client.retry(Members::read)?;
    // A voter that never started is no broker, and can still be removed.
    if !client.retry(Quorum::read)?.has_voter(id) {
        members.broker(id)?;
    }
    let Some(survivor) = members.running().find(|broker| broker.id != id) else {
        bail!("broker {id} is the only one running");
    };
    let (moved, summary) = if args.caution.dry_run {
        let planned = plan(&mut client, id)?;
        let summary =
            format!("Dry run: {} would move, and broker {id} would be removed.", count(planned.len(), "partition"));
        (planned, summary)
    } else {
        args.caution.confirm(options, format_args!("move every replica off broker {id}, and remove it for good"))?;
        client.retry(|client| client.prefer(survivor.id))?;
        let drained = drain(&mut client, id, args.throttle);
        let lifted = args.throttle.map_or(Ok(()), |_| moves::lift_throttle(&mut client));
        let moved = drained.and_then(|moved| lifted.map(|()| moved))?;
        client.retry(|client| client.prefer(survivor.id))?;
        unregister(&mut client, id)
            .with_context(|| format!("broker {id} holds no replica now, but cannot be removed"))?;
        let summary = format!("Moved {} and removed broker {id}. Stop it for good.", count(moved.len(), "partition"));
        (moved, summary)
    };
    let result = json!({"broker": id, "removed": !args.caution.dry_run, "moves": moved});
    options.format.print(&result, |_| output::sections([moves::table(&moved), summary]))
}

/// Repeats, because a topic that is created meanwhile can land on the broker.
fn drain(client: &mut Client, id: i32, throttle: Option<u64>) -> Result<Vec<Move>> {
    let mut moved = Vec::new();
    loop {
        let earlier = client.retry(moves::ongoing)?;
        if let Some(entry) = earlier.iter().find(|entry| entry.adding.contains(&id)) {
            let (topic, partition) = (&entry.topic, entry.partition);
            bail!("{topic}-{partition} is being moved onto broker {id}; see `skidway cluster reassign --cancel`");
        }
        moves::wait(client, |entry| entry.replicas.contains(&id))?;
        let round = plan(client, id)?;
        if round.is_empty() {
            return Ok(moved);
        }
        output::note(format_args!("Moving {} off broker {id}.", count(round.len(), "partition")));
        moves::start(client, &round, throttle)?;
        moves::finish(client, &round)?;
        moved.extend(round);
    }
}

fn plan(client: &mut Client, id: i32) -> Result<Vec<Move>> {
    let (members, topics) = (client.retry(Members::read)?, client.retry(Client::all_topics)?);
    let staying = members.running().filter(|broker| broker.id != id);
    let racks: Racks = staying.map(|broker| (broker.id, broker.rack.as_deref())).collect();
    for topic in &topics {
        for partition in topic.partitions.iter().filter(|partition| partition.replicas.contains(&id)) {
            let (name, index, replicas) = (&topic.name, partition.index, partition.replicas.len());
            if partition.leader.is_none() {
                bail!("{name}-{index} has no leader to copy from; start one of its replicas, or delete the topic");
            }
            if let Some(down) = partition.replicas.iter().find(|broker| **broker != id && !racks.contains_key(broker)) {
                output::note(format_args!("warning: {name}-{index} also leaves broker {down}, which is not running"));
            }
            if replicas > racks.len() {
                let left = racks.len();
                bail!(
                    "{name} has {replicas} replicas, and only {} would be left running. Add a broker first, or use \
                     `skidway cluster reassign {name} -r {left}`",
                    count(left, "broker")
                );
            }
        }
    }
    // Partitions that stay count towards each broker's load, with only their replicas on the brokers in question.
    let all = moves::standing(&topics);
    let counted = |entry: &Move| match entry.from.contains(&id) {
        true => entry.from.clone(),
        false => entry.from.iter().copied().filter(|broker| racks.contains_key(broker)).collect(),
    };
    let targets = Placement::fit(&all.iter().map(counted).collect::<Vec<_>>(), &racks, None).into_partitions();
    Ok(moves::aim(all, targets).into_iter().filter(|entry| entry.from.contains(&id)).collect())
}

fn unregister(client: &mut Client, id: i32) -> Result<()> {
    let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(id));
    client.retry(|client| {
        let response = client.call(&request)?;
        // An attempt whose answer was lost may have removed it.
        if response.error_code == ErrorCode::BrokerIdNotRegistered.code() {
            return Ok(());
        }
        check_with(response.error_code, &response.error_message)
    })?;
    client.settle(|client, broker| {
        client.prefer(broker)?;
        Ok(broker == id || Members::read(client)?.broker(id).is_err())
    });
    Ok(())
}
