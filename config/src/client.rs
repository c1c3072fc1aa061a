//! How a command connects: the file of Kafka's `--command-config`, under Java's names or librdkafka's.
//!
//! Such a file often serves other tools too, so names that are not about security are passed over.

use std::collections::BTreeMap;
use std::path::Path;

use crate::jaas::Jaas;
use crate::node::security::MECHANISMS;
use crate::value::Value;
use crate::{Account, LoadError, Origin, Pem, Protocol, Secret, SettingError, TlsSettings, properties, tls};

#[derive(Clone, Debug)]
pub struct ClientSettings {
    pub bootstrap_servers: Vec<String>,
    pub protocol: Protocol,
    /// Also for HTTPS, whatever the protocol. With no authorities, the system's are trusted.
    pub tls: TlsSettings,
    /// The mechanism and the account, if the protocol has SASL.
    pub sasl: Option<(String, Account)>,
    /// Whether the password may go to another machine over HTTP without TLS.
    pub allows_cleartext_http: bool,
}

impl Default for ClientSettings {
    fn default() -> Self {
        Self::read(&Values(BTreeMap::new())).expect("the defaults are valid")
    }
}

/// Each name's line and value.
struct Values(BTreeMap<String, (usize, String)>);

/// The setting at fault, and the cause.
type Fault = (&'static str, String);

impl Values {
    fn get<T: Value>(&self, name: &'static str) -> Result<Option<T>, Fault> {
        let text = self.text(name);
        text.map(|text| T::parse(&text).map_err(|cause| (name, cause))).transpose()
    }

    fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|(_, value)| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn pem(&self, files: &[&str], inline: &[&'static str]) -> Vec<Pem> {
        let files = files.iter().filter_map(|name| Some(Pem::File(self.text(name)?.into())));
        files.chain(inline.iter().filter_map(|name| Some(Pem::Inline(name, Secret::new(self.text(name)?))))).collect()
    }
}

impl ClientSettings {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let bytes = std::fs::read(path).map_err(|cause| LoadError::Read { path: path.to_owned(), cause })?;
        let origin = |line| Origin::File { path: path.to_owned(), line };
        let parsed =
            properties::parse(&bytes).map_err(|(line, cause)| LoadError::Syntax { origin: origin(line), cause })?;
        let values = Values(parsed.into_iter().map(|one| (one.name, (one.line, one.value))).collect());
        Self::read(&values).map_err(|(name, cause)| {
            // A setting that is missing is owed to the protocol.
            let line =
                [name, "security.protocol"].iter().find_map(|name| values.0.get(*name)).map_or(1, |found| found.0);
            LoadError::Setting { origin: origin(line), cause: SettingError::Conflict { name, cause } }
        })
    }

    fn read(values: &Values) -> Result<Self, Fault> {
        let protocol = values.text("security.protocol").map(|name| Protocol::parse(&name.to_ascii_uppercase()));
        let protocol = protocol.unwrap_or(Ok(Protocol::Plaintext)).map_err(|cause| ("security.protocol", cause))?;
        for name in ["ssl.keystore.type", "ssl.truststore.type"] {
            if let Some(kind) = values.text(name).filter(|kind| protocol.has_tls() && !kind.eq_ignore_ascii_case("PEM"))
            {
                return Err((name, format!("only PEM is supported; docs/security.md shows how to convert {kind}")));
            }
        }
        let identity = values.pem(
            &["ssl.keystore.location", "ssl.certificate.location", "ssl.key.location"],
            &["ssl.keystore.certificate.chain", "ssl.keystore.key", "ssl.certificate.pem", "ssl.key.pem"],
        );
        let authorities =
            values.pem(&["ssl.truststore.location", "ssl.ca.location"], &["ssl.truststore.certificates", "ssl.ca.pem"]);
        let versions = values.get("ssl.enabled.protocols")?.unwrap_or_else(tls::default_protocols);
        let identification =
            values.0.get("ssl.endpoint.identification.algorithm").map_or("https", |(_, text)| text.trim());
        Ok(Self {
            bootstrap_servers: values.get("bootstrap.servers")?.unwrap_or_default(),
            protocol,
            tls: TlsSettings::new(identity, authorities, &versions, identification)?,
            sasl: protocol.has_sasl().then(|| sasl(values)).transpose()?,
            allows_cleartext_http: values.get("http.allow.cleartext.password")?.unwrap_or(false),
        })
    }
}

fn sasl(values: &Values) -> Result<(String, Account), Fault> {
    let mechanism =
        values.text("sasl.mechanism").or(values.text("sasl.mechanisms")).map(|name| name.to_ascii_uppercase());
    let mechanism = mechanism.filter(|name| MECHANISMS.contains(&name.as_str()));
    let mechanism = mechanism.ok_or(("sasl.mechanism", format!("it must be one of {}", MECHANISMS.join(", "))))?;
    let account = match values.get("sasl.jaas.config")? {
        Some(text) => Jaas::parse(&text).map_err(|cause| ("sasl.jaas.config", cause))?.own,
        None => (values.text("sasl.username").zip(values.get("sasl.password")?))
            .map(|(user, password)| Account { user, password }),
    };
    let missing = "SASL needs a username and password here, or sasl.username and sasl.password";
    Ok((mechanism, account.ok_or(("sasl.jaas.config", missing.to_owned()))?))
}
