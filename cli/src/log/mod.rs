//! `skidway log`: reads segment files directly. It needs no running node, takes no lock and writes nothing.

mod dump;
mod segment;
mod verify;

use std::path::PathBuf;

use anyhow::Result;

use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// How to print results
    #[arg(long, global = true, value_enum, default_value = "text")]
    format: Format,
    /// Accepted as by every command, and not needed to read files
    #[arg(short, long, global = true, hide = true)]
    bootstrap_server: Option<String>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Print the batches in segment files
    #[command(after_help = "Example:\n  skidway log dump skidway-data/clicks-0 --records")]
    Dump {
        /// Segment files, or directories to search for them
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Print each batch's records too
        #[arg(short, long, aliases = ["print-data-log", "deep-iteration"])]
        records: bool,
    },
    /// Check segment files and their indexes, and exit with 1 if any is damaged
    #[command(after_help = "Example:\n  skidway log verify skidway-data")]
    Verify {
        /// Segment files, partition directories or a whole data directory
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
}

pub fn run(args: Args) -> Result<()> {
    match args.verb {
        Verb::Dump { paths, records } => dump::run(&segment::find(&paths)?, records, args.format),
        Verb::Verify { paths } => verify::run(&segment::find(&paths)?, args.format),
    }
}
