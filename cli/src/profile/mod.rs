//! `skidway profile`: clusters saved under names. No command here contacts one.

mod file;

use std::path::{self, Path};

use anyhow::{Context, Result, bail};
pub use file::{Profile, Profiles};
use serde::Serialize;
use serde_json::json;
use skidway_config::Address;

use crate::client::Access;
use crate::output::{self, Format, commas, note, or_dash};
use crate::{Misuse, options};

#[derive(clap::Args)]
#[command(after_help = "Profiles are kept in skidway/profiles.toml under XDG_CONFIG_HOME, or else under ~/.config.")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// The profile's brokers, separated by commas
    #[arg(short, long, alias = "bootstrap-servers", global = true, value_name = "HOST:PORT")]
    #[arg(value_delimiter = ',', value_parser = options::address)]
    bootstrap_server: Vec<Address>,
    /// The profile's file of Kafka's client settings, for TLS and SASL. An empty name removes it
    #[arg(long, global = true, value_name = "FILE")]
    command_config: Option<String>,
    /// How to print results
    #[arg(long, global = true, value_enum, default_value = "text")]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Save a cluster under a name
    #[command(after_help = "Example:\n  skidway profile create prod -b one.example:9092,two.example:9092 --use")]
    Create {
        /// Letters, digits, dots, underscores and dashes
        #[arg(value_parser = name)]
        name: String,
        /// A note for `profile list`
        #[arg(short, long, value_name = "TEXT")]
        description: Option<String>,
        /// Make it the current profile
        #[arg(long = "use")]
        choose: bool,
    },
    /// Change a profile's brokers, client settings or description
    #[command(after_help = "Example:\n  skidway profile set prod -b three.example:9092")]
    Set {
        /// The profile
        name: String,
        /// A note for `profile list`
        #[arg(short, long, value_name = "TEXT")]
        description: Option<String>,
    },
    /// Aim later commands at a profile's cluster
    #[command(after_help = "Examples:\n  skidway profile use prod\n  skidway profile use --none")]
    Use {
        /// The profile
        #[arg(required_unless_present = "none")]
        name: Option<String>,
        /// Use no profile, so that commands go to 127.0.0.1:9092
        #[arg(long, conflicts_with = "name")]
        none: bool,
    },
    /// List profiles, and mark the current one
    #[command(after_help = "Example:\n  skidway profile list")]
    List,
    /// Forget a profile. Its cluster is not touched
    #[command(after_help = "Example:\n  skidway profile delete prod")]
    Delete {
        /// The profile
        name: String,
    },
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    if is_plain { Ok(text.to_owned()) } else { Err("it must be letters, digits, dots, underscores and dashes") }
}

pub fn run(Args { verb, bootstrap_server: servers, command_config, format }: Args) -> Result<()> {
    let command_config = command_config.as_deref().map(checked).transpose()?;
    let mut profiles = Profiles::load()?;
    let chooses = matches!(verb, Verb::Create { choose: true, .. } | Verb::Use { .. });
    let (name, message) = match verb {
        Verb::List => return list(&profiles, format),
        Verb::Create { name, description, choose } => {
            if servers.is_empty() {
                bail!(Misuse("a profile needs its brokers: give -b HOST:PORT".to_owned()));
            }
            if profiles.require(&name).is_ok() {
                bail!("there already is a profile {name:?}; `skidway profile set` changes it");
            }
            profiles.set(&name, &servers, description.as_deref());
            command_config.iter().for_each(|path| profiles.set_command_config(&name, path));
            let message = if choose {
                profiles.choose(Some(&name));
                format!("Created profile {name}, and commands now use it.")
            } else {
                format!("Created profile {name}. `skidway profile use {name}` makes it the current one.")
            };
            (Some(name), message)
        }
        Verb::Set { name, description } => {
            if servers.is_empty() && description.is_none() && command_config.is_none() {
                bail!(Misuse("there is nothing to change: give -b, --command-config or --description".to_owned()));
            }
            profiles.require(&name)?;
            profiles.set(&name, &servers, description.as_deref());
            command_config.iter().for_each(|path| profiles.set_command_config(&name, path));
            (Some(name.clone()), format!("Changed profile {name}."))
        }
        Verb::Use { name, .. } => {
            name.as_ref().map(|name| profiles.get(name)).transpose()?;
            profiles.choose(name.as_deref());
            let chosen = name.as_ref().map_or_else(|| "no profile".to_owned(), |name| format!("profile {name}"));
            (name, format!("Commands now use {chosen}."))
        }
        Verb::Delete { name } => {
            profiles.require(&name)?;
            profiles.remove(&name);
            (Some(name.clone()), format!("Deleted profile {name}."))
        }
    };
    let result = json!({"name": name, "current": profiles.current()});
    profiles.save()?;
    if let Some(variable) = options::overriding_variable().filter(|_| chooses) {
        note(format_args!("warning: {variable} is set, and wins over the current profile until it is unset"));
    }
    format.print(&result, |_| output::printable(&message))
}

/// The absolute path of a file that works.
fn checked(file: &str) -> Result<String> {
    if file.is_empty() {
        return Ok(String::new());
    }
    Access::load(Path::new(file))?;
    path::absolute(file)?.into_os_string().into_string().ok().context("the file's path is not UTF-8")
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    current: bool,
    bootstrap_servers: Vec<String>,
    description: Option<String>,
}

fn list(profiles: &Profiles, format: Format) -> Result<()> {
    let listed = |name| {
        let profile = profiles.get(name).map_err(|error| note(format_args!("warning: {error:#}"))).ok();
        let servers = profile.iter().flat_map(|profile| &profile.bootstrap_servers);
        let bootstrap_servers = servers.map(Address::to_string).collect();
        let description = profile.and_then(|profile| profile.description);
        Listed { name, current: profiles.current() == Some(name), bootstrap_servers, description }
    };
    let row = |row: &Listed| {
        let mark = if row.current { "*" } else { "" }.to_owned();
        [row.name.to_owned(), mark, commas(&row.bootstrap_servers), or_dash(row.description.as_ref())]
    };
    let all: Vec<_> = profiles.names().into_iter().map(listed).collect();
    format.print(&all, |all| output::table(["NAME", "CURRENT", "BROKERS", "DESCRIPTION"], all.iter().map(row)))
}
