//! `skidway topic`.

mod alter;
mod consume;
mod create;
mod custom;
mod describe;
mod input;
mod produce;
mod reader;
mod sender;
mod template;
mod trim;

use anyhow::Result;
pub use reader::Reader;
pub use sender::Sender;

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
    /// Create a topic
    Create(create::Args),
    /// List topics
    List(describe::ListArgs),
    /// Show a topic's partitions, offsets and settings
    Describe(describe::Args),
    /// Change a topic's settings
    AlterConfig(alter::ConfigArgs),
    /// Give a topic more partitions
    AddPartitions(alter::PartitionsArgs),
    /// Delete the records before a position
    Trim(trim::Args),
    /// Delete topics and their records
    Delete(alter::DeleteArgs),
    /// Write lines, CSV rows or JSON values as records
    Produce(produce::Args),
    /// Print a topic's records
    Consume(consume::Args),
}

pub fn run(Args { verb, options }: Args) -> Result<()> {
    match verb {
        Verb::Create(args) => create::run(args, &options),
        Verb::List(args) => describe::list(args, &options),
        Verb::Describe(args) => describe::run(args, &options),
        Verb::AlterConfig(args) => alter::config(args, &options),
        Verb::AddPartitions(args) => alter::add_partitions(args, &options),
        Verb::Trim(args) => trim::run(args, &options),
        Verb::Delete(args) => alter::delete(args, &options),
        Verb::Produce(args) => produce::run(args, &options),
        Verb::Consume(args) => consume::run(args, &options),
    }
}
