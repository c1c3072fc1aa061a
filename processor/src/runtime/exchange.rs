//! The sending end of an edge between tasks.
//!
//! Rows go where the edge's partitioning says. Watermarks and barriers go to every receiver, behind
//! the rows before them.

use super::channel::Sender;
use super::message::Packet;
use crate::Failure;
use crate::column::{ColumnView, Value};
use crate::key::{self, KeyGroups};
use crate::operator::{Operator, Output};
use crate::rows::{Rows, Watermark};

pub(super) enum Route {
    To(usize),
    /// By the key group of these columns.
    Keys(Vec<usize>),
    /// By the key group of a column that holds keys already encoded.
    EncodedKey(usize),
    All,
    /// Each batch to the next receiver, counting from this one.
    InTurn(usize),
}

pub(super) struct Exchange {
    pub route: Route,
    pub key_groups: KeyGroups,
    pub receivers: Vec<Sender>,
}

impl Exchange {
    fn send(&self, receiver: usize, rows: Rows) -> Result<(), Failure> {
        self.receivers[receiver % self.receivers.len()].send(Packet::Rows(rows))
    }

    fn send_to_all(&self, packet: impl Fn() -> Packet<Rows>) -> Result<(), Failure> {
        self.receivers.iter().try_for_each(|receiver| receiver.send(packet()))
    }

    fn send_by_key(&self, rows: &Rows, mut write_key: impl FnMut(usize, &mut Vec<u8>)) -> Result<(), Failure> {
        let (mut shares, mut key) = (vec![Vec::new(); self.receivers.len()], Vec::new());
        for row in 0..rows.len() {
            key.clear();
            write_key(row, &mut key);
            shares[self.key_groups.owner(self.key_groups.of(&key), self.receivers.len())].push(row as u32);
        }
        let mut shares = shares.into_iter().enumerate().filter(|(_, share)| !share.is_empty());
        shares.try_for_each(|(receiver, share)| self.send(receiver, rows.take(share)?))
    }
}

impl Operator for Exchange {
    fn process(&mut self, _input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        out.effects.rows_sent += rows.len() as u64;
        let view = |column: &usize| ColumnView::new(rows.batch.column(*column));
        match &self.route {
            Route::To(receiver) => self.send(*receiver, rows),
            &Route::InTurn(turn) => {
                self.route = Route::InTurn(turn + 1);
                self.send(turn, rows)
            }
            Route::All => self.send_to_all(|| Packet::Rows(rows.clone())),
            Route::Keys(columns) => {
                let columns: Vec<_> = columns.iter().map(view).collect();
                self.send_by_key(&rows, |row, key| columns.iter().for_each(|column| key::encode(column.get(row), key)))
            }
            Route::EncodedKey(column) => {
                let keys = view(column);
                self.send_by_key(&rows, |row, key| match keys.get(row) {
                    Value::Bytes(encoded) => key.extend_from_slice(encoded),
                    _ => unreachable!("an encoded key is bytes"),
                })
            }
        }
    }

    fn advance(&mut self, watermark: Watermark, _out: &mut Output<'_>) -> Result<(), Failure> {
        self.send_to_all(|| Packet::Watermark(watermark))
    }

    fn close_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.send_to_all(|| Packet::Barrier { idle: out.effects.idle })
    }
}
