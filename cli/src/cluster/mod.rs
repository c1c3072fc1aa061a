//! `skidway cluster`. Every command uses only Kafka's own requests.

mod config;
mod decommission;
mod elect;
mod health;
mod info;
mod members;
mod moves;
mod placement;
mod reassign;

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
    /// Say whether the cluster is healthy, and if not, why
    Health(health::Args),
    /// Show the brokers, the quorum and what each broker holds
    #[command(after_help = "Example:\n  skidway cluster info --watch")]
    Info(Watch),
    /// Show or change the brokers' settings
    Config(config::Args),
    /// Move replicas between brokers, or change how many there are
    Reassign(reassign::Args),
    /// Give partitions back to their preferred leaders
    Elect(elect::Args),
    /// Move every replica off a broker and remove it from the cluster
    Decommission(decommission::Args),
}

pub fn run(Args { verb, options }: Args) -> Result<()> {
    match verb {
        Verb::Health(args) => health::run(args, &options),
        Verb::Info(watch) => info::run(watch, &options),
        Verb::Config(args) => config::run(args, &options),
        Verb::Reassign(args) => reassign::run(args, &options),
        Verb::Elect(args) => elect::run(args, &options),
        Verb::Decommission(args) => decommission::run(args, &options),
    }
}
