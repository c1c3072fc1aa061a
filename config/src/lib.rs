//! Every Skidway setting, declared once.
//!
//! A row of the table in `node/mod.rs` or `topic.rs` gives a setting its field, Kafka's name, type, default, range and
//! help. Parsing, DescribeConfigs and `docs/configuration.md` all derive from those rows.

#[macro_use]
mod table;

mod address;
mod client;
mod error;
mod inert;
mod jaas;
mod load;
mod node;
mod passed_over;
mod properties;
mod reference;
mod secret;
mod tls;
mod topic;
mod value;

pub use address::{Address, HostLimit, Listener, Voter};
pub use client::ClientSettings;
pub use error::{LoadError, Origin, SettingError};
pub use jaas::Account;
pub use load::{Flag, Loaded, Loader};
pub use node::{
    Authorizer, ClientListener, LogFormat, NodeSettings, PortSasl, PortSecurity, PortTls, Protocol, SuperUsers,
};
#[cfg(feature = "fuzzing")]
pub use properties::{Property, parse as parse_properties};
pub use reference::reference;
pub use secret::Secret;
pub use table::Setting;
pub use tls::{ClientAuth, Pem, TlsSettings};
pub use topic::{CleanupPolicy, CompressionType, TimestampType, TopicSettings};
pub use value::Kind;
