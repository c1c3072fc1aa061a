//! One port's TLS, which follows its PEM files. A change applies to new connections, and a bad one to none.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::{ClientConfig, CommonState, ServerConfig};
use skidway_config::{ClientAuth, Pem, PortTls, TlsSettings};
use skidway_protocol::security::tls::{self, Identity, Trust};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use crate::StartError;
use crate::security::{MappingRules, Principal};

pub struct Tls {
    /// What messages call the port.
    port: String,
    settings: PortTls,
    rules: MappingRules,
    current: Mutex<Arc<Loaded>>,
}

struct Loaded {
    server: Arc<ServerConfig>,
    /// Present if there are authorities to check a server against.
    client: Option<Arc<ClientConfig>>,
    own_certificate: Vec<u8>,
}

/// The PEM text of the identity and of the authorities.
type Texts = Result<(Vec<u8>, Vec<u8>), String>;

impl Tls {
    /// Loads the files, and starts a task that reads them again each `reload_every`.
    pub(super) fn start(port: String, settings: PortTls, reload_every: Duration) -> Result<Arc<Self>, StartError> {
        let refused = |cause| StartError::Tls { port: port.clone(), cause };
        let rules = MappingRules::parse(&settings.principal_mapping_rules);
        let rules = rules.map_err(|cause| refused(format!("ssl.principal.mapping.rules: {cause}")))?;
        let texts = read(&settings.settings);
        let current = Mutex::new(load(&settings, &texts).map_err(refused)?);
        let tls = Arc::new(Self { port, settings, rules, current });
        tokio::spawn(tls.clone().follow(texts, reload_every));
        Ok(tls)
    }

    async fn follow(self: Arc<Self>, mut seen: Texts, every: Duration) {
        loop {
            tokio::time::sleep(every).await;
            let tls = self.clone();
            let Ok(texts) = tokio::task::spawn_blocking(move || tls.reload(&seen)).await else { return };
            seen = texts;
        }
    }

    fn reload(&self, seen: &Texts) -> Texts {
        let texts = read(&self.settings.settings);
        if texts != *seen {
            match load(&self.settings, &texts) {
                Ok(loaded) => {
                    *self.current.lock() = loaded;
                    tracing::info!("reloaded the TLS files of {}", self.port);
                }
                Err(cause) => tracing::warn!("{} keeps its earlier TLS files: {cause}", self.port),
            }
        }
        texts
    }

    /// The caller bounds the time that this takes.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<server::TlsStream<TcpStream>> {
        let acceptor = TlsAcceptor::from(self.current.lock().server.clone());
        acceptor.accept(stream).await
    }

    pub(super) async fn connect(&self, address: &str, stream: TcpStream) -> io::Result<client::TlsStream<TcpStream>> {
        let config = self.current.lock().client.clone().ok_or_else(|| io::Error::other("no authority is trusted"))?;
        TlsConnector::from(config).connect(tls::server_name(address)?, stream).await
    }

    /// Whom the other end's certificate names. One that showed none is anonymous.
    pub fn principal(&self, connection: &CommonState) -> io::Result<Principal> {
        match connection.peer_certificates().and_then(<[_]>::first) {
            Some(certificate) => self.rules.principal(certificate).map_err(denied),
            None => Ok(Principal::Anonymous),
        }
    }

    pub(super) fn own_principal(&self) -> io::Result<Principal> {
        let loaded = self.current.lock().clone();
        self.rules.principal(&loaded.own_certificate).map_err(denied)
    }
}

pub(super) fn denied(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, cause.to_string())
}

/// Whether the other end was turned away or turned this one away, as opposed to merely leaving.
pub fn is_refusal(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidData)
}

fn read(settings: &TlsSettings) -> Texts {
    Ok((Pem::read_all(&settings.identity)?, Pem::read_all(&settings.authorities)?))
}

fn load(port: &PortTls, texts: &Texts) -> Result<Arc<Loaded>, String> {
    let (settings, (identity, authorities)) = (&port.settings, texts.as_ref()?);
    let in_identity = |cause| format!("{}: {cause}", Pem::names(&settings.identity));
    let identity = Identity::from_pem(identity).map_err(in_identity)?;
    let authorities = match settings.authorities.is_empty() {
        true => Vec::new(),
        false => {
            tls::certificates(authorities).map_err(|cause| format!("{}: {cause}", Pem::names(&settings.authorities)))?
        }
    };
    let own_certificate = identity.chain[0].to_vec();
    let trust = Trust { identity: Some(identity), authorities, tls12: settings.tls12, tls13: settings.tls13 };
    let must_show = (port.client_auth != ClientAuth::None).then_some(port.client_auth == ClientAuth::Required);
    let client = (!trust.authorities.is_empty()).then(|| trust.client(settings.check_host));
    let (server, client) = (trust.server(must_show).map_err(in_identity)?, client.transpose().map_err(in_identity)?);
    Ok(Arc::new(Loaded { server, client, own_certificate }))
}
