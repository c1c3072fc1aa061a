//! The values of the settings about ACLs.

use crate::Kind;
use crate::value::Value;

choices! {
    /// Kafka's two own classes, the second from clusters with ZooKeeper. Both mean the same here.
    pub enum Authorizer {
        Standard = "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        Legacy = "kafka.security.authorizer.AclAuthorizer",
    }
}

/// Separated by semicolons, since a certificate's subject has commas.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SuperUsers(pub Vec<String>);

impl Value for SuperUsers {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, String> {
        let principals = text.split(';').map(str::trim).filter(|principal| !principal.is_empty());
        let checked = principals.map(|principal| match principal.contains(':') {
            true => Ok(principal.to_owned()),
            false => Err(format!("{principal:?} has no type; write it as User:NAME")),
        });
        checked.collect::<Result<_, _>>().map(Self)
    }

    fn text(&self) -> Option<String> {
        Some(self.0.join(";"))
    }
}
