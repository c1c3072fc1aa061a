//! Java's regular expressions, translated for `fancy-regex`.
//!
//! The two mostly agree. Java's classes and case folding are ASCII unless a flag says otherwise, its `.`
//! stops at more line ends, and its `$` also matches before a last line end.

use std::fmt::Write;
use std::iter::Peekable;
use std::str::Chars;

use fancy_regex::{Captures, Regex, RegexBuilder};

use super::Typed;
use crate::expression::{Outcome, fail};
use crate::limits::MAX_REGEX_BACKTRACKS;

const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
const NOT_LINE_END: &str = r"[^\n\r\x{85}\x{2028}\x{2029}]";
const BEFORE_LAST_LINE_END: &str = r"(?=(?:\r\n|[\n\r\x{85}\x{2028}\x{2029}])?\z)";
const POSIX_CLASSES: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit",
    "Space",
];

#[derive(Clone, Debug)]
pub(super) struct JavaRegex {
    usual: Regex,
    /// For text that ends in a line end, where `$` needs a look-ahead and so the slow engine.
    for_lines: Option<Regex>,
}

impl JavaRegex {
    pub(super) fn new(pattern: &str) -> Typed<Self> {
        let build = |translated: &str| {
            let built = RegexBuilder::new(translated).backtrack_limit(MAX_REGEX_BACKTRACKS).build();
            built.map_err(|error| match error {
                // Its position is one in the translation.
                fancy_regex::Error::ParseError(_, cause) => cause.to_string(),
                other => other.to_string(),
            })
        };
        let (usual, for_lines) = (translate(pattern, r"\z"), translate(pattern, BEFORE_LAST_LINE_END));
        Ok(Self { usual: build(&usual)?, for_lines: (for_lines != usual).then(|| build(&for_lines)).transpose()? })
    }

    fn suited_to(&self, text: &str) -> &Regex {
        self.for_lines.as_ref().filter(|_| text.ends_with(LINE_ENDS)).unwrap_or(&self.usual)
    }

    /// How many there are, with the whole match as group 0.
    pub(super) fn groups(&self) -> usize {
        self.usual.captures_len()
    }

    pub(super) fn is_found(&self, text: &str) -> Outcome<bool> {
        self.suited_to(text).is_match(text).or_else(gave_up)
    }

    /// Unlike Rust, Java finds an empty match right after another match.
    pub(super) fn matches<'t>(&self, text: &'t str) -> impl Iterator<Item = Outcome<Captures<'t, str>>> {
        let (regex, mut next) = (self.suited_to(text), Some(0));
        std::iter::from_fn(move || {
            let found = regex.captures_from_pos(text, next.take()?).or_else(gave_up).transpose()?;
            next = found.as_ref().ok().and_then(|groups| groups.get(0)).and_then(|whole| match whole.as_str() {
                "" => text[whole.end()..].chars().next().map(|skipped| whole.end() + skipped.len_utf8()),
                _ => Some(whole.end()),
            });
            Some(found)
        })
    }

    /// Java's `split` with a `limit`. With none, empty pieces at the end are dropped.
    pub(super) fn split<'t>(&self, text: &'t str, limit: Option<usize>) -> Outcome<Vec<&'t str>> {
        let (mut pieces, mut start) = (Vec::new(), 0);
        for groups in self.matches(text) {
            if Some(pieces.len() + 1) == limit {
                break;
            }
            if let Some(separator) = groups?.get(0).filter(|separator| separator.end() > 0) {
                pieces.push(&text[start..separator.start()]);
                start = separator.end();
            }
        }
        pieces.push(&text[start..]);
        while limit.is_none() && start > 0 && pieces.pop_if(|piece| piece.is_empty()).is_some() {}
        Ok(pieces)
    }
}

fn gave_up<T>(error: fancy_regex::Error) -> Outcome<T> {
    fail(format!("a regular expression is too costly for one of its texts ({error}); simplify it"))
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    dot_all: bool,
    multiline: bool,
    unicode_case: bool,
    unicode_classes: bool,
}

struct Translation<'a> {
    rest: Peekable<Chars<'a>>,
    out: String,
    end_of_text: &'static str,
    flags: Flags,
    /// The flags outside each open group.
    outer_flags: Vec<Flags>,
    open_classes: usize,
}

fn translate(pattern: &str, end_of_text: &'static str) -> String {
    let (rest, out, flags) = (pattern.chars().peekable(), String::new(), Flags::default());
    let mut translation = Translation { rest, out, end_of_text, flags, outer_flags: Vec::new(), open_classes: 0 };
    while let Some(character) = translation.rest.next() {
        translation.step(character);
    }
    translation.out
}

impl Translation<'_> {
    fn step(&mut self, character: char) {
        match (character, self.open_classes > 0) {
            ('\\', _) => self.escape(),
            ('[', _) => {
                self.open_classes += 1;
                self.out.push('[');
                self.out.extend(self.rest.next_if_eq(&'^'));
                self.rest.next_if_eq(&']').into_iter().for_each(|bracket| self.literal(bracket));
            }
            (']', true) => {
                self.open_classes -= 1;
                self.out.push(']');
            }
            (':' | '~', true) => self.literal(character),
            ('.', false) if !self.flags.dot_all => self.out.push_str(NOT_LINE_END),
            ('$', false) if !self.flags.multiline => self.out.push_str(self.end_of_text),
            ('$', false) => self.out.push_str("(?mR:$)"),
            ('(', false) => self.open_group(),
            (')', false) => {
                self.flags = self.outer_flags.pop().unwrap_or(self.flags);
                self.out.push(')');
            }
            _ if !character.is_ascii() => self.literal(character),
            _ => self.out.push(character),
        }
    }

    fn literal(&mut self, character: char) {
        let keeps_case = !character.is_ascii() && self.flags.ignore_case && !self.flags.unicode_case;
        let (open, close) = if keeps_case && self.open_classes == 0 { ("(?-i:", ")") } else { ("", "") };
        _ = write!(self.out, "{open}\\x{{{:X}}}{close}", u32::from(character));
    }

    fn open_group(&mut self) {
        self.outer_flags.push(self.flags);
        if self.rest.next_if_eq(&'?').is_none() {
            return self.out.push('(');
        }
        let (mut kept, mut on) = (String::new(), true);
        while let Some(letter) = self.rest.next_if(|letter| "imsxuU-".contains(*letter)) {
            match letter {
                '-' => on = false,
                'i' => self.flags.ignore_case = on,
                's' => self.flags.dot_all = on,
                'm' => self.flags.multiline = on,
                'u' => self.flags.unicode_case = on,
                'U' => (self.flags.unicode_case, self.flags.unicode_classes) = (on, on),
                _ => {}
            }
            kept.extend(Some(letter).filter(|letter| !matches!(letter, 'u' | 'U')));
        }
        let kept = kept.trim_end_matches('-');
        if self.rest.next_if_eq(&')').is_none() {
            self.out.extend(["(?", kept]);
            return;
        }
        // Flags by themselves last to the end of the group around them.
        self.outer_flags.pop();
        if !kept.is_empty() {
            self.out.extend(["(?", kept, ")"]);
        }
    }

    fn escape(&mut self) {
        let Some(letter) = self.rest.next() else { return self.out.push('\\') };
        let members = match letter.to_ascii_lowercase() {
            'd' | 'w' | 's' if self.flags.unicode_classes => None,
            'd' => Some("0-9"),
            'w' => Some("[:word:]"),
            's' => Some("[:space:]"),
            'h' => Some(r"\t\p{Zs}"),
            'v' => Some(r"\n-\r\x{85}\x{2028}\x{2029}"),
            _ => None,
        };
        match (letter, members) {
            (_, Some(members)) => self.class(members, letter.is_ascii_uppercase()),
            ('p' | 'P', _) if self.rest.next_if_eq(&'{').is_some() => self.property(letter),
            ('Z', _) => self.out.push_str(self.end_of_text),
            ('Q', _) => {
                while let Some(quoted) = self.rest.next() {
                    if quoted == '\\' && self.rest.next_if_eq(&'E').is_some() {
                        break;
                    }
                    self.literal(quoted);
                }
            }
            ('0', _) => {
                let mut code = 0;
                while let Some(digit) = self.rest.next_if(|digit| code < 0o40 && digit.is_digit(8)) {
                    code = code * 8 + (digit as u8 - b'0');
                }
                self.literal(code.into());
            }
            _ if letter.is_ascii_alphanumeric() => self.out.extend(['\\', letter]),
            _ => self.literal(letter),
        }
    }

    fn class(&mut self, members: &str, negated: bool) {
        self.out.extend([if negated { "[^" } else { "[" }, members, "]"]);
    }

    fn property(&mut self, letter: char) {
        let name: String = self.rest.by_ref().take_while(|&character| character != '}').collect();
        if POSIX_CLASSES.contains(&&*name) && !self.flags.unicode_classes {
            return self.class(&format!("[:{}:]", name.to_ascii_lowercase()), letter == 'P');
        }
        _ = write!(self.out, "\\{letter}{{{}}}", name.strip_prefix("Is").unwrap_or(&name));
    }
}
