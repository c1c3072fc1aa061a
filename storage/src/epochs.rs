//! Where each leader epoch starts in a log (KIP-101). Epochs and start offsets both rise strictly.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use skidway_protocol::{LeaderEpoch, Offset};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Epochs {
    starts: Vec<(LeaderEpoch, Offset)>,
}

impl Epochs {
    /// Notes that `epoch` holds `offset`, the log's end. Epochs that never held a record give way.
    pub fn extend(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if epoch.0 < 0 || self.starts.last().is_some_and(|last| last.0 == epoch && last.1 <= offset) {
            return;
        }
        while self.starts.pop_if(|last| last.0 >= epoch || last.1 >= offset).is_some() {}
        self.starts.push((epoch, offset));
    }

    pub fn latest(&self) -> Option<LeaderEpoch> {
        self.starts.last().map(|last| last.0)
    }

    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.starts[..self.starts.partition_point(|entry| entry.1 <= offset)].last().map(|entry| entry.0)
    }

    pub fn end_of(&self, epoch: LeaderEpoch, log_end: Offset) -> Option<(LeaderEpoch, Offset)> {
        if epoch.0 < 0 {
            return None;
        }
        let (earlier, later) = self.starts.split_at(self.starts.partition_point(|entry| entry.0 <= epoch));
        match later.first() {
            Some(next) => Some((earlier.last().map_or(epoch, |entry| entry.0), next.1)),
            None => (self.latest() == Some(epoch)).then_some((epoch, log_end)),
        }
    }

    /// Forgets the epochs that start at or after `end`.
    pub fn cut_from(&mut self, end: Offset) {
        self.starts.truncate(self.starts.partition_point(|entry| entry.1 < end));
    }

    /// Forgets the epochs that end at or before `start`.
    pub fn cut_before(&mut self, start: Offset) {
        if let Some(holder) = self.starts.partition_point(|entry| entry.1 <= start).checked_sub(1) {
            self.starts.drain(..holder);
            self.starts[0].1 = start;
        }
    }

    /// The text of Kafka's `leader-epoch-checkpoint`.
    pub fn to_text(&self) -> String {
        let mut text = format!("0\n{}\n", self.starts.len());
        for (epoch, offset) in &self.starts {
            writeln!(text, "{epoch} {offset}").expect("a string accepts any text");
        }
        text
    }
}
