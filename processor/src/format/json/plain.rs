//! The parts of a JSON object that need no parser: what leads up to a value if the last object had the same, and values
//! with nothing to interpret. Whatever these do not recognise, bad syntax included, is left to the parser.

use crate::format::scalar::{Token, TokenKind};

const WORD_BYTES: usize = size_of::<u128>();
const ONES: u64 = u64::MAX / 0xff;

/// The bytes between two values of an object, such as `, "name": `, which the parser has accepted.
#[derive(Default)]
pub(super) struct Lead {
    bytes: Vec<u8>,
    /// The first bytes, and which bits of a word they fill.
    word: u128,
    mask: u128,
    /// The column of the value that follows.
    pub field: Option<usize>,
}

impl Lead {
    pub fn set(&mut self, bytes: &[u8], field: Option<usize>) {
        let first = bytes.iter().take(WORD_BYTES).rev();
        (self.word, self.mask) =
            first.fold((0, 0), |(word, mask), byte| (word << 8 | u128::from(*byte), mask << 8 | 0xff));
        bytes.clone_into(&mut self.bytes);
        self.field = field;
    }

    /// What follows it, if `json` starts with it. One that was never set starts nothing.
    #[inline(always)]
    pub fn strip<'a>(&self, json: &'a [u8]) -> Option<&'a [u8]> {
        match (json.first_chunk(), self.bytes.len()) {
            (_, 0) => None,
            (Some(word), len @ ..=WORD_BYTES) => {
                (u128::from_le_bytes(*word) & self.mask == self.word).then(|| &json[len..])
            }
            _ => json.strip_prefix(self.bytes.as_slice()),
        }
    }
}

/// Takes a null, an integer or an ASCII string without escapes off the front of `json`.
#[inline(always)]
pub(super) fn take_value<'a>(json: &mut &'a [u8]) -> Option<Option<Token<'a>>> {
    let (token, rest) = match *json {
        [b'"', rest @ ..] => {
            let (text, rest) = rest.split_at(ordinary_len(rest));
            (Some(Token { kind: TokenKind::String, text }), rest.strip_prefix(b"\"")?)
        }
        [b'n', b'u', b'l', b'l', rest @ ..] => (None, rest),
        [b'0', b'0'..=b'9', ..] => return None,
        [b'0'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => {
            let len = 1 + json[1..].iter().take(19).take_while(|byte| byte.is_ascii_digit()).count();
            let (text, rest @ [b',' | b'}' | b' ', ..]) = json.split_at(len) else { return None };
            (Some(Token { kind: TokenKind::Number, text }), rest)
        }
        _ => return None,
    };
    *json = rest;
    Some(token)
}

/// How many bytes come before a quote, a backslash, a control character or one that is not ASCII.
#[inline(always)]
fn ordinary_len(text: &[u8]) -> usize {
    let (words, rest) = text.as_chunks();
    for (index, word) in words.iter().enumerate() {
        // Subtracting borrows from a byte's high bit where the byte is less. Only the first such byte is exact.
        let word = u64::from_le_bytes(*word);
        let equal = |byte: u8| (word ^ (ONES * u64::from(byte))).wrapping_sub(ONES);
        let special = (word | equal(b'"') | equal(b'\\') | word.wrapping_sub(ONES * u64::from(b' '))) & (ONES << 7);
        if special != 0 {
            return index * 8 + special.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|byte| matches!(byte, b' '..=0x7f) && !b"\"\\".contains(byte)).count()
}

#[cfg(test)]
mod tests {
    use jiter::Jiter;
    use proptest::prelude::*;

    use super::*;
    use crate::format::json::object::token;

    #[test]
    fn a_string_stops_at_its_first_special_byte_wherever_that_is() {
        for (byte, at) in (0..=u8::MAX).flat_map(|byte| (0..19).map(move |at| (byte, at))) {
            let mut text = [b'#'; 19];
            text[at] = byte;
            let is_special = !(b' '..0x80).contains(&byte) || byte == b'"' || byte == b'\\';
            assert_eq!(ordinary_len(&text), if is_special { at } else { 19 }, "{byte:#x} at {at}");
        }
    }

    proptest! {
        #[test]
        fn a_plain_value_is_what_the_parser_finds(json in "(\"[a é\\\\\\t]{0,20}\"|-?[0-9]{0,22}|nul+)[,}.e\" ]{0,2}") {
            let (mut rest, mut parser) = (json.as_bytes(), Jiter::new(json.as_bytes()));
            if let Some(value) = take_value(&mut rest) {
                let parts = |token: Token<'_>| (token.kind == TokenKind::String, token.text.to_vec());
                prop_assert_eq!(value.map(parts), token(&mut parser).unwrap().map(parts));
            }
            prop_assert_eq!(json.len() - rest.len(), parser.current_index());
        }
    }
}
