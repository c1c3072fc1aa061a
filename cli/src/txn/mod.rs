//! `skidway txn`.

mod abort;
mod describe;
mod hanging;

use anyhow::Result;

use crate::options::ClientOptions;
use crate::watch::Watch;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    options: ClientOptions,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List transactional ids and their states
    #[command(after_help = "Examples:\n  skidway txn list --state Ongoing\n  skidway txn list --hanging")]
    List {
        /// Only those in this state, such as Ongoing
        #[arg(long, value_delimiter = ',')]
        state: Vec<String>,
        /// Instead, search the partitions for open transactions that no coordinator will end
        #[arg(long, conflicts_with = "state")]
        hanging: bool,
        #[command(flatten)]
        watch: Watch,
    },
    /// Show a transactional id's producer, state and partitions
    #[command(after_help = "Example:\n  skidway txn describe billing-1")]
    Describe {
        /// The producer's transactional.id
        transactional_id: String,
        #[command(flatten)]
        watch: Watch,
    },
    /// Abort an open transaction
    Abort(abort::Args),
}

pub fn run(Args { verb, options }: Args) -> Result<()> {
    match verb {
        Verb::List { hanging: true, watch, .. } => hanging::list(watch, &options),
        Verb::List { state, watch, .. } => describe::list(&state, watch, &options),
        Verb::Describe { transactional_id, watch } => describe::run(&transactional_id, watch, &options),
        Verb::Abort(args) => abort::run(args, &options),
    }
}
