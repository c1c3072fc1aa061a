//! Why a script was refused, and where.

use sqlparser::parser::ParserError;
use sqlparser::tokenizer::Location;

/// A refusal of a script. The message names the cause and, where there is one, what to write instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct SqlError {
    /// From 1.
    pub line: u64,
    /// From 1, in characters.
    pub column: u64,
    pub message: String,
}

pub(crate) type Result<T, E = SqlError> = std::result::Result<T, E>;

impl SqlError {
    pub(crate) fn new(at: Location, message: impl Into<String>) -> Self {
        Self { line: at.line, column: at.column, message: message.into() }
    }

    /// Places an error about a piece of syntax that has no position of its own.
    pub(crate) fn or_at(self, at: Location) -> Self {
        if self.line == 0 { Self::new(at, self.message) } else { self }
    }
}

/// The parser writes a position only as the end of its text.
impl From<ParserError> for SqlError {
    fn from(error: ParserError) -> Self {
        let text = match error {
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => text,
            ParserError::RecursionLimitExceeded => "this is too long or nested too deeply; split it into views".into(),
        };
        let placed = text.rsplit_once(" at Line: ").and_then(|(message, position)| {
            let (line, column) = position.split_once(", Column: ")?;
            Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
        });
        let (message, at) = placed.unwrap_or((&text, Location::empty()));
        let message = message.replacen("Expected: ", "expected ", 1).replacen(", found: ", ", found ", 1);
        Self::new(at, message.replace("found EOF", "found the end of the file"))
    }
}

impl From<SqlError> for ParserError {
    fn from(error: SqlError) -> Self {
        Self::ParserError(format!("{}{}", error.message, Location::new(error.line, error.column)))
    }
}

pub(crate) fn refuse<T>(at: Location, message: impl Into<String>) -> Result<T> {
    Err(SqlError::new(at, message))
}

/// `; did you mean 'NAME'?` for the known name nearest to a misspelt one, or nothing if none is near.
pub(crate) fn suggestion<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LONGEST_COMPARED: usize = 100;
    if written.len() > LONGEST_COMPARED {
        return String::new();
    }
    let written = written.to_lowercase();
    let known = known.into_iter().filter(|name| name.len() <= LONGEST_COMPARED);
    let distances = known.map(|name| (strsim::osa_distance(&written, &name.to_lowercase()), name));
    match distances.min_by_key(|(distance, _)| *distance) {
        Some((distance, name)) if distance <= written.len().div_ceil(3) => format!("; did you mean '{name}'?"),
        _ => String::new(),
    }
}
