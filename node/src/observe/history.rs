//! The last hour, as rates between snapshots. It lives in memory, so a node's history starts when the node does.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use skidway_broker::{LATENCY_BOUNDS, NodeReport};
use skidway_protocol::TopicId;

use super::Snapshot;

pub(super) const INTERVAL: Duration = Duration::from_secs(5);
const SAMPLES: usize = 720;
/// A lag's trend is taken over this many intervals.
const TREND_SAMPLES: usize = 12;
const MAX_GROUPS: usize = 5000;

/// The whole cluster over one interval.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub(crate) struct Sample {
    /// The interval's end, in epoch milliseconds.
    pub at_ms: i64,
    /// Written by producers and jobs.
    pub records_per_second: f64,
    pub bytes_in_per_second: f64,
    /// Sent to consumers.
    pub bytes_out_per_second: f64,
    /// Null if there was no Produce request.
    pub produce_p50_ms: Option<f64>,
    pub produce_p99_ms: Option<f64>,
    /// In records, of the group that was furthest behind.
    pub worst_lag: i64,
}

#[derive(Default)]
pub(crate) struct History {
    last: Option<Arc<Snapshot>>,
    samples: VecDeque<Sample>,
    topic_rates: HashMap<TopicId, f64>,
    /// Each ends with the newest sample. A chart needs no more precision.
    lags: HashMap<String, VecDeque<f32>>,
}

impl History {
    pub(super) fn add(&mut self, new: Arc<Snapshot>) {
        let Some(old) = self.last.replace(new.clone()) else { return };
        let mut sample = traffic(&old, &new);
        let groups = new.groups();
        self.lags.retain(|name, _| groups.contains_key(name.as_str()));
        for (name, group) in groups {
            let lag = new.lag_of(group);
            sample.worst_lag = sample.worst_lag.max(lag);
            if self.lags.len() < MAX_GROUPS && !self.lags.contains_key(name) {
                self.lags.insert(name.to_owned(), VecDeque::new());
            }
            self.lags.get_mut(name).into_iter().for_each(|lags| push(lags, lag as f32));
        }
        push(&mut self.samples, sample);

        let seconds = (new.at_ms - old.at_ms).max(1) as f64 / 1000.0;
        let rates = new.image.topics.values().filter_map(|topic| {
            let is_new = !old.image.topics.contains_key(&topic.id);
            let grown = |id| Some(new.marks(id)?.end - old.marks(id).map(|marks| marks.end).or(is_new.then_some(0))?);
            let records: i64 = topic.states().filter_map(|(id, _)| grown(id)).map(|records| records.max(0)).sum();
            (records > 0).then(|| (topic.id, records as f64 / seconds))
        });
        self.topic_rates = rates.collect();
    }

    pub fn samples(&self) -> Vec<Sample> {
        self.samples.iter().copied().collect()
    }

    /// Offsets a second, over the last interval.
    pub fn rate(&self, topic: TopicId) -> f64 {
        self.topic_rates.get(&topic).copied().unwrap_or(0.0)
    }

    /// Times and lags, newest first.
    pub fn lags(&self, group: &str) -> impl Iterator<Item = (i64, f64)> {
        let lags = self.lags.get(group).into_iter().flat_map(|lags| lags.iter().rev());
        self.samples.iter().rev().zip(lags).map(|(sample, lag)| (sample.at_ms, f64::from(*lag)))
    }

    /// By how many records a second the group's lag has lately grown.
    pub fn trend(&self, group: &str) -> Option<f64> {
        let mut lags = self.lags(group);
        let ((now_ms, now), (then_ms, then)) = (lags.next()?, lags.take(TREND_SAMPLES).last()?);
        Some((now - then) * 1000.0 / (now_ms - then_ms).max(1) as f64)
    }
}

fn push<T>(series: &mut VecDeque<T>, value: T) {
    if series.len() == SAMPLES {
        series.pop_front();
    }
    series.push_back(value);
}

fn traffic(old: &Snapshot, new: &Snapshot) -> Sample {
    let mut sample = Sample { at_ms: new.at_ms, ..Sample::default() };
    let mut latencies = [0; LATENCY_BOUNDS.len() + 1];
    for (node, heard) in &new.nodes {
        let (Some(now), Some((then, _))) = (heard.fresh(), old.nodes.get(node).and_then(|old| old.report.as_ref()))
        else {
            continue;
        };
        if now.incarnation != then.incarnation {
            continue;
        }
        let seconds = now.monotonic_ms.saturating_sub(then.monotonic_ms).max(1) as f64 / 1000.0;
        let rate = |total: fn(&NodeReport) -> u64| total(now).saturating_sub(total(then)) as f64 / seconds;
        sample.records_per_second += rate(|report| report.traffic.appended_records);
        sample.bytes_in_per_second += rate(|report| report.traffic.appended_bytes);
        sample.bytes_out_per_second += rate(|report| report.traffic.fetched_bytes);
        for (bucket, sum) in latencies.iter_mut().enumerate() {
            let count = |report: &NodeReport| report.traffic.produce_latencies.get(bucket).copied().unwrap_or(0);
            *sum += count(now).saturating_sub(count(then));
        }
    }
    Sample { produce_p50_ms: quantile_ms(&latencies, 0.5), produce_p99_ms: quantile_ms(&latencies, 0.99), ..sample }
}

/// From cumulative counts, the last of them the total. It interpolates within a bucket, as Prometheus does.
fn quantile_ms(counts: &[u64], share: f64) -> Option<f64> {
    let rank = share * *counts.last().filter(|total| **total > 0)? as f64;
    let (mut below, mut floor) = (0.0, 0.0);
    for (&count, bound) in counts.iter().zip(LATENCY_BOUNDS) {
        if count as f64 >= rank {
            return Some((floor + (bound - floor) * (rank - below) / (count as f64 - below)) * 1000.0);
        }
        (below, floor) = (count as f64, bound);
    }
    Some(floor * 1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_lies_within_its_bucket() {
        let counts = |at: fn(f64) -> u64, total| [&LATENCY_BOUNDS.map(at)[..], &[total]].concat();
        let between_5_and_10_ms = counts(|bound| if bound >= 0.01 { 100 } else { 0 }, 100);
        assert_eq!(quantile_ms(&between_5_and_10_ms, 0.5), Some(7.5));
        assert_eq!(quantile_ms(&counts(|_| 0, 3), 0.99), Some(30_000.0));
        assert_eq!(quantile_ms(&counts(|_| 0, 0), 0.99), None);
    }
}
