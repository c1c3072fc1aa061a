//! Both ends of SCRAM, held to the exchange in RFC 7677.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use skidway_protocol::security::scram::{Challenge, Credential, Hash, Login, Opening, ScramError};

const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";

fn challenge(server_nonce: &str) -> Challenge {
    let salt = BASE64_STANDARD.decode(SALT).unwrap();
    let credential =
        Credential::from_salted(Hash::Sha256, &Hash::Sha256.salt_password("pencil", &salt, 4096), &salt, 4096);
    Opening::parse(Login::new("user", "").begin(NONCE).as_bytes()).unwrap().challenge(credential, server_nonce)
}

#[test]
fn the_exchange_is_that_of_the_rfc() {
    let challenge = challenge(SERVER_NONCE);
    assert_eq!(challenge.message, format!("r={NONCE}{SERVER_NONCE},s={SALT},i=4096"));
    let (answer, signature) =
        Login::new("user", "pencil").answer(Hash::Sha256, NONCE, challenge.message.as_bytes()).unwrap();
    assert_eq!(answer, format!("c=biws,r={NONCE}{SERVER_NONCE},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
    let last = challenge.verify(answer.as_bytes()).unwrap();
    assert_eq!(last, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    assert_eq!(signature.check(last.as_bytes()), Ok(()));
    assert_eq!(signature.check(last.replace('6', "7").as_bytes()), Err(ScramError::WrongSignature));
}

#[test]
fn an_answer_that_is_changed_cut_or_replayed_is_refused() {
    let (first, second) = (challenge(SERVER_NONCE), challenge("another"));
    let (answer, _) = Login::new("user", "pencil").answer(Hash::Sha256, NONCE, first.message.as_bytes()).unwrap();
    assert!(second.verify(answer.as_bytes()).is_err());
    for position in 0..answer.len() {
        let mut changed = answer.clone().into_bytes();
        changed[position] ^= 0x10;
        assert!(first.verify(&changed).is_err() && first.verify(&answer.as_bytes()[..position]).is_err(), "{position}");
    }
}

#[test]
fn a_client_refuses_a_challenge_that_would_weaken_its_proof() {
    let answer = |challenge: &str| Login::new("user", "pencil").answer(Hash::Sha256, NONCE, challenge.as_bytes()).err();
    assert_eq!(answer(&format!("r={NONCE}x,s={SALT},i=1")), Some(ScramError::Iterations(1)));
    assert_eq!(answer(&format!("r=other,s={SALT},i=4096")), Some(ScramError::Malformed));
}
