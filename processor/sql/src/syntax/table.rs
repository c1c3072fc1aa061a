//! The body of `CREATE TABLE`.

use sqlparser::ast::{Expr, Ident};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token};

use super::data_type::{self, DeclaredType};
use super::like::{self, Like};
use super::{Setting, comment, here, name, names, parenthesized, setting, text, words};
use crate::error::{Result, refuse};

#[derive(Clone, Debug, Default)]
pub(crate) struct TableDefinition {
    pub columns: Vec<ColumnDefinition>,
    /// The event-time column and the watermark's expression.
    pub watermark: Option<(Ident, Box<Expr>)>,
    pub primary_key: Option<(Location, Vec<Ident>)>,
    pub options: Vec<Setting>,
    pub like: Option<Box<Like>>,
}

#[derive(Clone, Debug)]
pub(crate) struct ColumnDefinition {
    pub name: Ident,
    pub kind: ColumnKind,
}

#[derive(Clone, Debug)]
pub(crate) enum ColumnKind {
    Physical(DeclaredType),
    Metadata { declared: DeclaredType, key: String, is_virtual: bool },
    Computed(Box<Expr>),
}

pub(super) fn definition(parser: &mut Parser) -> Result<TableDefinition> {
    let mut table = TableDefinition::default();
    let start = here(parser);
    if parser.peek_token_ref().token == Token::LParen {
        parenthesized(parser, |parser| element(parser, &mut table))?;
    }
    comment(parser)?;
    let at = here(parser);
    if words(parser, "PARTITIONED") || words(parser, "DISTRIBUTED") {
        return refuse(at, "a topic has partitions of its own; choose among them with 'key.fields'");
    }
    if words(parser, "WITH") {
        table.options = parenthesized(parser, setting)?;
    }
    if words(parser, "LIKE") {
        table.like = Some(Box::new(like::parse(parser)?));
    }
    if table.columns.is_empty() && table.like.is_none() && !parser.peek_keyword(Keyword::AS) {
        return refuse(start, "a table needs its columns, as in CREATE TABLE t (id BIGINT) WITH (...)");
    }
    Ok(table)
}

fn element(parser: &mut Parser, table: &mut TableDefinition) -> Result<()> {
    let at = here(parser);
    if words(parser, "WATERMARK FOR") {
        let column = name(parser)?;
        parser.expect_keyword_is(Keyword::AS)?;
        if table.watermark.replace((column, Box::new(parser.parse_expr()?))).is_some() {
            return refuse(at, "a table has at most one WATERMARK");
        }
        return Ok(());
    }
    if primary_key(parser, table)? {
        table.primary_key = Some((at, names(parser)?));
        words(parser, "NOT ENFORCED");
        return Ok(());
    }
    let name = name(parser)?;
    let kind = if words(parser, "AS") {
        ColumnKind::Computed(Box::new(parser.parse_expr()?))
    } else {
        let declared = data_type::parse(parser)?;
        if words(parser, "METADATA") {
            let key = if words(parser, "FROM") { text(parser, "a quoted metadata key")? } else { name.value.clone() };
            ColumnKind::Metadata { declared, key, is_virtual: words(parser, "VIRTUAL") }
        } else {
            let at = here(parser);
            if primary_key(parser, table)? {
                table.primary_key = Some((at, vec![name.clone()]));
                words(parser, "NOT ENFORCED");
            }
            ColumnKind::Physical(declared)
        }
    };
    comment(parser)?;
    table.columns.push(ColumnDefinition { name, kind });
    Ok(())
}

/// Takes `[CONSTRAINT name] PRIMARY KEY` if it comes next.
fn primary_key(parser: &mut Parser, table: &TableDefinition) -> Result<bool> {
    let at = here(parser);
    if words(parser, "CONSTRAINT") {
        name(parser)?;
        parser.expect_keywords(&[Keyword::PRIMARY, Keyword::KEY])?;
    } else if !words(parser, "PRIMARY KEY") {
        return Ok(false);
    }
    if table.primary_key.is_some() {
        return refuse(at, "a table has at most one PRIMARY KEY; list all of its columns in it");
    }
    Ok(true)
}
