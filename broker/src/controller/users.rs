//! SCRAM users. The controller sees only salted credentials, never a password.

use skidway_protocol::ErrorCode;
use skidway_protocol::security::scram::{Credential, Hash};

use super::{Draft, Refusal};
use crate::metadata::Record;

impl Draft<'_> {
    /// Removing what is not there succeeds, since the command may be a repeat.
    pub(super) fn alter_user(&mut self, name: String, set: Vec<Credential>, removed: &[Hash]) -> Result<(), Refusal> {
        let old = self.image.users.get(&name);
        let limit = self.settings.sasl_scram_max_users as usize;
        if old.is_none() && !set.is_empty() && self.image.users.len() >= limit {
            let message = format!("the cluster has {limit} users, which is sasl.scram.max.users");
            return Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
        let is_kept = |old: &&Credential| !removed.contains(&old.hash) && set.iter().all(|new| new.hash != old.hash);
        let mut credentials: Vec<_> = old.into_iter().flatten().filter(is_kept).chain(&set).cloned().collect();
        credentials.sort_by_key(|credential| credential.hash);
        self.record(Record::User(name, credentials));
        Ok(())
    }

    pub(super) fn create_first_user(&mut self, name: String, credentials: Vec<Credential>) {
        if self.image.users.is_empty() {
            self.record(Record::User(name, credentials));
        }
    }
}
