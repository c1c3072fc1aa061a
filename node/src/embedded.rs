//! What a program that has a node inside it can ask of that node, without a client.

use skidway_broker::metadata::{Configs, is_internal};
use skidway_config::{Address, NodeSettings};
use skidway_guest::NativeModule;
use skidway_sdk::Module;

use crate::caller::Caller;
use crate::job::JobError;
use crate::{JobView, Node, NodeError, NodeOptions, Submission, Submitted};

impl NodeOptions {
    /// Compiles a module in, for [`Submission::native`] and for scripts, which call it `'native:NAME'`.
    /// It runs with no sandbox and no limits.
    #[must_use]
    pub fn with_module(mut self, name: &str, define: impl Fn() -> Module + Send + Sync + 'static) -> Self {
        self.modules.insert(name.into(), NativeModule::new(define));
        self
    }
}

impl Node {
    /// A lone node for a test, ready for clients on a free port. Its data is deleted when it is dropped or stopped.
    ///
    /// ```
    /// # use skidway_node::{Node, NodeOptions};
    /// let node = Node::temporary(NodeOptions::default())?;
    /// std::net::TcpStream::connect(node.bootstrap_server().to_string())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn temporary(options: NodeOptions) -> Result<Self, NodeError> {
        let directory = tempfile::Builder::new().prefix("skidway-").tempdir();
        let directory = directory.map_err(|error| NodeError::Failed(format!("cannot make a directory: {error}")))?;
        let mut settings = NodeSettings { log_dirs: directory.path().display().to_string(), ..NodeSettings::default() };
        settings.listen_on(Address::new("127.0.0.1", 0));
        let mut node = Self::start(settings, options)?;
        node.directory = Some(directory);
        node.wait_until_ready().map(|()| node)
    }

    /// Creates a topic with the cluster's defaults, unless it exists.
    pub fn ensure_topic(&self, name: &str, partitions: i32) -> Result<(), NodeError> {
        if is_internal(name) {
            return Err(NodeError::Refused(format!("topic {name} is internal")));
        }
        let created = self.block_on(self.jobs().broker.ensure_topic(name, Some(partitions), Configs::new()));
        created.map(drop).map_err(|refusal| NodeError::Refused(refusal.message))
    }

    /// Returns once the cluster has recorded the job, which then runs until it is deleted. No ACL limits it.
    pub fn submit(&self, submission: Submission) -> Result<Submitted, NodeError> {
        self.block_on(self.jobs().submit(&Caller::Program, submission)).map_err(refused)
    }

    /// `None` if there is no such job.
    pub fn job(&self, name: &str) -> Result<Option<JobView>, NodeError> {
        match self.block_on(self.jobs().describe(name)) {
            Err(JobError::NotFound(_)) => Ok(None),
            described => described.map(Some).map_err(refused),
        }
    }
}

fn refused(error: JobError) -> NodeError {
    NodeError::Refused(error.to_string())
}
