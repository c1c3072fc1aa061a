//! `skidway cluster info`.

use anyhow::Result;
use serde::Serialize;

use super::members::{Broker, Disk, Members, Quorum};
use crate::client::Client;
use crate::options::ClientOptions;
use crate::output::{self, commas, or_dash};
use crate::units::format_size;
use crate::watch::Watch;

#[derive(Serialize)]
struct Info {
    cluster_id: String,
    controller: Option<i32>,
    quorum: Option<Quorum>,
    topics: usize,
    partitions: usize,
    brokers: Vec<BrokerRow>,
}

#[derive(Serialize)]
struct BrokerRow {
    #[serde(flatten)]
    broker: Broker,
    leaders: usize,
    replicas: usize,
    bytes: Option<i64>,
    free_bytes: Option<i64>,
}

pub fn run(watch: Watch, options: &ClientOptions) -> Result<()> {
    watch.show(options.format, || read(options), text)
}

fn read(options: &ClientOptions) -> Result<Info> {
    let mut client = options.connect()?;
    let (members, topics) = (client.retry(Members::read)?, client.retry(Client::all_topics)?);
    let quorum = client.briefly(|client| client.retry(Quorum::read));
    let quorum = quorum.map_err(|error| output::note(format_args!("warning: the quorum is unknown: {error:#}"))).ok();
    let partitions = || topics.iter().flat_map(|topic| &topic.partitions);
    let row = |broker: Broker| {
        let disk = broker.running.then(|| client.briefly(|client| Disk::read(client, broker.id)).ok()).flatten();
        BrokerRow {
            leaders: partitions().filter(|partition| partition.leader == Some(broker.id)).count(),
            replicas: partitions().filter(|partition| partition.replicas.contains(&broker.id)).count(),
            bytes: disk.as_ref().map(|disk| disk.replicas.values().sum()),
            free_bytes: disk.and_then(|disk| disk.free_bytes),
            broker,
        }
    };
    Ok(Info {
        cluster_id: members.cluster_id,
        controller: quorum.as_ref().map(|quorum| quorum.leader).filter(|id| *id >= 0),
        quorum,
        topics: topics.len(),
        partitions: partitions().count(),
        brokers: members.brokers.into_iter().map(row).collect(),
    })
}

fn text(info: &Info) -> String {
    let summary = [
        ("Cluster", info.cluster_id.clone()),
        ("Controller", or_dash(info.controller)),
        ("Voters", commas(info.quorum.iter().flat_map(|quorum| &quorum.voters).map(|voter| voter.id))),
        ("Topics", info.topics.to_string()),
        ("Partitions", info.partitions.to_string()),
    ];
    let row = |row: &BrokerRow| {
        [
            row.broker.id.to_string(),
            row.broker.address.clone(),
            or_dash(row.broker.rack.as_ref()),
            if row.broker.running { "running" } else { "down" }.to_owned(),
            row.leaders.to_string(),
            row.replicas.to_string(),
            or_dash(row.bytes.map(format_size)),
            or_dash(row.free_bytes.map(format_size)),
        ]
    };
    let heading = ["BROKER", "ADDRESS", "RACK", "STATE", "LEADERS", "REPLICAS", "SIZE", "FREE"];
    output::sections([output::fields(summary), output::table(heading, info.brokers.iter().map(row))])
}
