//! What one broker counts and times. `docs/monitoring.md` lists the names.
//!
//! Recording takes no lock and allocates nothing, except for an API's first request.

use std::sync::OnceLock;

use prometheus::core::{Collector, Metric};
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry};
use serde::{Deserialize, Serialize};
use skidway_protocol::messages::ApiKey;

/// The upper bounds of every latency histogram's buckets, in seconds.
pub const LATENCY_BOUNDS: [f64; 17] =
    [0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];
const API_KEYS: usize = 128;

pub(crate) struct Metrics {
    pub registry: Registry,
    requests: HistogramVec,
    requests_by_key: [OnceLock<Histogram>; API_KEYS],
    pub connections: IntGaugeVec,
    pub refused_connections: IntCounterVec,
    pub received_bytes: IntCounter,
    pub sent_bytes: IntCounter,
    pub appended_records: IntCounter,
    pub appended_bytes: IntCounter,
    pub fetched_bytes: IntCounter,
    pub isr_shrinks: IntCounter,
    pub isr_expands: IntCounter,
    pub flushes: Histogram,
}

/// Totals since the broker started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub appended_records: u64,
    pub appended_bytes: u64,
    pub fetched_bytes: u64,
    /// How many Produce requests took at most each of [`LATENCY_BOUNDS`], and last how many there were.
    pub produce_latencies: Vec<u64>,
}

impl Default for Metrics {
    fn default() -> Self {
        let registry = Registry::new();
        let counter = |name, help| registered(&registry, IntCounter::new(name, help));
        let latency = |name, help| HistogramOpts::new(name, help).buckets(LATENCY_BOUNDS.into());
        let requests = latency("skidway_request_duration_seconds", "From a request's turn until its reply is ready.");
        let flushes = latency("skidway_log_flush_duration_seconds", "How long a log's fsync takes.");
        let connections = Opts::new("skidway_connections", "Open connections.");
        let refused = Opts::new("skidway_refused_connections_total", "Connections that a limit had no room for.");
        Self {
            connections: registered(&registry, IntGaugeVec::new(connections, &["port"])),
            refused_connections: registered(&registry, IntCounterVec::new(refused, &["port"])),
            requests: registered(&registry, HistogramVec::new(requests, &["api"])),
            requests_by_key: [const { OnceLock::new() }; API_KEYS],
            received_bytes: counter("skidway_client_received_bytes_total", "Bytes of clients' requests."),
            sent_bytes: counter("skidway_client_sent_bytes_total", "Bytes of replies to clients."),
            appended_records: counter("skidway_appended_records_total", "Records that producers and jobs wrote here."),
            appended_bytes: counter("skidway_appended_bytes_total", "The stored size of those records."),
            fetched_bytes: counter("skidway_fetched_bytes_total", "Bytes of replies to consumers' fetches."),
            isr_shrinks: counter("skidway_isr_shrinks_total", "Times that the ISR of a partition led here shrank."),
            isr_expands: counter("skidway_isr_expands_total", "Times that the ISR of a partition led here grew."),
            flushes: registered(&registry, Histogram::with_opts(flushes)),
            registry,
        }
    }
}

fn registered<C: Collector + Clone + 'static>(registry: &Registry, made: prometheus::Result<C>) -> C {
    let collector = made.expect("the name is valid");
    registry.register(Box::new(collector.clone())).expect("the name is unique");
    collector
}

impl Metrics {
    pub fn time_request(&self, key: i16, duration_us: u64) {
        let (Ok(api), Some(slot)) = (ApiKey::try_from(key), self.requests_by_key.get(key as usize)) else { return };
        slot.get_or_init(|| self.requests.with_label_values(&[format!("{api:?}")])).observe(duration_us as f64 / 1e6);
    }

    pub fn traffic(&self) -> Traffic {
        let counts = |produce: &Histogram| {
            let metric = produce.metric();
            let histogram = metric.get_histogram();
            let buckets = histogram.get_bucket().iter().map(|bucket| bucket.cumulative_count());
            buckets.chain([histogram.get_sample_count()]).collect()
        };
        Traffic {
            appended_records: self.appended_records.get(),
            appended_bytes: self.appended_bytes.get(),
            fetched_bytes: self.fetched_bytes.get(),
            produce_latencies: self.requests_by_key[ApiKey::Produce as usize].get().map(counts).unwrap_or_default(),
        }
    }
}
