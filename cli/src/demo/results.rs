//! The job's committed output, printed a window at a time.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use skidway_protocol::Isolation;

use crate::client::Client;
use crate::group::Membership;
use crate::output::{Format, print, table};
use crate::position::Position;
use crate::topic::Reader;

const TOPIC: &str = "page_stats";
const GROUP: &str = "terminal";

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
    reader: Reader,
    membership: Membership,
    format: Format,
}

impl Results {
    pub fn new(mut client: Client, format: Format) -> Result<Self> {
        let reader = Reader::new(client.topic(TOPIC)?, Isolation::ReadCommitted);
        Ok(Self { client, reader, membership: Membership::new(GROUP, Position::Start), format })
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
        self.membership.keep(&mut self.client, &mut self.reader)?;
        let mut rows = Vec::new();
        self.reader.read(&mut self.client, 0, |_, record| {
            // Whoever is trying the demo out may write anything here.
            rows.extend(serde_json::from_slice::<PageStats>(record.value.unwrap_or_default()).ok());
            Ok(())
        })?;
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
