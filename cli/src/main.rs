//! The `skidway` binary: commands only.
//!
//! Data goes to stdout and messages to stderr. The exit code is 0 on success, 1 on failure and 2 on misuse.

mod client;
mod cluster;
mod demo;
mod envelope;
mod group;
mod job;
mod log;
mod options;
mod output;
mod position;
mod serve;
mod settings;
mod sql;
mod topic;
mod txn;
mod units;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A Kafka-compatible broker and stream processor.
#[derive(Parser)]
#[command(name = "skidway", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a windowed job run on a throwaway node
    Demo(demo::Args),
    /// Run a node
    Serve(serve::Args),
    /// Create, inspect, change, write and read topics
    Topic(topic::Args),
    /// Inspect, move and delete consumer groups
    Group(group::Args),
    /// Submit, inspect, stop, resume and delete jobs
    Job(job::Args),
    /// Type Flink SQL, and watch the rows of queries
    Sql(sql::Args),
    /// Check, configure and rearrange the cluster
    Cluster(cluster::Args),
    /// Inspect and abort transactions
    Txn(txn::Args),
    /// Read and check segment files
    Log(log::Args),
}

/// An error in how a command was called that its argument parser could not see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Misuse(String);

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Demo(args) => demo::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Topic(args) => topic::run(args),
        Command::Group(args) => group::run(args),
        Command::Job(args) => job::run(args),
        Command::Sql(args) => sql::run(args),
        Command::Cluster(args) => cluster::run(args),
        Command::Txn(args) => txn::run(args),
        Command::Log(args) => log::run(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::from(if error.is::<Misuse>() { 2 } else { 1 })
        }
    }
}
