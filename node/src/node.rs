//! Starting and stopping a node, as a process or inside another program.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use skidway_broker::{Server, ServerOptions, StartError};
use skidway_config::{Address, NodeSettings};
use skidway_processor::Threads;
use skidway_storage::{FileSystem, OsFileSystem, StoreError};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::http;
use crate::job::{Caretaker, Jobs, NativeModules, Supervisor};

#[derive(Clone, Debug, Default)]
pub struct NodeOptions {
    /// Runs no job here. Jobs can still be listed, stopped and deleted.
    pub no_jobs: bool,
    /// See [`Self::with_module`].
    pub modules: NativeModules,
}

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(transparent)]
    Start(#[from] StartError),
    #[error("cannot wait for signals: {0}")]
    Signals(io::Error),
    #[error("the node cannot go on: {0}")]
    Failed(String),
    #[error("the node did not stop cleanly: {0}")]
    Stop(io::Error),
    /// Of a request. The node goes on.
    #[error("{0}")]
    Refused(String),
}

/// A running node. Dropping it without [`Node::stop`] ends it as a crash would.
///
/// Its methods block, so neither they nor the drop may be called from an async task.
pub struct Node {
    /// Declared first because it must be dropped first: jobs use the server's threads.
    jobs: RunningJobs,
    stores: Caretaker,
    server: Server,
    http_address: Address,
    /// The data of a temporary node, which must outlast the server.
    pub(crate) directory: Option<tempfile::TempDir>,
}

struct RunningJobs(Supervisor, Handle);

impl Drop for RunningJobs {
    fn drop(&mut self) {
        self.1.block_on(self.0.abandon());
    }
}

impl Node {
    /// Returns once the ports are bound and the data directory is locked. A port of 0 means any free one.
    pub fn start(settings: NodeSettings, options: NodeOptions) -> Result<Self, NodeError> {
        let (listener, port) = bind_http(&settings)?;
        settings.exposures().iter().for_each(|warning| tracing::warn!("{warning}"));
        let http_address = settings.http_advertised_on(port);
        let NodeOptions { no_jobs, modules } = options;
        let options = ServerOptions { http_address: Some(http_address.to_string()), runs_jobs: !no_jobs };
        let server = Server::start(settings, options)?;
        let stores = Caretaker::start(server.broker())
            .map_err(|error| NodeError::Failed(format!("cannot start a thread: {error}")))?;
        let supervisor =
            Supervisor::with_stores(server.broker().clone(), Arc::new(Threads), stores.stores.clone(), modules);
        server.runtime().spawn(supervisor.jobs.clone().sweep_leases());
        let port = http::Port { listener, tls: server.http_tls(), seats: server.http_seats() };
        server.runtime().spawn(http::serve(port, http_address.host.clone(), supervisor.jobs.clone()));
        Ok(Self {
            jobs: RunningJobs(supervisor, server.runtime().clone()),
            stores,
            server,
            http_address,
            directory: None,
        })
    }

    /// Returns once clients can be served, which in a cluster takes a majority of the voters.
    pub fn wait_until_ready(&self) -> Result<(), NodeError> {
        self.server.runtime().block_on(self.ready())
    }

    /// Where Kafka clients connect.
    pub fn bootstrap_server(&self) -> Address {
        let endpoint = &self.server.endpoints()[0];
        Address::new(&endpoint.host, endpoint.port)
    }

    pub fn http_address(&self) -> &Address {
        &self.http_address
    }

    /// Commits what its jobs have done, hands its work to others, and closes its logs with everything on disk.
    pub fn stop(self) -> Result<(), NodeError> {
        self.server.runtime().block_on(self.jobs.0.stop());
        drop(self.jobs);
        drop(self.stores);
        self.server.stop().map_err(NodeError::Stop)
    }

    pub(crate) fn jobs(&self) -> &Jobs {
        &self.jobs.0.jobs
    }

    pub(crate) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.server.runtime().block_on(work)
    }

    async fn ready(&self) -> Result<(), NodeError> {
        let broker = self.server.broker();
        tokio::select! {
            biased;
            reason = broker.failure() => Err(NodeError::Failed(reason)),
            () = broker.ready() => Ok(()),
        }
    }
}

/// Runs a node until SIGTERM or SIGINT, and then stops it cleanly.
pub fn serve(settings: NodeSettings, options: NodeOptions) -> Result<(), NodeError> {
    skidway_broker::raise_open_file_limit();
    let mut signals = Signals::catch()?;
    let node = Node::start(settings, options)?;
    let broker = node.server.broker();
    let failure = signals.race(async {
        node.ready().await?;
        if !broker.has_authorizer() && broker.image().acls.count() > 0 {
            tracing::warn!("the cluster has ACLs, and this node enforces none of them: set authorizer.class.name");
        }
        let (kafka, http) = (node.bootstrap_server(), node.http_address());
        tracing::info!("node {} is ready: Kafka on {kafka}, HTTP on {http}", broker.node_id());
        Err(NodeError::Failed(broker.failure().await))
    });
    tracing::info!("stopping");
    let stopped = node.stop();
    failure.unwrap_or(stopped)
}

/// SIGTERM and SIGINT, which from its creation on no longer end the process.
pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    runtime: Runtime,
}

impl Signals {
    pub fn catch() -> Result<Self, NodeError> {
        let catch = || {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let (terminate, interrupt) = {
                let _context = runtime.enter();
                (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
            };
            Ok(Self { terminate, interrupt, runtime })
        };
        catch().map_err(NodeError::Signals)
    }

    /// Blocks until `work` is done, or gives `None` if a signal comes, or has come, first.
    pub fn race<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = self.terminate.recv() => None,
                _ = self.interrupt.recv() => None,
                done = work => Some(done),
            }
        })
    }
}

fn bind_http(settings: &NodeSettings) -> Result<(TcpListener, u16), StartError> {
    let address = settings.http_bind();
    let bind = || {
        let listener = TcpListener::bind(&address)?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        Ok((listener, port))
    };
    bind().map_err(|cause| {
        // A taken data directory explains more than the taken port that comes with it.
        match OsFileSystem.lock(&settings.data_dir().join(".lock")) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => StoreError::Locked(settings.data_dir()).into(),
            _ => StartError::Listen { purpose: "HTTP", address: address.to_string(), cause },
        }
    })
}
