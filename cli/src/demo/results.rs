//! The job's committed output, printed a window at a time.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use skidway_protocol::batch::{AbortedTransaction, read_committed};
use skidway_protocol::messages::FetchRequest;
use skidway_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use skidway_protocol::{Isolation, Offset, ProducerId};

use crate::client::{Client, Topic, check, sole, topic_name};
use crate::output::{Format, print, table};

const TOPIC: &str = "page_stats";
const FETCH_BYTES: i32 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct PageStats {
    window_start: String,
    window_end: String,
    page: String,
    views: u64,
    errors: u64,
    mean_ms: u64,
    slowest_ms: u64,
}

pub(super) struct Results {
    client: Client,
    topic: Topic,
    offset: Offset,
    format: Format,
}

impl Results {
    pub fn new(mut client: Client, format: Format) -> Result<Self> {
        Ok(Self { topic: client.topic(TOPIC)?, client, offset: Offset::ZERO, format })
    }

    /// Returns how many windows it printed. A window this small is written in one batch, so none is split.
    pub fn print_new_windows(&mut self, at_most: usize) -> Result<usize> {
        let mut windows = BTreeMap::<String, Vec<PageStats>>::new();
        for row in self.fetch().context("cannot read the job's output")? {
            windows.entry(row.window_start.clone()).or_default().push(row);
        }
        for rows in windows.values_mut().take(at_most) {
            rows.sort_by(|a, b| a.page.cmp(&b.page));
            match self.format {
                Format::Json => print(&serde_json::to_string(rows)?)?,
                Format::Text => print(&as_text(rows))?,
            }
        }
        Ok(windows.len().min(at_most))
    }

    fn fetch(&mut self) -> Result<Vec<PageStats>> {
        let partition =
            FetchPartition::default().with_fetch_offset(self.offset.0).with_partition_max_bytes(FETCH_BYTES);
        let topic = FetchTopic::default().with_topic(topic_name(TOPIC)).with_topic_id(self.topic.id.0);
        let request = FetchRequest::default()
            .with_max_bytes(FETCH_BYTES)
            .with_isolation_level(Isolation::ReadCommitted as i8)
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        let data = self.client.retry(|client| {
            let data = sole(sole(client.call(&request)?.responses)?.partitions)?;
            check(data.error_code).map(|()| data)
        })?;

        let aborted = data.aborted_transactions.unwrap_or_default().into_iter().map(|aborted| AbortedTransaction {
            producer_id: ProducerId(aborted.producer_id.0),
            first_offset: Offset(aborted.first_offset),
        });
        let (bytes, mut rows) = (data.records.unwrap_or_default(), Vec::new());
        let mut batches = read_committed(&bytes, aborted);
        for batch in &mut batches {
            let mut records = batch?.records();
            while let Some(record) = records.next_record()? {
                rows.push(serde_json::from_slice(record.value.unwrap_or_default())?);
            }
        }
        self.offset = batches.next_offset().unwrap_or(self.offset);
        Ok(rows)
    }
}

fn as_text(rows: &[PageStats]) -> String {
    let cells = |row: &PageStats| {
        let [views, errors, mean, slowest] =
            [row.views, row.errors, row.mean_ms, row.slowest_ms].map(|n| n.to_string());
        [format!("  {}", row.page), views, errors, mean, slowest]
    };
    let table = table(["  PAGE", "VIEWS", "ERRORS", "MEAN MS", "SLOWEST MS"], rows.iter().map(cells));
    format!("Window {} to {} UTC\n{table}", rows[0].window_start, rows[0].window_end)
}
