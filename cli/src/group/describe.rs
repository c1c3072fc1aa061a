//! `skidway group list` and `describe`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::Serialize;
use skidway_protocol::messages::ListGroupsRequest;

use super::members::{Group, Member};
use super::offsets;
use crate::client::{Client, LATEST, check};
use crate::options::ClientOptions;
use crate::output::{self, or_dash};
use crate::watch::Watch;

#[derive(Serialize)]
struct Listed {
    name: String,
    state: String,
    #[serde(rename = "type")]
    kind: String,
    protocol_type: String,
    coordinator: i32,
}

fn listed(client: &mut Client) -> Result<Vec<Listed>> {
    client.retry(|client| {
        let mut groups = BTreeMap::new();
        for coordinator in client.broker_ids()? {
            let response = client.call_broker(coordinator, &ListGroupsRequest::default())?;
            check(response.error_code).with_context(|| format!("broker {coordinator}"))?;
            for group in response.groups {
                let (state, kind) = (group.group_state.to_string(), group.group_type.to_ascii_lowercase());
                let (name, protocol_type) = (group.group_id.to_string(), group.protocol_type.to_string());
                groups.insert(group.group_id, Listed { name, state, kind, protocol_type, coordinator });
            }
        }
        Ok(groups.into_values().collect::<Vec<_>>())
    })
}

pub fn no_such_group(client: &mut Client, name: &str) -> String {
    let known = client.briefly(listed).unwrap_or_default().into_iter().map(|group| group.name);
    output::missing("group", name, known, "skidway group list")
}

/// No `states` means all.
pub fn list(states: &[String], watch: Watch, options: &ClientOptions) -> Result<()> {
    let read = || {
        let mut groups = listed(&mut options.connect()?)?;
        groups.retain(|group| states.is_empty() || states.iter().any(|state| state.eq_ignore_ascii_case(&group.state)));
        Ok(groups)
    };
    let row =
        |group: &Listed| [group.name.clone(), group.state.clone(), group.kind.clone(), group.coordinator.to_string()];
    watch.show(options.format, read, |groups| {
        output::table(["NAME", "STATE", "TYPE", "COORDINATOR"], groups.iter().map(row))
    })
}

#[derive(Serialize)]
struct Description<'a> {
    name: &'a str,
    #[serde(flatten)]
    group: Group,
    /// Over the partitions that have a committed offset.
    lag: i64,
    partitions: Vec<Progress>,
}

#[derive(Serialize)]
struct Progress {
    topic: String,
    partition: i32,
    committed_offset: Option<i64>,
    end_offset: Option<i64>,
    lag: Option<i64>,
    member: Option<String>,
}

pub fn run(name: &str, watch: Watch, options: &ClientOptions) -> Result<()> {
    let read = || {
        let mut client = options.connect()?;
        let group = Group::read(&mut client, name)?.with_context(|| no_such_group(&mut client, name))?;
        let partitions = progress(&mut client, name, &group)?;
        let lag = partitions.iter().filter_map(|partition| partition.lag).sum();
        Ok(Description { name, group, lag, partitions })
    };
    watch.show(options.format, read, text)
}

/// Every partition that has a committed offset or an owner.
fn progress(client: &mut Client, name: &str, group: &Group) -> Result<Vec<Progress>> {
    let committed = offsets::committed(client, name)?;
    let mut owners = BTreeMap::new();
    for member in &group.members {
        for (topic, partitions) in &member.assignment {
            owners.extend(partitions.iter().map(|&index| ((topic, index), &member.id)));
        }
    }
    let with_offsets = committed.iter().flat_map(|(topic, offsets)| offsets.keys().map(move |&index| (topic, index)));
    let (mut ends, mut rows) = (BTreeMap::new(), Vec::new());
    for (topic, partition) in with_offsets.chain(owners.keys().copied()).collect::<BTreeSet<_>>() {
        if !ends.contains_key(topic) {
            let found = client.retry(|client| client.find_topic(topic, false))?;
            ends.insert(topic, found.map(|found| client.available_offsets(&found, LATEST)).unwrap_or_default());
        }
        let committed_offset = committed.get(topic).and_then(|offsets| offsets.get(&partition)).copied();
        let end_offset = ends[topic].get(&partition).copied();
        let lag = end_offset.zip(committed_offset).map(|(end, committed)| (end - committed).max(0));
        let member = owners.get(&(topic, partition)).map(|id| id.to_string());
        rows.push(Progress { topic: topic.clone(), partition, committed_offset, end_offset, lag, member });
    }
    Ok(rows)
}

fn text(Description { name, group, lag, partitions }: &Description) -> String {
    let summary = [
        ("Group", name.to_string()),
        ("State", group.state.clone()),
        ("Type", group.kind.to_owned()),
        ("Assignor", or_dash(group.assignor.as_ref())),
        ("Coordinator", group.coordinator.to_string()),
        ("Lag", lag.to_string()),
    ];
    let member_row = |member: &Member| {
        let owned = member.assignment.values().map(Vec::len).sum::<usize>().to_string();
        [member.id.clone(), or_dash(member.instance_id.as_ref()), member.client_id.clone(), member.host.clone(), owned]
    };
    let partition_row = |row: &Progress| {
        let [committed, end, lag] = [row.committed_offset, row.end_offset, row.lag].map(or_dash);
        [row.topic.clone(), row.partition.to_string(), committed, end, lag, or_dash(row.member.as_ref())]
    };
    output::sections([
        output::fields(summary),
        output::table(["MEMBER", "INSTANCE", "CLIENT", "HOST", "PARTITIONS"], group.members.iter().map(member_row)),
        output::table(
            ["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER"],
            partitions.iter().map(partition_row),
        ),
    ])
}
