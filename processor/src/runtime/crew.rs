//! One node's part in one attempt: what its tasks, its worker and its links share, and how messages find them.
//!
//! Nothing here waits for anything, so any thread may hand in a message.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use skidway_plan::OperatorId;
use skidway_protocol::batch::ValidBatch;
use skidway_protocol::{NodeId, PartitionId};

use super::Site;
use super::channel::{Channel, ChannelId};
use super::inquiry::{Board, Reply};
use super::layout::TaskId;
use super::link::Link;
use super::message::{Command, Deployment, Message, Report};
use super::site::Presence;
use crate::rows::Watermark;
use crate::shared::Shared;
use crate::{Batches, Host};

pub(super) struct Crew {
    pub site: Arc<Site>,
    pub deployment: Deployment,
    /// One to each other node of the attempt.
    pub links: BTreeMap<NodeId, Link>,
    /// One for each task of the layout. It wakes the task when something that it may wait for has changed.
    bells: Vec<AtomicWaker>,
    channels: Mutex<BTreeMap<ChannelId, Arc<Channel>>>,
    commands: Shared<VecDeque<Command>>,
    reports: Shared<VecDeque<(NodeId, Report)>>,
    /// What the tasks made in the epoch that is closing.
    closed: Mutex<Batches>,
    /// Each source task's least watermark, by alignment group. It changes only when records are read, never which.
    aligned: Mutex<BTreeMap<String, BTreeMap<TaskId, Watermark>>>,
    /// How far each source's tasks have got in their backlogs.
    paced: Mutex<BTreeMap<OperatorId, BTreeMap<TaskId, Watermark>>>,
    barriers: AtomicU64,
    pub board: Board,
    is_stopped: Shared<bool>,
}

impl Crew {
    pub fn new(site: Arc<Site>, deployment: Deployment) -> Self {
        let nodes = deployment.layout.nodes().into_iter().chain([deployment.coordinator]);
        Self {
            links: nodes.filter(|node| *node != site.node).map(|node| (node, Link::default())).collect(),
            bells: deployment.layout.tasks.iter().map(|_| AtomicWaker::new()).collect(),
            site,
            deployment,
            channels: Mutex::default(),
            commands: Shared::default(),
            reports: Shared::default(),
            closed: Mutex::default(),
            aligned: Mutex::default(),
            paced: Mutex::default(),
            barriers: AtomicU64::new(0),
            board: Board::default(),
            is_stopped: Shared::new(false),
        }
    }

    pub fn host(&self) -> &dyn Host {
        &*self.site.host
    }

    pub fn presence(&self) -> Presence {
        self.site.presence(self.deployment.attempt)
    }

    pub fn others(&self) -> impl Iterator<Item = NodeId> {
        self.links.keys().copied()
    }

    pub fn own_tasks(&self) -> impl Iterator<Item = TaskId> {
        self.deployment.layout.places().filter(|(_, place)| place.node == self.site.node).map(|(id, _)| id)
    }

    /// The task's node, unless it is this one.
    pub fn other_node(&self, task: TaskId) -> Option<NodeId> {
        Some(self.deployment.layout.tasks[task.0].node).filter(|node| *node != self.site.node)
    }

    pub fn bell(&self, task: TaskId) -> &AtomicWaker {
        &self.bells[task.0]
    }

    /// This node's end of a channel, made the first time that it is asked for.
    pub fn channel(&self, id: ChannelId) -> Arc<Channel> {
        let receivers = self.deployment.layout.slots.len();
        self.channels.lock().entry(id).or_insert_with(|| Arc::new(Channel::new(id, receivers))).clone()
    }

    /// Messages to one node arrive in order, or the attempt ends.
    pub fn post(&self, node: NodeId, message: Message) {
        match self.links.get(&node) {
            Some(link) => link.push(message),
            None => self.receive(node, message).expect("a node's own messages fit its crew"),
        }
    }

    pub fn report(&self, report: Report) {
        self.post(self.deployment.coordinator, Message::Report(report));
    }

    pub fn command(&self, node: NodeId, command: Command) {
        self.post(node, Message::Command(command));
    }

    pub fn command_all(&self, command: &Command) {
        self.others().chain([self.site.node]).for_each(|node| self.command(node, command.clone()));
    }

    pub fn align(&self, group: &str, task: TaskId, least: Watermark) {
        let aligned = || Message::Aligned { group: group.into(), task, least };
        self.others().chain([self.site.node]).for_each(|node| self.post(node, aligned()));
    }

    pub fn pace(&self, source: OperatorId, task: TaskId, position: Watermark) {
        let paced = || Message::Paced { source, task, position };
        self.others().chain([self.site.node]).for_each(|node| self.post(node, paced()));
    }

    /// Takes what another node's link has sent.
    pub fn deliver(&self, from: NodeId, number: u64, messages: Vec<Message>) -> Result<(), String> {
        let link = self.links.get(&from).ok_or("the sender has no part in the job")?;
        link.accept(number, || messages.into_iter().try_for_each(|message| self.receive(from, message)))
    }

    fn receive(&self, from: NodeId, message: Message) -> Result<(), String> {
        let channel = |id| self.channels.lock().get(&id).cloned().ok_or("it has no such channel");
        match message {
            Message::Packet(id, packet) => channel(id)?.handle_packet(packet, self),
            Message::Credit(id, bytes) => channel(id)?.handle_credit(bytes, self),
            Message::Report(report) => self.reports.change(|reports| reports.push_back((from, report))),
            Message::Command(command) => {
                if let Command::Barrier = command {
                    self.barriers.fetch_add(1, Ordering::SeqCst);
                    self.ring_all();
                }
                self.commands.change(|commands| commands.push_back(command));
            }
            Message::Inquiry(number) => {
                // The receiver's end of a channel between nodes is never full.
                let channels = self.channels.lock().clone();
                let full = channels.iter().filter(|(_, channel)| channel.is_full()).map(|(id, _)| (id.from, id.to));
                self.post(self.deployment.coordinator, Message::Reply(number, Reply::Full(full.collect())));
                self.board.handle_inquiry(number);
                self.ring_all();
            }
            Message::Reply(number, reply) => self.board.handle_reply(number, reply),
            Message::Aligned { group, task, least } => {
                let mut aligned = self.aligned.lock();
                let group = aligned.entry(group).or_default();
                group.insert(task, least);
                group.keys().filter_map(|task| self.bells.get(task.0)).for_each(AtomicWaker::wake);
            }
            Message::Paced { source, task, position } => {
                self.paced.lock().entry(source).or_default().insert(task, position);
            }
        }
        Ok(())
    }

    pub async fn next_command(&self) -> Command {
        self.commands.wait(VecDeque::pop_front).await
    }

    pub async fn next_report(&self) -> (NodeId, Report) {
        self.reports.wait(VecDeque::pop_front).await
    }

    /// Returns once every message so far has arrived.
    pub async fn flushed(&self) {
        for link in self.links.values() {
            link.flushed().await;
        }
    }

    pub fn hand_in(&self, records: impl IntoIterator<Item = (PartitionId, ValidBatch)>) {
        let mut closed = self.closed.lock();
        records.into_iter().for_each(|(partition, batch)| closed.entry(partition).or_default().push(batch));
    }

    pub fn take_closed(&self) -> Batches {
        std::mem::take(&mut self.closed.lock())
    }

    pub fn least_aligned(&self, group: &str) -> Watermark {
        self.aligned.lock().get(group).and_then(|tasks| tasks.values().min().copied()).unwrap_or(Watermark::END)
    }

    pub fn slowest(&self, source: OperatorId) -> Watermark {
        self.paced.lock().get(&source).and_then(|tasks| tasks.values().min().copied()).unwrap_or(Watermark::END)
    }

    /// How many the coordinator has asked for.
    pub fn barriers(&self) -> u64 {
        self.barriers.load(Ordering::SeqCst)
    }

    pub fn stop(&self) {
        self.is_stopped.change(|is_stopped| *is_stopped = true);
        self.ring_all();
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.read(|is_stopped| *is_stopped)
    }

    pub async fn stopped(&self) {
        self.is_stopped.until(|is_stopped| *is_stopped).await;
    }

    fn ring_all(&self) {
        self.bells.iter().for_each(AtomicWaker::wake);
    }
}
