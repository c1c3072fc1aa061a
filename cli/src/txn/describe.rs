//! Transactions as their coordinators see them: `skidway txn list` and `describe`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use skidway_protocol::messages::{DescribeTransactionsRequest, ListTransactionsRequest, TransactionalId};

use crate::client::{Client, Coordinator, check, sole, text};
use crate::options::ClientOptions;
use crate::output::{self, commas, or_dash};
use crate::watch::Watch;
use crate::{Misuse, units};

#[derive(Serialize)]
pub struct Listed {
    pub transactional_id: String,
    pub state: String,
    pub producer_id: i64,
    pub coordinator: i32,
}

/// Asks every broker. No `states` means all.
pub fn listed(client: &mut Client, states: &[String]) -> Result<Vec<Listed>> {
    let request =
        ListTransactionsRequest::default().with_state_filters(states.iter().map(|state| text(state)).collect());
    client.retry(|client| {
        let mut all = BTreeMap::new();
        for coordinator in client.broker_ids()? {
            let response = client.call_broker(coordinator, &request)?;
            check(response.error_code).with_context(|| format!("broker {coordinator}"))?;
            if let Some(state) = response.unknown_state_filters.first() {
                let known = "Empty, Ongoing, PrepareCommit, PrepareAbort, CompleteCommit and CompleteAbort";
                bail!(Misuse(format!("{state:?} is not a transaction state; they are {known}")));
            }
            for entry in response.transaction_states {
                let (transactional_id, state) =
                    (entry.transactional_id.to_string(), entry.transaction_state.to_string());
                let listed = Listed { transactional_id, state, producer_id: entry.producer_id.0, coordinator };
                all.insert(entry.transactional_id, listed);
            }
        }
        Ok(all.into_values().collect())
    })
}

pub fn list(states: &[String], watch: Watch, options: &ClientOptions) -> Result<()> {
    let row = |entry: &Listed| {
        [
            entry.transactional_id.clone(),
            entry.state.clone(),
            entry.producer_id.to_string(),
            entry.coordinator.to_string(),
        ]
    };
    let heading = ["TRANSACTIONAL-ID", "STATE", "PRODUCER-ID", "COORDINATOR"];
    watch.show(
        options.format,
        || listed(&mut options.connect()?, states),
        |all| output::table(heading, all.iter().map(row)),
    )
}

#[derive(Serialize)]
pub struct Transaction {
    pub transactional_id: String,
    pub state: String,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub coordinator: i32,
    pub timeout_ms: i32,
    pub start_time_ms: Option<i64>,
    /// By topic.
    pub partitions: BTreeMap<String, Vec<i32>>,
}

impl Transaction {
    pub fn read(client: &mut Client, id: &str) -> Result<Self> {
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![TransactionalId(text(id))]);
        let outcome = client.retry(|client| {
            let coordinator = client.coordinator(Coordinator::Transaction, id)?;
            let state = sole(client.call_broker(coordinator, &request)?.transaction_states)?;
            check(state.error_code)?;
            Ok(Self {
                transactional_id: id.to_owned(),
                state: state.transaction_state.to_string(),
                producer_id: state.producer_id.0,
                producer_epoch: state.producer_epoch,
                coordinator,
                timeout_ms: state.transaction_timeout_ms,
                start_time_ms: Some(state.transaction_start_time_ms).filter(|time| *time >= 0),
                partitions: state.topics.into_iter().map(|topic| (topic.topic.to_string(), topic.partitions)).collect(),
            })
        });
        outcome.with_context(|| format!("transactional id {id:?}"))
    }
}

pub fn run(id: &str, watch: Watch, options: &ClientOptions) -> Result<()> {
    watch.show(
        options.format,
        || Transaction::read(&mut options.connect()?, id),
        |transaction| {
            let summary = [
                ("Transactional id", transaction.transactional_id.clone()),
                ("State", transaction.state.clone()),
                ("Producer id", transaction.producer_id.to_string()),
                ("Producer epoch", transaction.producer_epoch.to_string()),
                ("Coordinator", transaction.coordinator.to_string()),
                ("Timeout", format!("{} ms", transaction.timeout_ms)),
                ("Started", or_dash(transaction.start_time_ms.map(units::format_time))),
            ];
            let rows = transaction.partitions.iter().map(|(topic, partitions)| [topic.clone(), commas(partitions)]);
            output::sections([output::fields(summary), output::table(["TOPIC", "PARTITIONS"], rows)])
        },
    )
}
