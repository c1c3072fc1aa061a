//! Where one end of a TLS connection finds its key and whom it trusts.

use std::fmt;
use std::path::PathBuf;

use crate::Secret;

choices! {
    /// Whether a listener asks its clients for a certificate.
    pub enum ClientAuth { None = "none", Requested = "requested", Required = "required", }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Pem {
    File(PathBuf),
    /// The setting of this name holds the text itself.
    Inline(&'static str, Secret),
}

impl Pem {
    /// The texts one after another. The error is a whole sentence.
    pub fn read_all(sources: &[Self]) -> Result<Vec<u8>, String> {
        let read = |source: &Self| match source {
            Self::File(path) => std::fs::read(path).map_err(|cause| format!("cannot read {source}: {cause}")),
            Self::Inline(_, text) => Ok(text.expose().as_bytes().to_vec()),
        };
        Ok(sources.iter().map(read).collect::<Result<Vec<_>, _>>()?.join(&b'\n'))
    }

    pub fn names(sources: &[Self]) -> String {
        sources.iter().map(Self::to_string).collect::<Vec<_>>().join(" with ")
    }

    pub(crate) fn gather(files: &[&Option<String>], inline: &[(&'static str, &Option<Secret>)]) -> Vec<Self> {
        let files = files.iter().filter_map(|path| Some(Self::File(path.as_ref()?.into())));
        files.chain(inline.iter().filter_map(|(name, text)| Some(Self::Inline(name, (*text).clone()?)))).collect()
    }
}

impl fmt::Display for Pem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Inline(setting, _) => f.write_str(setting),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TlsSettings {
    /// Together they hold a certificate chain and its key. A client may have none.
    pub identity: Vec<Pem>,
    pub authorities: Vec<Pem>,
    pub tls12: bool,
    pub tls13: bool,
    /// Whether a server's certificate must name the host that was dialled.
    pub check_host: bool,
}

impl TlsSettings {
    /// The error is the setting at fault, and the cause.
    pub(crate) fn new(
        identity: Vec<Pem>,
        authorities: Vec<Pem>,
        protocols: &[String],
        identification: &str,
    ) -> Result<Self, (&'static str, String)> {
        let [tls12, tls13] = ["TLSv1.2", "TLSv1.3"].map(|version| protocols.iter().any(|given| given == version));
        if !tls12 && !tls13 {
            return Err(("ssl.enabled.protocols", "it must include TLSv1.2 or TLSv1.3".to_owned()));
        }
        let check_host = match identification.to_ascii_lowercase().as_str() {
            "https" => true,
            "" | "none" => false,
            _ => return Err(("ssl.endpoint.identification.algorithm", "it must be https, or empty".to_owned())),
        };
        Ok(Self { identity, authorities, tls12, tls13, check_host })
    }
}

pub(crate) fn default_protocols() -> Vec<String> {
    vec!["TLSv1.2".to_owned(), "TLSv1.3".to_owned()]
}
