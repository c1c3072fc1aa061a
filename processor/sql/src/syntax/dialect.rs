//! Flink's spelling of queries, where it differs from `sqlparser`'s.
//!
//! The syntax tree has no nodes for Flink's types or for table arguments, so the hooks here put
//! them into general nodes, which [`cast_target`] and [`TABLE_ARGUMENT`] take apart again.

use std::cell::Cell;

use sqlparser::ast::{
    CastKind, DataType, DateTimeField, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, Interval, ObjectName, TrimWhereField,
};
use sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token};

use super::data_type::{self, DeclaredType};
use super::{json, names, table_name, words};
use crate::error::Result;
use crate::limits::MAX_PARSER_STEPS;

/// `TABLE t [PARTITION BY a, b]` in a window function becomes a call of this name on `t, a, b`.
/// No script can spell it.
pub(crate) const TABLE_ARGUMENT: &str = "TABLE \u{0}";

#[derive(Debug, Default)]
pub(super) struct FlinkDialect {
    steps: Cell<usize>,
}

impl Dialect for FlinkDialect {
    fn is_identifier_start(&self, ch: char) -> bool {
        ch.is_alphabetic() || ch == '_'
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        ch.is_alphanumeric() || ch == '_' || ch == '$'
    }

    fn is_delimited_identifier_start(&self, ch: char) -> bool {
        ch == '`'
    }

    /// Otherwise a mistake inside `CASE` is reported as one after a column named `CASE`.
    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        true
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_group_by_expr(&self) -> bool {
        true
    }

    fn supports_window_function_null_treatment_arg(&self) -> bool {
        true
    }

    fn supports_comment_optimizer_hint(&self) -> bool {
        true
    }

    fn supports_match_recognize(&self) -> bool {
        true
    }

    fn supports_table_versioning(&self) -> bool {
        true
    }

    fn supports_unicode_string_literal(&self) -> bool {
        true
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            // `a = b LIKE c` compares `a` with the test's result.
            Precedence::Between | Precedence::Like => GenericDialect.prec_value(Precedence::Eq) + 1,
            other => GenericDialect.prec_value(other),
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.steps.set(self.steps.get() + 1);
        if self.steps.get() > MAX_PARSER_STEPS {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        let [Token::Word(word), next] = parser.peek_tokens() else { return None };
        let parsed = match (word.keyword, next) {
            (Keyword::CAST, Token::LParen) => cast(parser, CastKind::Cast),
            (Keyword::TRY_CAST, Token::LParen) => cast(parser, CastKind::TryCast),
            (Keyword::TRIM, Token::LParen) => trim(parser),
            (Keyword::INTERVAL, _) => interval(parser),
            (Keyword::TABLE, Token::Word(_)) => table_argument(parser),
            (_, Token::LParen) if json::FUNCTIONS.iter().any(|name| name.eq_ignore_ascii_case(&word.value)) => {
                json::function(parser)
            }
            (Keyword::ARRAY | Keyword::MAP, Token::LBracket) => collection(parser),
            _ => return None,
        };
        Some(parsed.map_err(ParserError::from))
    }
}

fn cast(parser: &mut Parser, kind: CastKind) -> Result<Expr> {
    let span = parser.next_token().span;
    parser.expect_token(&Token::LParen)?;
    let expr = parser.parse_expr()?;
    parser.expect_keyword_is(Keyword::AS)?;
    let target = data_type::parse(parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(cast_to(expr, &target, kind, span))
}

pub(super) fn cast_to(expr: Expr, target: &DeclaredType, kind: CastKind, span: Span) -> Expr {
    let data_type = DataType::Custom(ObjectName::from(vec![Ident::with_span(span, target.to_string())]), Vec::new());
    Expr::Cast { kind, expr: Box::new(expr), data_type, format: None }
}

/// `ARRAY[...]` and `MAP[...]`, as calls.
fn collection(parser: &mut Parser) -> Result<Expr> {
    let keyword = super::name(parser)?;
    parser.expect_token(&Token::LBracket)?;
    let members = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RBracket)?;
    Ok(call(keyword, members))
}

/// The type that a `CAST` names, and the position of the word `CAST`.
pub(crate) fn cast_target(data_type: &DataType) -> Option<(DeclaredType, Location)> {
    let DataType::Custom(name, _) = data_type else { return None };
    let name = name.0.first()?.as_ident()?;
    let dialect = FlinkDialect::default();
    let target = data_type::parse(&mut Parser::new(&dialect).try_with_sql(&name.value).ok()?).ok()?;
    Some((target, name.span.start))
}

/// `TRIM([BOTH | LEADING | TRAILING] [characters] [FROM] text)`.
fn trim(parser: &mut Parser) -> Result<Expr> {
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let sides =
        [("BOTH", TrimWhereField::Both), ("LEADING", TrimWhereField::Leading), ("TRAILING", TrimWhereField::Trailing)];
    let trim_where = sides.into_iter().find_map(|(word, side)| words(parser, word).then_some(side));
    let only_text = words(parser, "FROM");
    let first = Box::new(parser.parse_expr()?);
    let (trim_what, expr) =
        if !only_text && words(parser, "FROM") { (Some(first), Box::new(parser.parse_expr()?)) } else { (None, first) };
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Trim { trim_where, trim_what, expr, trim_characters: None })
}

/// In `FLOOR(t + INTERVAL '1' HOUR TO DAY)`, the `TO` is not the interval's, since a day is no part of an hour.
fn interval(parser: &mut Parser) -> Result<Expr> {
    use DateTimeField::{Day, Hour, Minute, Month, Second, Year};
    parser.advance_token();
    let mut expr = parser.parse_interval()?;
    if let Expr::Interval(Interval {
        leading_field: Some(first), last_field, fractional_seconds_precision: None, ..
    }) = &mut expr
        && let Some(last) = last_field
        && !matches!((first, last), (Year, Month) | (Day, Hour) | (Day | Hour, Minute) | (Day | Hour | Minute, Second))
    {
        *last_field = None;
        parser.prev_token();
        parser.prev_token();
    }
    Ok(expr)
}

fn table_argument(parser: &mut Parser) -> Result<Expr> {
    let span = parser.next_token().span;
    let mut arguments = vec![table_name(&parser.parse_object_name(false)?)?];
    if words(parser, "PARTITION BY") {
        if parser.peek_token_ref().token == Token::LParen {
            arguments.extend(names(parser)?);
        } else {
            arguments.push(super::name(parser)?);
        }
    }
    Ok(call(Ident::with_span(span, TABLE_ARGUMENT), arguments.into_iter().map(Expr::Identifier).collect()))
}

pub(super) fn call(name: Ident, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)));
    Expr::Function(Function {
        name: ObjectName::from(vec![name]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: args.collect(),
            clauses: Vec::new(),
        }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}
