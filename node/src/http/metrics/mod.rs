//! Metrics for Prometheus: `/metrics` for this node, and `/metrics/cluster` for all. `docs/monitoring.md` lists them.

mod cluster;
mod jobs;
mod node;

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{TEXT_FORMAT, TextEncoder};

use super::ApiError;
use crate::job::Jobs;
use crate::observe::Observer;

/// Series whose values are read at the scrape, so that those of a deleted topic or job simply end.
#[derive(Default)]
struct Scrape(Vec<MetricFamily>);

type Labels<'a> = [(&'static str, &'a str)];

pub(super) fn routes(jobs: Arc<Jobs>, observer: Arc<Observer>) -> Router {
    let for_cluster = observer.clone();
    let node = async move || {
        let mut scrape = Scrape(observer.broker.metric_families());
        node::add(&mut scrape, &observer.broker);
        jobs::add(&mut scrape, &jobs, &observer).await;
        scrape.finish()
    };
    Router::new()
        .route("/metrics", get(move || async move { node().await }))
        .route("/metrics/cluster", get(move || async move { cluster::scrape(&for_cluster).await.finish() }))
}

impl Scrape {
    /// A name that ends in `_total` is a counter, and any other a gauge.
    fn add(&mut self, name: &str, help: &str, labels: &Labels<'_>, value: f64) {
        let pairs = labels.iter().map(|(name, value)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).to_owned());
            pair.set_value((*value).to_owned());
            pair
        });
        let (mut metric, is_counter) = (Metric::from_label(pairs.collect()), name.ends_with("_total"));
        if is_counter {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        }
        let index = self.0.iter().position(|family| family.name() == name).unwrap_or_else(|| {
            let mut family = MetricFamily::default();
            family.set_name(name.to_owned());
            family.set_help(help.to_owned());
            family.set_field_type(if is_counter { MetricType::COUNTER } else { MetricType::GAUGE });
            self.0.push(family);
            self.0.len() - 1
        });
        self.0[index].mut_metric().push(metric);
    }

    fn finish(self) -> Result<impl IntoResponse + use<>, ApiError> {
        let text = TextEncoder::new().encode_to_string(&self.0).map_err(ApiError::unavailable)?;
        // Prometheus keeps `_sum` for histograms, but kafka_exporter has two gauges so named. Untyped, they pass its
        // lint. The encoder cannot write that type.
        Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text.replace("_sum gauge\n", "_sum untyped\n")))
    }
}

fn flag(is_so: bool) -> f64 {
    u8::from(is_so).into()
}
