//! The receiving end of a task's edges: many channels made into one stream.
//!
//! The stream's watermark is the least of the channels'. A channel that has delivered a barrier is
//! not read again until all have, so nothing of the next epoch gets ahead of the barrier.
//!
//! An idle channel holds nothing back until it has caught up. Which channels count changes only at a
//! barrier, so that however their messages interleave, all tasks of an operator reach it with one watermark.

use std::time::Instant;

use crossbeam_channel::{Receiver, Select};

use super::exchange::Message;
use super::torn_down;
use crate::Failure;
use crate::rows::Watermark;

pub(super) struct Gate {
    channels: Vec<Channel>,
    emitted: Watermark,
    /// A barrier that follows the watermark which it released.
    delayed: Option<Message>,
}

impl Default for Gate {
    fn default() -> Self {
        Self { channels: Vec::new(), emitted: Watermark::START, delayed: None }
    }
}

struct Channel {
    /// The position of its edge among the operator's inputs.
    input: usize,
    receiver: Receiver<Message>,
    /// The last before [`Watermark::END`].
    watermark: Watermark,
    ended: bool,
    /// As of its last barrier.
    idle: bool,
    counts: bool,
    at_barrier: bool,
}

impl Gate {
    pub fn add(&mut self, input: usize, receiver: Receiver<Message>) {
        self.channels.push(Channel {
            input,
            receiver,
            watermark: Watermark::START,
            ended: false,
            idle: false,
            counts: true,
            at_barrier: false,
        });
    }

    /// Waits for the stream's next message, and says from which input it came. `None` at the deadline.
    pub fn next(&mut self, deadline: Option<Instant>) -> Result<Option<(usize, Message)>, Failure> {
        if let Some(barrier) = self.delayed.take() {
            return Ok(Some((0, barrier)));
        }
        while let Some((index, message)) = self.receive(deadline)? {
            if let Some(message) = self.handle(index, message) {
                return Ok(Some((self.channels[index].input, message)));
            }
        }
        Ok(None)
    }

    fn receive(&self, deadline: Option<Instant>) -> Result<Option<(usize, Message)>, Failure> {
        let open = || self.channels.iter().enumerate().filter(|(_, channel)| !channel.at_barrier);
        let mut select = Select::new();
        for (_, channel) in open() {
            select.recv(&channel.receiver);
        }
        let ready = match deadline {
            Some(deadline) => select.select_deadline(deadline).ok(),
            None => Some(select.select()),
        };
        let Some(ready) = ready else { return Ok(None) };
        let (index, channel) = open().nth(ready.index()).expect("only open channels were offered");
        Ok(Some((index, ready.recv(&channel.receiver).map_err(torn_down)?)))
    }

    fn handle(&mut self, index: usize, message: Message) -> Option<Message> {
        match message {
            Message::Rows(_) => Some(message),
            Message::Watermark(Watermark::END) => {
                self.channels[index].ended = true;
                self.advance()
            }
            Message::Watermark(watermark) => {
                self.channels[index].watermark = watermark;
                self.advance()
            }
            Message::Barrier { idle } => {
                (self.channels[index].at_barrier, self.channels[index].idle) = (true, idle);
                self.channels.iter().all(|channel| channel.at_barrier).then(|| self.pass_barrier())?
            }
        }
    }

    fn pass_barrier(&mut self) -> Option<Message> {
        let (emitted, is_active) = (self.emitted, |channel: &Channel| !channel.idle && !channel.ended);
        let any_abreast = self.channels.iter().any(|channel| is_active(channel) && channel.watermark >= emitted);
        for channel in &mut self.channels {
            channel.counts = is_active(channel) && (channel.watermark >= emitted || !any_abreast);
            channel.at_barrier = false;
        }
        let idle = !self.channels.iter().any(is_active);
        let greatest = self.channels.iter().map(|channel| channel.watermark).max();
        let released = if idle { self.emit(greatest) } else { self.advance() };
        self.delayed = Some(Message::Barrier { idle });
        released.or_else(|| self.delayed.take())
    }

    fn advance(&mut self) -> Option<Message> {
        let counting = || self.channels.iter().filter(|channel| channel.counts);
        let least = counting().filter(|channel| !channel.ended).map(|channel| channel.watermark).min();
        let end = self.channels.iter().all(|channel| channel.ended).then_some(Watermark::END);
        self.emit(end.or(least).or_else(|| counting().map(|channel| channel.watermark).max()))
    }

    fn emit(&mut self, watermark: Option<Watermark>) -> Option<Message> {
        self.emitted = watermark.filter(|watermark| *watermark > self.emitted)?;
        Some(Message::Watermark(self.emitted))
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
                sender
                    .send(step.map_or(Message::Barrier { idle: false }, |time| Message::Watermark(Watermark(time))))
                    .ok()
                    .unwrap();
            }
            gate.add(0, receiver);
            sender
        });
        assert!(matches!(gate.next(None).map(Option::unwrap), Ok((_, Message::Watermark(Watermark(5))))));
        assert!(matches!(gate.next(None).map(Option::unwrap), Ok((_, Message::Barrier { idle: false }))));
        assert!(matches!(gate.next(None).map(Option::unwrap), Ok((_, Message::Watermark(Watermark(20))))));
        drop(senders);
        assert!(gate.next(None).is_err());
    }

    #[test]
    fn an_idle_channel_counts_again_once_it_has_caught_up() {
        let mut gate = Gate::default();
        (0..2).for_each(|_| gate.add(0, crossbeam_channel::never()));
        let (mark, barrier) = (|time| Message::Watermark(Watermark(time)), |idle| Message::Barrier { idle });
        for (step, (channel, message, emitted)) in [
            (0, mark(50), i64::MIN),
            (1, mark(10), 10),
            (1, barrier(true), 10),
            (0, barrier(false), 50),
            (1, mark(20), 50),
            (1, barrier(false), 50),
            (0, barrier(false), 50),
            (0, mark(60), 60),
            (1, mark(70), 60),
            (1, barrier(false), 60),
            (0, barrier(false), 60),
            (0, mark(90), 70),
            (0, barrier(true), 70),
            (1, barrier(true), 90),
            (0, mark(i64::MAX), 90),
            (1, mark(i64::MAX), i64::MAX),
        ]
        .into_iter()
        .enumerate()
        {
            gate.handle(channel, message);
            assert_eq!(gate.emitted, Watermark(emitted), "step {step}");
        }
    }
}
