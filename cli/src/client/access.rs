//! What a command shows and trusts when it connects: the makings of TLS and SASL, from a `--command-config` file.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::ClientConfig;
use skidway_config::{ClientSettings, Pem};
use skidway_protocol::client::Security;
use skidway_protocol::security::Mechanism;
use skidway_protocol::security::scram::Login;
use skidway_protocol::security::tls::{self, Identity, Trust};

#[derive(Clone, Default)]
pub struct Access {
    pub settings: ClientSettings,
    pub security: Security,
}

impl Access {
    pub fn load(path: &Path) -> Result<Self> {
        let mut access = Self { settings: ClientSettings::load(path)?, security: Security::default() };
        let tls = access.settings.protocol.has_tls().then(|| access.tls()).transpose();
        access.security.tls = tls.with_context(|| format!("cannot set up TLS as {} says", path.display()))?;
        access.security.sasl = access.settings.sasl.as_ref().map(|(mechanism, account)| {
            let mechanism = Mechanism::named(mechanism).expect("the settings were checked");
            (mechanism, Arc::new(Login::new(&account.user, account.password.expose())))
        });
        Ok(access)
    }

    pub fn tls(&self) -> Result<Arc<ClientConfig>> {
        let settings = &self.settings.tls;
        let read = |sources| Pem::read_all(sources).map_err(|cause| anyhow!(cause));
        let identity = match &settings.identity[..] {
            [] => None,
            sources => Some(Identity::from_pem(&read(sources)?).with_context(|| Pem::names(sources))?),
        };
        let authorities = match &settings.authorities[..] {
            [] => rustls_native_certs::load_native_certs().certs,
            sources => tls::certificates(&read(sources)?).with_context(|| Pem::names(sources))?,
        };
        Ok(Trust { identity, authorities, tls12: settings.tls12, tls13: settings.tls13 }.client(settings.check_host)?)
    }

    /// The `Authorization` header for the HTTP API, which holds the password itself.
    pub fn basic(&self, is_private: bool) -> Result<Option<String>> {
        let Some((mechanism, account)) = &self.settings.sasl else { return Ok(None) };
        let is_exposed_anyway = mechanism == Mechanism::Plain.name() && !self.settings.protocol.has_tls();
        ensure!(
            is_private || is_exposed_anyway || self.settings.allows_cleartext_http,
            "the node's HTTP API has no TLS, so the password would cross the network in the clear; set \
             http.ssl.enable=true on the node, or http.allow.cleartext.password=true in the --command-config file"
        );
        let pair = format!("{}:{}", account.user, account.password.expose());
        Ok(Some(format!("Basic {}", BASE64_STANDARD.encode(pair))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_not_sent_over_http_unless_it_was_public_already() {
        let basic = |lines: &str, is_private| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, format!("sasl.username=a\nsasl.password=b\n{lines}")).unwrap();
            let settings = ClientSettings::load(file.path()).unwrap();
            Access { settings, ..Access::default() }.basic(is_private).ok().flatten()
        };
        let scram = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256";
        assert_eq!(basic(scram, true).unwrap(), "Basic YTpi");
        assert_eq!(basic(scram, false), None);
        assert_eq!(basic("security.protocol=SASL_SSL\nsasl.mechanism=PLAIN", false), None);
        assert!(basic("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN", false).is_some());
        assert!(basic(&format!("{scram}\nhttp.allow.cleartext.password=true"), false).is_some());
    }
}
