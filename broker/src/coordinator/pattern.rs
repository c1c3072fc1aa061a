//! Regular expressions that clients send, for subscriptions and listings.

use regex::{Regex, RegexBuilder};

use super::wire::MAX_STRING_BYTES;

/// A pattern may be compiled under a shard's lock. Real ones are a small fraction of this.
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// As in Kafka, a pattern has RE2's syntax and must match a whole name. The error says what is wrong with it.
pub(crate) fn compile(pattern: &str) -> Result<Regex, String> {
    if pattern.len() > MAX_STRING_BYTES {
        return Err(format!("it is longer than {MAX_STRING_BYTES} bytes"));
    }
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
    // Checked alone first, so that an unbalanced pattern cannot pair up with the anchors' brackets.
    build(pattern).and_then(|_| build(&format!("^(?:{pattern})$"))).map_err(|error| error.to_string())
}
