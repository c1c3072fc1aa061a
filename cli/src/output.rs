//! Printing. Nothing here panics on a closed pipe, and names from a cluster cannot send codes to the terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::thread::{self, JoinHandle};

use anyhow::Result;
use serde::Serialize;
use tokio::io::Interest;
use tokio::net::unix::pipe;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// Prints `value` as JSON, or else whatever `text` makes of it.
    pub fn print<T: Serialize + ?Sized>(self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        match self {
            Self::Json => print(&serde_json::to_string_pretty(value)?),
            Self::Text => print(&text(value)),
        }
    }
}

/// Whoever was reading stdout has gone, as `head` does. The command ends quietly, with success.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct ClosedPipe;

/// Notices that stdout's reader has gone without writing to it, for commands that may have nothing to write for long.
pub struct PipeWatch(JoinHandle<()>);

impl PipeWatch {
    pub fn start() -> Self {
        let closed = async {
            // The unchecked form leaves the pipe blocking, as the writes to it expect.
            let pipe = pipe::Sender::from_owned_fd_unchecked(io::stdout().as_fd().try_clone_to_owned()?)?;
            pipe.ready(Interest::ERROR).await
        };
        Self(thread::spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build();
            if runtime.and_then(|runtime| runtime.block_on(closed)).is_err() {
                // A regular file cannot be watched, and never closes.
                loop {
                    thread::park();
                }
            }
        }))
    }

    pub fn check(&self) -> Result<(), ClosedPipe> {
        if self.0.is_finished() { Err(ClosedPipe) } else { Ok(()) }
    }
}

/// Turns the failure of a write to stdout into the command's error.
pub fn write_failure(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write the output"),
    }
}

/// Writes `text` to stdout, ending it with one newline unless it is empty.
pub fn print(text: &str) -> Result<()> {
    match text.trim_end_matches('\n') {
        "" => Ok(()),
        text => writeln!(io::stdout(), "{text}").map_err(write_failure),
    }
}

/// Writes a message to stderr.
pub fn note(message: impl Display) {
    // With stderr gone there is nowhere left to report to.
    let _ = writeln!(io::stderr(), "{}", printable_lines(&message.to_string()));
}

/// `text` with its control characters escaped, apart from its line breaks.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// Says that there is no `kind` called `name`, and offers the nearest of the `known` names or the command to list them.
pub fn missing(kind: &str, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>, list: &str) -> String {
    let distance = |other: &str| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.into_iter().min_by_key(|other| distance(other.as_ref()));
    match nearest.filter(|other| distance(other.as_ref()) <= (name.len() / 3).min(3)) {
        Some(other) => format!("there is no {kind} {name:?}; did you mean {:?}?", other.as_ref()),
        None => format!("there is no {kind} {name:?}; `{list}` shows those that exist"),
    }
}

/// `text` with its control characters escaped.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

/// Aligned columns under a heading. No rows give no text.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut rows = rows.into_iter().peekable();
    match rows.peek() {
        None => String::new(),
        Some(_) => align([heading.map(str::to_owned)].into_iter().chain(rows)),
    }
}

/// A label and a value on each line.
pub fn fields<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    align(pairs.into_iter().map(|(label, value)| [format!("{label}:"), value]))
}

/// Joins the sections that are not empty, with a blank line between them.
pub fn sections(sections: impl IntoIterator<Item = String>) -> String {
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn align<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.map(|row| row.map(|cell| printable(&cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let mut text = String::new();
    for row in rows {
        let line: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count()))
            .collect();
        text.extend([line.trim_end(), "\n"]);
    }
    text
}

/// A cell for a value that may be missing.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// A cell for a list, such as `1,2,3`.
pub fn commas(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    or_dash((!items.is_empty()).then(|| items.join(",")))
}

/// `1 record`, `2 records`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
