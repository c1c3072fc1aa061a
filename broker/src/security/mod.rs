//! Who is asking, and what they may do.

mod audit;
mod first_user;
mod passwords;
mod principal;
mod rights;
pub(crate) mod sasl;
mod subject;

pub(crate) use audit::Denials;
pub(crate) use first_user::first_user;
pub(crate) use passwords::Passwords;
pub use principal::Principal;
pub(crate) use rights::Grantee;
pub use rights::{Resource, Rights};
pub(crate) use subject::MappingRules;
