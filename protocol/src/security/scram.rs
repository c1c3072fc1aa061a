//! SCRAM (RFC 5802) as Kafka speaks it: no channel binding, and passwords as plain UTF-8 without SASLprep.
//!
//! The client sends [`Login::begin`]. The server reads it as an [`Opening`] and answers with a [`Challenge`]. The client
//! proves that it knows the password, and the server that it holds the [`Credential`].

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::sync::Mutex;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};

use super::same_secret;

/// Kafka's bounds.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16384;
const REMEMBERED_SALTS: usize = 64;

/// The discriminant is Kafka's number for the mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Hash {
    Sha256 = 1,
    Sha512 = 2,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScramError {
    #[error("a SCRAM message is malformed")]
    Malformed,
    #[error("the client asks to act as another user")]
    Impersonation,
    #[error("the user name or password is wrong")]
    WrongProof,
    #[error("the server did not prove that it knows this user's password")]
    WrongSignature,
    #[error("the server asks for {0} iterations, and only 4096 to 16384 are safe to accept")]
    Iterations(u32),
}

impl Hash {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn numbered(number: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|hash| *hash as i8 == number)
    }

    pub fn output_bytes(self) -> usize {
        self.algorithm().digest_algorithm().output_len()
    }

    /// RFC 5802's `SaltedPassword`. It takes milliseconds, by design.
    pub fn salt_password(self, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
        let algorithm = if self == Self::Sha256 { pbkdf2::PBKDF2_HMAC_SHA256 } else { pbkdf2::PBKDF2_HMAC_SHA512 };
        let mut salted = vec![0; self.output_bytes()];
        let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        pbkdf2::derive(algorithm, iterations, salt, password.as_bytes(), &mut salted);
        salted
    }

    pub fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithm(), key), message).as_ref().to_vec()
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithm().digest_algorithm(), bytes).as_ref().to_vec()
    }

    fn algorithm(self) -> hmac::Algorithm {
        if self == Self::Sha256 { hmac::HMAC_SHA256 } else { hmac::HMAC_SHA512 }
    }
}

/// From the system's generator: a salt, or the makings of a nonce.
pub fn random_bytes() -> [u8; 32] {
    ring::rand::generate(&ring::rand::SystemRandom::new()).expect("the system has a random generator").expose()
}

pub fn nonce() -> String {
    BASE64.encode(&random_bytes()[..24])
}

/// What a server keeps of a password. It is not enough to log in with.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub hash: Hash,
    pub iterations: u32,
    salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Credential({:?}, {} iterations)", self.hash, self.iterations)
    }
}

impl Credential {
    pub fn from_salted(hash: Hash, salted: &[u8], salt: &[u8], iterations: u32) -> Self {
        let stored_key = hash.digest(&hash.sign(salted, b"Client Key"));
        Self { hash, iterations, salt: salt.to_vec(), stored_key, server_key: hash.sign(salted, b"Server Key") }
    }

    /// With a new salt, and the fewest iterations.
    pub fn from_password(hash: Hash, password: &str) -> Self {
        let (salt, iterations) = (random_bytes(), *ITERATIONS.start());
        Self::from_salted(hash, &hash.salt_password(password, &salt, iterations), &salt, iterations)
    }

    /// Stands in for a user who does not exist, so that the exchange fails where a wrong password would.
    pub fn decoy(hash: Hash, user: &str, secret: &[u8]) -> Self {
        Self::from_salted(hash, &random_bytes(), &Hash::Sha256.sign(secret, user.as_bytes()), *ITERATIONS.start())
    }

    /// As slow as [`Hash::salt_password`].
    pub fn matches(&self, password: &str) -> bool {
        let salted = self.hash.salt_password(password, &self.salt, self.iterations);
        same_secret(&Self::from_salted(self.hash, &salted, &self.salt, self.iterations).stored_key, &self.stored_key)
    }
}

/// A client's first message.
pub struct Opening {
    pub user: String,
    header: String,
    bare: String,
    nonce: String,
}

impl Opening {
    pub fn parse(message: &[u8]) -> Result<Self, ScramError> {
        let message = text(message)?;
        let mut parts = message.splitn(3, ',');
        let (Some("n" | "y"), Some(acting_as), Some(bare)) = (parts.next(), parts.next(), parts.next()) else {
            return Err(ScramError::Malformed);
        };
        let [user, nonce] = attributes(bare, ["n=", "r="])?;
        if !acting_as.is_empty() && acting_as.strip_prefix("a=") != Some(user) {
            return Err(ScramError::Impersonation);
        }
        let unescaped = user.replace("=2C", ",").replace("=3D", "=");
        if escape(&unescaped) != user {
            return Err(ScramError::Malformed);
        }
        let header = message[..message.len() - bare.len()].to_owned();
        Ok(Self { user: unescaped, header, bare: bare.to_owned(), nonce: nonce.to_owned() })
    }

    pub fn challenge(self, credential: Credential, own_nonce: &str) -> Challenge {
        let nonce = format!("{}{own_nonce}", self.nonce);
        let message = format!("r={nonce},s={},i={}", BASE64.encode(&credential.salt), credential.iterations);
        Challenge { opening: Self { nonce, ..self }, credential, message }
    }
}

/// A server's first message, and what it needs to check the answer.
pub struct Challenge {
    pub message: String,
    opening: Opening,
    credential: Credential,
}

impl Challenge {
    pub fn user(&self) -> &str {
        &self.opening.user
    }

    /// Gives the server's last message.
    pub fn verify(&self, answer: &[u8]) -> Result<String, ScramError> {
        let Self { message, opening, credential: Credential { hash, stored_key, server_key, .. } } = self;
        let (unproved, proof) = text(answer)?.rsplit_once(",p=").ok_or(ScramError::Malformed)?;
        let [binding, nonce] = attributes(unproved, ["c=", "r="])?;
        // Before 2.6.1, librdkafka put its own nonce in front once more.
        if decode(binding)? != opening.header.as_bytes() || !nonce.ends_with(&opening.nonce) {
            return Err(ScramError::Malformed);
        }
        let transcript = format!("{},{message},{unproved}", opening.bare);
        let client_key = xor(&decode(proof)?, &hash.sign(stored_key, transcript.as_bytes()));
        match same_secret(&hash.digest(&client_key), stored_key) {
            true => Ok(format!("v={}", BASE64.encode(hash.sign(server_key, transcript.as_bytes())))),
            false => Err(ScramError::WrongProof),
        }
    }
}

/// A client's name and password. It remembers salted passwords, so that only its first connection is slow.
pub struct Login {
    pub user: String,
    pub(crate) password: String,
    salted: Mutex<BTreeMap<Salting, Vec<u8>>>,
}

/// A hash, a salt and a number of iterations.
type Salting = (Hash, Vec<u8>, u32);

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Login({:?})", self.user)
    }
}

impl Login {
    pub fn new(user: &str, password: &str) -> Self {
        Self { user: user.to_owned(), password: password.to_owned(), salted: Mutex::default() }
    }

    pub fn begin(&self, nonce: &str) -> String {
        format!("n,,n={},r={nonce}", escape(&self.user))
    }

    /// The answer to the server's challenge, and the message that a true server then ends with.
    pub fn answer(&self, hash: Hash, nonce: &str, challenge: &[u8]) -> Result<(String, Signature), ScramError> {
        let challenge = text(challenge)?;
        let [both_nonces, salt, iterations] = attributes(challenge, ["r=", "s=", "i="])?;
        let (salt, iterations) = (decode(salt)?, iterations.parse().map_err(|_| ScramError::Malformed)?);
        if !both_nonces.starts_with(nonce) {
            return Err(ScramError::Malformed);
        }
        if !ITERATIONS.contains(&iterations) {
            return Err(ScramError::Iterations(iterations));
        }
        let salted = self.salted((hash, salt, iterations));
        let unproved = format!("c=biws,r={both_nonces}");
        let transcript = format!("n={},r={nonce},{challenge},{unproved}", escape(&self.user));
        let client_key = hash.sign(&salted, b"Client Key");
        let proof = xor(&client_key, &hash.sign(&hash.digest(&client_key), transcript.as_bytes()));
        let signature = hash.sign(&hash.sign(&salted, b"Server Key"), transcript.as_bytes());
        Ok((format!("{unproved},p={}", BASE64.encode(proof)), Signature(signature)))
    }

    fn salted(&self, salting: Salting) -> Vec<u8> {
        let mut known = self.salted.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if known.len() >= REMEMBERED_SALTS {
            known.clear();
        }
        let derive = |(hash, salt, iterations): &Salting| hash.salt_password(&self.password, salt, *iterations);
        known.entry(salting).or_insert_with_key(derive).clone()
    }
}

/// The proof that a client expects of its server.
pub struct Signature(Vec<u8>);

impl Signature {
    pub fn check(&self, last_message: &[u8]) -> Result<(), ScramError> {
        let [signature] = attributes(text(last_message)?, ["v="]).map_err(|_| ScramError::WrongSignature)?;
        if same_secret(&decode(signature)?, &self.0) { Ok(()) } else { Err(ScramError::WrongSignature) }
    }
}

/// The values that `message` begins with. Extensions after them are passed over.
fn attributes<'a, const N: usize>(message: &'a str, names: [&str; N]) -> Result<[&'a str; N], ScramError> {
    let mut parts = message.split(',');
    let values = names.map(|name| parts.next().and_then(|part| part.strip_prefix(name)).unwrap_or_default());
    if values.contains(&"") { Err(ScramError::Malformed) } else { Ok(values) }
}

fn escape(user: &str) -> String {
    user.replace('=', "=3D").replace(',', "=2C")
}

fn text(message: &[u8]) -> Result<&str, ScramError> {
    str::from_utf8(message).map_err(|_| ScramError::Malformed)
}

fn decode(base64: &str) -> Result<Vec<u8>, ScramError> {
    BASE64.decode(base64).map_err(|_| ScramError::Malformed)
}

fn xor(one: &[u8], other: &[u8]) -> Vec<u8> {
    one.iter().zip(other).map(|(a, b)| a ^ b).collect()
}
