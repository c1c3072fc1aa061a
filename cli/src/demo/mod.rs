//! `skidway demo`: a throwaway node, a generated web shop, and the example job's windows as they close.
//!
//! It talks to its node as any client would, over Kafka's protocol and the HTTP API.

mod billing;
mod feed;
mod results;

use std::time::Duration;

use anyhow::{Context, Result};
use skidway_config::{Address, NodeSettings};
use skidway_node::{Node, NodeOptions, Signals, Submission};
use tracing::level_filters::LevelFilter;

use self::billing::Billing;
use self::feed::Feed;
use self::results::Results;
use crate::client::Client;
use crate::job::{Api, await_start};
use crate::output::{Format, note};

const JOB: &str = include_str!("../../../examples/page-views.sql");
const TICK: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skidway demo\n  skidway demo --windows 3 --format json")]
pub struct Args {
    /// Stop after this many windows [default: at Ctrl-C]
    #[arg(short = 'n', long, value_name = "N")]
    windows: Option<usize>,
    /// How to print results
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

pub fn run(args: Args) -> Result<()> {
    crate::serve::start_logging(LevelFilter::WARN, skidway_config::LogFormat::Text)?;
    let mut signals = Signals::catch()?;
    let directory = tempfile::Builder::new().prefix("skidway-demo-").tempdir().context("cannot make a directory")?;
    let mut settings = NodeSettings::default();
    settings.listen_on(Address::new("127.0.0.1", 0));
    settings.log_dirs = directory.path().to_str().context("the temporary directory's name is not UTF-8")?.into();

    let node = Node::start(settings, NodeOptions::default())?;
    let shown = show(&node, &args, &mut signals);
    node.stop()?;
    directory.close().context("cannot remove the demo's data")?;
    shown
}

fn show(node: &Node, args: &Args, signals: &mut Signals) -> Result<()> {
    node.wait_until_ready()?;
    let address = node.bootstrap_server();
    let connect = || Client::connect(std::slice::from_ref(&address), Default::default(), TIMEOUT);
    let mut feed = Feed::create(connect)?;
    let mut api = Api::new(connect()?, TIMEOUT)?;
    let job =
        api.submit(&Submission { sql: JOB.into(), name: Some("page-views".into()), ..Submission::default() })?.job;
    await_start(&mut api, job)?;
    let mut results = Results::new(connect()?, args.format)?;
    let mut billing = Some(Billing::new(connect()?)?);

    note(format_args!(
        "The dashboard is at http://{}/\n\n\
         A node is running on {address}, with a generated web shop and the job in examples/page-views.sql.\n\
         Any Kafka client can connect, or try these in another terminal:\n\n  \
         skidway job describe page-views -b {address}\n  \
         skidway group describe {} --watch -b {address}\n\n\
         Each window is printed as it closes. Ctrl-C stops the node and removes its data.\n",
        node.http_address(),
        billing::GROUP,
    ));
    let mut windows_left = args.windows.unwrap_or(usize::MAX);
    while windows_left > 0 && signals.race(async { tokio::time::sleep(TICK).await }).is_some() {
        feed.send().context("cannot write the shop's records")?;
        // Trimming its topic from the dashboard ends this consumer, and the rest goes on.
        if let Some(Err(error)) = billing.as_mut().map(Billing::tick) {
            note(format_args!("warning: the group {} has stopped: {error:#}", billing::GROUP));
            billing = None;
        }
        windows_left -= results.print_new_windows(windows_left)?;
    }
    Ok(())
}
