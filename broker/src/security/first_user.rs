//! The first SCRAM user, whom nobody could log in to create.

use skidway_config::NodeSettings;
use skidway_protocol::security::scram::{Credential, Hash};

use super::passwords::sasl_listeners;
use crate::controller::Command;

/// Creates the user of a client listener's `ScramLoginModule`, unless the cluster has a SCRAM user by then.
pub(crate) fn first_user(settings: &NodeSettings) -> Option<Command> {
    let account = sasl_listeners(settings).find_map(|sasl| sasl.first_scram_user)?;
    let credentials = Hash::ALL.map(|hash| Credential::from_password(hash, account.password.expose())).into();
    Some(Command::CreateFirstUser { name: account.user, credentials })
}
