//! What `produce` reads: lines, a CSV table or JSON documents, each giving one record's bytes at a time.

mod columns;
mod documents;
mod layout;
mod lines;
mod table;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use serde::de::IgnoredAny;

use self::lines::Lines;
use self::table::Table;
use super::sender::SendFailed;
use crate::output::note;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The file to read [default: standard input]
    file: Option<PathBuf>,
    /// How to find records in the input [default: by the file's name and beginning, or else lines]
    #[arg(long, value_enum, value_name = "KIND")]
    input: Option<Kind>,
    #[command(flatten)]
    csv: table::CsvOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    /// Each line is a record, as it is
    Lines,
    /// Each row under the header becomes a JSON object
    Csv,
    /// Each JSON value, on however many lines, or each element of one array
    #[value(alias = "jsonl")]
    Json,
}

/// What the other flags say that each record must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Anything,
    /// A line with a key separator in it.
    Line,
    Object,
}

pub struct Input {
    name: String,
    source: Source,
    /// Whether a line that is not JSON deserves a warning.
    expects_json: bool,
}

enum Source {
    Stream(Box<dyn Read>),
    Lines(File),
    Table(File, Table),
    Documents(File),
}

impl Input {
    pub fn open(args: &Args, wanted: Wanted) -> Result<Self> {
        let path = args.file.as_deref().filter(|path| path.as_os_str() != "-");
        let name = path.map_or_else(|| "standard input".to_owned(), |path| path.display().to_string());
        let extension = path.and_then(Path::extension).unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let stated = args.input.or(args.csv.is_given().then_some(Kind::Csv));
        if args.csv.is_given() && stated != Some(Kind::Csv) {
            bail!(crate::Misuse("the CSV options go only with --input csv".to_owned()));
        }
        let may_guess = stated.is_none() && wanted != Wanted::Line;
        let named_csv = may_guess && ["csv", "tsv"].contains(&extension.as_str());
        let named_json = may_guess && ["json", "jsonl", "ndjson"].contains(&extension.as_str());

        let open = || {
            let file = match path.map(File::open).transpose()? {
                Some(file) if file.metadata()?.is_dir() => bail!("it is a directory"),
                Some(file) if file.metadata()?.is_file() => file,
                other => {
                    let mut stream =
                        other.map_or_else(|| Box::new(io::stdin()) as Box<dyn Read>, |file| Box::new(file));
                    if stated.is_none_or(|kind| kind == Kind::Lines) {
                        return Ok(Source::Stream(stream));
                    }
                    // A column's type, and whether an array stands alone, show only at the end.
                    let mut copy = tempfile::tempfile().context("cannot make a temporary file")?;
                    io::copy(&mut stream, &mut copy)?;
                    copy.rewind()?;
                    copy
                }
            };
            let mut start = Vec::new();
            (&file).take(layout::SAMPLE_BYTES).read_to_end(&mut start)?;
            lines::refuse_other_encodings(&start)?;
            let text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start);
            if stated == Some(Kind::Csv) || named_csv {
                let insists = stated.is_some() || wanted == Wanted::Object;
                let mark_bytes = (start.len() - text.len()) as u64;
                if let Some(table) = Table::study(&file, text, mark_bytes, &args.csv, insists)? {
                    return Ok(Source::Table(file, table));
                }
            }
            let looks_so = (named_json || (may_guess && wanted == Wanted::Object)) && documents::span_lines(text);
            Ok(if stated == Some(Kind::Json) || looks_so { Source::Documents(file) } else { Source::Lines(file) })
        };
        let source = open().with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, source, expects_json: named_json && wanted == Wanted::Anything })
    }

    /// Whether [`Self::each`] can be called only once, and may wait for whoever is writing.
    pub fn is_stream(&self) -> bool {
        matches!(self.source, Source::Stream(_))
    }

    /// `handle` is also told whether another record is ready. On a terminal, a file's progress shows beside
    /// `activity`, unless that is empty.
    pub fn each(&mut self, activity: &'static str, mut handle: impl FnMut(&[u8], bool) -> Result<()>) -> Result<()> {
        let name = &self.name;
        let mut stray = None;
        let outcome = match &mut self.source {
            Source::Stream(stream) => each_line(stream, |_, line, is_ready| handle(line, is_ready)),
            Source::Lines(file) => each_line(with_progress(file, activity)?, |number, line, _| {
                if self.expects_json && stray.is_none() && serde_json::from_slice::<IgnoredAny>(line).is_err() {
                    stray = Some(number);
                }
                handle(line, true)
            }),
            Source::Table(file, table) => table.each(file, activity, |row| handle(row, true)),
            Source::Documents(file) => documents::each(with_progress(file, activity)?, |value| handle(value, true)),
        };
        self.expects_json = false;
        if let Some(number) = stray {
            note(format_args!("warning: {name}, line {number} is not JSON, and is sent as it is"));
        }
        outcome.map_err(|error| match error.downcast::<Misplaced>() {
            Ok(Misplaced { error, .. }) if error.is::<SendFailed>() => error,
            Ok(Misplaced { place, error }) => error.context(format!("{name}, {place}")),
            Err(error) => error.context(format!("cannot read {name}")),
        })
    }
}

/// The failure of one record, with where it is in the input.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {error:#}")]
struct Misplaced {
    place: String,
    error: anyhow::Error,
}

fn each_line(input: impl Read, mut handle: impl FnMut(usize, &[u8], bool) -> Result<()>) -> Result<()> {
    let (mut lines, mut line) = (Lines::new(input)?, Vec::new());
    while let Some((number, text)) = lines.next()? {
        text.clone_into(&mut line);
        let handled = handle(number, &line, lines.has_buffered_line());
        handled.map_err(|error| Misplaced { place: format!("line {number}"), error })?;
    }
    Ok(())
}

/// The file from its start, past any byte-order mark. The bar draws only on a terminal, and goes with the reader.
fn with_progress<'a>(mut file: &'a File, activity: &'static str) -> Result<impl BufRead + 'a> {
    file.rewind()?;
    let style =
        ProgressStyle::with_template("{msg} [{wide_bar}] {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left")?;
    let bar = ProgressBar::new(file.metadata()?.len()).with_style(style.progress_chars("=> ")).with_message(activity);
    let bar = bar.with_finish(ProgressFinish::AndClear);
    if activity.is_empty() {
        bar.set_draw_target(ProgressDrawTarget::hidden());
    }
    let mut reader = BufReader::with_capacity(lines::BUFFER_BYTES, bar.wrap_read(file));
    if reader.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        reader.consume(BYTE_ORDER_MARK.len());
    }
    Ok(reader)
}
