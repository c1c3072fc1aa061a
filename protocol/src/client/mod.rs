//! A thin blocking connection to one broker: framing, correlation and version negotiation, and no more.
//!
//! After any error but [`ClientError::Unsupported`] and [`ClientError::Encode`], the stream may be in mid-frame and
//! the connection must be dropped.

mod secure;

use std::io::{self, Read};
use std::marker::PhantomData;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

pub use self::secure::Security;
use self::secure::Stream;
use crate::guard::{self, GuardError};
use crate::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, RequestHeader, ResponseHeader};
use crate::{ErrorCode, StrBytes};

const CLIENT_ID: StrBytes = StrBytes::from_static_str("skidway");
/// Far above any real response, and below the sizes that an HTTP or SSH greeting reads as.
const MAX_RESPONSE_BYTES: usize = 1 << 30;
/// As a length this is 352 MB, which no response comes near.
const TLS_ALERT: [u8; 3] = [0x15, 3, 3];
/// The first flexible version, which every Kafka since 2.4 speaks.
const HANDSHAKE_VERSION: i16 = 3;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0}")]
    Io(io::Error),
    #[error("no answer in time")]
    TimedOut,
    #[error("the connection was closed")]
    Closed,
    #[error("the answer is not in Kafka's protocol")]
    NotKafka,
    #[error("the listener uses TLS")]
    WantsTls,
    #[error("TLS failed: {0}")]
    Tls(rustls::Error),
    #[error("cannot log in: {0}")]
    Login(String),
    #[error("the broker does not support {0}")]
    Unsupported(String),
    #[error("the request cannot be encoded: {0}")]
    Encode(String),
    #[error("the answer cannot be read: {0}")]
    Decode(GuardError),
}

impl ClientError {
    /// Whether the same request might succeed on a new connection.
    pub fn is_retriable(&self) -> bool {
        matches!(self, Self::Io(_) | Self::TimedOut | Self::Closed)
    }
}

impl From<io::Error> for ClientError {
    fn from(error: io::Error) -> Self {
        if let Some(tls) = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
            return Self::Tls(tls.clone());
        }
        match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => Self::TimedOut,
            io::ErrorKind::UnexpectedEof => Self::Closed,
            _ => Self::Io(error),
        }
    }
}

/// A request that has been sent. Responses must be received in the order of sending.
#[must_use]
pub struct Pending<R> {
    correlation_id: i32,
    version: i16,
    request: PhantomData<R>,
}

#[derive(Debug)]
pub struct Connection {
    stream: Stream,
    api_versions: ApiVersionsResponse,
    correlation_id: i32,
}

impl Connection {
    /// Connects and asks which versions the broker speaks. `timeout` also bounds each later read and write.
    pub fn connect(address: impl ToSocketAddrs, timeout: Duration) -> Result<Self, ClientError> {
        Self::open(address, "", timeout, &Security::default())
    }

    /// As [`Self::connect`] to `HOST:PORT`, and then logs in.
    pub fn connect_securely(address: &str, timeout: Duration, security: &Security) -> Result<Self, ClientError> {
        let mut connection = Self::open(address, address, timeout, security)?;
        security.sasl.iter().try_for_each(|(mechanism, login)| connection.log_in(*mechanism, login))?;
        Ok(connection)
    }

    fn open(
        address: impl ToSocketAddrs,
        name: &str,
        timeout: Duration,
        security: &Security,
    ) -> Result<Self, ClientError> {
        let mut stream = Err(io::Error::other("the host name has no address"));
        for candidate in address.to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&candidate, timeout));
        }
        let stream = Stream::new(stream?, name, security)?;
        let mut connection = Self { stream, api_versions: ApiVersionsResponse::default(), correlation_id: 0 };
        connection.stream.socket().set_nodelay(true)?;
        connection.set_timeout(timeout)?;
        let hello = ApiVersionsRequest::default()
            .with_client_software_name(CLIENT_ID)
            .with_client_software_version(StrBytes::from_static_str(env!("CARGO_PKG_VERSION")));
        connection.api_versions = connection.call_at(&hello, HANDSHAKE_VERSION)?;
        match ErrorCode::try_from_code(connection.api_versions.error_code) {
            None => Ok(connection),
            Some(_) => Err(ClientError::Unsupported(format!("ApiVersions {HANDSHAKE_VERSION}"))),
        }
    }

    pub fn set_timeout(&mut self, timeout: Duration) -> Result<(), ClientError> {
        self.stream.socket().set_read_timeout(Some(timeout))?;
        Ok(self.stream.socket().set_write_timeout(Some(timeout))?)
    }

    /// What the broker said when the connection was made.
    pub fn api_versions(&self) -> &ApiVersionsResponse {
        &self.api_versions
    }

    /// The newest version of `R` that both sides speak, and that is no newer than `at_most`.
    pub fn version<R: Request>(&self, at_most: i16) -> Result<i16, ClientError> {
        let theirs = self.api_versions.api_keys.iter().find(|api| api.api_key == R::KEY);
        let common = theirs.and_then(|api| {
            let newest = api.max_version.min(R::VERSIONS.max).min(at_most);
            (newest >= api.min_version.max(R::VERSIONS.min)).then_some(newest)
        });
        let name = || ApiKey::try_from(R::KEY).map_or_else(|()| format!("API {}", R::KEY), |api| format!("{api:?}"));
        common.ok_or_else(|| ClientError::Unsupported(name()))
    }

    /// Sends `request` at the newest common version and waits for the response.
    pub fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        self.call_at(request, self.version::<R>(i16::MAX)?)
    }

    pub fn call_at<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response, ClientError> {
        let pending = self.send(request, version)?;
        self.receive(pending)
    }

    pub fn send<R: Request>(&mut self, request: &R, version: i16) -> Result<Pending<R>, ClientError> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(CLIENT_ID));
        let mut frame = vec![0; 4];
        let encoded = header.encode(&mut frame, R::header_version(version));
        let encoded = encoded.and_then(|()| request.encode(&mut frame, version));
        encoded.map_err(|cause| ClientError::Encode(cause.to_string()))?;
        let size = i32::try_from(frame.len() - 4).map_err(|_| ClientError::Encode("it exceeds 2 GiB".to_owned()))?;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        self.stream.send(&frame)?;
        Ok(Pending { correlation_id: self.correlation_id, version, request: PhantomData })
    }

    pub fn receive<R: Request>(&mut self, pending: Pending<R>) -> Result<R::Response, ClientError> {
        let mut prefix = [0; 8];
        self.stream.read_exact(&mut prefix[..4])?;
        if prefix.starts_with(&TLS_ALERT) {
            return Err(ClientError::WantsTls);
        }
        self.stream.read_exact(&mut prefix[4..])?;
        let (size, correlation_id) = ((&prefix[..4]).get_u32() as usize, (&prefix[4..]).get_i32());
        if !(4..=MAX_RESPONSE_BYTES).contains(&size) || correlation_id != pending.correlation_id {
            return Err(ClientError::NotKafka);
        }
        // The buffer grows with what arrives, not with what was claimed.
        let mut frame = Vec::with_capacity(size.min(guard::MAX_FRAME_BYTES));
        frame.extend_from_slice(&prefix[4..]);
        (&mut self.stream).take(size as u64 - 4).read_to_end(&mut frame)?;
        if frame.len() < size {
            return Err(ClientError::Closed);
        }
        let mut frame = Bytes::from(frame);
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(pending.version));
        header.map_err(|_| ClientError::NotKafka)?;
        guard::decode_response::<R>(frame, pending.version).map_err(ClientError::Decode)
    }
}
