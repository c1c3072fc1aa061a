//! The `skidway` binary: commands only.
//!
//! Data goes to stdout and messages to stderr. The exit code is 0 on success, 1 on failure and 2 on misuse.

mod acl;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator;
mod caution;
mod client;
mod cluster;
mod completion;
mod demo;
mod envelope;
mod group;
mod job;
mod kafka_flags;
mod log;
mod options;
mod output;
mod position;
mod profile;
mod serve;
mod settings;
mod sql;
mod topic;
mod txn;
mod units;
mod user;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// A Kafka-compatible broker and stream processor.
#[derive(Parser)]
#[command(name = "skidway", version, max_term_width = 120)]
#[command(after_help = "Examples:
  skidway demo
  skidway serve
  skidway topic create clicks -p 3")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Try it out: a throwaway node with traffic, a job and the dashboard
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
    /// Create, list and delete the users who log in with SCRAM
    User(user::Args),
    /// Allow and deny users access to topics, groups, jobs and the cluster
    Acl(acl::Args),
    /// Read and check segment files
    Log(log::Args),
    /// Save clusters under names, and switch between them
    Profile(profile::Args),
    /// Print a script that completes commands and flags in a shell
    Completion(completion::Args),
}

/// An error in how a command was called that its argument parser could not see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Misuse(String);

fn main() -> ExitCode {
    let words = kafka_flags::translate(&Cli::command(), std::env::args_os().collect());
    let outcome = match Cli::parse_from(words).command {
        Command::Demo(args) => demo::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Topic(args) => topic::run(args),
        Command::Group(args) => group::run(args),
        Command::Job(args) => job::run(args),
        Command::Sql(args) => sql::run(args),
        Command::Cluster(args) => cluster::run(args),
        Command::Txn(args) => txn::run(args),
        Command::User(args) => user::run(args),
        Command::Acl(args) => acl::run(args),
        Command::Log(args) => log::run(args),
        Command::Profile(args) => profile::run(args),
        Command::Completion(args) => completion::run(args),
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
