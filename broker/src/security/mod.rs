//! Who is asking, and what they may do.

mod first_user;
mod passwords;
mod principal;
pub(crate) mod sasl;
mod subject;

pub(crate) use first_user::first_user;
pub(crate) use passwords::Passwords;
pub use principal::Principal;
pub(crate) use subject::MappingRules;
