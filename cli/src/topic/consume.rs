//! `skidway topic consume`. Unless it is given a group, it reads partitions directly and commits nothing.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use skidway_node::Signals;
use skidway_protocol::Isolation;
use skidway_protocol::batch::Record;

use super::reader::Reader;
use super::template::{self, Template};
use crate::client::Client;
use crate::envelope::Envelope;
use crate::group::Membership;
use crate::options::ClientOptions;
use crate::output::{Format, PipeWatch, write_failure};
use crate::position::{self, Position, Range};
use crate::{Misuse, units};

/// How long each leader is asked to wait once a round has brought nothing.
const IDLE_WAIT: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(after_help = format!(r"{} --from also takes a range of two, such as 10:20 or @-1h:end.

{}

Examples:
  skidway topic consume clicks -e
  skidway topic consume clicks --from -10 --format json
  skidway topic consume clicks -o 10:20 -f '%p/%o %k %v\n'
  skidway topic consume clicks -g billing -n 100", position::HELP, template::HELP))]
pub struct Args {
    /// The topic
    name: String,
    /// Where to begin in each partition; in a group, in those without a committed offset
    #[arg(short = 'o', long, alias = "offset", value_name = "POSITION", default_value = "start")]
    #[arg(allow_hyphen_values = true)]
    from: Range,
    /// Stop before this position in each partition [default: wait for new records]
    #[arg(long, value_name = "POSITION", allow_negative_numbers = true)]
    until: Option<Position>,
    /// Stop at the current end: short for --until end
    #[arg(short, long, conflicts_with = "until")]
    exit: bool,
    /// Stop after this many records
    #[arg(short = 'n', long, aliases = ["max-messages", "num"], value_name = "N")]
    count: Option<u64>,
    /// Stop once no record has come for this long
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    idle: Option<Duration>,
    /// The partitions to read [default: all]
    #[arg(short, long, alias = "partitions", value_name = "N", value_delimiter = ',')]
    partition: Vec<i32>,
    /// Share the partitions with this group's other members, and commit what was printed
    #[arg(short, long, conflicts_with = "partition")]
    group: Option<String>,
    /// Print each key and SEPARATOR before its value (\t is a tab)
    #[arg(short = 'K', long, value_name = "SEPARATOR", value_parser = super::produce::separator)]
    key_separator: Option<String>,
    /// Print each record in this form
    #[arg(short = 'f', long, conflicts_with = "key_separator")]
    template: Option<Template>,
    /// Whether to hide records of open and aborted transactions
    #[arg(long, alias = "isolation-level", value_enum, default_value = "read_committed")]
    isolation: IsolationName,
    /// Kafka's flag for the default of --from
    #[arg(long, hide = true, conflicts_with = "from")]
    from_beginning: bool,
    /// Kafka's flag for --idle
    #[arg(long, hide = true, conflicts_with = "idle")]
    timeout_ms: Option<u64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum IsolationName {
    #[value(alias = "read-committed")]
    ReadCommitted,
    #[value(alias = "read-uncommitted")]
    ReadUncommitted,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let until = args.until.or(args.exit.then_some(Position::End));
    if until.is_some() && args.from.until.is_some() {
        bail!(Misuse("the range already says where to stop, so leave out --until and --exit".to_owned()));
    }
    if args.template.is_some() && options.format == Format::Json {
        bail!(Misuse("give either --template or --format json".to_owned()));
    }
    let (name, mut client) = (&args.name, options.connect()?);
    let isolation = match args.isolation {
        IsolationName::ReadCommitted => Isolation::ReadCommitted,
        IsolationName::ReadUncommitted => Isolation::ReadUncommitted,
    };
    let mut reader = Reader::new(client.topic(name)?, isolation);
    let partitions = reader.topic.select(&args.partition)?;
    if args.group.is_none() {
        reader.positions = args.from.from.resolve_within_log(&mut client, name, &partitions, isolation)?;
    }
    if let Some(until) = until.or(args.from.until) {
        reader.ends = until.resolve(&mut client, name, &partitions, isolation)?;
    }
    reader.remaining = args.count.unwrap_or(u64::MAX);

    let Some(group) = &args.group else {
        return print(&args, options.format, &mut client, &mut reader, |_, _| Ok(true));
    };
    // A member that is interrupted must still leave, or its partitions would lie idle until its session ran out.
    let (mut membership, mut signals) = (Membership::new(group, args.from.from), Signals::catch()?);
    let printed = print(&args, options.format, &mut client, &mut reader, |client, reader| {
        membership.keep(client, reader)?;
        Ok(signals.race(async { tokio::time::sleep(Duration::from_millis(1)).await }).is_some())
    });
    let outcome = printed.and_then(|()| membership.commit(&mut client, &reader).context("cannot commit the offsets"));
    membership.leave(&mut client);
    outcome
}

/// `goes_on` is asked before each round, when all that was read has been written out.
fn print(
    args: &Args,
    format: Format,
    client: &mut Client,
    reader: &mut Reader,
    mut goes_on: impl FnMut(&mut Client, &mut Reader) -> Result<bool>,
) -> Result<()> {
    let template = args.template.clone().unwrap_or_else(|| Template::line(args.key_separator.as_deref()));
    let (mut out, terminal) = (BufWriter::with_capacity(64 * 1024, io::stdout()), io::stdout().is_terminal());
    let patience = args.idle.or(args.timeout_ms.map(Duration::from_millis)).unwrap_or(Duration::MAX);
    let (pipe, mut wait, mut last_news) = (PipeWatch::start(), Duration::ZERO, Instant::now());
    while reader.remaining > 0 && goes_on(client, reader)? {
        pipe.check()?;
        let before = reader.positions.clone();
        if before.is_empty() {
            // The group has given this member no partition yet.
            thread::sleep(IDLE_WAIT);
        } else if reader.unfinished().is_empty() {
            break;
        }
        let outcome = reader.read(client, wait.as_millis() as i32, |partition, record| {
            let written = match format {
                Format::Text => template.write(&mut out, (&args.name, partition), record, terminal),
                Format::Json => write_json(&mut out, &args.name, partition, record),
            };
            written.map_err(write_failure)
        });
        out.flush().map_err(write_failure)?;
        outcome?;
        if reader.positions != before {
            (wait, last_news) = (Duration::ZERO, Instant::now());
        } else if last_news.elapsed() >= patience {
            break;
        } else {
            wait = IDLE_WAIT;
        }
    }
    Ok(())
}

fn write_json(out: &mut impl Write, topic: &str, partition: i32, record: &Record) -> io::Result<()> {
    let envelope = Envelope { topic: Some(topic.into()), partition: Some(partition), ..Envelope::of(record) };
    serde_json::to_writer(&mut *out, &envelope)?;
    out.write_all(b"\n")
}
