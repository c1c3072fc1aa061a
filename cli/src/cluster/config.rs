//! `skidway cluster config`.

use anyhow::{Context, Result};
use serde_json::json;

use super::members::Members;
use crate::client::{Change, Client, Resource, sole};
use crate::options::ClientOptions;
use crate::{output, settings};

#[derive(clap::Args)]
#[command(after_help = "Topic defaults and throttle rates can be changed live. The rest are set when a node starts.

Examples:
  skidway cluster config log.retention.ms=3d
  skidway cluster config --broker 2 --all")]
pub struct Args {
    /// Settings to change. Without any, the settings in force are shown
    #[arg(value_name = "KEY=VALUE", value_parser = settings::assignment)]
    settings: Vec<Change>,
    /// The same, spelt as for `serve`
    #[arg(long, value_name = "KEY=VALUE", value_parser = settings::assignment)]
    set: Vec<Change>,
    /// A live setting to remove
    #[arg(long, alias = "delete", value_name = "KEY")]
    unset: Vec<String>,
    /// The one broker to show or change [default: change all, show the lowest running]
    #[arg(long, value_name = "ID")]
    broker: Option<i32>,
    /// Show settings that are at their defaults too
    #[arg(short, long, conflicts_with_all = ["settings", "set", "unset"])]
    all: bool,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let mut client = options.connect()?;
    if let Some(id) = args.broker {
        client.retry(Members::read)?.broker(id)?;
    }
    let changes = settings::changes(args.settings.into_iter().chain(args.set), args.unset);
    if changes.is_empty() {
        let broker = args.broker.map_or_else(|| sole(client.retry(Client::broker_ids)?), Ok)?;
        let mut configs = client.configs(Resource::Broker(broker))?;
        configs.retain(|entry| args.all || entry.source != "default");
        let text = || output::sections([output::fields([("Broker", broker.to_string())]), settings::table(&configs)]);
        return options.format.print(&json!({"broker": broker, "configs": configs}), |_| text());
    }
    let subject = args.broker.map_or_else(|| "the cluster".to_owned(), |id| format!("broker {id}"));
    let resource = args.broker.map_or(Resource::Cluster, Resource::Broker);
    client.alter_configs(resource, &changes).with_context(|| format!("cannot change {subject}"))?;
    options
        .format
        .print(&json!({"broker": args.broker, "changes": changes}), |_| settings::changes_text(&changes, &subject))
}
