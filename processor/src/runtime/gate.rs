//! The receiving end of a task's edges: many channels made into one stream.
//!
//! The stream's watermark is the least of the channels'. A channel that has delivered a barrier is
//! not read again until all have, so nothing of the next epoch gets ahead of the barrier.

use crossbeam_channel::{Receiver, Select};

use super::exchange::Message;
use super::torn_down;
use crate::Failure;
use crate::rows::Watermark;

#[derive(Default)]
pub(super) struct Gate {
    channels: Vec<Channel>,
}

struct Channel {
    /// The position of its edge among the operator's inputs.
    input: usize,
    receiver: Receiver<Message>,
    watermark: Watermark,
    at_barrier: bool,
}

impl Gate {
    pub fn add(&mut self, input: usize, receiver: Receiver<Message>) {
        self.channels.push(Channel { input, receiver, watermark: Watermark::START, at_barrier: false });
    }

    /// Waits for the stream's next message, and says from which input it came.
    pub fn next(&mut self) -> Result<(usize, Message), Failure> {
        loop {
            let (index, message) = self.receive()?;
            if let Some(message) = self.handle(index, message) {
                return Ok((self.channels[index].input, message));
            }
        }
    }

    fn receive(&self) -> Result<(usize, Message), Failure> {
        let open = || self.channels.iter().enumerate().filter(|(_, channel)| !channel.at_barrier);
        let mut select = Select::new();
        for (_, channel) in open() {
            select.recv(&channel.receiver);
        }
        let ready = select.select();
        let (index, channel) = open().nth(ready.index()).expect("only open channels were offered");
        Ok((index, ready.recv(&channel.receiver).map_err(torn_down)?))
    }

    fn handle(&mut self, index: usize, message: Message) -> Option<Message> {
        match message {
            Message::Rows(_) => Some(message),
            Message::Watermark(watermark) => {
                let before = self.watermark();
                self.channels[index].watermark = watermark;
                Some(self.watermark()).filter(|after| *after > before).map(Message::Watermark)
            }
            Message::Barrier => {
                self.channels[index].at_barrier = true;
                self.channels.iter().all(|channel| channel.at_barrier).then(|| {
                    self.channels.iter_mut().for_each(|channel| channel.at_barrier = false);
                    message
                })
            }
        }
    }

    fn watermark(&self) -> Watermark {
        self.channels.iter().map(|channel| channel.watermark).min().unwrap_or(Watermark::END)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_barrier_holds_its_channel_until_all_have_one() {
        let mut gate = Gate::default();
        let scripts = [vec![Some(5), None, Some(30)], vec![Some(20), None]];
        let senders = scripts.map(|script| {
            let (sender, receiver) = crossbeam_channel::unbounded();
            for step in script {
                sender.send(step.map_or(Message::Barrier, |time| Message::Watermark(Watermark(time)))).ok().unwrap();
            }
            gate.add(0, receiver);
            sender
        });
        assert!(matches!(gate.next(), Ok((_, Message::Watermark(Watermark(5))))));
        assert!(matches!(gate.next(), Ok((_, Message::Barrier))));
        assert!(matches!(gate.next(), Ok((_, Message::Watermark(Watermark(20))))));
        drop(senders);
        assert!(gate.next().is_err());
    }
}
