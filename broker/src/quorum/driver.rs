//! Runs the `raft` crate's state machine: feeds it ticks and messages, and carries out each `Ready` in order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use protobuf::Message as _;
use raft::prelude::{ConfChange, ConfChangeType, Entry, EntryType, Message, MessageType};
use raft::{RawNode, SnapshotStatus, StateRole};
use skidway_protocol::NodeId;
use tokio::sync::{mpsc, oneshot};

use super::journal::{Journal, JournalError, Stored};
use super::links::Links;
use super::memory::Memory;
use super::{Input, MemberState, QUEUED_INPUTS, QuorumState, Status, membership};
use crate::Broker;
use crate::metadata::{self, RaftId, Record};

const TICK_MS: u64 = 50;
const HEARTBEAT_TICKS: usize = 2;
const MAX_MESSAGE_BYTES: u64 = 1 << 20;
const MAX_UNCOMMITTED_BYTES: u64 = 64 << 20;
/// A snapshot is taken after this many bytes of entries, however few they are.
const SNAPSHOT_AFTER_BYTES: usize = 16 << 20;

pub(super) struct Driver {
    broker: Arc<Broker>,
    raft_id: RaftId,
    node: RawNode<Memory>,
    /// Away only while a write is under way.
    journal: Option<Journal>,
    links: Links,
    /// Proposals of the present term, by index.
    proposals: BTreeMap<u64, oneshot::Sender<u64>>,
    /// Drawn from the host for each election, in place of the crate's thread-local generator.
    election_ticks: usize,
    /// The nodes that refused a connection since their last message.
    refusing: BTreeSet<NodeId>,
    /// Wall time at which each member last answered, and last held every committed entry.
    contacts: BTreeMap<u64, (i64, Option<i64>)>,
}

fn inconsistent(error: impl ToString) -> JournalError {
    JournalError::Inconsistent(error.to_string())
}

impl Driver {
    pub fn new(broker: Arc<Broker>, journal: Journal, stored: Stored) -> Result<Self, JournalError> {
        let election_tick = broker.fixed_settings.controller_quorum_election_timeout_ms as u64 / TICK_MS;
        let election_tick = (election_tick as usize).max(2 * HEARTBEAT_TICKS);
        let config = raft::Config {
            id: stored.raft_id.0,
            applied: stored.snapshot.index,
            heartbeat_tick: HEARTBEAT_TICKS,
            election_tick,
            min_election_tick: election_tick,
            max_election_tick: election_tick * 3 / 2,
            pre_vote: true,
            check_quorum: true,
            max_size_per_msg: MAX_MESSAGE_BYTES,
            max_uncommitted_size: MAX_UNCOMMITTED_BYTES,
            ..raft::Config::default()
        };
        let raft_id = stored.raft_id;
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let node = RawNode::new(&config, Memory::new(stored)?, &logger).map_err(inconsistent)?;
        let (links, proposals, refusing, contacts) = Default::default();
        Ok(Self {
            broker,
            raft_id,
            node,
            journal: Some(journal),
            links,
            proposals,
            election_ticks: 0,
            refusing,
            contacts,
        })
    }

    pub async fn run(mut self, mut inputs: mpsc::Receiver<Input>) -> Result<(), JournalError> {
        let host = self.broker.host.clone();
        let mut next_tick_ms = host.monotonic_ms() + TICK_MS;
        let mut batch = Vec::new();
        loop {
            loop {
                while self.node.has_ready() {
                    self.handle_ready().await?;
                }
                self.publish().await?;
                self.take_initiative();
                if !self.node.has_ready() {
                    break;
                }
            }
            host.timeout_at(next_tick_ms, inputs.recv_many(&mut batch, QUEUED_INPUTS)).await;
            batch.drain(..).try_for_each(|input| self.handle(input))?;
            // Ticks that were missed are not made up: a node that was paused should listen before it calls an election.
            if host.monotonic_ms() >= next_tick_ms {
                next_tick_ms = host.monotonic_ms() + TICK_MS;
                self.tick();
            }
        }
    }

    fn tick(&mut self) {
        let raft = &mut self.node.raft;
        if raft.election_elapsed == 0 || self.election_ticks == 0 {
            let least = raft.election_timeout();
            self.election_ticks = least + self.broker.host.random() as usize % (least / 2);
        }
        // A leader whose port refuses connections, and that has missed a heartbeat, is dead and not merely slow.
        let is_dead = self.refusing.contains(&RaftId(raft.leader_id).node()) && raft.election_elapsed > HEARTBEAT_TICKS;
        if is_dead && raft.state == StateRole::Follower && raft.leader_id != raft::INVALID_ID {
            raft.election_elapsed = raft.election_elapsed.max(raft.election_timeout());
        }
        raft.set_randomized_election_timeout(self.election_ticks);
        self.node.tick();
    }

    fn handle(&mut self, input: Input) -> Result<(), JournalError> {
        match input {
            Input::Messages(messages) => messages.into_iter().try_for_each(|message| self.step(message))?,
            Input::Delivery { to, arrived, snapshot } => self.report_delivery(to.0, arrived, snapshot),
            Input::Propose { term, data, committed } => {
                if self.office() == Some(term) && self.node.propose(Vec::new(), data).is_ok() {
                    self.proposals.insert(self.node.raft.raft_log.last_index(), committed);
                }
            }
            Input::Describe(reply) if self.office().is_some() => drop(reply.send(self.describe())),
            Input::Describe(_) => {}
            Input::Refused(node) => _ = self.refusing.insert(node),
            Input::Resign => self.resign(),
        }
        if self.node.raft.state != StateRole::Leader {
            self.proposals.clear();
        }
        Ok(())
    }

    fn step(&mut self, message: Message) -> Result<(), JournalError> {
        let (from, raft) = (message.from, &self.node.raft);
        // A heartbeat commits no more than this node has acknowledged, and the crate panics if that is missing.
        if message.msg_type == MessageType::MsgHeartbeat
            && message.term >= raft.term
            && message.commit > raft.raft_log.last_index()
        {
            return Err(JournalError::Shortened(super::journal::path_in(&self.broker.data_dir)));
        }
        self.refusing.remove(&RaftId(from).node());
        // It fails only for the answer of a node that is no longer a member.
        let _ = self.node.step(message);
        if let Some(progress) = self.node.raft.prs().get(from) {
            let now_ms = self.broker.host.wall_ms();
            let (heard, caught_up) = self.contacts.entry(from).or_default();
            *heard = now_ms;
            *caught_up = (progress.matched >= self.node.raft.raft_log.committed).then_some(now_ms).or(*caught_up);
        }
        Ok(())
    }

    fn report_delivery(&mut self, to: u64, arrived: bool, snapshot: bool) {
        if snapshot {
            self.node.report_snapshot(to, if arrived { SnapshotStatus::Finish } else { SnapshotStatus::Failure });
        }
        if !arrived {
            self.node.report_unreachable(to);
        }
    }

    fn office(&self) -> Option<u64> {
        let raft = &self.node.raft;
        (raft.state == StateRole::Leader && raft.apply_to_current_term()).then_some(raft.term)
    }

    /// A sole voter elects itself without waiting, and a leader keeps the membership up to date.
    fn take_initiative(&mut self) {
        let (raft, memory) = (&self.node.raft, self.node.store());
        if raft.state == StateRole::Follower && memory.conf_state.voters == [self.raft_id.0] {
            let _ = self.node.campaign();
        } else if self.office().is_some() && !raft.has_pending_conf() && raft.lead_transferee.is_none() {
            let caught_up = |id| raft.prs().get(id).is_some_and(|progress| progress.matched >= raft.raft_log.committed);
            match membership::next_step(&memory.image, &memory.conf_state, caught_up) {
                Some((ConfChangeType::RemoveNode, id)) if id == self.raft_id.0 => self.resign(),
                Some((change_type, node_id)) => {
                    tracing::info!(node = %RaftId(node_id).node(), change = ?change_type, "changing the quorum");
                    let change = ConfChange { change_type, node_id, ..ConfChange::default() };
                    let _ = self.node.propose_conf_change(Vec::new(), change);
                }
                None => {}
            }
        }
    }

    fn resign(&mut self) {
        let (raft, memory) = (&self.node.raft, self.node.store());
        let others = memory.conf_state.voters.iter().copied().filter(|&id| id != self.raft_id.0);
        let fitness =
            |&id: &u64| (memory.image.is_live(RaftId(id).node()), raft.prs().get(id).map(|progress| progress.matched));
        if let Some(successor) = others.max_by_key(fitness).filter(|_| raft.state == StateRole::Leader) {
            self.node.transfer_leader(successor);
        }
    }

    async fn handle_ready(&mut self) -> Result<(), JournalError> {
        let mut ready = self.node.ready();
        let mut undelivered = self.send(ready.take_messages());
        let memory = self.node.mut_store();
        if let Some(hard_state) = ready.hs() {
            memory.hard_state = hard_state.clone();
        }
        let committed = ready.take_committed_entries();
        if !ready.snapshot().is_empty() {
            memory.install(ready.snapshot())?;
            memory.append(ready.entries());
            self.write_snapshot().await?;
        } else if ready.must_sync() {
            memory.append(ready.entries());
            let batch = memory.batch(ready.entries());
            self.write(move |journal| journal.append(&batch)).await?;
        }
        self.apply(committed).await?;
        undelivered.extend(self.send(ready.take_persisted_messages()));

        let mut light = self.node.advance(ready);
        if let Some(commit) = light.commit_index() {
            self.node.mut_store().hard_state.commit = commit;
        }
        undelivered.extend(self.send(light.take_messages()));
        self.apply(light.take_committed_entries()).await?;
        self.node.advance_apply();
        undelivered.into_iter().for_each(|(to, snapshot)| self.report_delivery(to, false, snapshot));

        let (entries, bytes) = self.node.store().applied();
        let most_entries = self.broker.fixed_settings.metadata_log_max_records_between_snapshots as usize;
        if entries >= most_entries || bytes >= SNAPSHOT_AFTER_BYTES {
            self.write_snapshot().await?;
        }
        Ok(())
    }

    /// Gives the addressee of each message that found no room, and whether it was a snapshot.
    fn send(&mut self, messages: Vec<Message>) -> Vec<(u64, bool)> {
        let dropped = |message: Message| {
            let about = (message.to, message.msg_type == MessageType::MsgSnapshot);
            (!self.links.send(&self.broker, message)).then_some(about)
        };
        messages.into_iter().filter_map(dropped).collect()
    }

    async fn apply(&mut self, entries: Vec<Entry>) -> Result<(), JournalError> {
        for entry in entries {
            let mut records: Vec<Record> = Vec::new();
            if entry.entry_type == EntryType::EntryConfChange {
                // A node must not come back from a restart with an older membership than it has acted on.
                let commit = self.node.store().batch(&[]);
                self.write(move |journal| journal.append(&commit)).await?;
                let change = ConfChange::parse_from_bytes(&entry.data).map_err(inconsistent)?;
                let mut conf_state = self.node.apply_conf_change(&change).map_err(inconsistent)?;
                conf_state.voters.sort_unstable();
                conf_state.learners.sort_unstable();
                self.node.mut_store().conf_state = conf_state;
                if change.change_type == ConfChangeType::RemoveNode {
                    self.links.close(RaftId(change.node_id));
                }
            } else if !entry.data.is_empty() {
                records = metadata::decode(&entry.data)?;
            }
            let image = Arc::make_mut(&mut self.node.mut_store().image);
            image.index = entry.index;
            records.into_iter().for_each(|record| image.replay(record));
        }
        Ok(())
    }

    /// Shows the rest of the broker what has been applied: the image first, since office and replies vouch for it.
    async fn publish(&mut self) -> Result<(), JournalError> {
        let (quorum, image) = (&self.broker.quorum, self.node.store().image.clone());
        match (image.cluster, quorum.cluster()) {
            (Some(logged), Some(stored)) if logged != stored => return Err(JournalError::OtherCluster),
            (Some(cluster), None) => {
                let broker = self.broker.clone();
                self.broker.host.blocking(move || broker.remember_cluster(cluster)).await?;
                quorum.cluster.get_or_init(|| cluster);
            }
            _ => {}
        }
        if image.index != quorum.image().index {
            quorum.image.set(image.clone());
        }
        // A learner calls no election, so the crate would have it believe in a silent leader for ever.
        let raft = &self.node.raft;
        let is_heard = raft.leader_id != raft::INVALID_ID && raft.election_elapsed < 2 * raft.election_timeout();
        let leader = is_heard.then(|| RaftId(raft.leader_id).node());
        let is_settled = membership::next_step(&image, &self.node.store().conf_state, |_| true).is_none();
        let status = Status { leader, office: self.office(), is_settled };
        if status != quorum.status.get() {
            quorum.status.set(status);
        }
        if status.office.is_none() {
            self.proposals.clear();
        }
        while let Some(proposal) = self.proposals.first_entry().filter(|proposal| *proposal.key() <= image.index) {
            let _ = proposal.remove().send(image.index);
        }
        Ok(())
    }

    async fn write_snapshot(&mut self) -> Result<(), JournalError> {
        let stored = self.node.mut_store().compact(self.raft_id);
        self.write(move |journal| journal.replace(&stored)).await
    }

    async fn write(
        &mut self,
        mut write: impl FnMut(&mut Journal) -> std::io::Result<()> + Send + 'static,
    ) -> Result<(), JournalError> {
        let mut journal = self.journal.take().expect("a failed write ends the driver");
        let broker = self.broker.clone();
        let write = move || broker.store.with_reserve(|| write(&mut journal)).map(|()| journal);
        self.journal = Some(self.broker.host.blocking(write).await?);
        Ok(())
    }

    fn describe(&self) -> QuorumState {
        let (raft, conf) = (&self.node.raft, &self.node.store().conf_state);
        let now_ms = self.broker.host.wall_ms();
        let member = |&id: &u64| {
            let contact =
                if id == self.raft_id.0 { Some((now_ms, Some(now_ms))) } else { self.contacts.get(&id).copied() };
            MemberState {
                node: RaftId(id).node(),
                voter: conf.voters.contains(&id),
                matched: raft.prs().get(id).map_or(0, |progress| progress.matched),
                heard_at_ms: contact.map(|(heard, _)| heard),
                caught_up_at_ms: contact.and_then(|(_, caught_up)| caught_up),
            }
        };
        let mut members: Vec<_> = conf.voters.iter().chain(&conf.learners).map(member).collect();
        members.sort_by_key(|member| member.node);
        QuorumState { leader: self.broker.node, term: raft.term, committed: raft.raft_log.committed, members }
    }
}
