//! A connection's TLS and SASL.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use bytes::Bytes;
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::{ClientError, Connection};
use crate::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use crate::security::scram::{self, Login, ScramError};
use crate::security::{Mechanism, tls};
use crate::{ErrorCode, StrBytes};

/// The default is `PLAINTEXT`.
#[derive(Clone, Debug, Default)]
pub struct Security {
    pub tls: Option<Arc<ClientConfig>>,
    pub sasl: Option<(Mechanism, Arc<Login>)>,
}

#[derive(Debug)]
pub(super) enum Stream {
    Clear(TcpStream),
    Tls(Box<StreamOwned<ClientConnection, TcpStream>>),
}

impl Stream {
    /// The handshake comes with the first write.
    pub fn new(socket: TcpStream, address: &str, security: &Security) -> io::Result<Self> {
        let Some(config) = &security.tls else { return Ok(Self::Clear(socket)) };
        let connection = ClientConnection::new(config.clone(), tls::server_name(address)?).map_err(io::Error::other)?;
        Ok(Self::Tls(Box::new(StreamOwned::new(connection, socket))))
    }

    pub fn socket(&self) -> &TcpStream {
        match self {
            Self::Clear(socket) => socket,
            Self::Tls(stream) => &stream.sock,
        }
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Clear(socket) => socket.write_all(bytes),
            Self::Tls(stream) => stream.write_all(bytes).and_then(|()| stream.flush()),
        }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Clear(socket) => socket.read(buffer),
            Self::Tls(stream) => stream.read(buffer),
        }
    }
}

impl From<ScramError> for ClientError {
    fn from(error: ScramError) -> Self {
        Self::Login(error.to_string())
    }
}

impl Connection {
    pub(super) fn log_in(&mut self, mechanism: Mechanism, login: &Login) -> Result<(), ClientError> {
        let name = mechanism.name();
        let offer =
            self.call_at(&SaslHandshakeRequest::default().with_mechanism(StrBytes::from_static_str(name)), 1)?;
        match ErrorCode::try_from_code(offer.error_code) {
            None => {}
            Some(ErrorCode::IllegalSaslState) => return Err(ClientError::Login("the listener has no SASL".to_owned())),
            Some(_) => {
                let offered: Vec<_> = offer.mechanisms.iter().map(|name| name.escape_debug().to_string()).collect();
                return Err(ClientError::Login(format!("the listener offers {}, not {name}", offered.join(", "))));
            }
        }
        let Mechanism::Scram(hash) = mechanism else {
            return self.authenticate(format!("\0{}\0{}", login.user, login.password)).map(drop);
        };
        let nonce = scram::nonce();
        let (answer, signature) = login.answer(hash, &nonce, &self.authenticate(login.begin(&nonce))?)?;
        Ok(signature.check(&self.authenticate(answer)?)?)
    }

    fn authenticate(&mut self, message: String) -> Result<Bytes, ClientError> {
        let response = self.call(&SaslAuthenticateRequest::default().with_auth_bytes(message.into()))?;
        match (response.error_code, response.error_message) {
            (0, _) => Ok(response.auth_bytes),
            (_, cause) => Err(ClientError::Login(cause.unwrap_or_default().replace(char::is_control, " "))),
        }
    }
}
