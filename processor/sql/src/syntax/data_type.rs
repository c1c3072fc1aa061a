//! Flink's type names, in columns and in casts.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token};

use super::{here, name, words};
use crate::error::{Result, refuse, suggestion};
use crate::limits::MAX_TYPE_NESTING;
use crate::types::{Length, MAX_DECIMAL_DIGITS, Type};

const NAMES: &str = "BOOLEAN TINYINT SMALLINT INT INTEGER BIGINT FLOAT DOUBLE DECIMAL NUMERIC STRING VARCHAR CHAR \
                     BYTES VARBINARY BINARY DATE TIME TIMESTAMP TIMESTAMP_LTZ ROW ARRAY MAP MULTISET";
const LENGTHS: RangeInclusive<u32> = 1..=i32::MAX.cast_unsigned();

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeclaredType {
    pub of: Type,
    pub length: Option<Length>,
    pub nullable: bool,
    /// The same for each type within this one, in order. An Avro schema depends on it.
    pub members_nullable: Vec<bool>,
}

impl DeclaredType {
    /// With no length, and NULL allowed throughout.
    pub(crate) fn of(ty: Type) -> Self {
        fn within(ty: &Type) -> usize {
            ty.members().into_iter().map(|member| 1 + within(member)).sum()
        }
        Self { members_nullable: vec![true; within(&ty)], of: ty, length: None, nullable: true }
    }
}

/// Where the parser is within a nested type.
#[derive(Default)]
struct Nesting {
    depth: usize,
    /// The token `>>` closes two types, and only the inner one has been closed yet.
    half_closed: bool,
    /// For each type that has begun so far, outer ones first.
    nullable: Vec<bool>,
}

pub(super) fn parse(parser: &mut Parser) -> Result<DeclaredType> {
    let mut nesting = Nesting::default();
    let declared = parse_within(parser, &mut nesting)?;
    if nesting.half_closed {
        return refuse(here(parser), "the type before this has one > too many");
    }
    Ok(DeclaredType { members_nullable: nesting.nullable.split_off(1), ..declared })
}

fn parse_within(parser: &mut Parser, nesting: &mut Nesting) -> Result<DeclaredType> {
    let at = here(parser);
    if !matches!(parser.peek_token_ref().token, Token::Word(_)) {
        return Ok(parser.expected_ref("a type", parser.peek_token_ref())?);
    }
    let written = name(parser)?.value;
    let keyword = written.to_ascii_uppercase();
    let mut length = None;
    let slot = nesting.nullable.len();
    nesting.nullable.push(true);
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
        "ROW" | "ARRAY" | "MAP" | "MULTISET" => members(parser, &keyword, nesting)?,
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
    for _ in nesting.depth..=MAX_TYPE_NESTING {
        if nesting.half_closed {
            return Ok(DeclaredType { of, length, nullable: true, members_nullable: Vec::new() });
        }
        let nullable = !words(parser, "NOT NULL");
        words(parser, "NULL");
        nesting.nullable[slot] = nullable;
        let Some(collection) = ["ARRAY", "MULTISET"].into_iter().find(|keyword| words(parser, keyword)) else {
            return Ok(DeclaredType { of, length, nullable, members_nullable: Vec::new() });
        };
        nesting.nullable.insert(slot, true);
        nesting.nullable.extend((collection == "MULTISET").then_some(true));
        (of, length) = (if collection == "ARRAY" { Type::array(of) } else { Type::map(of, Type::Int) }, None);
    }
    too_deep(at)
}

fn too_deep<T>(at: Location) -> Result<T> {
    refuse(at, format!("a type may be nested at most {MAX_TYPE_NESTING} deep"))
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

/// The `<...>` after a nested type's keyword, which for a `ROW` may also be `(...)`.
fn members(parser: &mut Parser, keyword: &str, nesting: &mut Nesting) -> Result<Type> {
    let at = here(parser);
    if nesting.depth == MAX_TYPE_NESTING {
        return too_deep(at);
    }
    let in_parentheses = keyword == "ROW" && parser.consume_token(&Token::LParen);
    if !in_parentheses {
        parser.expect_token(&Token::Lt)?;
    }
    nesting.depth += 1;
    let ty = match keyword {
        "ARRAY" => Type::array(parse_within(parser, nesting)?.of),
        "MULTISET" => Type::map(parse_within(parser, nesting)?.of, Type::Int),
        "MAP" => {
            let key = parse_within(parser, nesting)?.of;
            parser.expect_token(&Token::Comma)?;
            Type::map(key, parse_within(parser, nesting)?.of)
        }
        _ => row_fields(parser, nesting)?,
    };
    nesting.nullable.extend((keyword == "MULTISET").then_some(true));
    nesting.depth -= 1;
    if in_parentheses {
        parser.expect_token(&Token::RParen)?;
    } else if !std::mem::take(&mut nesting.half_closed) {
        nesting.half_closed = parser.consume_token(&Token::ShiftRight);
        if !nesting.half_closed {
            parser.expect_token(&Token::Gt)?;
        }
    }
    Ok(ty)
}

fn row_fields(parser: &mut Parser, nesting: &mut Nesting) -> Result<Type> {
    let (mut fields, mut names) = (Vec::new(), BTreeSet::new());
    loop {
        let field = name(parser)?;
        if !names.insert(field.value.clone()) {
            return refuse(field.span.start, format!("the ROW has two fields named '{}'", field.value));
        }
        fields.push((field.value, parse_within(parser, nesting)?.of));
        if !nesting.half_closed && matches!(parser.peek_token_ref().token, Token::SingleQuotedString(_)) {
            // The field's description.
            parser.advance_token();
        }
        if nesting.half_closed || !parser.consume_token(&Token::Comma) {
            return Ok(Type::Row(fields.into()));
        }
    }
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
