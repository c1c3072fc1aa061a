//! Hints: `/*+ NAME(...) */` after `SELECT`, or after a table's name.
//!
//! The syntax tree has no place for the second kind, so it becomes one more part of that name.

use sqlparser::ast::{Ident, ObjectName};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, Word};

use super::dialect::FlinkDialect;
use super::{Setting, name, parenthesized, table_name, text};
use crate::error::{Result, SqlError, refuse};

/// Marks the part of a name that is a hint. No script can quote a name with it.
const QUOTE: char = '[';
const MISPLACED: &str = "a hint belongs right after SELECT, or after the name of a table that is read or written";

pub(crate) struct Hint {
    /// In capitals.
    pub name: String,
    /// A bare name is a key with an empty value.
    pub options: Vec<Setting>,
}

/// The tokens that stand for a comment which is a hint, given the token before it.
pub(super) fn tokens(comment: TokenWithSpan, text: &str, before: Option<&Token>) -> Result<Vec<TokenWithSpan>> {
    match before {
        Some(Token::Word(word)) if word.keyword == Keyword::SELECT => Ok(vec![comment]),
        Some(Token::Word(_)) if text.trim_start().to_ascii_uppercase().starts_with("OPTIONS") => {
            let part = Token::Word(Word { value: text.into(), quote_style: Some(QUOTE), keyword: Keyword::NoKeyword });
            Ok([Token::Period, part].map(|token| TokenWithSpan::new(token, comment.span)).into())
        }
        _ => refuse(comment.span.start, format!("{MISPLACED}, where only OPTIONS is known")),
    }
}

pub(super) fn check_unhinted(parts: &[&Ident]) -> Result<()> {
    parts.iter().find(|part| part.quote_style == Some(QUOTE)).map_or(Ok(()), |hint| refuse(hint.span.start, MISPLACED))
}

/// A table's name, and the options that its hint gives.
pub(crate) fn hinted_table_name(name: &ObjectName) -> Result<(Ident, Vec<Setting>)> {
    let Some(hint) = name.0.last().and_then(|part| part.as_ident()).filter(|part| part.quote_style == Some(QUOTE))
    else {
        return Ok((table_name(name)?, Vec::new()));
    };
    let hints = parse_hints(&hint.value, hint.span.start)?;
    if hints.iter().any(|hint| hint.name != "OPTIONS" || hint.options.is_empty()) {
        return refuse(hint.span.start, "the hint of a table is OPTIONS('name' = 'value', ...)");
    }
    let name = table_name(&ObjectName(name.0[..name.0.len() - 1].to_vec()))?;
    Ok((name, hints.into_iter().flat_map(|hint| hint.options).collect()))
}

/// All of them are placed `at`.
pub(crate) fn parse_hints(comment: &str, at: Location) -> Result<Vec<Hint>> {
    let dialect = FlinkDialect::default();
    let tokens = Tokenizer::new(&dialect, comment).tokenize().map_err(|error| SqlError::new(at, error.message))?;
    let tokens = tokens.into_iter().map(|token| TokenWithSpan::new(token, Span::new(at, at))).collect();
    let parser = &mut Parser::new(&dialect).with_tokens_with_locations(tokens);
    let mut hints = Vec::new();
    while hints.is_empty() || parser.consume_token(&Token::Comma) {
        hints.push(hint(parser, at).map_err(|error| error.or_at(at))?);
    }
    if parser.peek_token_ref().token != Token::EOF {
        return refuse(at, "write hints as NAME(...), with commas between them");
    }
    Ok(hints)
}

fn hint(parser: &mut Parser, at: Location) -> Result<Hint> {
    let option = |parser: &mut Parser| {
        let is_name = matches!(parser.peek_token_ref().token, Token::Word(_));
        let key = if is_name { name(parser)?.value } else { text(parser, "a name")? };
        let value = if parser.consume_token(&Token::Eq) { text(parser, "a quoted value")? } else { String::new() };
        Ok(Setting { key, value, key_at: at, value_at: at })
    };
    let name = name(parser)?.value.to_ascii_uppercase();
    let has_options = parser.peek_token_ref().token == Token::LParen;
    Ok(Hint { name, options: if has_options { parenthesized(parser, option)? } else { Vec::new() } })
}
