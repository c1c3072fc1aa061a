//! `skidway cluster config`.

use anyhow::{Context, Result};
use serde_json::json;

use super::members::Members;
use crate::client::{Change, Client, Resource, sole};
use crate::options::ClientOptions;
use crate::output;
use crate::settings::{self, Assignments};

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
    #[arg(long, aliases = ["delete", "delete-config"], value_name = "KEY", value_delimiter = ',')]
    unset: Vec<String>,
    /// Kafka's flag for several settings
    #[arg(long, hide = true, value_parser = settings::assignments)]
    add_config: Vec<Assignments>,
    /// The one broker to show or change [default: change all, show the lowest running]
    #[arg(long, value_name = "ID")]
    broker: Option<i32>,
    /// Show settings that are at their defaults too
    #[arg(short, long, conflicts_with_all = ["settings", "set", "unset", "add_config"])]
    all: bool,
    /// Have the cluster check it, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let mut client = options.connect()?;
    if let Some(id) = args.broker {
        client.retry(Members::read)?.broker(id)?;
    }
    let changes = settings::changes(args.settings.into_iter().chain(args.set), args.add_config, args.unset);
    if changes.is_empty() {
        let broker = args.broker.map_or_else(|| sole(client.retry(Client::broker_ids)?), Ok)?;
        let mut configs = client.configs(Resource::Broker(broker))?;
        configs.retain(|entry| args.all || entry.source != "default");
        let text = || output::sections([output::fields([("Broker", broker.to_string())]), settings::table(&configs)]);
        return options.format.print(&json!({"broker": broker, "configs": configs}), |_| text());
    }
    let subject = args.broker.map_or_else(|| "the cluster".to_owned(), |id| format!("broker {id}"));
    let resource = args.broker.map_or(Resource::Cluster, Resource::Broker);
    settings::apply(&mut client, resource, &changes, args.dry_run)
        .with_context(|| format!("cannot change {subject}"))?;
    options.format.print(&json!({"broker": args.broker, "changes": changes, "dry_run": args.dry_run}), |_| {
        settings::changes_text(&changes, &subject, args.dry_run)
    })
}
