//! Builds rustls configurations from PEM text. No error here quotes that text, which may hold a key.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme,
    SupportedProtocolVersion,
};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("it holds no PEM certificate (a JKS or PKCS12 store must be converted to PEM)")]
    NoCertificate,
    #[error("it holds no PEM private key")]
    NoKey,
    #[error("the private key is encrypted; decrypt it with `openssl pkey`, and protect the file by its permissions")]
    EncryptedKey,
    #[error("the private key does not belong to the first certificate")]
    WrongKey,
    #[error("its PEM text is damaged")]
    Damaged,
    #[error("{0}")]
    Rejected(String),
}

impl From<rustls::Error> for TlsError {
    fn from(error: rustls::Error) -> Self {
        match error {
            rustls::Error::InconsistentKeys(_) => Self::WrongKey,
            other => Self::Rejected(other.to_string()),
        }
    }
}

/// A certificate chain, its own certificate first, and that certificate's key.
pub struct Identity {
    pub chain: Vec<CertificateDer<'static>>,
    pub key: PrivateKeyDer<'static>,
}

impl Identity {
    pub fn from_pem(pem: &[u8]) -> Result<Self, TlsError> {
        let chain = certificates(pem)?;
        let holds = |marker: &[u8]| pem.windows(marker.len()).any(|window| window == marker);
        if holds(b"BEGIN ENCRYPTED") || holds(b"4,ENCRYPTED") {
            return Err(TlsError::EncryptedKey);
        }
        Ok(Self { chain, key: PrivateKeyDer::from_pem_slice(&relined(pem)).map_err(|_| TlsError::NoKey)? })
    }
}

pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&relined(pem)).collect();
    Some(found.map_err(|_| TlsError::Damaged)?).filter(|found| !found.is_empty()).ok_or(TlsError::NoCertificate)
}

/// PEM text inside a `.properties` file has lost its line breaks, and the parser needs each marker on a line of its own.
fn relined(pem: &[u8]) -> Vec<u8> {
    let mut text = String::from_utf8_lossy(pem).into_owned();
    for (marker, alone) in [("-----BEGIN", "\n-----BEGIN"), ("-----END", "\n-----END")] {
        text = text.replace(marker, alone);
    }
    text.replace("KEY-----", "KEY-----\n").replace("CERTIFICATE-----", "CERTIFICATE-----\n").into_bytes()
}

#[expect(deprecated, reason = "it lacks post-quantum key exchange, as docs/security.md says, and is otherwise kept")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn versions(tls12: bool, tls13: bool) -> Vec<&'static SupportedProtocolVersion> {
    tls12.then_some(&rustls::version::TLS12).into_iter().chain(tls13.then_some(&rustls::version::TLS13)).collect()
}

/// What one end of a connection shows and trusts.
pub struct Trust {
    pub identity: Option<Identity>,
    pub authorities: Vec<CertificateDer<'static>>,
    pub tls12: bool,
    pub tls13: bool,
}

impl Trust {
    /// With `clients_must_show`, a client is asked for a certificate, and with `true` is refused without one.
    pub fn server(&self, clients_must_show: Option<bool>) -> Result<Arc<ServerConfig>, TlsError> {
        let verifier = match clients_must_show {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(required) => {
                let verifier = WebPkiClientVerifier::builder_with_provider(self.roots()?, provider());
                let verifier = if required { verifier } else { verifier.allow_unauthenticated() };
                verifier.build().map_err(|error| TlsError::Rejected(error.to_string()))?
            }
        };
        let Identity { chain, key } = self.identity.as_ref().ok_or(TlsError::NoKey)?;
        let builder = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&versions(self.tls12, self.tls13))?
            .with_client_cert_verifier(verifier);
        Ok(Arc::new(builder.with_single_cert(chain.clone(), key.clone_key())?))
    }

    /// Without `check_host`, the server may show any certificate that an authority signed.
    pub fn client(&self, check_host: bool) -> Result<Arc<ClientConfig>, TlsError> {
        let verifier = WebPkiServerVerifier::builder_with_provider(self.roots()?, provider()).build();
        let verifier = verifier.map_err(|error| TlsError::Rejected(error.to_string()))?;
        let builder = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&versions(self.tls12, self.tls13))?;
        let builder = match check_host {
            true => builder.with_webpki_verifier(verifier),
            false => builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyHost(verifier))),
        };
        Ok(Arc::new(match &self.identity {
            Some(Identity { chain, key }) => builder.with_client_auth_cert(chain.clone(), key.clone_key())?,
            None => builder.with_no_client_auth(),
        }))
    }

    fn roots(&self) -> Result<Arc<RootCertStore>, TlsError> {
        let mut roots = RootCertStore::empty();
        match roots.add_parsable_certificates(self.authorities.iter().cloned()) {
            (0, _) => Err(TlsError::Rejected("there is no usable certificate authority to trust".to_owned())),
            _ => Ok(Arc::new(roots)),
        }
    }
}

/// The name that the certificate of the server at `HOST:PORT` must bear.
pub fn server_name(address: &str) -> std::io::Result<ServerName<'static>> {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    ServerName::try_from(host.to_owned()).map_err(std::io::Error::other)
}

/// Checks the chain as usual. The name is checked last, so a complaint about it means that all else holds.
#[derive(Debug)]
struct AnyHost(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for AnyHost {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.0.verify_server_cert(own, intermediates, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) => Ok(ServerCertVerified::assertion()),
            other => other,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
