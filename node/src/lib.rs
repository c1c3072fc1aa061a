//! A broker and a processor joined into one node, with an HTTP API.
//!
//! [`serve`] runs one as a process, and [`Node`] inside another program:
//!
//! ```
//! use skidway_config::{Address, NodeSettings};
//! use skidway_node::{Node, NodeOptions};
//!
//! let directory = tempfile::tempdir()?;
//! let mut settings = NodeSettings::default();
//! settings.log_dirs = directory.path().display().to_string();
//! settings.listen_on(Address::new("127.0.0.1", 0));
//!
//! let node = Node::start(settings, NodeOptions::default())?;
//! node.wait_until_ready()?;
//! assert_ne!(node.bootstrap_server().port, 0);
//! node.stop()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod caller;
mod embedded;
mod http;
mod job;
mod node;
mod observe;
mod records;

pub use job::{
    Cause, Explanation, Finding, JobState, JobView, Pending, QueryRequest, Restoration, Resumption, StateReport,
    Submission, Submitted, Supervisor, Update, Updated, module_limits,
};
pub use node::{Node, NodeError, NodeOptions, Signals, serve};
pub use skidway_broker::JOB_GROUP_PREFIX;
pub use skidway_config::{Address, NodeSettings};
pub use skidway_processor::savepoint;
