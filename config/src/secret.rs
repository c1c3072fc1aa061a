//! Text that must never be shown.

use std::fmt;

use crate::value::{Kind, Value};

/// What stands for a secret's value wherever one would be printed.
pub(crate) const HIDDEN: &str = "[hidden]";

/// It has no `Display`, and as a setting it has no text.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl Value for Secret {
    const KIND: Kind = Kind::Password;

    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self::new(text))
    }

    fn text(&self) -> Option<String> {
        None
    }
}

/// Whether the setting of this name, ours or Kafka's, holds a secret.
pub(crate) fn is_secret(name: &str) -> bool {
    [
        "sasl.jaas.config",
        "ssl.keystore.key",
        "ssl.keystore.certificate.chain",
        "ssl.truststore.certificates",
        "password",
    ]
    .iter()
    .any(|ending| name.ends_with(ending))
}
