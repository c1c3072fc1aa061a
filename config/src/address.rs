//! Network addresses as settings spell them. Host names are kept as written, and resolved when they are used.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::{fmt, io};

use crate::value::{Kind, Value};

/// `HOST:PORT`, with an IPv6 host in brackets. `host` holds no brackets. An empty host means every interface.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        Self { host: host.into(), port }
    }

    /// Whether this can be listened on but not connected to.
    pub fn is_wildcard(&self) -> bool {
        self.host.is_empty() || self.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, port) = text.rsplit_once(':').ok_or_else(|| format!("{text:?} is not HOST:PORT"))?;
        let port = port.parse().map_err(|_| format!("the port in {text:?} must be a number from 0 to 65535"))?;
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-._%".contains(c) || (c == ':' && bracketed.is_some());
        let host = bracketed.unwrap_or(host);
        if !host.chars().all(allowed) {
            return Err(format!("{text:?} is not HOST:PORT (an IPv6 host goes in brackets)"));
        }
        Ok(Self::new(host, port))
    }
}

impl ToSocketAddrs for Address {
    type Iter = std::vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        (if self.host.is_empty() { "0.0.0.0" } else { &self.host }, self.port).to_socket_addrs()
    }
}

impl Value for Address {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
    }

    fn text(&self) -> Option<String> {
        Some(self.to_string())
    }
}

/// `NAME://HOST:PORT`. The name is kept in upper case, as in Kafka.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    pub name: String,
    pub address: Address,
}

impl Value for Listener {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            Some((name, address)) if !name.is_empty() => {
                Ok(Self { name: name.to_ascii_uppercase(), address: address.parse()? })
            }
            _ => Err(format!("{text:?} is not NAME://HOST:PORT, such as PLAINTEXT://localhost:9092")),
        }
    }

    fn text(&self) -> Option<String> {
        Some(format!("{}://{}", self.name, self.address))
    }
}

/// `ID@HOST:PORT`: a member of the metadata quorum and its peer address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Voter {
    pub id: i32,
    pub address: Address,
}

impl Value for Voter {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, String> {
        let parts = text.split_once('@').and_then(|(id, address)| Some((id.parse::<i32>().ok()?, address)));
        let Some((id @ 0.., address)) = parts else {
            return Err(format!("{text:?} is not ID@HOST:PORT, such as 1@localhost:9093"));
        };
        Ok(Self { id, address: address.parse()? })
    }

    fn text(&self) -> Option<String> {
        Some(format!("{}@{}", self.id, self.address))
    }
}

/// How many connections one host may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostLimit {
    pub host: String,
    pub connections: usize,
}

impl Value for HostLimit {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, String> {
        let parts = text.rsplit_once(':').and_then(|(host, count)| Some((host, count.trim().parse().ok()?)));
        match parts.map(|(host, count)| (host.trim().trim_matches(['[', ']']), count)) {
            Some((host, connections)) if !host.is_empty() => Ok(Self { host: host.to_owned(), connections }),
            _ => Err(format!("{text:?} is not HOST:COUNT")),
        }
    }

    fn text(&self) -> Option<String> {
        Some(format!("{}:{}", self.host, self.connections))
    }
}
