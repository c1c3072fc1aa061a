//! A transactional producer, of either protocol. Each transaction writes to every partition and commits an offset.

use skidway_protocol::batch::BatchBuilder;
use skidway_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use skidway_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use skidway_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use skidway_protocol::messages::*;
use skidway_protocol::{Codec, ErrorCode, NodeId, ProducerEpoch};

use super::{EVENTS, PARTITIONS, TABLE, Workload};
use crate::client::{Client, checked, text};
use crate::cluster::START_OF_TIME_MS;

const TIMEOUT_MS: i32 = 4000;
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const ATTEMPTS: usize = 4;

struct Session<'a> {
    client: &'a Client,
    /// Names both the transactional id and the group.
    name: &'static str,
    is_v2: bool,
    coordinator: NodeId,
    id: ProducerId,
    epoch: i16,
    sequences: [i32; 3],
}

impl Workload {
    pub async fn transact(self, name: &'static str, is_v2: bool) {
        let world = &self.client.cluster.world;
        let mut session = Session::open(&self.client, name, is_v2).await;
        for number in 0.. {
            let is_last = self.is_ending();
            let written = session.write(number).await;
            let commit = written.is_ok() && (is_last || world.chance(0.75));
            let ended = session.end(commit).await;
            self.notes.lock().transactions.insert((name, number), (!commit || ended.is_ok()).then_some(commit));
            if is_last && commit && ended.is_ok() {
                return;
            }
            self.think().await;
            // Before v2 nothing stops a late request from acting on the producer's next transaction, so the producer
            // takes a new epoch for each (KIP-890). Until then, only verification keeps a late write from hanging.
            if !is_v2 || written.and(ended).is_err() {
                world.sleep(if written.is_err() { world.random(..1500) } else { 0 }).await;
                session = Session::open(&self.client, name, is_v2).await;
            }
        }
    }
}

impl<'a> Session<'a> {
    async fn open(client: &'a Client, name: &'static str, is_v2: bool) -> Self {
        loop {
            let coordinator = client.coordinator(TRANSACTION, name).await;
            let request = InitProducerIdRequest::default()
                .with_transactional_id(Some(text(name).into()))
                .with_transaction_timeout_ms(TIMEOUT_MS);
            match client.call(coordinator, if is_v2 { 5 } else { 4 }, request).await {
                Ok(InitProducerIdResponse { error_code: 0, producer_id: id, producer_epoch: epoch, .. }) => {
                    return Self { client, name, is_v2, coordinator, id, epoch, sequences: [0; 3] };
                }
                _ => client.back_off().await,
            }
        }
    }

    async fn write(&mut self, number: i64) -> Result<(), ErrorCode> {
        let client = self.client;
        if !self.is_v2 {
            self.register().await?;
        }
        for (target, partition) in PARTITIONS.into_iter().enumerate() {
            let (id, value) = (skidway_protocol::ProducerId(self.id.0), format!("{} {number}", self.name));
            let mut batch =
                BatchBuilder::new(Codec::None).transactional(id, ProducerEpoch(self.epoch), self.sequences[target]);
            batch.push(
                START_OF_TIME_MS,
                (partition.0 == TABLE).then_some(self.name.as_bytes()),
                Some(value.as_bytes()),
            );
            let batch = batch.finish();
            for attempt in 1.. {
                let leader = client.leader(partition.0, partition.1).await;
                match client.produce(leader, if self.is_v2 { 12 } else { 11 }, partition, Some(self.name), &batch).await
                {
                    Ok(_) => break,
                    Err(error) if error.is_retriable() && attempt < ATTEMPTS && client.cluster.world.chance(0.6) => {
                        client.back_off().await
                    }
                    Err(error) => return Err(error),
                }
            }
            self.sequences[target] += 1;
        }
        let offsets = vec![TxnOffsetCommitRequestPartition::default().with_committed_offset(number)];
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(text(self.name).into())
            .with_group_id(text(self.name).into())
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_topics(vec![
                TxnOffsetCommitRequestTopic::default().with_name(text(EVENTS).into()).with_partitions(offsets),
            ]);
        let response =
            client.call(client.coordinator(GROUP, self.name).await, if self.is_v2 { 5 } else { 4 }, request).await?;
        checked(response.topics[0].partitions[0].error_code)
    }

    async fn register(&self) -> Result<(), ErrorCode> {
        let topic = |(name, partitions): (&str, &[i32])| {
            AddPartitionsToTxnTopic::default().with_name(text(name).into()).with_partitions(partitions.to_vec())
        };
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(self.name).into())
            .with_v3_and_below_producer_id(self.id)
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics([(EVENTS, &[0, 1][..]), (TABLE, &[0])].map(topic).into());
        let results = self.client.call(self.coordinator, 3, request).await?.results_by_topic_v3_and_below;
        results
            .iter()
            .flat_map(|topic| &topic.results_by_partition)
            .try_for_each(|result| checked(result.partition_error_code))?;
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(text(self.name).into())
            .with_group_id(text(self.name).into());
        checked(
            self.client
                .call(self.coordinator, 3, request.with_producer_id(self.id).with_producer_epoch(self.epoch))
                .await?
                .error_code,
        )
    }

    async fn end(&mut self, commit: bool) -> Result<(), ErrorCode> {
        let request = EndTxnRequest::default().with_transactional_id(text(self.name).into()).with_committed(commit);
        let request = request.with_producer_id(self.id).with_producer_epoch(self.epoch);
        for attempt in 1.. {
            let response = self.client.call(self.coordinator, if self.is_v2 { 5 } else { 4 }, request.clone()).await;
            match response.and_then(|response| checked(response.error_code).map(|()| response)) {
                Ok(response) if self.is_v2 => {
                    (self.id, self.epoch, self.sequences) = (response.producer_id, response.producer_epoch, [0; 3])
                }
                Ok(_) => {}
                Err(error) if error.is_retriable() && attempt < ATTEMPTS => {
                    self.client.back_off().await;
                    self.coordinator = self.client.coordinator(TRANSACTION, self.name).await;
                    continue;
                }
                Err(error) => return Err(error),
            }
            break;
        }
        Ok(())
    }
}

/// The offset that a transactional producer's group last committed, once none is pending.
pub(crate) async fn committed_offset(client: &Client, group: &str) -> i64 {
    loop {
        let topic = OffsetFetchRequestTopic::default().with_name(text(EVENTS).into()).with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default()
            .with_group_id(text(group).into())
            .with_topics(Some(vec![topic]))
            .with_require_stable(true);
        let response = client
            .call(client.coordinator(GROUP, group).await, 7, request)
            .await
            .ok()
            .filter(|response| response.error_code == 0);
        match response.as_ref().map(|response| &response.topics[0].partitions[0]) {
            Some(partition) if partition.error_code == 0 => return partition.committed_offset,
            _ => client.back_off().await,
        }
    }
}
