//! The flags that every command which talks to a cluster takes, and which cluster they mean.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use skidway_config::Address;

use crate::client::{Access, Client};
use crate::output::{Format, commas};
use crate::profile::{Profile, Profiles};
use crate::{Misuse, units};

const KAFKA_PORT: u16 = 9092;
const SERVERS_VARIABLE: &str = "SKIDWAY_BOOTSTRAP_SERVER";
const CONFIG_VARIABLE: &str = "SKIDWAY_COMMAND_CONFIG";
const PROFILE_VARIABLE: &str = "SKIDWAY_PROFILE";

#[derive(clap::Args, Clone)]
pub struct ClientOptions {
    /// Brokers to contact first, separated by commas [default: SKIDWAY_BOOTSTRAP_SERVER, the profile's, or
    /// 127.0.0.1:9092]
    #[arg(short, long, alias = "bootstrap-servers", global = true, help_heading = "Common options")]
    #[arg(value_name = "HOST:PORT", value_delimiter = ',', value_parser = address)]
    bootstrap_server: Vec<Address>,

    /// The saved cluster to use [default: SKIDWAY_PROFILE, or the one chosen with `skidway profile use`]
    #[arg(long, global = true, help_heading = "Common options", value_name = "NAME")]
    profile: Option<String>,

    /// A file of Kafka's client settings, for TLS and SASL [default: SKIDWAY_COMMAND_CONFIG, or the profile's]
    #[arg(long, aliases = ["consumer.config", "producer.config"], global = true, help_heading = "Common options")]
    #[arg(value_name = "FILE")]
    command_config: Option<PathBuf>,

    /// How to print results
    #[arg(long, global = true, help_heading = "Common options", value_enum, default_value = "text")]
    pub format: Format,

    /// How long to keep retrying a request
    #[arg(long, global = true, help_heading = "Common options", value_name = "DURATION")]
    #[arg(default_value = "30s", value_parser = units::duration)]
    pub timeout: Duration,
}

/// The cluster that a command is aimed at.
pub struct Target {
    servers: Vec<Address>,
    access: Access,
    profile: Option<String>,
}

impl Target {
    pub fn connect(&self, timeout: Duration) -> Result<Client> {
        Client::connect(&self.servers, self.access.clone(), timeout).map_err(|error| match &self.profile {
            Some(name) => anyhow::anyhow!("{error:#}\nThe address is from the profile {name:?}."),
            None => error,
        })
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.profile {
            Some(name) => write!(f, "{name} ({})", commas(&self.servers)),
            None => f.write_str(&commas(&self.servers)),
        }
    }
}

impl ClientOptions {
    /// Fails at once if no bootstrap server answers.
    pub fn connect(&self) -> Result<Client> {
        self.target()?.connect(self.timeout)
    }

    /// Flags win over variables, and those over the current profile. Among equals, addresses win over a profile, and
    /// a profile over the addresses in a file. A profile's credentials go to other addresses only if a flag names it.
    pub fn target(&self) -> Result<Target> {
        let named = |profiles: Profiles, name: &str| profiles.get(name).map(|profile| (name.to_owned(), profile));
        let flagged = self.profile.as_ref().map(|name| named(Profiles::load()?, name)).transpose()?;
        let file = self.command_config.clone().or_else(|| flagged.as_ref()?.1.command_config.clone());
        let file = file.or_else(|| variable(CONFIG_VARIABLE).filter(|_| flagged.is_none()).map(PathBuf::from));
        let access = file.as_deref().map(Access::load).transpose()?;
        let unnamed = |servers| Ok(Target { servers, access: access.clone().unwrap_or_default(), profile: None });
        let of_profile = |(name, profile): (String, Profile)| {
            let own = || profile.command_config.as_deref().map(Access::load);
            let access = access.clone().map(Ok).or_else(own).transpose()?.unwrap_or_default();
            Ok(Target { servers: profile.bootstrap_servers, access, profile: Some(name) })
        };
        let parsed = |source: &str, list: &str| {
            let servers = list.split(',').map(address).collect::<Result<_, _>>();
            unnamed(servers.map_err(|cause| Misuse(format!("{source}: {cause}")))?)
        };
        let in_file = access.as_ref().map(|access| access.settings.bootstrap_servers.join(","));
        let in_file = in_file.filter(|list| !list.is_empty());
        if !self.bootstrap_server.is_empty() {
            return unnamed(self.bootstrap_server.clone());
        }
        if let Some(profile) = flagged {
            return of_profile(profile);
        }
        if let Some(list) = in_file.as_ref().filter(|_| self.command_config.is_some()) {
            return parsed("bootstrap.servers", list);
        }
        if let Some(list) = variable(SERVERS_VARIABLE) {
            return parsed(SERVERS_VARIABLE, &list);
        }
        let profiles = Profiles::load()?;
        match (variable(PROFILE_VARIABLE), in_file, profiles.current().map(str::to_owned)) {
            (None, Some(list), _) => parsed("bootstrap.servers", &list),
            (Some(name), ..) | (_, _, Some(name)) => of_profile(named(profiles, &name)?),
            _ => unnamed(vec![Address::new("127.0.0.1", KAFKA_PORT)]),
        }
    }
}

/// The variable that is set and keeps the current profile from being used, if there is one.
pub fn overriding_variable() -> Option<&'static str> {
    [SERVERS_VARIABLE, PROFILE_VARIABLE].into_iter().find(|name| variable(name).is_some())
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

pub fn address(text: &str) -> Result<Address, String> {
    let text = text.trim();
    let text = ["PLAINTEXT://", "SSL://", "SASL_PLAINTEXT://", "SASL_SSL://"]
        .iter()
        .find_map(|name| text.strip_prefix(name))
        .unwrap_or(text);
    if text.contains(':') || text.is_empty() { text.parse() } else { format!("{text}:{KAFKA_PORT}").parse() }
}
