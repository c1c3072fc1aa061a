//! DescribeUserScramCredentials: each user's mechanisms and iterations, and nothing of the credentials themselves.

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use skidway_protocol::messages::{DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse};
use skidway_protocol::security::scram::Credential;

use super::Call;
use super::wire::{drop_repeats, error_fields, text};
use crate::controller::Refusal;

pub(super) async fn handle(
    call: &Call,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let image = call.broker.image();
    let mut names: Vec<_> = request.users.into_iter().flatten().map(|user| user.name).collect();
    let twice = drop_repeats(&mut names, Clone::clone);
    if names.is_empty() {
        names.extend(image.users.keys().map(|name| text(name)));
    }
    let info = |credential: &Credential| {
        CredentialInfo::default().with_mechanism(credential.hash as i8).with_iterations(credential.iterations as i32)
    };
    let results = names.into_iter().map(|name| {
        let found = match image.users.get(name.as_str()) {
            _ if twice.contains(&name) => Err(Refusal::new(ErrorCode::DuplicateResource, "the user is named twice")),
            None => Err(Refusal::new(ErrorCode::ResourceNotFound, format!("there is no user {:?}", name.as_str()))),
            Some(credentials) => Ok(credentials),
        };
        let (code, message) = error_fields(&found);
        DescribeUserScramCredentialsResult::default()
            .with_user(name)
            .with_error_code(code)
            .with_error_message(message)
            .with_credential_infos(found.into_iter().flatten().map(info).collect())
    });
    DescribeUserScramCredentialsResponse::default().with_error_message(None).with_results(results.collect())
}
