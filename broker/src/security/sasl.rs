//! The server's side of one SASL exchange, without its framing.

use skidway_config::PortSasl;
use skidway_protocol::security::Mechanism;
use skidway_protocol::security::scram::{self, Challenge, Credential, Hash, Opening, ScramError};

use super::Principal;
use super::passwords::is_listed;

pub(crate) enum Exchange {
    Begun(Mechanism),
    Challenged(Box<Challenge>),
}

pub(crate) enum Step {
    Continue(Exchange, Vec<u8>),
    Done(Principal, Vec<u8>),
}

/// It names no user, since people type passwords where their names belong.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("a PLAIN message is malformed")]
    MalformedPlain,
    #[error(transparent)]
    Refused(#[from] ScramError),
}

impl Exchange {
    /// `credential` must answer for every user, with a decoy if need be.
    pub fn step(
        self,
        message: &[u8],
        sasl: &PortSasl,
        credential: impl FnOnce(Hash, &str) -> Credential,
    ) -> Result<Step, Failure> {
        match self {
            Self::Begun(Mechanism::Plain) => {
                let parts: Vec<_> = str::from_utf8(message).map_err(|_| Failure::MalformedPlain)?.split('\0').collect();
                match parts[..] {
                    [acting_as, user, _] if !acting_as.is_empty() && acting_as != user => {
                        Err(ScramError::Impersonation.into())
                    }
                    [_, user, password] if is_listed(&sasl.users, user, password) => {
                        Ok(Step::Done(Principal::User(user.into()), Vec::new()))
                    }
                    [_, _, _] => Err(ScramError::WrongProof.into()),
                    _ => Err(Failure::MalformedPlain),
                }
            }
            Self::Begun(Mechanism::Scram(hash)) => {
                let opening = Opening::parse(message)?;
                let credential = credential(hash, &opening.user);
                let challenge = opening.challenge(credential, &scram::nonce());
                let message = challenge.message.clone().into_bytes();
                Ok(Step::Continue(Self::Challenged(Box::new(challenge)), message))
            }
            Self::Challenged(challenge) => {
                let last = challenge.verify(message)?;
                Ok(Step::Done(Principal::User(challenge.user().into()), last.into_bytes()))
            }
        }
    }
}
