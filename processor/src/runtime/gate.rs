//! The receiving end of a task's edges: many channels made into one stream.
//!
//! The stream's watermark is the least of the channels'. A channel that has delivered a barrier is
//! not read again until all have, so nothing of the next epoch gets ahead of the barrier.
//!
//! An idle channel holds nothing back until it has caught up. Which channels count changes only at a
//! barrier, so that however their packets interleave, all tasks of an operator reach it with one watermark.

use super::message::Packet;
use crate::Failure;
use crate::rows::{Rows, Watermark};

pub(super) struct Gate {
    channels: Vec<Channel>,
    /// The channel to try first, so that none starves.
    turn: usize,
    pub emitted: Watermark,
    /// A barrier that follows the watermark which it released.
    delayed: Option<Packet<Rows>>,
}

impl Default for Gate {
    fn default() -> Self {
        Self { channels: Vec::new(), turn: 0, emitted: Watermark::START, delayed: None }
    }
}

struct Channel {
    /// The position of its edge among the operator's inputs.
    input: usize,
    /// The last before [`Watermark::END`].
    watermark: Watermark,
    ended: bool,
    /// As of its last barrier.
    idle: bool,
    counts: bool,
    at_barrier: bool,
}

impl Gate {
    pub fn add(&mut self, input: usize) {
        self.channels.push(Channel {
            input,
            watermark: Watermark::START,
            ended: false,
            idle: false,
            counts: true,
            at_barrier: false,
        });
    }

    /// The stream's next packet if there is one, and from which input it came. `take` reads the channel that was
    /// added at a position.
    pub fn next(
        &mut self,
        mut take: impl FnMut(usize) -> Result<Option<Packet<Rows>>, Failure>,
    ) -> Result<Option<(usize, Packet<Rows>)>, Failure> {
        if let Some(barrier) = self.delayed.take() {
            return Ok(Some((0, barrier)));
        }
        let mut silent = 0;
        while silent < self.channels.len() {
            let index = self.turn;
            self.turn = (index + 1) % self.channels.len();
            let taken = if self.channels[index].at_barrier { None } else { take(index)? };
            silent = if taken.is_some() { 0 } else { silent + 1 };
            if let Some(packet) = taken.and_then(|packet| self.handle(index, packet)) {
                return Ok(Some((self.channels[index].input, packet)));
            }
        }
        Ok(None)
    }

    fn handle(&mut self, index: usize, packet: Packet<Rows>) -> Option<Packet<Rows>> {
        match packet {
            Packet::Rows(_) => Some(packet),
            Packet::Watermark(Watermark::END) => {
                self.channels[index].ended = true;
                self.advance()
            }
            Packet::Watermark(watermark) => {
                self.channels[index].watermark = watermark;
                self.advance()
            }
            Packet::Barrier { idle } => {
                (self.channels[index].at_barrier, self.channels[index].idle) = (true, idle);
                self.channels.iter().all(|channel| channel.at_barrier).then(|| self.pass_barrier())?
            }
        }
    }

    fn pass_barrier(&mut self) -> Option<Packet<Rows>> {
        let (emitted, is_active) = (self.emitted, |channel: &Channel| !channel.idle && !channel.ended);
        let any_abreast = self.channels.iter().any(|channel| is_active(channel) && channel.watermark >= emitted);
        for channel in &mut self.channels {
            channel.counts = is_active(channel) && (channel.watermark >= emitted || !any_abreast);
            channel.at_barrier = false;
        }
        let idle = !self.channels.iter().any(is_active);
        let greatest = self.channels.iter().map(|channel| channel.watermark).max();
        let released = if idle { self.emit(greatest) } else { self.advance() };
        self.delayed = Some(Packet::Barrier { idle });
        released.or_else(|| self.delayed.take())
    }

    fn advance(&mut self) -> Option<Packet<Rows>> {
        let counting = || self.channels.iter().filter(|channel| channel.counts);
        let least = counting().filter(|channel| !channel.ended).map(|channel| channel.watermark).min();
        let end = self.channels.iter().all(|channel| channel.ended).then_some(Watermark::END);
        self.emit(end.or(least).or_else(|| counting().map(|channel| channel.watermark).max()))
    }

    fn emit(&mut self, watermark: Option<Watermark>) -> Option<Packet<Rows>> {
        self.emitted = watermark.filter(|watermark| *watermark > self.emitted)?;
        Some(Packet::Watermark(self.emitted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_barrier_holds_its_channel_until_all_have_one() {
        let mut gate = Gate::default();
        let scripts = [vec![Some(5), None, Some(30)], vec![Some(20), None]];
        let mut scripts = scripts.map(|script| {
            gate.add(0);
            let packet =
                |step: Option<i64>| step.map_or(Packet::Barrier { idle: false }, |at| Packet::Watermark(Watermark(at)));
            script.into_iter().map(packet)
        });
        let mut next = || gate.next(|channel| Ok(scripts[channel].next())).unwrap();
        assert!(matches!(next(), Some((_, Packet::Watermark(Watermark(5))))));
        assert!(matches!(next(), Some((_, Packet::Barrier { idle: false }))));
        assert!(matches!(next(), Some((_, Packet::Watermark(Watermark(20))))));
        assert!(next().is_none());
    }

    #[test]
    fn an_idle_channel_counts_again_once_it_has_caught_up() {
        let mut gate = Gate::default();
        (0..2).for_each(|_| gate.add(0));
        let (mark, barrier) = (|time| Packet::Watermark(Watermark(time)), |idle| Packet::Barrier { idle });
        for (step, (channel, packet, emitted)) in [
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
            gate.handle(channel, packet);
            assert_eq!(gate.emitted, Watermark(emitted), "step {step}");
        }
    }
}
