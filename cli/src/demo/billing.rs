//! A consumer group that works in batches, so that its lag grows and falls.

use std::time::{Duration, Instant};

use anyhow::Result;
use skidway_protocol::Isolation;

use super::feed::ORDERS;
use crate::client::Client;
use crate::group::Membership;
use crate::position::Position;
use crate::topic::Reader;

pub const GROUP: &str = "billing";
const PAUSE: Duration = Duration::from_secs(20);

pub(super) struct Billing {
    client: Client,
    reader: Reader,
    membership: Membership,
    last_batch: Instant,
}

impl Billing {
    pub fn new(mut client: Client) -> Result<Self> {
        let reader = Reader::new(client.topic(ORDERS)?, Isolation::ReadCommitted);
        Ok(Self { client, reader, membership: Membership::new(GROUP, Position::Start), last_batch: Instant::now() })
    }

    pub fn tick(&mut self) -> Result<()> {
        if self.last_batch.elapsed() >= PAUSE {
            self.reader.read(&mut self.client, 0, |_, _| Ok(()))?;
            self.last_batch = Instant::now();
        }
        self.membership.keep(&mut self.client, &mut self.reader)
    }
}
