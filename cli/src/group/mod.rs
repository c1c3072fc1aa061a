//! `skidway group`.

mod delete;
mod describe;
mod members;
mod offsets;
mod seek;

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
    /// List groups
    List,
    /// Show a group's members, offsets and lag
    Describe { group: String },
    /// Move the offsets of a group that has no members
    Seek(seek::Args),
    /// Delete groups, or their offsets in some topics
    Delete(delete::Args),
}

pub fn run(Args { verb, options }: Args) -> Result<()> {
    match verb {
        Verb::List => describe::list(&options),
        Verb::Describe { group } => describe::run(&group, &options),
        Verb::Seek(args) => seek::run(args, &options),
        Verb::Delete(args) => delete::run(args, &options),
    }
}
