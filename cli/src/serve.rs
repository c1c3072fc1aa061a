//! `skidway serve`: gathers the settings and runs a node until it is told to stop.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use skidway_config::{Flag, LoadError, Loaded, Loader, LogFormat, Origin};
use skidway_node::NodeOptions;
use tracing::level_filters::LevelFilter;

use crate::Misuse;

#[derive(clap::Args)]
#[command(after_help = "Flags win over SKIDWAY_* variables, and those over the file. SKIDWAY_LOG sets the log level.

Examples:
  skidway serve
  skidway serve --config config/cluster.properties --node-id 1 --set num.partitions=6")]
pub struct Args {
    /// A file of settings, such as Kafka's server.properties
    #[arg(long, value_name = "FILE.properties", env = "SKIDWAY_CONFIG")]
    config: Option<PathBuf>,
    /// Where to keep data [default: ./skidway-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// Where to listen for Kafka clients [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Where to serve the HTTP API [default: port 9080 on the host of --listen]
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    /// This node's id [default: 1]
    #[arg(long, value_name = "N")]
    node_id: Option<String>,
    /// The voters' peer addresses
    #[arg(long, value_name = "1@HOST:PORT,2@HOST:PORT,...")]
    peers: Option<String>,
    /// Where to listen for other nodes [default: this node's address in --peers]
    #[arg(long, value_name = "HOST:PORT")]
    peer_listen: Option<String>,
    /// Any setting, by Kafka's name
    #[arg(long, value_name = "KEY=VALUE", alias = "override")]
    set: Vec<String>,
    /// Hold the jobs placed on this node instead of running them
    #[arg(long)]
    no_jobs: bool,
}

pub fn run(args: Args) -> Result<()> {
    let Loaded { settings, warnings } = load(&args).map_err(|error| match &error {
        LoadError::Syntax { origin: Origin::Flag(_), .. } | LoadError::Setting { origin: Origin::Flag(_), .. } => {
            Misuse(error.to_string()).into()
        }
        _ => anyhow!(error),
    })?;
    start_logging(LevelFilter::INFO, settings.logging_format)?;
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    crate::allocator::return_freed_memory().map_err(|error| anyhow!("cannot start a thread: {error}"))?;
    Ok(skidway_node::serve(settings, NodeOptions { no_jobs: args.no_jobs, ..NodeOptions::default() })?)
}

fn load(args: &Args) -> Result<Loaded, LoadError> {
    let mut loader = Loader::default();
    if let Some(path) = &args.config {
        loader.file(path)?;
    }
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    loader.variables(std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))))?;
    for assignment in &args.set {
        loader.assignment(assignment)?;
    }
    let flags = [
        (Flag::DataDir, &args.data_dir),
        (Flag::Listen, &args.listen),
        (Flag::Http, &args.http),
        (Flag::NodeId, &args.node_id),
        (Flag::Peers, &args.peers),
        (Flag::PeerListen, &args.peer_listen),
    ];
    for (flag, value) in flags {
        value.iter().try_for_each(|value| loader.flag(flag, value))?;
    }
    loader.finish()
}

/// Sends a node's log to stderr, at the level in `SKIDWAY_LOG` or else at `default`.
pub fn start_logging(default: LevelFilter, format: LogFormat) -> Result<()> {
    let level = match std::env::var("SKIDWAY_LOG") {
        Ok(text) if !text.is_empty() => text
            .parse()
            .map_err(|_| anyhow!("SKIDWAY_LOG is {text:?}; it must be off, error, warn, info, debug or trace"))?,
        _ => default,
    };
    // Reporting a failed write would panic once stderr has closed.
    let log = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
    let log = log.with_max_level(level).with_target(false);
    match format {
        LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
    Ok(())
}
