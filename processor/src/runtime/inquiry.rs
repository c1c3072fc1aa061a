//! Asking every task of an attempt, on whichever node, what it is waiting for.
//!
//! Nothing is gathered until someone asks. Neither the question nor the answers pass through the coordinator's loop,
//! so a job that is stuck in a commit answers too. A node says which of its channels are full as soon as it is asked,
//! and each task adds the rest after its current step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Weak;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use skidway_plan::{JobPlan, JoinMode, NodeIndex, Operator as Spec, RankMode, Window};

use super::Control;
use super::crew::Crew;
use super::layout::TaskId;
use super::message::Message;
use crate::facts::{Facts, Observed, TaskFacts, Timer, Wait};
use crate::shared::Shared;

/// The number of the inquiry comes with each.
#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// The senders and receivers of the full channels that start on one node.
    Full(Vec<(TaskId, TaskId)>),
    Task(TaskId, Box<Observed>),
}

#[derive(Default)]
pub(super) struct Board {
    /// The latest inquiry that this node has heard of.
    asked: AtomicU64,
    /// Only on the coordinator's node.
    replies: Shared<Replies>,
}

#[derive(Default)]
struct Replies {
    inquiries: u64,
    full: BTreeMap<(TaskId, TaskId), u64>,
    tasks: BTreeMap<TaskId, (u64, Observed)>,
}

impl Board {
    pub fn asked(&self) -> u64 {
        self.asked.load(Ordering::SeqCst)
    }

    pub fn handle_inquiry(&self, number: u64) {
        self.asked.fetch_max(number, Ordering::SeqCst);
    }

    pub fn handle_reply(&self, number: u64, reply: Reply) {
        self.replies.change(|replies| match reply {
            Reply::Full(channels) => replies.full.extend(channels.into_iter().map(|channel| (channel, number))),
            Reply::Task(task, observed) => drop(replies.tasks.insert(task, (number, *observed))),
        });
    }
}

impl Control {
    /// Gives what has come back when all tasks have replied, or else when `deadline` ends. Unless the job is running,
    /// there are no tasks.
    pub async fn inquire(&self, deadline: impl Future<Output = ()>) -> Facts {
        let (crew, places) = (self.crew.lock().upgrade(), self.status().tasks);
        let Some(crew) = crew.filter(|crew| crew.deployment.layout.tasks.len() == places.len()) else {
            return Facts { commits: *self.commits.lock(), tasks: Vec::new() };
        };
        let number = crew.board.replies.change(|replies| {
            replies.inquiries += 1;
            replies.inquiries
        });
        crew.others().chain([crew.site.node]).for_each(|node| crew.post(node, Message::Inquiry(number)));
        let replied = |replies: &Replies| replies.tasks.values().filter(|(to, _)| *to >= number).count();
        crate::host::race(crew.board.replies.until(|replies| replied(replies) == places.len()), deadline).await;

        let tasks = crew.board.replies.read(|replies| {
            let facts = |(task, place)| {
                let full = replies.full.range((TaskId(task), TaskId(0))..(TaskId(task + 1), TaskId(0)));
                let observed = replies.tasks.get(&TaskId(task)).filter(|(to, _)| *to >= number);
                TaskFacts {
                    place,
                    held_back_by: full.filter(|(_, to)| **to >= number).map(|((_, receiver), _)| receiver.0).collect(),
                    observed: observed.map(|(_, observed)| observed.clone()),
                }
            };
            places.into_iter().enumerate().map(facts).collect()
        });
        Facts { commits: *self.commits.lock(), tasks }
    }

    pub(super) fn set_crew(&self, crew: Weak<Crew>) {
        *self.crew.lock() = crew;
        self.commits.lock().under_way_since_ms = None;
    }
}

/// `None` for a timer that frees state and emits nothing.
pub(super) fn describe(timer: Timer, plan: &JobPlan) -> Option<Wait> {
    let index = plan.nodes().iter().position(|node| node.id == timer.operator)?;
    let window = |window| match window {
        Window::Tumble { .. } => "TUMBLE window",
        Window::Hop { .. } => "HOP window",
        Window::Cumulate { .. } => "CUMULATE window",
        Window::Session { .. } => "check for a SESSION's end",
    };
    let what = match &plan.nodes()[index].operator {
        Spec::WindowAggregate(spec) => window(spec.window),
        Spec::WindowAssign(spec) => window(spec.window),
        Spec::ClosingAggregate { .. } => "window",
        Spec::Rank(spec) if matches!(spec.mode, RankMode::Window { .. }) => "window of a Top-N",
        Spec::Rank(_) => "first row of a key",
        Spec::Over(_) => "step of an OVER window",
        Spec::Join(spec) => match spec.mode {
            JoinMode::Window { .. } => "window of a join",
            JoinMode::Temporal { .. } => "step of a temporal join",
            _ if spec.kind == skidway_plan::JoinKind::Inner => return None,
            _ => "check for an interval join's unmatched rows",
        },
        _ => "timer",
    };
    let (mut pending, mut seen, mut tables) = (vec![NodeIndex(index)], BTreeSet::new(), BTreeSet::new());
    while let Some(index) = pending.pop() {
        if let Spec::Source(spec) = &plan.node(index).operator {
            tables.insert(spec.table.clone());
        }
        pending.extend(plan.node(index).inputs.iter().map(|edge| edge.from).filter(|from| seen.insert(*from)));
    }
    Some(Wait { timer, what: what.into(), tables: tables.into_iter().collect() })
}
