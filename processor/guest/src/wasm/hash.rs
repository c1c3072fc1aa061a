//! The name of a module in a cluster.

use std::fmt;

use sha2::{Digest, Sha256};

const PREFIX: &str = "sha256:";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModuleHash(pub [u8; 32]);

impl ModuleHash {
    pub fn of(wasm: &[u8]) -> Self {
        Self(Sha256::digest(wasm).into())
    }

    /// Reads what `Display` writes, and no other spelling.
    pub fn parse(text: &str) -> Option<Self> {
        let mut hash = Self([0; 32]);
        for (at, byte) in hash.0.iter_mut().enumerate() {
            *byte = u8::from_str_radix(text.strip_prefix(PREFIX)?.get(2 * at..2 * at + 2)?, 16).ok()?;
        }
        (hash.to_string() == text).then_some(hash)
    }

    pub(super) fn hex(self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl fmt::Display for ModuleHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", self.hex())
    }
}
