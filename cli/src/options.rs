//! The flags that every command which talks to a cluster takes, and which cluster they mean.

use std::time::Duration;

use anyhow::Result;
use skidway_config::Address;

use crate::client::Client;
use crate::output::{Format, commas};
use crate::profile::Profiles;
use crate::{Misuse, units};

const KAFKA_PORT: u16 = 9092;
const SERVERS_VARIABLE: &str = "SKIDWAY_BOOTSTRAP_SERVER";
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
    profile: Option<String>,
}

impl Target {
    pub fn connect(&self, timeout: Duration) -> Result<Client> {
        Client::connect(&self.servers, timeout).map_err(|error| match &self.profile {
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

    /// Flags win over variables, and those over the current profile. Among equals, addresses win over a profile.
    pub fn target(&self) -> Result<Target> {
        let unnamed = |servers| Target { servers, profile: None };
        let named = |profiles: Profiles, name: &str| -> Result<Target> {
            Ok(Target { servers: profiles.get(name)?.bootstrap_servers, profile: Some(name.to_owned()) })
        };
        let flagged = self.profile.as_ref().map(|name| named(Profiles::load()?, name)).transpose()?;
        if !self.bootstrap_server.is_empty() {
            return Ok(unnamed(self.bootstrap_server.clone()));
        }
        if let Some(target) = flagged {
            return Ok(target);
        }
        if let Some(list) = variable(SERVERS_VARIABLE) {
            let servers = list.split(',').map(address).collect::<Result<_, _>>();
            return Ok(unnamed(servers.map_err(|cause| Misuse(format!("{SERVERS_VARIABLE}: {cause}")))?));
        }
        let profiles = Profiles::load()?;
        match variable(PROFILE_VARIABLE).or_else(|| profiles.current().map(str::to_owned)) {
            Some(name) => named(profiles, &name),
            None => Ok(unnamed(vec![Address::new("127.0.0.1", KAFKA_PORT)])),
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
    let text = text.strip_prefix("PLAINTEXT://").unwrap_or(text);
    if text.contains(':') || text.is_empty() { text.parse() } else { format!("{text}:{KAFKA_PORT}").parse() }
}
