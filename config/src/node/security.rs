//! How each port is secured: its protocol, and the `ssl.*` and `sasl.*` settings under its own overrides.

use std::collections::BTreeMap;
use std::net::ToSocketAddrs;

use super::NodeSettings;
use crate::jaas::Jaas;
use crate::{Account, Address, ClientAuth, Pem, Secret, SettingError, TlsSettings};

pub(crate) const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
const MAP: &str = "listener.security.protocol.map";
const JAAS: &str = "sasl.jaas.config";
/// The name under which the HTTP port's settings are overridden.
const HTTP: &str = "HTTP";

choices! {
    pub enum Protocol { Plaintext = "PLAINTEXT", Ssl = "SSL", SaslPlaintext = "SASL_PLAINTEXT", SaslSsl = "SASL_SSL", }
}

impl Protocol {
    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

/// With neither part, a port is open to all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PortSecurity {
    pub tls: Option<PortTls>,
    pub sasl: Option<PortSasl>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PortTls {
    pub settings: TlsSettings,
    pub client_auth: ClientAuth,
    pub principal_mapping_rules: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PortSasl {
    pub mechanisms: Vec<String>,
    /// The `user_NAME` options of its JAAS settings.
    pub users: BTreeMap<String, Secret>,
    /// Their `username` and `password`: whom this node logs in to its peers as.
    pub own: Option<Account>,
    /// The same, of a `ScramLoginModule`.
    pub first_scram_user: Option<Account>,
}

impl PortSecurity {
    /// Whether every connection must prove who it is.
    pub fn authenticates(&self) -> bool {
        self.sasl.is_some() || self.tls.as_ref().is_some_and(|tls| tls.client_auth == ClientAuth::Required)
    }
}

/// Splits `listener.name.SCOPE.SETTING`. A scope is a listener, and for JAAS may go on with a mechanism.
pub(crate) fn split_override(name: &str) -> Option<(String, &'static str)> {
    let rest = name.strip_prefix("listener.name.")?;
    let is_per_port = |row: &&str| row.starts_with("ssl.") || [JAAS, "sasl.enabled.mechanisms"].contains(row);
    let mut rows = NodeSettings::names().filter(is_per_port).filter(|row| *row != "ssl.reload.interval.ms");
    rows.find_map(|row| Some((scope(rest.strip_suffix(row)?.strip_suffix('.')?), row)))
}

/// A variable's name has only underscores, so those, dashes and dots are all one.
fn scope(text: &str) -> String {
    text.to_ascii_lowercase().replace(['_', '-'], ".")
}

fn conflict<T>(name: &'static str, cause: String) -> Result<T, SettingError> {
    Err(SettingError::Conflict { name, cause })
}

impl NodeSettings {
    pub fn listener_security(&self, listener: &str) -> Result<PortSecurity, SettingError> {
        let (protocol, own) = (self.protocol(listener)?, self.under(&[listener]));
        let mut security = own.port_security(listener, protocol)?;
        if let Some(tls) = &mut security.tls {
            // As in Kafka, a SASL listener asks for certificates only by a setting of its own.
            if protocol.has_sasl() && !self.overrides.contains_key(&(scope(listener), "ssl.client.auth")) {
                tls.client_auth = ClientAuth::None;
            }
            check_authorities(listener, tls, tls.client_auth != ClientAuth::None)?;
        }
        if let Some(sasl) = &security.sasl {
            let unknown = sasl.mechanisms.iter().find(|name| !MECHANISMS.contains(&name.as_str()));
            if unknown.is_some() || sasl.mechanisms.is_empty() {
                let cause = format!("the listener {listener} needs some of {}, and no other", MECHANISMS.join(", "));
                return conflict("sasl.enabled.mechanisms", cause);
            }
        }
        Ok(security)
    }

    /// The peer port serves every request unchecked, so over `SSL` it always requires a certificate.
    pub fn peer_security(&self) -> Result<PortSecurity, SettingError> {
        let names = &self.controller_listener_names;
        let is_bound = |name: &&String| self.listeners.iter().any(|listener| listener.name.eq_ignore_ascii_case(name));
        let listener = names.iter().find(is_bound).or(names.first()).filter(|_| self.peer_bind().is_some());
        let Some(listener) = listener else { return Ok(PortSecurity::default()) };
        let protocol = self.protocol(listener)?;
        let mut security = self.under(&[listener]).port_security(listener, protocol)?;
        if let Some(tls) = &mut security.tls {
            let asked = self.overrides.contains_key(&(scope(listener), "ssl.client.auth"));
            let required = !protocol.has_sasl() || (asked && tls.client_auth != ClientAuth::None);
            tls.client_auth = if required { ClientAuth::Required } else { ClientAuth::None };
            check_authorities(listener, tls, true)?;
        }
        if security.sasl.as_ref().is_some_and(|sasl| sasl.own.is_none()) {
            let cause = format!("the listener {listener} uses SASL, so it needs this node's username and password");
            return conflict(JAAS, cause);
        }
        Ok(security)
    }

    /// The HTTP port takes after the first client listener, and may be overridden as the listener `HTTP`.
    pub fn http_tls(&self) -> Result<Option<PortTls>, SettingError> {
        let Some(first) = self.client_listeners().into_iter().next() else { return Ok(None) };
        let theirs = self.listener_security(&first.name)?.tls;
        if !self.http_ssl_enable.unwrap_or(theirs.is_some()) {
            return Ok(None);
        }
        let mut tls = self.under(&[&first.name, HTTP]).port_tls(HTTP)?;
        if !self.overrides.contains_key(&(scope(HTTP), "ssl.client.auth")) {
            // A browser or a health check may have no certificate, and the API decides what those may see.
            let asks = theirs.is_some_and(|tls| tls.client_auth != ClientAuth::None);
            tls.client_auth = if asks { ClientAuth::Requested } else { ClientAuth::None };
        }
        check_authorities(HTTP, &tls, tls.client_auth != ClientAuth::None)?;
        Ok(Some(tls))
    }

    /// Whether some client listener makes its clients prove who they are.
    pub fn authenticates_clients(&self) -> bool {
        let authenticates = |name: &str| self.listener_security(name).is_ok_and(|security| security.authenticates());
        self.client_listeners().iter().any(|listener| authenticates(&listener.name))
    }

    /// One warning for each port that other machines can use without proving who they are.
    pub fn exposures(&self) -> Vec<String> {
        let is_open = |security: Result<PortSecurity, _>| security.is_ok_and(|security| !security.authenticates());
        let clients = self.client_listeners().into_iter().filter(|one| is_open(self.listener_security(&one.name)));
        let clients = clients.map(|one| (format!("the listener {}", one.name), one.bind, "connect as User:ANONYMOUS"));
        let peers = self.peer_bind().filter(|_| is_open(self.peer_security()));
        let peers =
            peers.map(|bind| ("the peer port".to_owned(), bind, "read and change everything, whatever the ACLs"));
        let http = (!self.authenticates_clients()).then(|| self.http_bind());
        let http = http.map(|bind| ("the HTTP API".to_owned(), bind, "use it as User:ANONYMOUS"));
        let exposed = clients.chain(peers).chain(http).filter(|(_, bind, _)| !is_loopback(bind));
        let warning = |(port, bind, power)| {
            format!("{port} on {bind} has no authentication: anyone who can reach it can {power}; see docs/security.md")
        };
        exposed.map(warning).collect()
    }

    /// The overrides that name no listener, and so do nothing.
    pub(crate) fn stray_overrides(&self) -> Vec<String> {
        let names = self.listeners.iter().map(|listener| &listener.name).chain(&self.controller_listener_names);
        let names: Vec<_> = names.map(String::as_str).chain([HTTP]).collect();
        let is_used = |(given, row): &(String, &str)| {
            let by_mechanism =
                |name| *row == JAAS && MECHANISMS.iter().any(|m| *given == scope(&format!("{name}.{m}")));
            names.iter().any(|name| *given == scope(name) || by_mechanism(name))
        };
        let stray = self.overrides.keys().filter(|key| !is_used(key));
        stray.map(|(given, row)| format!("listener.name.{given}.{row}")).collect()
    }

    pub(super) fn check_security(&self) -> Result<(), SettingError> {
        self.listeners.iter().try_for_each(|listener| self.protocol(&listener.name).map(drop))?;
        self.client_listeners().iter().try_for_each(|listener| self.listener_security(&listener.name).map(drop))?;
        self.peer_security().and(self.http_tls()).map(drop)
    }

    fn protocol(&self, name: &str) -> Result<Protocol, SettingError> {
        let parse = |text: &str| <Protocol as crate::value::Value>::parse(&text.trim().to_ascii_uppercase()).ok();
        let mut protocol = parse(name).or(self.is_controller_listener(name).then_some(Protocol::Plaintext));
        for entry in &self.listener_security_protocol_map {
            let Some((listener, Some(mapped))) = entry.split_once(':').map(|(name, text)| (name, parse(text))) else {
                let known = "PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL";
                return conflict(MAP, format!("{entry:?} is not NAME:PROTOCOL with one of {known}"));
            };
            if listener.trim().eq_ignore_ascii_case(name) {
                protocol = Some(mapped);
            }
        }
        let cause = || format!("the listener {name} has no protocol: add {name}:PLAINTEXT to {MAP}");
        protocol.map_or_else(|| conflict("listeners", cause()), Ok)
    }

    /// These settings under the overrides of each of `listeners` in turn.
    fn under(&self, listeners: &[&str]) -> Self {
        let mut own = self.clone();
        for listener in listeners {
            let overrides: Vec<_> = self.overrides.iter().filter(|((given, _), _)| *given == scope(listener)).collect();
            let overrides_any = |rows: &[&str]| overrides.iter().any(|((_, row), _)| rows.contains(row));
            // A listener's own certificate or authorities replace the node's, in whichever form either is given.
            for rows in [&IDENTITY[..], &AUTHORITIES[..]].into_iter().filter(|rows| overrides_any(rows)) {
                rows.iter().for_each(|row| drop(own.set_row(row, "")));
            }
            overrides.iter().for_each(|((_, row), value)| drop(own.set_row(row, value.expose())));
        }
        own
    }

    fn port_security(&self, listener: &str, protocol: Protocol) -> Result<PortSecurity, SettingError> {
        Ok(PortSecurity {
            tls: protocol.has_tls().then(|| self.port_tls(listener)).transpose()?,
            sasl: protocol.has_sasl().then(|| self.port_sasl(listener)).transpose()?,
        })
    }

    fn port_tls(&self, listener: &str) -> Result<PortTls, SettingError> {
        for (name, kind) in
            [("ssl.keystore.type", &self.ssl_keystore_type), ("ssl.truststore.type", &self.ssl_truststore_type)]
        {
            if !kind.eq_ignore_ascii_case("PEM") {
                return conflict(name, format!("only PEM is supported; docs/security.md shows how to convert {kind}"));
            }
        }
        let identity = Pem::gather(
            &[&self.ssl_keystore_location, &self.ssl_certificate_location, &self.ssl_key_location],
            &[(IDENTITY[3], &self.ssl_keystore_certificate_chain), (IDENTITY[4], &self.ssl_keystore_key)],
        );
        if identity.is_empty() {
            return conflict(
                "listeners",
                format!("the listener {listener} uses TLS, so it needs a certificate and key in {}", IDENTITY[0]),
            );
        }
        let authorities =
            Pem::gather(&[&self.ssl_truststore_location], &[(AUTHORITIES[1], &self.ssl_truststore_certificates)]);
        let identification = &self.ssl_endpoint_identification_algorithm;
        let settings = TlsSettings::new(identity, authorities, &self.ssl_enabled_protocols, identification);
        Ok(PortTls {
            settings: settings.or_else(|(name, cause)| conflict(name, cause))?,
            client_auth: self.ssl_client_auth,
            principal_mapping_rules: self.ssl_principal_mapping_rules.clone(),
        })
    }

    fn port_sasl(&self, listener: &str) -> Result<PortSasl, SettingError> {
        let mechanisms = self.sasl_enabled_mechanisms.iter().map(|name| name.to_ascii_uppercase()).collect();
        let mut sasl = PortSasl { mechanisms, ..PortSasl::default() };
        let text_of = |mechanism| self.overrides.get(&(scope(&format!("{listener}.{mechanism}")), JAAS));
        // What is given for one mechanism comes before what is given for all.
        let texts = MECHANISMS.iter().filter_map(text_of).chain(&self.sasl_jaas_config);
        let plain_text = text_of(&"PLAIN").or(self.sasl_jaas_config.as_ref());
        for text in texts.filter(|text| !text.expose().is_empty()) {
            let jaas =
                Jaas::parse(text).or_else(|cause| conflict(JAAS, format!("for the listener {listener}, {cause}")))?;
            if plain_text == Some(text) {
                sasl.users = jaas.users;
            }
            sasl.first_scram_user = sasl.first_scram_user.or(jaas.own.clone().filter(|_| jaas.own_is_scram));
            sasl.own = sasl.own.or(jaas.own);
        }
        Ok(sasl)
    }
}

const IDENTITY: [&str; 5] = [
    "ssl.keystore.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
];
const AUTHORITIES: [&str; 2] = ["ssl.truststore.location", "ssl.truststore.certificates"];

/// The system's authorities are never trusted in their place: anyone can get a certificate from those.
fn check_authorities(listener: &str, tls: &PortTls, needed: bool) -> Result<(), SettingError> {
    match needed && tls.settings.authorities.is_empty() {
        true => {
            conflict(AUTHORITIES[0], format!("the listener {listener} checks certificates, so it needs authorities"))
        }
        false => Ok(()),
    }
}

fn is_loopback(address: &Address) -> bool {
    address.to_socket_addrs().is_ok_and(|mut resolved| resolved.all(|one| one.ip().is_loopback()))
}
