//! Who is asking.

use std::fmt;
use std::sync::Arc;

/// Prints as Kafka spells it: `User:alice`, or `User:ANONYMOUS`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Principal {
    /// The listener asked for no proof.
    Anonymous,
    /// A SASL user name, or the subject of a client's certificate.
    User(Arc<str>),
}

impl Principal {
    /// The name without its type.
    pub fn name(&self) -> &str {
        match self {
            Self::Anonymous => "ANONYMOUS",
            Self::User(name) => name,
        }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "User:{}", self.name())
    }
}
