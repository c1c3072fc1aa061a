//! Flink's type names, in columns and in casts.

use std::fmt;
use std::ops::RangeInclusive;

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{here, name, words};
use crate::error::{Result, refuse, suggestion};
use crate::types::{Length, MAX_DECIMAL_DIGITS, Type};

const NAMES: &str = "BOOLEAN TINYINT SMALLINT INT INTEGER BIGINT FLOAT DOUBLE DECIMAL NUMERIC STRING VARCHAR CHAR \
                     BYTES VARBINARY BINARY DATE TIME TIMESTAMP TIMESTAMP_LTZ";
const LENGTHS: RangeInclusive<u32> = 1..=i32::MAX.cast_unsigned();

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeclaredType {
    pub of: Type,
    pub length: Option<Length>,
    pub nullable: bool,
}

pub(super) fn parse(parser: &mut Parser) -> Result<DeclaredType> {
    let at = here(parser);
    if !matches!(parser.peek_token_ref().token, Token::Word(_)) {
        return Ok(parser.expected_ref("a type", parser.peek_token_ref())?);
    }
    let written = name(parser)?.value;
    let keyword = written.to_ascii_uppercase();
    let mut length = None;
    let mut of = match &*keyword {
        "BOOLEAN" => Type::Boolean,
        "TINYINT" => Type::TinyInt,
        "SMALLINT" => Type::SmallInt,
        "INT" | "INTEGER" => Type::Int,
        "BIGINT" => Type::BigInt,
        "FLOAT" => Type::Float,
        "DOUBLE" => {
            words(parser, "PRECISION");
            Type::Double
        }
        "DECIMAL" | "DEC" | "NUMERIC" => decimal(parser)?,
        "STRING" => Type::String,
        "BYTES" => Type::Bytes,
        "CHAR" | "CHARACTER" | "VARCHAR" | "BINARY" | "VARBINARY" => {
            let padded = !keyword.starts_with("VAR") && !words(parser, "VARYING");
            length = argument(parser, "a length", LENGTHS)?.or(padded.then_some(1)).map(|most| Length { most, padded });
            if keyword.ends_with("BINARY") { Type::Bytes } else { Type::String }
        }
        "DATE" => Type::Date,
        "TIME" => {
            argument(parser, "a precision", 0..=9_u8)?;
            words(parser, "WITHOUT TIME ZONE");
            Type::Time
        }
        "TIMESTAMP" | "TIMESTAMP_LTZ" => timestamp(parser, keyword == "TIMESTAMP_LTZ")?,
        "ROW" | "ARRAY" | "MAP" | "MULTISET" => {
            skip_members(parser)?;
            Type::Nested(keyword.into())
        }
        _ => {
            let advice = match &*keyword {
                "TEXT" => "; write STRING".into(),
                "LONG" => "; write BIGINT".into(),
                "DATETIME" => "; write TIMESTAMP(3)".into(),
                "REAL" => "; write FLOAT".into(),
                "BOOL" => "; write BOOLEAN".into(),
                _ => suggestion(&written, NAMES.split(' ')),
            };
            return refuse(at, format!("unknown type '{written}'{advice}"));
        }
    };
    loop {
        let nullable = !words(parser, "NOT NULL");
        words(parser, "NULL");
        let Some(collection) = ["ARRAY", "MULTISET"].into_iter().find(|keyword| words(parser, keyword)) else {
            return Ok(DeclaredType { of, length, nullable });
        };
        (of, length) = (Type::Nested(collection.into()), None);
    }
}

fn decimal(parser: &mut Parser) -> Result<Type> {
    if !parser.consume_token(&Token::LParen) {
        return Ok(Type::Decimal(10, 0));
    }
    let precision = number(parser, "a precision", 1..=MAX_DECIMAL_DIGITS)?;
    let scale = if parser.consume_token(&Token::Comma) { number(parser, "a scale", 0..=precision)? } else { 0 };
    parser.expect_token(&Token::RParen)?;
    Ok(Type::Decimal(precision, scale))
}

fn timestamp(parser: &mut Parser, local_zone: bool) -> Result<Type> {
    let precision = argument(parser, "a precision", 0..=9)?.unwrap_or(6);
    let at = here(parser);
    if local_zone || words(parser, "WITH LOCAL TIME ZONE") {
        return Ok(Type::TimestampLtz(precision));
    }
    if words(parser, "WITH TIME ZONE") {
        return refuse(at, "TIMESTAMP WITH TIME ZONE is not supported; write TIMESTAMP_LTZ");
    }
    words(parser, "WITHOUT TIME ZONE");
    Ok(Type::Timestamp(precision))
}

/// Passes the `<...>` or `(...)` after a nested type's keyword.
fn skip_members(parser: &mut Parser) -> Result<()> {
    let mut depth = 0;
    while depth > 0 || matches!(parser.peek_token_ref().token, Token::Lt | Token::LParen) {
        let token = parser.next_token();
        depth += match token.token {
            Token::Lt | Token::LParen => 1,
            Token::Gt | Token::RParen => -1,
            Token::ShiftRight => -2,
            Token::EOF | Token::SemiColon => return Ok(parser.expected("the end of the type", token)?),
            _ => 0,
        };
    }
    Ok(())
}

fn argument<T: Bounded>(parser: &mut Parser, what: &str, range: RangeInclusive<T>) -> Result<Option<T>> {
    if !parser.consume_token(&Token::LParen) {
        return Ok(None);
    }
    let value = number(parser, what, range)?;
    parser.expect_token(&Token::RParen)?;
    Ok(Some(value))
}

trait Bounded: std::str::FromStr + PartialOrd + fmt::Display {}
impl Bounded for u8 {}
impl Bounded for u32 {}

fn number<T: Bounded>(parser: &mut Parser, what: &str, range: RangeInclusive<T>) -> Result<T> {
    let token = parser.next_token();
    if let Token::Number(digits, _) = &token.token
        && let Some(value) = digits.parse().ok().filter(|value| range.contains(value))
    {
        return Ok(value);
    }
    Ok(parser.expected(&format!("{what} from {} to {}", range.start(), range.end()), token)?)
}

/// A spelling that [`parse`] reads back, without `NOT NULL`.
impl fmt::Display for DeclaredType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Length { most, padded }) = self.length else { return self.of.fmt(f) };
        let keyword = if self.of == Type::Bytes { "BINARY" } else { "CHAR" };
        write!(f, "{}{keyword}({most})", if padded { "" } else { "VAR" })
    }
}
