//! The flags that every command which talks to a cluster takes.

use std::time::Duration;

use anyhow::Result;
use skidway_config::Address;

use crate::client::Client;
use crate::output::Format;
use crate::units;

const KAFKA_PORT: u16 = 9092;

#[derive(clap::Args, Clone)]
pub struct ClientOptions {
    /// Brokers to contact first, separated by commas
    #[arg(short, long, global = true, help_heading = "Common options", value_name = "HOST:PORT")]
    #[arg(env = "SKIDWAY_BOOTSTRAP_SERVER", default_value = "127.0.0.1:9092")]
    #[arg(value_delimiter = ',', value_parser = address)]
    pub bootstrap_server: Vec<Address>,

    /// How to print results
    #[arg(long, global = true, help_heading = "Common options", value_enum, default_value = "text")]
    pub format: Format,

    /// How long to keep retrying a request
    #[arg(long, global = true, help_heading = "Common options", value_name = "DURATION")]
    #[arg(default_value = "30s", value_parser = units::duration)]
    pub timeout: Duration,
}

impl ClientOptions {
    /// Fails at once if no bootstrap server answers.
    pub fn connect(&self) -> Result<Client> {
        Client::connect(&self.bootstrap_server, self.timeout)
    }
}

fn address(text: &str) -> Result<Address, String> {
    let text = text.trim();
    let text = text.strip_prefix("PLAINTEXT://").unwrap_or(text);
    if text.contains(':') || text.is_empty() { text.parse() } else { format!("{text}:{KAFKA_PORT}").parse() }
}
