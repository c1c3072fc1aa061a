//! How two nodes prove to each other that they belong to one cluster, before any call.
//!
//! Over `SSL`, each checks the other's certificate and its principal. With SASL, they run SCRAM-SHA-256 on the
//! passwords in their settings, which proves both ends and sends no password. The credentials in the Raft log play no
//! part, since that log arrives through this port.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use rustls::CommonState;
use skidway_config::{NodeSettings, PortSasl};
use skidway_protocol::security::scram::{self, Credential, Hash, Login, Opening};
use tokio::net::TcpStream;

use super::socket::Socket;
use super::tls::{Tls, denied};
use crate::security::Principal;

const HASH: Hash = Hash::Sha256;
const MAX_MESSAGE_BYTES: usize = 4096;
/// Peers try again many times a second.
const COMPLAIN_EVERY: Duration = Duration::from_secs(5);
const PROTOCOLS: [&str; 4] = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];
/// A server's last message starts with this if it refuses, and goes on with the reason.
const REFUSAL: &str = "e=";

pub(super) struct PeerLogin {
    tls: Option<Arc<Tls>>,
    sasl: Option<(Login, BTreeMap<String, Credential>)>,
    /// Who else counts as a node, besides whoever has this node's own principal.
    others: BTreeSet<String>,
    pub deadline: Duration,
    last_complaints: Mutex<BTreeMap<&'static str, Instant>>,
}

impl PeerLogin {
    pub fn new(settings: &NodeSettings, tls: Option<Arc<Tls>>, sasl: Option<PortSasl>) -> Self {
        let others = BTreeSet::from_iter(settings.super_users.0.iter().cloned());
        let sasl = sasl.map(|PortSasl { own, mut users, .. }| {
            let own = own.expect("the settings were checked");
            let login = Login::new(&own.user, own.password.expose());
            users.retain(|user, _| others.contains(&format!("User:{user}")));
            users.insert(own.user, own.password);
            let salted =
                users.into_iter().map(|(user, password)| (user, Credential::from_password(HASH, password.expose())));
            (login, salted.collect())
        });
        let deadline = Duration::from_millis(settings.connection_authentication_timeout_ms as u64);
        Self { tls, sasl, others, deadline, last_complaints: Mutex::default() }
    }

    /// The listener's protocol as a number, which a connection announces. It is 0 for `PLAINTEXT`.
    pub fn protocol(&self) -> u8 {
        u8::from(self.tls.is_some()) | u8::from(self.sasl.is_some()) << 1
    }

    pub async fn dial(&self, address: &str, stream: TcpStream) -> io::Result<Socket> {
        let mut socket = match &self.tls {
            None => Socket::clear(stream),
            Some(tls) => {
                let stream = tls.connect(address, stream).await?;
                self.check_certificate(tls, stream.get_ref().1)?;
                Socket::tls(stream)
            }
        };
        if let Some((login, _)) = &self.sasl {
            let nonce = scram::nonce();
            socket.sink.send_frame(login.begin(&nonce).as_bytes()).await?;
            let (answer, signature) = login.answer(HASH, &nonce, &accepted(&mut socket).await?).map_err(denied)?;
            socket.sink.send_frame(answer.as_bytes()).await?;
            signature.check(&accepted(&mut socket).await?).map_err(denied)?;
        } else if self.tls.is_some() {
            accepted(&mut socket).await?;
        }
        Ok(socket)
    }

    pub async fn admit(&self, protocol: u8, stream: TcpStream) -> io::Result<Socket> {
        if protocol != self.protocol() {
            let name = |protocol: u8| PROTOCOLS.get(usize::from(protocol)).unwrap_or(&"an unknown protocol");
            return Err(denied(format!("it uses {}, and this peer port {}", name(protocol), name(self.protocol()))));
        }
        let (mut socket, mut verdict) = match &self.tls {
            None if self.sasl.is_none() => return Ok(Socket::clear(stream)),
            None => (Socket::clear(stream), Ok(String::new())),
            Some(tls) => {
                let stream = tls.accept(stream).await?;
                let verdict = self.check_certificate(tls, stream.get_ref().1).map(|()| String::new());
                (Socket::tls(stream), verdict)
            }
        };
        if let Some((_, credentials)) = &self.sasl {
            let opening = Opening::parse(&socket.source.frame(MAX_MESSAGE_BYTES).await?).map_err(denied)?;
            let decoy = || Credential::decoy(HASH, &opening.user, &scram::random_bytes());
            let credential = credentials.get(&opening.user).cloned().unwrap_or_else(decoy);
            let challenge = opening.challenge(credential, &scram::nonce());
            socket.sink.send_frame(challenge.message.as_bytes()).await?;
            verdict = challenge.verify(&socket.source.frame(MAX_MESSAGE_BYTES).await?).map_err(denied);
        }
        let last = verdict.as_ref().map_or_else(|cause| format!("{REFUSAL}{cause}"), String::clone);
        let sent = socket.sink.send_frame(last.as_bytes()).await;
        verdict.and(sent).map(|()| socket)
    }

    /// Without SASL the certificate is all there is, and the same authority may sign those of clients.
    fn check_certificate(&self, tls: &Tls, connection: &CommonState) -> io::Result<()> {
        if self.sasl.is_some() {
            return Ok(());
        }
        match tls.principal(connection)? {
            Principal::Anonymous => Err(denied("it showed no certificate")),
            theirs if self.others.contains(&theirs.to_string()) || theirs == tls.own_principal()? => Ok(()),
            theirs => Err(denied(format!("{theirs} is neither this node's own principal nor in super.users"))),
        }
    }

    pub fn complain(&self, what: &'static str, address: &str, cause: &io::Error) {
        let mut last = self.last_complaints.lock();
        if last.get(what).is_none_or(|last| last.elapsed() >= COMPLAIN_EVERY) {
            last.insert(what, Instant::now());
            tracing::warn!(%address, "{what}: {cause}");
        }
    }
}

/// The server's next message, unless that is a refusal.
async fn accepted(socket: &mut Socket) -> io::Result<Bytes> {
    let message = socket.source.frame(MAX_MESSAGE_BYTES).await?;
    match message.strip_prefix(REFUSAL.as_bytes()) {
        Some(reason) => Err(denied(format!("it answered {:?}", String::from_utf8_lossy(reason)))),
        None => Ok(message),
    }
}
