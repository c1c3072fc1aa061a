//! `skidway topic produce`: turns lines, rows or JSON values into records.
//!
//! A file is checked from end to end before anything is sent, so a bad line costs nothing. Lines from a pipe cannot be,
//! so there every line before the bad one is produced, and the error says so.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::json;
use serde_json::value::RawValue;
use skidway_protocol::Codec;
use skidway_protocol::partitioner::Strategy;

use super::custom::{self, Custom};
use super::input::{self, Input, Wanted};
use super::sender::Sender;
use crate::Misuse;
use crate::envelope::{Data, Envelope, NamedData};
use crate::options::ClientOptions;
use crate::output::{count, note, write_failure};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("keys"))]
#[command(after_help = "Examples:
  echo hello | skidway topic produce greetings
  skidway topic produce clicks clicks.jsonl --key-field user -z zstd
  skidway topic produce orders orders.csv --key-field id --dry-run
  skidway topic consume clicks -e --format json | skidway topic produce copy --records")]
pub struct Args {
    /// The topic
    name: String,
    /// Give every record this key
    #[arg(short, long, group = "keys")]
    key: Option<String>,
    /// Split each line into key and value at the first SEPARATOR (\t is a tab)
    #[arg(short = 'K', long, group = "keys", value_name = "SEPARATOR", value_parser = separator)]
    key_separator: Option<String>,
    /// Take the key from this JSON field or CSV column; a.b is a field within a field
    #[arg(long, group = "keys", value_name = "FIELD")]
    key_field: Option<String>,
    /// Read whole records, as `consume --format json` prints them
    #[arg(long, group = "keys")]
    records: bool,
    /// Send an empty value as null, which deletes its key from a compacted topic
    #[arg(short = 'Z', long, requires = "key_separator")]
    tombstones: bool,
    /// Give every record this header
    #[arg(short = 'H', long, value_name = "KEY=VALUE", value_parser = header)]
    header: Vec<NamedData<'static>>,
    /// How to choose each record's partition
    #[arg(long, value_enum, default_value = "murmur2")]
    partitioner: PartitionerName,
    /// Send every record to this partition
    #[arg(short, long, value_name = "N", conflicts_with = "partitioner")]
    partition: Option<i32>,
    /// Choose each record's partition with this partitioner of a WebAssembly module
    #[arg(long, value_name = "FILE.wasm:NAME", value_parser = custom::named)]
    #[arg(conflicts_with_all = ["partitioner", "partition", "dry_run"])]
    custom_partitioner: Option<custom::Named>,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, aliases = ["codec", "compression-codec"], value_name = "CODEC", default_value = "none")]
    compression: Codec,
    /// Print the records as JSON instead of sending them; needs no cluster
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    input: input::Args,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum PartitionerName {
    /// By the key's hash, as the Java client does; round-robin without a key
    #[value(alias = "hash")]
    Murmur2,
    RoundRobin,
    Random,
    /// The partition that each record names, with --records
    Keep,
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
    if args.partitioner == PartitionerName::Keep && !args.records {
        bail!(Misuse("--partitioner keep needs --records, as only whole records name a partition".to_owned()));
    }
    let wanted = match (&args.key_separator, args.key_field.is_some() || args.records) {
        (Some(_), _) => Wanted::Line,
        (None, true) => Wanted::Object,
        (None, false) => Wanted::Anything,
    };
    let mut input = Input::open(&args.input, wanted)?;
    if args.dry_run {
        return rehearse(&args, input);
    }
    let strategy = match (args.partition, args.partitioner) {
        (Some(partition), _) => Strategy::Fixed(partition),
        (None, PartitionerName::Murmur2 | PartitionerName::Keep) => Strategy::KeyHash,
        (None, PartitionerName::RoundRobin) => Strategy::RoundRobin,
        (None, PartitionerName::Random) => Strategy::Random,
    };
    let failure = || format!("cannot produce to topic {:?}", args.name);
    let mut sender = Sender::new(options.connect()?, &args.name, strategy, args.compression).with_context(failure)?;
    let load = |named| Custom::load(named, &mut options.connect()?, &args.name);
    let custom = args.custom_partitioner.as_ref().map(load).transpose()?;

    let is_stream = input.is_stream();
    if !is_stream {
        input
            .each("Checking", |line, _| sender.check(&placed(record(&args, line)?, custom.as_ref())?))
            .context("nothing was produced")?;
    }
    let (mut is_first, mut looked_whole) = (true, false);
    let outcome = input.each("Producing", |line, more_is_ready| {
        looked_whole |= std::mem::take(&mut is_first) && !args.records && is_consumed_record(line);
        let record = placed(record(&args, line)?, custom.as_ref())?;
        if is_stream {
            sender.check(&record)?;
        }
        sender.push(&record)?;
        if more_is_ready { Ok(()) } else { sender.flush() }
    });
    let outcome = outcome.and(sender.flush());
    let records = sender.acknowledged();
    outcome.with_context(|| format!("stopped after producing {} to {}", count(records, "record"), args.name))?;
    if looked_whole {
        note("notice: each line became a value. To copy records that `consume` printed, give --records");
    }
    let result = json!({"topic": args.name, "records": records});
    options.format.print(&result, |_| format!("Produced {} to {}.", count(records, "record"), args.name))
}

fn placed<'a>(record: Envelope<'a>, custom: Option<&Custom>) -> Result<Envelope<'a>> {
    match custom {
        Some(custom) => custom.place(record),
        None => Ok(record),
    }
}

fn rehearse(args: &Args, mut input: Input) -> Result<()> {
    let (mut out, mut records) = (BufWriter::new(io::stdout()), 0);
    let outcome = input.each("", |line, more_is_ready| {
        records += 1;
        writeln!(out, "{}", serde_json::to_string(&record(args, line)?)?).map_err(write_failure)?;
        if more_is_ready { Ok(()) } else { out.flush().map_err(write_failure) }
    });
    outcome.and(out.flush().map_err(write_failure))?;
    note(format_args!("Dry run: this would produce {} to {}.", count(records, "record"), args.name));
    Ok(())
}

fn is_consumed_record(line: &[u8]) -> bool {
    serde_json::from_slice::<Envelope>(line).is_ok_and(|record| record.topic.is_some() && record.offset.is_some())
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
    if args.tombstones {
        record.value.take_if(|value| value.0.is_empty());
    }
    if args.partitioner != PartitionerName::Keep {
        record.partition = None;
    } else if record.partition.is_none() {
        bail!("it names no partition to keep");
    }
    record.headers.extend(args.header.iter().cloned());
    Ok(record)
}

/// A string gives its text and null gives no key. Anything else gives its JSON as written, so no digit is lost.
fn key_from_field<'a>(line: &'a [u8], field: &str) -> Result<Option<Data<'a>>> {
    let object: HashMap<String, &RawValue> =
        serde_json::from_slice(line).map_err(|error| match line.trim_ascii_start() {
            [b'{' | b'[', ..] => json_failure("one JSON object", &error),
            _ => anyhow!("it is not one JSON object; for a table, give --input csv"),
        })?;
    let Some(json) = object.get(field).map(|value| value.get()) else {
        if let Some((outer, inner)) = field.split_once('.')
            && let Some(&value) = object.get(outer)
        {
            return key_from_field(value.get().as_bytes(), inner).with_context(|| format!("field {outer:?}"));
        }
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
