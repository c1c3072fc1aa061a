//! `skidway topic produce`: turns lines into records.
//!
//! A file is checked from end to end before anything is sent, so a bad line costs nothing. A pipe cannot be, so there
//! every line before the bad one is produced, and the error says so.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::json;
use serde_json::value::RawValue;
use skidway_protocol::Codec;
use skidway_protocol::partitioner::Strategy;

use super::lines::Lines;
use super::sender::Sender;
use crate::envelope::{Data, Envelope, NamedData};
use crate::options::ClientOptions;
use crate::output::count;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("keys"))]
#[command(after_help = "Examples:
  echo hello | skidway topic produce greetings
  skidway topic produce clicks clicks.jsonl --key-field user -z zstd
  skidway topic consume clicks -e --format json | skidway topic produce copy --records")]
pub struct Args {
    name: String,
    /// The file to read [default: standard input]
    file: Option<PathBuf>,
    /// Give every record this key
    #[arg(short, long, group = "keys")]
    key: Option<String>,
    /// Split each line into key and value at the first SEPARATOR (\t is a tab)
    #[arg(short = 'K', long, group = "keys", value_name = "SEPARATOR", value_parser = separator)]
    key_separator: Option<String>,
    /// Take the key from this field of each line's JSON object
    #[arg(long, group = "keys", value_name = "FIELD")]
    key_field: Option<String>,
    /// Read whole records, as `consume --format json` prints them
    #[arg(long, group = "keys")]
    records: bool,
    /// Give every record this header
    #[arg(short = 'H', long, value_name = "KEY=VALUE", value_parser = header)]
    header: Vec<NamedData<'static>>,
    /// How to choose each record's partition
    #[arg(long, value_enum, default_value = "murmur2")]
    partitioner: PartitionerName,
    /// Send every record to this partition
    #[arg(short, long, value_name = "N", conflicts_with = "partitioner")]
    partition: Option<i32>,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, aliases = ["codec", "compression-codec"], value_name = "CODEC", default_value = "none")]
    compression: Codec,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PartitionerName {
    /// By the key's hash, as the Java client does; round-robin without a key
    #[value(alias = "hash")]
    Murmur2,
    RoundRobin,
    Random,
}

pub fn separator(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("it must not be empty") } else { Ok(text.replace("\\t", "\t")) }
}

fn header(text: &str) -> Result<NamedData<'static>, &'static str> {
    let (key, value) = text.split_once('=').ok_or("it must be KEY=VALUE")?;
    let data = |text: &str| Data(text.as_bytes().to_vec().into());
    Ok(NamedData { key: data(key), value: Some(data(value)) })
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let path = args.file.as_deref().filter(|path| path.as_os_str() != "-");
    let source = path.map_or_else(|| "standard input".to_owned(), |path| path.display().to_string());
    let file = path.map(File::open).transpose().with_context(|| format!("cannot read {source}"))?;
    if file.as_ref().is_some_and(|file| file.metadata().is_ok_and(|metadata| metadata.is_dir())) {
        bail!("cannot read {source}: it is a directory");
    }
    let strategy = match (args.partition, args.partitioner) {
        (Some(partition), _) => Strategy::Fixed(partition),
        (None, PartitionerName::Murmur2) => Strategy::KeyHash,
        (None, PartitionerName::RoundRobin) => Strategy::RoundRobin,
        (None, PartitionerName::Random) => Strategy::Random,
    };
    let failure = || format!("cannot produce to topic {:?}", args.name);
    let mut sender = Sender::new(options.connect()?, &args.name, strategy, args.compression).with_context(failure)?;

    let outcome = match file {
        Some(mut file) if file.metadata()?.is_file() => {
            let checked = each_record(&args, &source, &file, |record, _| sender.check(record));
            checked.context("nothing was produced")?;
            file.rewind()?;
            each_record(&args, &source, file, |record, _| sender.push(record))
        }
        stream => {
            let stream = stream.map_or_else(|| Box::new(io::stdin()) as Box<dyn Read>, |file| Box::new(file));
            each_record(&args, &source, stream, |record, more_is_ready| {
                sender.check(record)?;
                sender.push(record)?;
                if more_is_ready { Ok(()) } else { sender.flush() }
            })
        }
    };
    let outcome = outcome.and(sender.flush());
    let records = sender.acknowledged();
    outcome.with_context(|| format!("stopped after producing {} to {}", count(records, "record"), args.name))?;
    let result = json!({"topic": args.name, "records": records});
    options.format.print(&result, |_| format!("Produced {} to {}.", count(records, "record"), args.name))
}

/// `handle` is also told whether another line is ready.
fn each_record(
    args: &Args,
    source: &str,
    input: impl Read,
    mut handle: impl FnMut(&Envelope, bool) -> Result<()>,
) -> Result<()> {
    let unreadable = || format!("cannot read {source}");
    let (mut lines, mut line) = (Lines::new(input).with_context(unreadable)?, Vec::new());
    while let Some((number, text)) = lines.next().with_context(unreadable)? {
        text.clone_into(&mut line);
        let handled = record(args, &line).and_then(|record| handle(&record, lines.has_buffered_line()));
        handled.map_err(|error| match error.is::<super::sender::SendFailed>() {
            true => error,
            false => error.context(format!("{source}, line {number}")),
        })?;
    }
    Ok(())
}

fn record<'a>(args: &'a Args, line: &'a [u8]) -> Result<Envelope<'a>> {
    let keyed =
        |key: Option<Data<'a>>, value: &'a [u8]| Envelope { key, value: Some(value.into()), ..Envelope::default() };
    let mut record = if args.records {
        serde_json::from_slice(line).map_err(|error| json_failure("a record", &error))?
    } else if let Some(separator) = &args.key_separator {
        let at = line.windows(separator.len()).position(|window| window == separator.as_bytes());
        let at = at.with_context(|| format!("it has no key separator {separator:?}"))?;
        keyed(Some(line[..at].into()), &line[at + separator.len()..])
    } else if let Some(field) = &args.key_field {
        keyed(key_from_field(line, field)?, line)
    } else {
        keyed(args.key.as_ref().map(|key| key.as_bytes().into()), line)
    };
    record.headers.extend(args.header.iter().cloned());
    Ok(record)
}

/// A string gives its text and null gives no key. Anything else gives its JSON as written, so no digit is lost.
fn key_from_field<'a>(line: &'a [u8], field: &str) -> Result<Option<Data<'a>>> {
    let object: HashMap<String, &RawValue> =
        serde_json::from_slice(line).map_err(|error| json_failure("one JSON object", &error))?;
    let Some(json) = object.get(field).map(|value| value.get()) else {
        let mut names: Vec<_> = object.keys().map(|name| format!("{name:?}")).collect();
        names.sort();
        bail!("it has no field {field:?}, only {}", names.join(", "));
    };
    Ok(match json.as_bytes() {
        b"null" => None,
        [b'"', ..] => Some(Data(serde_json::from_str::<String>(json)?.into_bytes().into())),
        other => Some(other.into()),
    })
}

fn json_failure(expected: &str, error: &serde_json::Error) -> anyhow::Error {
    anyhow!("it is not {expected}: {}", error.to_string().replace(" at line 1 column ", " at column "))
}
