//! `skidway txn`.

mod abort;
mod describe;
mod hanging;

use anyhow::Result;

use crate::options::ClientOptions;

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
    List {
        /// Only those in this state, such as Ongoing
        #[arg(long, value_delimiter = ',')]
        state: Vec<String>,
        /// Instead, search the partitions for open transactions that no coordinator will end
        #[arg(long, conflicts_with = "state")]
        hanging: bool,
    },
    /// Show a transactional id's producer, state and partitions
    Describe { transactional_id: String },
    /// Abort an open transaction
    Abort(abort::Args),
}

pub fn run(Args { verb, options }: Args) -> Result<()> {
    match verb {
        Verb::List { hanging: true, .. } => hanging::list(&options),
        Verb::List { state, .. } => describe::list(&state, &options),
        Verb::Describe { transactional_id } => describe::run(&transactional_id, &options),
        Verb::Abort(args) => abort::run(args, &options),
    }
}
