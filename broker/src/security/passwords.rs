//! Checks a user's name and password, for callers that send the password itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use skidway_config::{NodeSettings, PortSasl, Secret};
use skidway_protocol::security::scram::{self, Credential, Hash};
use skidway_protocol::security::{Mechanism, same_secret};
use tokio::sync::Semaphore;

use super::Principal;
use crate::Broker;

/// Salting is slow by design, so guesses may keep only this many threads busy.
const CONCURRENT_SALTINGS: usize = 2;

pub(crate) struct Passwords {
    /// The PLAIN users of each client listener that offers PLAIN.
    plain: Vec<BTreeMap<String, Secret>>,
    /// Each user's last password that proved right, as a keyed digest, with the credential that it was right for.
    proven: Mutex<BTreeMap<String, (Credential, Vec<u8>)>>,
    saltings: Arc<Semaphore>,
    /// Keys those digests, and the salts of users who do not exist.
    secret: [u8; 32],
}

impl Passwords {
    pub fn new(settings: &NodeSettings) -> Self {
        let offers_plain = |sasl: &PortSasl| sasl.mechanisms.iter().any(|name| name == Mechanism::Plain.name());
        Self {
            plain: sasl_listeners(settings).filter(offers_plain).map(|sasl| sasl.users).collect(),
            proven: Mutex::default(),
            saltings: Arc::new(Semaphore::new(CONCURRENT_SALTINGS)),
            secret: scram::random_bytes(),
        }
    }

    pub fn decoy(&self, hash: Hash, user: &str) -> Credential {
        Credential::decoy(hash, user, &self.secret)
    }
}

pub(super) fn sasl_listeners(settings: &NodeSettings) -> impl Iterator<Item = PortSasl> {
    settings.client_listeners().into_iter().filter_map(|listener| settings.listener_security(&listener.name).ok()?.sasl)
}

pub(super) fn is_listed(users: &BTreeMap<String, Secret>, user: &str, password: &str) -> bool {
    let listed = users.get(user);
    same_secret(listed.map_or("", Secret::expose).as_bytes(), password.as_bytes()) && listed.is_some()
}

impl Broker {
    /// The user's principal, if the password is that of a client listener's PLAIN user or of a SCRAM credential.
    pub async fn check_password(&self, user: &str, password: &str) -> Option<Principal> {
        let Passwords { plain, proven, saltings, secret } = &self.passwords;
        let principal = Principal::User(user.into());
        if plain.iter().any(|users| is_listed(users, user, password)) {
            return Some(principal);
        }
        let mut credentials = self.image().users.get(user).cloned().unwrap_or_default();
        let digest = Hash::Sha256.sign(secret, password.as_bytes());
        let is_current =
            |(credential, known): &(_, Vec<u8>)| credentials.contains(credential) && same_secret(known, &digest);
        if proven.lock().get(user).is_some_and(is_current) {
            return Some(principal);
        }
        if credentials.is_empty() {
            credentials.push(self.passwords.decoy(Hash::Sha256, user));
        }
        let turn = saltings.clone().acquire_owned().await.ok()?;
        let password = password.to_owned();
        let salt = move || {
            let _turn = turn;
            credentials.into_iter().find(|credential| credential.matches(&password))
        };
        let credential = self.host.blocking(salt).await?;
        let image = self.image();
        let mut proven = proven.lock();
        proven.retain(|user, _| image.users.contains_key(user));
        proven.insert(user.to_owned(), (credential, digest));
        Some(principal)
    }
}
