//! The statements that name a module of users' code.

use std::ops::Range;

use sqlparser::ast::Ident;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::{FlinkDialect, here, table_name, text, tokenize, words};
use crate::error::{Result, refuse};

/// A quoted name, and where it stands.
#[derive(Clone, Debug)]
pub(crate) struct Quoted {
    pub value: String,
    pub at: Location,
}

#[derive(Debug)]
pub(crate) struct FunctionDefinition {
    pub name: Ident,
    pub if_not_exists: bool,
    pub exported_as: Quoted,
    pub module: Quoted,
}

pub(super) fn module(parser: &mut Parser) -> Result<Quoted> {
    quoted(parser, "a module's quoted path")
}

fn quoted(parser: &mut Parser, expected: &str) -> Result<Quoted> {
    Ok(Quoted { at: here(parser), value: text(parser, expected)? })
}

/// What follows `CREATE FUNCTION`.
pub(super) fn function(parser: &mut Parser) -> Result<FunctionDefinition> {
    let if_not_exists = words(parser, "IF NOT EXISTS");
    let name = table_name(&parser.parse_object_name(false)?)?;
    let exported_as = words(parser, "AS").then(|| quoted(parser, "the function's quoted name")).transpose()?;
    match exported_as {
        Some(exported_as) if words(parser, "LANGUAGE WASM USING MODULE") => {
            Ok(FunctionDefinition { name, if_not_exists, exported_as, module: module(parser)? })
        }
        _ => refuse(
            here(parser),
            "Java, Scala and Python functions are not supported; write it in Rust, \
             and declare it AS 'name' LANGUAGE WASM USING MODULE 'file.wasm'",
        ),
    }
}

/// Each module that a script names, and the bytes of its quoted name. A script that cannot be read names none.
pub(crate) fn named_modules(script: &str) -> Vec<(String, Range<usize>)> {
    let is = |token: &TokenWithSpan, expected: &str| matches!(&token.token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected));
    let tokens = tokenize(&FlinkDialect::default(), script).unwrap_or_default();
    let mut offsets = offsets(script);
    let mut offset = |at: Location| offsets.find(|(place, _)| *place == at).map_or(script.len(), |(_, offset)| offset);
    let named = tokens.windows(3).filter_map(|tokens| match &tokens[2].token {
        Token::SingleQuotedString(name)
            if is(&tokens[1], "MODULE") && (is(&tokens[0], "USING") || is(&tokens[0], "EXECUTE")) =>
        {
            Some((name.clone(), offset(tokens[2].span.start)..offset(tokens[2].span.end)))
        }
        _ => None,
    });
    named.collect()
}

/// The place of each character as [`tokenize`] counts it, and its offset.
fn offsets(script: &str) -> impl Iterator<Item = (Location, usize)> {
    let start = script.len() - script.trim_start_matches('\u{feff}').len();
    let line_end = if script.contains('\n') { '\n' } else { '\r' };
    script[start..].char_indices().scan(Location::new(1, 1), move |next, (offset, character)| {
        let place = *next;
        *next = if character == line_end {
            Location::new(place.line + 1, 1)
        } else {
            Location::new(place.line, place.column + 1)
        };
        Some((place, start + offset))
    })
}
