//! `skidway group`.

mod delete;
mod describe;
mod members;
mod membership;
mod offsets;
mod seek;

use anyhow::Result;
pub use membership::Membership;

use crate::options::ClientOptions;
use crate::watch::Watch;

const STATES: [&str; 6] = ["Stable", "Empty", "PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling"];

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    options: ClientOptions,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List groups
    #[command(after_help = "Examples:\n  skidway group list\n  skidway group list --state Stable")]
    List {
        /// Only those in this state, such as Stable or Empty
        #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = STATES)]
        state: Vec<String>,
        #[command(flatten)]
        watch: Watch,
    },
    /// Show a group's members, offsets and lag
    #[command(after_help = "Example:\n  skidway group describe billing --watch")]
    Describe {
        /// The group
        group: String,
        #[command(flatten)]
        watch: Watch,
    },
    /// Move the offsets of a group that has no members
    Seek(seek::Args),
    /// Delete groups, or their offsets in some topics
    Delete(delete::Args),
}

pub fn run(Args { verb, options }: Args) -> Result<()> {
    match verb {
        Verb::List { state, watch } => describe::list(&state, watch, &options),
        Verb::Describe { group, watch } => describe::run(&group, watch, &options),
        Verb::Seek(args) => seek::run(args, &options),
        Verb::Delete(args) => delete::run(args, &options),
    }
}
