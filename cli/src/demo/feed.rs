//! A generated web shop: page views a little out of order as real ones are, orders, and the stock that they use up.

use std::f64::consts::TAU;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use skidway_protocol::Codec;
use skidway_protocol::messages::CreateTopicsRequest;
use skidway_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use skidway_protocol::partitioner::Strategy;

use crate::client::{Client, check_with, sole, text, topic_name};
use crate::envelope::{Data, Envelope, NamedData};
use crate::topic::Sender;
use crate::units;

pub const ORDERS: &str = "orders";
/// Less than the job's watermark allows, so that no view is late.
const DISORDER_MS: i64 = 400;
/// Traffic rises and falls with this period, which gives charts a shape.
const WAVE_MS: i64 = 90_000;
/// Each page, its most views in a tick, and its usual load time.
const PAGES: [(&str, u32, u32); 4] = [("/", 36, 40), ("/search", 24, 180), ("/cart", 12, 90), ("/checkout", 6, 320)];
/// Each product, and its price in cents.
const PRODUCTS: [(&str, u32); 5] = [("axe", 4900), ("chain", 2350), ("gloves", 1200), ("rope", 1875), ("wedge", 650)];
const FULL_STOCK: u32 = 200;

pub(super) struct Feed {
    views: Sender,
    orders: Sender,
    stock: Sender,
    orders_taken: u64,
    in_stock: [u32; PRODUCTS.len()],
}

impl Feed {
    pub fn create(connect: impl Fn() -> Result<Client>) -> Result<Self> {
        let topic = |name, partitions, policy| {
            create(connect()?, name, partitions, policy).with_context(|| format!("cannot create topic {name:?}"))
        };
        Ok(Self {
            views: topic("page_views", 3, "delete")?,
            orders: topic(ORDERS, 6, "delete")?,
            stock: topic("stock", 1, "compact")?,
            orders_taken: 0,
            in_stock: [FULL_STOCK; PRODUCTS.len()],
        })
    }

    /// Writes one tick's records.
    pub fn send(&mut self) -> Result<()> {
        let now_ms = units::now_ms();
        let bustle = 0.7 + 0.3 * (TAU * (now_ms % WAVE_MS) as f64 / WAVE_MS as f64).sin();
        for (page, most_views, usual_ms) in PAGES {
            for _ in 0..fastrand::u32(1..=(f64::from(most_views) * bustle) as u32) {
                let view = json!({
                    "page": page,
                    "status": if fastrand::u32(..50) == 0 { 500 } else { 200 },
                    "load_ms": usual_ms / 2 + (f64::from(usual_ms) * 2.0 * fastrand::f64().powi(3)) as u32,
                    "viewed_at": now_ms - fastrand::i64(0..DISORDER_MS),
                });
                self.views.push(&record(None, Some(view)))?;
            }
        }
        for _ in 0..fastrand::u32(1..=(5.0 * bustle) as u32) {
            self.take_order(now_ms)?;
        }
        [&mut self.views, &mut self.orders, &mut self.stock].into_iter().try_for_each(Sender::flush)
    }

    fn take_order(&mut self, now_ms: i64) -> Result<()> {
        let (index, customer) = (fastrand::usize(..PRODUCTS.len()), format!("customer-{}", fastrand::u32(1..=40)));
        let ((product, cents), left) = (PRODUCTS[index], &mut self.in_stock[index]);
        if *left == 0 {
            *left = FULL_STOCK;
        }
        let quantity = fastrand::u32(1..=3).min(*left);
        *left -= quantity;
        self.orders_taken += 1;
        let order = json!({
            "id": self.orders_taken,
            "customer": customer,
            "product": product,
            "quantity": quantity,
            "cents": quantity * cents,
            "ordered_at": now_ms,
        });
        let channel: &[u8] = if fastrand::bool() { b"web" } else { b"app" };
        let headers = vec![NamedData { key: b"channel"[..].into(), value: Some(channel.into()) }];
        self.orders.push(&Envelope { headers, ..record(Some(&customer), Some(order)) })?;
        // What is sold out gets a tombstone.
        self.stock.push(&record(Some(product), (*left > 0).then(|| json!({"product": product, "left": left}))))
    }
}

fn record(key: Option<&str>, value: Option<Value>) -> Envelope<'_> {
    let value = value.map(|value| Data(value.to_string().into_bytes().into()));
    Envelope { key: key.map(|key| key.as_bytes().into()), value, ..Envelope::default() }
}

fn create(mut client: Client, name: &str, partitions: i32, policy: &str) -> Result<Sender> {
    // A demo that is left running must not fill the disk.
    let configs = [("cleanup.policy", policy), ("segment.bytes", "8388608"), ("retention.bytes", "33554432")];
    let config = |(name, value)| CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)));
    let topic = CreatableTopic::default().with_name(topic_name(name)).with_configs(configs.map(config).to_vec());
    let topic = topic.with_num_partitions(partitions).with_replication_factor(1);
    let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(client.request_timeout_ms());
    let created = sole(client.call(&request)?.topics)?;
    check_with(created.error_code, &created.error_message)?;
    Sender::new(client, name, Strategy::KeyHash, Codec::None)
}
