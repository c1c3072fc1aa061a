//! How many connections a port holds, in all and from one address.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{IntCounter, IntGauge};
use skidway_config::{HostLimit, NodeSettings};

use crate::Broker;

/// A refused client tries again many times a second.
const COMPLAIN_EVERY: Duration = Duration::from_secs(5);

pub struct Seats {
    setting: &'static str,
    limit: usize,
    per_host: Arc<HostLimits>,
    taken: Mutex<Taken>,
    open: IntGauge,
    refused: IntCounter,
}

pub(super) struct HostLimits {
    default: usize,
    overrides: BTreeMap<IpAddr, usize>,
}

#[derive(Default)]
struct Taken {
    total: usize,
    by_host: BTreeMap<IpAddr, usize>,
    last_complaint: Option<Instant>,
}

/// One connection's place, for as long as its socket is open.
pub struct Seat {
    seats: Arc<Seats>,
    host: IpAddr,
}

impl HostLimits {
    pub fn resolve(settings: &NodeSettings) -> Result<Self, String> {
        let mut overrides = BTreeMap::new();
        for HostLimit { host, connections } in &settings.max_connections_per_ip_overrides {
            let found = (host.as_str(), 0).to_socket_addrs().map_err(|cause| format!("{host}: {cause}"))?;
            overrides.extend(found.map(|address| (address.ip().to_canonical(), *connections)));
        }
        Ok(Self { default: settings.max_connections_per_ip as usize, overrides })
    }
}

impl Seats {
    /// `port` labels the metrics, and `setting` is where `limit` comes from.
    pub(super) fn new(
        broker: &Broker,
        port: &str,
        (setting, limit): (&'static str, i32),
        per_host: Arc<HostLimits>,
    ) -> Arc<Self> {
        let metrics = broker.replicas.metrics();
        let open = metrics.connections.with_label_values(&[port]);
        let refused = metrics.refused_connections.with_label_values(&[port]);
        Arc::new(Self { setting, limit: limit as usize, per_host, taken: Mutex::default(), open, refused })
    }

    /// With none, the connection is to be closed. That is logged here.
    pub fn take(self: &Arc<Self>, address: SocketAddr) -> Option<Seat> {
        let (host, mut taken) = (address.ip().to_canonical(), self.taken.lock());
        let (host_setting, host_limit) = match self.per_host.overrides.get(&host) {
            Some(limit) => ("max.connections.per.ip.overrides", *limit),
            None => ("max.connections.per.ip", self.per_host.default),
        };
        let (setting, limit) = if taken.total >= self.limit {
            (self.setting, self.limit)
        } else if taken.by_host.get(&host).copied().unwrap_or(0) >= host_limit {
            (host_setting, host_limit)
        } else {
            taken.total += 1;
            *taken.by_host.entry(host).or_default() += 1;
            self.open.inc();
            return Some(Seat { seats: self.clone(), host });
        };
        self.refused.inc();
        if taken.last_complaint.is_none_or(|last| last.elapsed() >= COMPLAIN_EVERY) {
            taken.last_complaint = Some(Instant::now());
            tracing::warn!(client = %address, "refusing a connection: {setting} allows {limit}");
        }
        None
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = self.seats.taken.lock();
        taken.total -= 1;
        let own = taken.by_host.get_mut(&self.host).expect("a seat's host is counted");
        *own -= 1;
        if *own == 0 {
            taken.by_host.remove(&self.host);
        }
        self.seats.open.dec();
    }
}
