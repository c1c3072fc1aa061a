//! A broker with its threads and listening sockets.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use skidway_config::{Address, NodeSettings, PortSecurity, PortTls};
use skidway_storage::OsFileSystem;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;

use super::budget::Budget;
use super::login::Entrance;
use super::peer_login::PeerLogin;
use super::seats::{HostLimits, Seats};
use super::threads::{Threads, TokioHost};
use super::tls::Tls;
use super::{clients, open_files, peers};
use crate::host::Lane;
use crate::metadata::Endpoint;
use crate::{Broker, Environment, StartError};

const BACKLOG: u32 = 4096;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default)]
pub struct ServerOptions {
    /// Where others reach this node's HTTP API. Clients learn it from ApiVersions.
    pub http_address: Option<String>,
    /// Whether the controller may place jobs here.
    pub runs_jobs: bool,
}

/// Dropping it without [`Server::stop`] ends the broker as a crash would. Neither may happen inside an async task.
pub struct Server {
    broker: Arc<Broker>,
    host: TokioHost,
    http_tls: Option<Arc<Tls>>,
    http_seats: Arc<Seats>,
    threads: Option<Threads>,
}

impl Server {
    /// Returns once the ports are bound and the data directory is locked; see [`Broker::ready`].
    pub fn start(mut settings: NodeSettings, options: ServerOptions) -> Result<Self, StartError> {
        let per_host = Arc::new(HostLimits::resolve(&settings).map_err(StartError::HostLimit)?);
        open_files::fit(&mut settings);
        let (threads, host) = Threads::start(&settings).map_err(StartError::Threads)?;
        let _context = host.handle(Lane::Network).enter();
        let Security { entrances, peer_login, http_tls } = Security::load(&settings)?;
        // A taken data directory explains more than the taken ports that come with it, so binding only reports later.
        let bound = Listeners::bind(&settings);
        let environment = Environment {
            host: Arc::new(host.clone()),
            transport: Arc::new(peers::Dialer::new(host.clone(), peer_login.clone())),
            fs: Arc::new(OsFileSystem),
            endpoints: bound.iter().flat_map(|bound| &bound.clients).map(|(endpoint, _)| endpoint.clone()).collect(),
            peer_address: bound.iter().flat_map(|bound| &bound.peers).map(|(address, _)| address.clone()).next(),
            http_address: options.http_address,
            runs_jobs: options.runs_jobs,
        };
        let store = Broker::open_store(&settings, &environment)?;
        let Listeners { clients, peers } = bound?;
        let budget = Arc::new(Budget::new(&settings));
        let broker = Broker::launch_on(store, settings, environment);
        let settings = &broker.fixed_settings;
        let seats = Seats::new(&broker, "kafka", ("max.connections", settings.max_connections), per_host.clone());
        let http_seats = Seats::new(&broker, "http", ("http.max.connections", settings.http_max_connections), per_host);

        for ((_, listener), entrance) in clients.into_iter().zip(entrances) {
            let (broker, budget, seats) = (broker.clone(), budget.clone(), seats.clone());
            host.handle(Lane::Io).spawn(accept(listener, move |stream, address| {
                let seat = seats.take(address)?;
                Some(clients::serve(broker.clone(), budget.clone(), entrance.clone(), (stream, address), seat))
            }));
        }
        if let Some((_, listener)) = peers {
            let (broker, mut lobby) = (broker.clone(), peers::Lobby::new(settings));
            tokio::spawn(accept(listener, move |stream, address| {
                Some(peers::serve(broker.clone(), peer_login.clone(), (stream, address), lobby.enter()))
            }));
        }
        drop(_context);
        Ok(Self { broker, host, http_tls, http_seats, threads: Some(threads) })
    }

    pub fn broker(&self) -> &Arc<Broker> {
        &self.broker
    }

    /// The advertised address of each client listener.
    pub fn endpoints(&self) -> &[Endpoint] {
        &self.broker.profile.endpoints
    }

    /// What the HTTP port is to accept connections with, if it uses TLS.
    pub fn http_tls(&self) -> Option<Arc<Tls>> {
        self.http_tls.clone()
    }

    pub fn http_seats(&self) -> Arc<Seats> {
        self.http_seats.clone()
    }

    /// The I/O threads, on which callers may run or block on the broker's async methods.
    pub fn runtime(&self) -> &Handle {
        self.host.handle(Lane::Io)
    }

    /// See [`Broker::stop`].
    pub fn stop(self) -> io::Result<()> {
        self.runtime().block_on(self.broker.stop())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.threads.take().into_iter().for_each(Threads::shut_down);
    }
}

struct Security {
    /// One for each client listener, in their order.
    entrances: Vec<Arc<Entrance>>,
    peer_login: Arc<PeerLogin>,
    http_tls: Option<Arc<Tls>>,
}

impl Security {
    fn load(settings: &NodeSettings) -> Result<Self, StartError> {
        let reload_every = Duration::from_millis(settings.ssl_reload_interval_ms as u64);
        let start = |port: String, tls: Option<PortTls>| tls.map(|tls| Tls::start(port, tls, reload_every)).transpose();
        let mut entrances = Vec::new();
        for listener in settings.client_listeners() {
            let PortSecurity { tls, sasl } = settings.listener_security(&listener.name)?;
            let tls = start(format!("the listener {}", listener.name), tls)?;
            entrances.push(Arc::new(Entrance { name: listener.name.into(), tls, sasl }));
        }
        let PortSecurity { tls, sasl } = settings.peer_security()?;
        let peer_login = Arc::new(PeerLogin::new(settings, start("the peer port".to_owned(), tls)?, sasl));
        Ok(Self { entrances, peer_login, http_tls: start("the HTTP port".to_owned(), settings.http_tls()?)? })
    }
}

struct Listeners {
    clients: Vec<(Endpoint, TcpListener)>,
    peers: Option<(String, TcpListener)>,
}

impl Listeners {
    fn bind(settings: &NodeSettings) -> Result<Self, StartError> {
        let mut bound = Self { clients: Vec::new(), peers: None };
        for listener in settings.client_listeners() {
            let (socket, port) = listen("clients", &listener.bind)?;
            let Address { host, port } = listener.advertised_on(port);
            bound.clients.push((Endpoint { listener: listener.name, host, port }, socket));
        }
        if let Some((bind, advertised)) = settings.peer_bind().zip(settings.peer_advertised()) {
            let (socket, port) = listen("peers", &bind)?;
            let port = if advertised.port == 0 { port } else { advertised.port };
            bound.peers = Some((Address::new(advertised.host, port).to_string(), socket));
        }
        Ok(bound)
    }
}

fn listen(purpose: &'static str, address: &Address) -> Result<(TcpListener, u16), StartError> {
    let attempt = || {
        let mut candidates: Vec<_> = std::net::ToSocketAddrs::to_socket_addrs(address)?.collect();
        // Most clients try IPv4 first for a name that has both.
        candidates.sort_by_key(SocketAddr::is_ipv6);
        let resolved = *candidates.first().ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = if resolved.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(resolved)?;
        let port = socket.local_addr()?.port();
        Ok((socket.listen(BACKLOG)?, port))
    };
    attempt().map_err(|cause| StartError::Listen { purpose, address: address.to_string(), cause })
}

/// A connection that `serve` gives no task for is closed.
async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    mut serve: impl FnMut(TcpStream, SocketAddr) -> Option<F>,
) {
    loop {
        match listener.accept().await {
            Ok((stream, address)) => {
                let _ = stream.set_nodelay(true);
                if let Some(task) = serve(stream, address) {
                    tokio::spawn(task);
                }
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}
