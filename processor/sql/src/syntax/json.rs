//! The JSON functions that have clauses between their arguments.
//!
//! Each becomes a plain call with every clause filled in: its words as a string, its type as a typed NULL.

use sqlparser::ast::{CastKind, Expr, Ident, Value};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::dialect::{call, cast_to};
use super::{data_type, name, words};
use crate::error::Result;

pub(super) const FUNCTIONS: [&str; 7] =
    ["JSON_VALUE", "JSON_QUERY", "JSON_EXISTS", "JSON_OBJECT", "JSON_OBJECTAGG", "JSON_ARRAY", "JSON_ARRAYAGG"];

pub(super) fn function(parser: &mut Parser) -> Result<Expr> {
    let name = name(parser)?;
    parser.expect_token(&Token::LParen)?;
    let arguments = match &*name.value.to_ascii_uppercase() {
        "JSON_OBJECT" | "JSON_OBJECTAGG" => constructor(parser, "NULL", member)?,
        "JSON_ARRAY" | "JSON_ARRAYAGG" => constructor(parser, "ABSENT", |parser| Ok(vec![parser.parse_expr()?]))?,
        function => lookup(parser, function, &name)?,
    };
    parser.expect_token(&Token::RParen)?;
    Ok(call(name, arguments))
}

fn text(words: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(words.into()))
}

fn one_of(parser: &mut Parser, phrases: &[&'static str]) -> Option<&'static str> {
    phrases.iter().copied().find(|phrase| words(parser, phrase))
}

fn constructor(
    parser: &mut Parser,
    on_null: &'static str,
    item: impl Fn(&mut Parser) -> Result<Vec<Expr>>,
) -> Result<Vec<Expr>> {
    let clause = |parser: &mut Parser| one_of(parser, &["NULL ON NULL", "ABSENT ON NULL"]);
    let (mut items, mut given) = (Vec::new(), clause(parser));
    if given.is_none() && parser.peek_token_ref().token != Token::RParen {
        items = item(parser)?;
        while parser.consume_token(&Token::Comma) {
            items.extend(item(parser)?);
        }
        given = clause(parser);
    }
    items.insert(0, text(given.map_or(on_null, |given| given.trim_end_matches(" ON NULL"))));
    Ok(items)
}

/// `[KEY] key VALUE value`, or `key : value`.
fn member(parser: &mut Parser) -> Result<Vec<Expr>> {
    words(parser, "KEY");
    let key = if parser.peek_nth_token_ref(1).token == Token::Colon {
        parser.parse_prefix()?
    } else {
        parser.parse_expr()?
    };
    if !words(parser, "VALUE") && !parser.consume_token(&Token::Colon) {
        return Ok(parser.expected_ref("VALUE after the key", parser.peek_token_ref())?);
    }
    Ok(vec![key, parser.parse_expr()?])
}

fn lookup(parser: &mut Parser, function: &str, name: &Ident) -> Result<Vec<Expr>> {
    let null = || Expr::value(Value::Null);
    let mut arguments = vec![parser.parse_expr()?];
    parser.expect_token(&Token::Comma)?;
    arguments.push(parser.parse_expr()?);
    if function == "JSON_EXISTS" {
        let on_error = one_of(parser, &["TRUE ON ERROR", "FALSE ON ERROR", "UNKNOWN ON ERROR", "ERROR ON ERROR"]);
        arguments.extend(["FALSE", on_error.map_or("FALSE", |given| given.trim_end_matches(" ON ERROR"))].map(text));
        return Ok(arguments);
    }
    let returned = match words(parser, "RETURNING") {
        true => cast_to(null(), &data_type::parse(parser)?, CastKind::Cast, name.span),
        false => null(),
    };
    let is_query = function == "JSON_QUERY";
    let wrapper = if is_query { Some(wrapper(parser)?) } else { None };
    let behaviours: &[_] =
        if is_query { &["NULL", "ERROR", "EMPTY ARRAY", "EMPTY OBJECT"] } else { &["NULL", "ERROR", "DEFAULT"] };
    let (mut clauses, mut defaults) = (["NULL"; 2], [null(), null()]);
    while let Some(behaviour) = one_of(parser, behaviours) {
        let default = if behaviour == "DEFAULT" { parser.parse_expr()? } else { null() };
        let Some(occasion) = ["ON EMPTY", "ON ERROR"].iter().position(|phrase| words(parser, phrase)) else {
            return Ok(parser.expected_ref("ON EMPTY or ON ERROR", parser.peek_token_ref())?);
        };
        (clauses[occasion], defaults[occasion]) = (behaviour, default);
    }
    arguments.extend(clauses.map(text));
    arguments.extend(wrapper.map_or(defaults.into(), |wrapper| vec![text(wrapper)]));
    arguments.push(returned);
    Ok(arguments)
}

fn wrapper(parser: &mut Parser) -> Result<&'static str> {
    let kind = match one_of(parser, &["WITHOUT", "WITH CONDITIONAL", "WITH UNCONDITIONAL", "WITH"]) {
        None => return Ok("WITHOUT"),
        Some("WITH") => "UNCONDITIONAL",
        Some(given) => given.trim_start_matches("WITH "),
    };
    words(parser, "ARRAY");
    if !words(parser, "WRAPPER") {
        return Ok(parser.expected_ref("WRAPPER", parser.peek_token_ref())?);
    }
    Ok(kind)
}
