//! AlterUserScramCredentials. A user's changes are made together or not at all.
//!
//! Unlike Kafka's controller, this accepts changes to both of a user's mechanisms in one request.

use std::collections::BTreeMap;

use skidway_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use skidway_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use skidway_protocol::messages::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};
use skidway_protocol::security::Mechanism;
use skidway_protocol::security::scram::{Credential, Hash, ITERATIONS};
use skidway_protocol::{ErrorCode, StrBytes};

use super::Call;
use super::wire::{ADMIN_TIMEOUT_MS, error_fields};
use crate::controller::{Command, Refusal};
use crate::metadata::Image;

const MAX_NAME_BYTES: usize = 1024;
const MAX_SALT_BYTES: usize = 1024;

/// A mechanism's number, and its new credential or none.
type Change<'a> = (i8, Option<&'a ScramCredentialUpsertion>);

pub(super) async fn handle(
    call: &Call,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let mut users = BTreeMap::<&StrBytes, Vec<Change>>::new();
    for deletion in &request.deletions {
        users.entry(&deletion.name).or_default().push((deletion.mechanism, None));
    }
    for upsertion in &request.upsertions {
        users.entry(&upsertion.name).or_default().push((upsertion.mechanism, Some(upsertion)));
    }
    let image = call.broker.current_image(ADMIN_TIMEOUT_MS).await;
    let commands = users.iter().map(|(name, changes)| command(image.as_ref().map_err(Refusal::clone)?, name, changes));
    let results = call.submit(commands.collect(), ADMIN_TIMEOUT_MS).await;
    let results = users.into_keys().zip(results).map(|(name, result)| {
        let (code, message) = error_fields(&result);
        AlterUserScramCredentialsResult::default()
            .with_user(name.clone())
            .with_error_code(code)
            .with_error_message(message)
    });
    AlterUserScramCredentialsResponse::default().with_results(results.collect())
}

fn command(image: &Image, name: &str, changes: &[Change]) -> Result<Command, Refusal> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(unacceptable(format!("a user's name has 1 to {MAX_NAME_BYTES} bytes, and no control character")));
    }
    let (mut set, mut removed) = (Vec::<Credential>::new(), Vec::new());
    for (mechanism, upsertion) in changes {
        let unknown =
            || Refusal::new(ErrorCode::UnsupportedSaslMechanism, format!("there is no mechanism {mechanism}"));
        let hash = Hash::numbered(*mechanism).ok_or_else(unknown)?;
        let changed_already = removed.contains(&hash) || set.iter().any(|credential| credential.hash == hash);
        let exists = image.users.get(name).into_iter().flatten().any(|credential| credential.hash == hash);
        match upsertion {
            _ if changed_already => {
                return Err(Refusal::new(ErrorCode::DuplicateResource, "the request changes one credential twice"));
            }
            Some(upsertion) => set.push(credential(hash, upsertion)?),
            None if exists => removed.push(hash),
            None => {
                let message = format!("user {name:?} has no {} credential", Mechanism::Scram(hash).name());
                return Err(Refusal::new(ErrorCode::ResourceNotFound, message));
            }
        }
    }
    Ok(Command::AlterUser { name: name.to_owned(), set, removed })
}

fn credential(hash: Hash, given: &ScramCredentialUpsertion) -> Result<Credential, Refusal> {
    let iterations = u32::try_from(given.iterations).ok().filter(|count| ITERATIONS.contains(count));
    let bounds = || unacceptable(format!("iterations must be from {} to {}", ITERATIONS.start(), ITERATIONS.end()));
    let iterations = iterations.ok_or_else(bounds)?;
    if !(1..=MAX_SALT_BYTES).contains(&given.salt.len()) || given.salted_password.len() != hash.output_bytes() {
        let length = hash.output_bytes();
        return Err(unacceptable(format!("a salt has 1 to {MAX_SALT_BYTES} bytes, and a salted password {length}")));
    }
    Ok(Credential::from_salted(hash, &given.salted_password, &given.salt, iterations))
}

fn unacceptable(message: String) -> Refusal {
    Refusal::new(ErrorCode::UnacceptableCredential, message)
}
