//! Kafka's tools name their subject with a flag, `--topic clicks`, where these commands take a plain argument.
//!
//! Such a flag is turned into that argument before the command line is parsed. Kafka's other flags are aliases.

use std::ffi::OsString;

/// A noun, and the flag that stands for the first argument of its verbs.
const SUBJECTS: [(&str, &str); 5] = [
    ("topic", "--topic"),
    ("group", "--group"),
    ("txn", "--transactional-id"),
    ("cluster", "--topic"),
    ("log", "--files"),
];

pub fn translate(command: &clap::Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let subject = SUBJECTS.iter().find(|(noun, _)| words.get(1).is_some_and(|word| word == noun));
    let Some((verbs, flag)) = subject.and_then(|(noun, flag)| Some((command.find_subcommand(noun)?, *flag))) else {
        return words;
    };
    let Some(verb) = (2..words.len()).find(|&at| verbs.find_subcommand(&words[at]).is_some()) else { return words };
    let mut rest = words.split_off(verb + 1).into_iter().peekable();
    let mut others = Vec::new();
    while let Some(word) = rest.next_if(|word| word != "--") {
        let joined = word.to_str().and_then(|word| word.strip_prefix(flag)?.strip_prefix('=')).map(OsString::from);
        let is_value = |next: &OsString| word == flag && !next.as_encoded_bytes().starts_with(b"-");
        match joined.or_else(|| rest.next_if(is_value)) {
            Some(list) if flag == "--files" => words.extend(list.to_string_lossy().split(',').map(OsString::from)),
            Some(name) => words.push(name),
            None => others.push(word),
        }
    }
    words.into_iter().chain(others).chain(rest).collect()
}
