//! A node inside a program of one's own, with the other examples compiled into it natively.
//!
//! It runs the fraud detector until it is stopped. A script can name the other modules as `'native:NAME'`.
//! Its arguments are settings, such as `log.dirs=/tmp/embedded`.

use std::error::Error;

use skidway_node::{Node, NodeOptions, NodeSettings, Signals, Submission};

fn main() -> Result<(), Box<dyn Error>> {
    let mut settings = NodeSettings::default();
    for argument in std::env::args().skip(1) {
        let (name, value) = argument.split_once('=').ok_or("each argument must be NAME=VALUE")?;
        settings.set(name, value)?;
    }
    let options = NodeOptions::default()
        .with_module("fraud-detector", fraud_detector::module)
        .with_module("broadcast-rules", broadcast_rules::module)
        .with_module("count-window", count_window::module)
        .with_module("sql-function", sql_function::module)
        .with_module("rack-partitioner", rack_partitioner::module);

    let mut signals = Signals::catch()?;
    let node = Node::start(settings, options)?;
    node.wait_until_ready()?;
    // After a restart the job is there already, and goes on from its last commit.
    if node.job("fraud-detector")?.is_none() {
        node.ensure_topic("payments", 1)?;
        node.submit(Submission::native("fraud-detector"))?;
    }
    println!("Kafka clients connect to {}", node.bootstrap_server());
    signals.race(std::future::pending::<()>());
    Ok(node.stop()?)
}
