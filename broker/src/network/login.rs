//! How a client gets in: the TLS handshake, then SASL.
//!
//! Until it is in, a client may send only ApiVersions and SASL's two requests, in small frames and within one deadline.
//! It draws nothing from the request budget.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::protocol::{Encodable, HeaderVersion};
use skidway_config::PortSasl;
use skidway_protocol::messages::{
    ApiKey, RequestHeader, ResponseHeader, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse,
};
use skidway_protocol::security::Mechanism;
use skidway_protocol::security::scram::Credential;
use skidway_protocol::{ErrorCode, StrBytes, guard};
use tokio::net::TcpStream;

use super::socket::Socket;
use super::tls::{Tls, is_refusal};
use crate::Broker;
use crate::api::{Answer, Client, Hangup};
use crate::reply::Reply;
use crate::security::Principal;
use crate::security::sasl::{Exchange, Step};

/// One client listener.
pub(super) struct Entrance {
    pub name: Arc<str>,
    pub tls: Option<Arc<Tls>>,
    pub sasl: Option<PortSasl>,
}

impl Entrance {
    fn is_secured(&self) -> bool {
        self.tls.is_some() || self.sasl.is_some()
    }

    pub async fn admit(
        &self,
        broker: &Arc<Broker>,
        stream: TcpStream,
        address: SocketAddr,
    ) -> Result<(Socket, Client), Hangup> {
        let client = |principal| Client::new(self.name.clone(), address, principal);
        if !self.is_secured() {
            return Ok((Socket::clear(stream), client(Principal::Anonymous)));
        }
        // Boxed, so that a handshake's state does not add to the size of every connection.
        let admission = Box::pin(async {
            let (mut socket, mut principal) =
                self.handshake(stream).await.map_err(|error| match is_refusal(&error) {
                    true => Hangup::Unauthenticated(format!("TLS: {error}")),
                    false => error.into(),
                })?;
            if let Some(sasl) = &self.sasl {
                let stranger = Arc::new(client(Principal::Anonymous));
                principal = Login { broker, sasl, stranger, socket: &mut socket }.run().await?;
            }
            Ok((socket, client(principal)))
        });
        let deadline_ms = broker.fixed_settings.connection_authentication_timeout_ms as u64;
        let late = || Hangup::Unauthenticated("it took longer than connection.authentication.timeout.ms".to_owned());
        broker.host.timeout(deadline_ms, admission).await.ok_or_else(late)?
    }

    async fn handshake(&self, stream: TcpStream) -> std::io::Result<(Socket, Principal)> {
        let Some(tls) = &self.tls else { return Ok((Socket::clear(stream), Principal::Anonymous)) };
        let stream = tls.accept(stream).await?;
        let principal = if self.sasl.is_some() { Principal::Anonymous } else { tls.principal(stream.get_ref().1)? };
        Ok((Socket::tls(stream), principal))
    }
}

struct Login<'a> {
    broker: &'a Arc<Broker>,
    sasl: &'a PortSasl,
    stranger: Arc<Client>,
    socket: &'a mut Socket,
}

impl Login<'_> {
    async fn run(mut self) -> Result<Principal, Hangup> {
        let (mechanism, is_bare) = self.choose_mechanism().await?;
        let mut exchange = Exchange::Begun(mechanism);
        loop {
            let (header, message) = self.message(is_bare).await?;
            let (broker, response) = (self.broker, SaslAuthenticateResponse::default().with_error_message(None));
            let credential = |hash, user: &str| {
                let stored = broker.image().users.get(user).cloned().unwrap_or_default();
                let stored = stored.into_iter().find(|credential: &Credential| credential.hash == hash);
                stored.unwrap_or(broker.passwords.decoy(hash, user))
            };
            let (next, message) = match exchange.step(&message, self.sasl, credential) {
                Ok(Step::Continue(next, message)) => (Ok(next), message),
                Ok(Step::Done(principal, message)) => (Err(principal), message),
                Err(failure) => {
                    let cause = format!("{}: {failure}", mechanism.name());
                    broker.host.sleep(broker.fixed_settings.connection_failed_authentication_delay_ms as u64).await;
                    if let Some(header) = &header {
                        let response = response
                            .with_error_code(ErrorCode::SaslAuthenticationFailed.code())
                            .with_error_message(Some(format!("Authentication failed with {cause}").into()));
                        // The failure is logged even if the client has left.
                        let _ = self.reply(header, &response).await;
                    }
                    return Err(Hangup::Unauthenticated(cause));
                }
            };
            match &header {
                Some(header) => self.reply(header, &response.with_auth_bytes(message.into())).await?,
                None => self.socket.sink.send_frame(&message).await?,
            }
            match next {
                Ok(next) => exchange = next,
                Err(principal) => return Ok(principal),
            }
        }
    }

    /// Also says whether SASL's messages follow bare, as they do after version 0 of the handshake.
    async fn choose_mechanism(&mut self) -> Result<(Mechanism, bool), Hangup> {
        let mut frame = self.frame().await?;
        while frame.starts_with(&(ApiKey::ApiVersions as i16).to_be_bytes()) {
            if let Answer::Now(reply) = self.broker.answer(&self.stranger, frame).await? {
                let mut out = Reply::default();
                out.push_frame(reply);
                self.socket.sink.send(&out).await?;
            }
            frame = self.frame().await?;
        }
        let header = expect(&mut frame, ApiKey::SaslHandshake, 1)?;
        let request: SaslHandshakeRequest = guard::decode(frame, header.request_api_version)?;
        let offered = &self.sasl.mechanisms;
        let chosen =
            Mechanism::named(&request.mechanism).filter(|asked| offered.iter().any(|name| name == asked.name()));
        let response = SaslHandshakeResponse::default()
            .with_error_code(if chosen.is_some() { 0 } else { ErrorCode::UnsupportedSaslMechanism.code() })
            .with_mechanisms(offered.iter().cloned().map(StrBytes::from).collect());
        self.reply(&header, &response).await?;
        let unknown = || Hangup::Unauthenticated("it asked for a mechanism outside sasl.enabled.mechanisms".to_owned());
        Ok((chosen.ok_or_else(unknown)?, header.request_api_version == 0))
    }

    async fn message(&mut self, is_bare: bool) -> Result<(Option<RequestHeader>, Bytes), Hangup> {
        let mut frame = self.frame().await?;
        if is_bare {
            return Ok((None, frame));
        }
        let header = expect(&mut frame, ApiKey::SaslAuthenticate, 2)?;
        let request: SaslAuthenticateRequest = guard::decode(frame, header.request_api_version)?;
        Ok((Some(header), request.auth_bytes))
    }

    async fn frame(&mut self) -> Result<Bytes, Hangup> {
        let limit = self.broker.fixed_settings.sasl_server_max_receive_size as usize;
        match self.socket.source.length().await? {
            length if length > limit => Err(Hangup::Unauthenticated(format!(
                "a request of {length} bytes is above sasl.server.max.receive.size, which is {limit}"
            ))),
            length => Ok(self.socket.source.small(length).await?),
        }
    }

    async fn reply<R: Encodable + HeaderVersion>(&mut self, to: &RequestHeader, response: &R) -> Result<(), Hangup> {
        let (mut out, version) = (Vec::new(), to.request_api_version);
        let header = ResponseHeader::default().with_correlation_id(to.correlation_id);
        let encoded = header.encode(&mut out, R::header_version(version)).and(response.encode(&mut out, version));
        encoded.map_err(|error| Hangup::Encoding(error.to_string()))?;
        Ok(self.socket.sink.send_frame(&out).await?)
    }
}

fn expect(frame: &mut Bytes, wanted: ApiKey, newest: i16) -> Result<RequestHeader, Hangup> {
    let header = guard::decode_header(frame)?;
    match (header.request_api_key, header.request_api_version) {
        (key, _) if key != wanted as i16 => Err(Hangup::Unauthenticated(format!(
            "the listener needs SASL, and request {key} came in place of {wanted:?}"
        ))),
        (key, version) if !(0..=newest).contains(&version) => Err(Hangup::Unsupported { key, version }),
        _ => Ok(header),
    }
}
