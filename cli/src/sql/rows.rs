//! Showing a query's rows as they come. A column widens when a value needs it to, and no value is cut.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::pin::pin;
use std::thread;

use anyhow::{Context, Result, bail};
use futures_util::future::{Either, select};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::output::{Format, PipeWatch, count, note, printable, write_failure};

const QUEUED_LINES: usize = 1024;

/// What Ctrl-C ends. Either way the connection closes, which ends the query.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interrupt {
    Query,
    Process,
}

#[derive(Deserialize, Serialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub sql_type: String,
}

/// Any line of an answer: the heading, a row, or the last.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    columns: Option<Vec<Column>>,
    updating: bool,
    notices: Vec<String>,
    kind: String,
    row: Option<Vec<Box<RawValue>>>,
    finished: bool,
    error: Option<String>,
}

pub fn show(answer: impl Read + Send + 'static, format: Format, interrupt: Interrupt, pipe: &PipeWatch) -> Result<()> {
    let (sender, lines) = mpsc::channel(QUEUED_LINES);
    // The node writes at least every second, so this soon notices that nobody is listening.
    thread::spawn(move || BufReader::new(answer).lines().try_for_each(|line| sender.blocking_send(line).ok()));
    let mut table = Table { format, updating: false, names: Vec::new(), widths: Vec::new(), rows: 0 };
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        if interrupt == Interrupt::Process {
            return table.fill(lines, pipe).await;
        }
        let mut interrupts = signal(SignalKind::interrupt())?;
        match select(pin!(interrupts.recv()), pin!(table.fill(lines, pipe))).await {
            // The terminal has echoed `^C`.
            Either::Left(_) => note(" "),
            Either::Right((filled, _)) => filled?,
        }
        Ok(())
    })?;
    if interrupt == Interrupt::Query {
        note(count(table.rows, "row"));
    }
    Ok(())
}

struct Table {
    format: Format,
    updating: bool,
    names: Vec<String>,
    widths: Vec<usize>,
    rows: usize,
}

impl Table {
    async fn fill(&mut self, mut lines: mpsc::Receiver<io::Result<String>>, pipe: &PipeWatch) -> Result<()> {
        const BROKEN: &str = "the connection to the node ended before the query did";
        let mut out = BufWriter::new(io::stdout());
        loop {
            let line = lines.recv().await.context(BROKEN)?.context(BROKEN)?;
            pipe.check()?;
            let line: Line =
                if line.is_empty() { Line::default() } else { serde_json::from_str(&line).context(BROKEN)? };
            let text = match line {
                Line { error: Some(cause), .. } => bail!("the query failed: {cause}"),
                Line { finished: true, .. } => return out.flush().map_err(write_failure),
                Line { columns: Some(columns), updating, notices, .. } => {
                    notices.iter().for_each(|notice| note(format_args!("notice: {notice}")));
                    self.heading(columns, updating)
                }
                Line { row: Some(cells), kind, .. } => self.row(kind, &cells)?,
                _ => String::new(),
            };
            out.write_all(text.as_bytes()).map_err(write_failure)?;
            if lines.is_empty() {
                out.flush().map_err(write_failure)?;
            }
        }
    }

    fn heading(&mut self, columns: Vec<Column>, updating: bool) -> String {
        let usual_width = |column: &Column| match column.sql_type.split('(').next().unwrap_or_default() {
            "BOOLEAN" | "TINYINT" | "SMALLINT" => 6,
            "INT" | "BIGINT" | "DATE" | "TIME" => 10,
            "TIMESTAMP" | "TIMESTAMP_LTZ" => 23,
            _ => 16,
        };
        self.updating = updating;
        self.widths = [2].into_iter().chain(columns.iter().map(usual_width)).collect();
        self.names = columns.into_iter().map(|column| column.name).collect();
        if self.format == Format::Json { String::new() } else { self.aligned("op".into(), self.names.clone()) }
    }

    fn row(&mut self, kind: String, cells: &[Box<RawValue>]) -> Result<String> {
        self.rows += 1;
        if self.format == Format::Json {
            let members =
                self.names.iter().zip(cells).map(|(name, cell)| format!("{}:{cell}", serde_json::json!(name)));
            let members = members.collect::<Vec<_>>().join(",");
            return Ok(format!("{{\"kind\":{},\"row\":{{{members}}}}}\n", serde_json::json!(kind)));
        }
        let text = |cell: &RawValue| serde_json::from_str::<Option<String>>(cell.get());
        let cells = cells.iter().map(|cell| Ok(text(cell)?.unwrap_or_else(|| "NULL".into())));
        Ok(self.aligned(kind, cells.collect::<Result<_>>()?))
    }

    fn aligned(&mut self, kind: String, cells: Vec<String>) -> String {
        let mut line = String::new();
        for (cell, width) in [kind].iter().chain(&cells).zip(&mut self.widths).skip(usize::from(!self.updating)) {
            let cell = printable(cell);
            let length = cell.chars().count();
            *width = length.max(*width);
            line.extend([cell, " ".repeat(*width + 2 - length)]);
        }
        format!("{}\n", line.trim_end())
    }
}
