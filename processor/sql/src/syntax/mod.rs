//! A script's text to its statements.
//!
//! `sqlparser` reads queries and expressions, through [`dialect`]. Flink's statements around them
//! are read here with the same parser's tokens, so every name keeps its position.

mod data_type;
mod dialect;
mod hint;
mod json;
mod like;
mod module;
mod position;
mod table;

use sqlparser::ast::{Ident, ObjectName, Query};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace};

pub(crate) use data_type::DeclaredType;
pub(crate) use dialect::{TABLE_ARGUMENT, cast_target};
pub(crate) use hint::{hinted_table_name, parse_hints};
pub(crate) use module::{FunctionDefinition, Quoted, named_modules};
pub(crate) use position::{position, query_position};
pub(crate) use table::{ColumnDefinition, ColumnKind, TableDefinition};

use crate::error::{Result, SqlError, refuse};
use crate::limits::{MAX_NESTING, MAX_SCRIPT_BYTES, MAX_TOKENS};
use dialect::FlinkDialect;

#[derive(Debug)]
pub(crate) enum Statement {
    Set(Setting),
    CreateTable(Creation, Box<TableDefinition>),
    /// Only a whole script has one, as its `INSERT`.
    CreateTableAs(Box<Insert>),
    CreateView(Creation, ViewDefinition),
    CreateFunction(FunctionDefinition),
    Drop {
        name: Ident,
        temporary: bool,
        if_exists: bool,
    },
}

/// The statements that set a job up, and the `INSERT`s that it runs.
#[derive(Debug)]
pub(crate) struct Script {
    pub statements: Vec<Statement>,
    pub inserts: Vec<Insert>,
    /// The module whose job it runs in their place.
    pub module: Option<Quoted>,
}

/// `'key' = 'value'`.
#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub key: String,
    pub value: String,
    pub key_at: Location,
    pub value_at: Location,
}

#[derive(Debug)]
pub(crate) struct Creation {
    pub name: Ident,
    pub temporary: bool,
    pub if_not_exists: bool,
}

#[derive(Debug)]
pub(crate) struct ViewDefinition {
    pub columns: Vec<Ident>,
    pub query: Box<Query>,
}

#[derive(Debug)]
pub(crate) struct Insert {
    pub table: Ident,
    /// Of an `OPTIONS` hint.
    pub options: Vec<Setting>,
    /// `CREATE TABLE ... AS`: the table, but for its columns.
    pub creates: Option<(Creation, TableDefinition)>,
    pub columns: Vec<Ident>,
    pub query: Box<Query>,
}

pub(crate) fn parse(text: &str) -> Result<Script> {
    parse_as(text, script)
}

/// What a shell sends: declarations, and perhaps a query.
pub(crate) fn parse_session(text: &str) -> Result<(Vec<Statement>, Option<Box<Query>>)> {
    parse_as(text, |parser| {
        let (mut statements, mut query) = (Vec::new(), None);
        loop {
            while parser.consume_token(&Token::SemiColon) {}
            match &parser.peek_token_ref().token {
                Token::EOF => return Ok((statements, query)),
                _ if query.is_some() => return Ok(parser.expected_ref("the query to end", parser.peek_token_ref())?),
                Token::Word(word) if !matches!(word.keyword, Keyword::SELECT | Keyword::WITH | Keyword::VALUES) => {
                    statements.push(statement(parser)?);
                    parser.expect_token(&Token::SemiColon)?;
                }
                _ => query = Some(parser.parse_query()?),
            }
        }
    })
}

fn parse_as<T>(text: &str, grammar: fn(&mut Parser) -> Result<T>) -> Result<T> {
    let dialect = FlinkDialect::default();
    let tokens = tokenize(&dialect, text)?;
    let last = tokens.last().map_or(Location::new(1, 1), |token| token.span.end);
    let mut parser = Parser::new(&dialect).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
    grammar(&mut parser).map_err(|error| error.or_at(here(&parser)).or_at(last))
}

fn tokenize(dialect: &FlinkDialect, text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_SCRIPT_BYTES {
        let message = format!("the script has {} bytes, and the limit is {MAX_SCRIPT_BYTES}", text.len());
        return refuse(Location::new(1, 1), message);
    }
    let text = text.trim_start_matches('\u{feff}');
    // Without this, a comment in a file whose lines end in a lone CR would hide all that follows.
    let text = if text.contains('\n') { text.to_owned() } else { text.replace('\r', "\n") };
    let tokens = Tokenizer::new(dialect, &text).tokenize_with_location();
    let mut kept = Vec::<TokenWithSpan>::new();
    for token in tokens.map_err(|error| SqlError::new(error.location, error.message))? {
        let at = token.span.start;
        match &token.token {
            Token::Whitespace(Whitespace::MultiLineComment(comment)) if comment.starts_with('+') => {
                kept.extend(hint::tokens(token.clone(), &comment[1..], kept.last().map(|last| &last.token))?);
            }
            Token::DoubleQuotedString(_) => {
                return refuse(at, "double quotes are not Flink SQL; write 'text' or `name`");
            }
            Token::Whitespace(_) => {}
            _ if kept.len() >= MAX_TOKENS => {
                return refuse(at, format!("the script has more than {MAX_TOKENS} words and symbols"));
            }
            _ => kept.push(token),
        }
    }
    Ok(kept)
}

fn script(parser: &mut Parser) -> Result<Script> {
    let mut script = Script { statements: Vec::new(), inserts: Vec::new(), module: None };
    loop {
        while parser.consume_token(&Token::SemiColon) {}
        let at = here(parser);
        match (parser.peek_token_ref().token == Token::EOF, script.inserts.is_empty() && script.module.is_none()) {
            (true, true) => return refuse(at, "the script has no INSERT INTO, so there is nothing to run"),
            (true, false) => return Ok(script),
            (false, false) => {
                return refuse(
                    at,
                    "a script ends with its one INSERT INTO or statement set; \
                     write several INSERTs as EXECUTE STATEMENT SET BEGIN ...; ...; END",
                );
            }
            (false, true) => {}
        }
        if words(parser, "EXECUTE STATEMENT SET BEGIN") || words(parser, "BEGIN STATEMENT SET") {
            script.inserts = statement_set(parser)?;
        } else if words(parser, "EXECUTE MODULE") {
            script.module = Some(module::module(parser)?);
        } else if words(parser, "INSERT") || words(parser, "EXECUTE INSERT") {
            script.inserts.push(insert(parser)?);
        } else {
            match statement(parser)? {
                Statement::CreateTableAs(insert) => script.inserts.push(*insert),
                other => script.statements.push(other),
            }
        }
        if parser.peek_token_ref().token != Token::EOF {
            parser.expect_token(&Token::SemiColon)?;
        }
    }
}

fn statement(parser: &mut Parser) -> Result<Statement> {
    let at = here(parser);
    if words(parser, "SET") {
        return Ok(Statement::Set(setting(parser)?));
    }
    if words(parser, "ADD JAR") {
        let value = text(parser, "a quoted path")?;
        return Ok(Statement::Set(Setting { key: "pipeline.jars".into(), value, key_at: at, value_at: at }));
    }
    if words(parser, "CREATE") {
        return create(parser);
    }
    if words(parser, "DROP") {
        let temporary = words(parser, "TEMPORARY");
        parser.expect_one_of_keywords(&[Keyword::TABLE, Keyword::VIEW])?;
        let if_exists = words(parser, "IF EXISTS");
        return Ok(Statement::Drop { name: table_name(&parser.parse_object_name(false)?)?, temporary, if_exists });
    }
    if words(parser, "SELECT") || words(parser, "WITH") {
        return refuse(at, "a job's query needs somewhere to write; put INSERT INTO and a table's name before it");
    }
    Ok(parser.expected_ref(
        "SET, CREATE TABLE, CREATE VIEW, DROP, INSERT INTO or EXECUTE STATEMENT SET BEGIN",
        parser.peek_token_ref(),
    )?)
}

fn create(parser: &mut Parser) -> Result<Statement> {
    let temporary = words(parser, "TEMPORARY");
    let at = here(parser);
    if words(parser, "FUNCTION") || words(parser, "SYSTEM FUNCTION") {
        return module::function(parser).map(Statement::CreateFunction);
    }
    if words(parser, "CATALOG") || words(parser, "DATABASE") {
        return refuse(at, "catalogs and databases are not supported; create the tables in the script");
    }
    let kind = parser.expect_one_of_keywords(&[Keyword::TABLE, Keyword::VIEW])?;
    let if_not_exists = words(parser, "IF NOT EXISTS");
    let creation = Creation { name: table_name(&parser.parse_object_name(false)?)?, temporary, if_not_exists };
    if kind == Keyword::TABLE {
        let definition = table::definition(parser)?;
        if !words(parser, "AS") {
            return Ok(Statement::CreateTable(creation, Box::new(definition)));
        }
        if !definition.columns.is_empty() || definition.like.is_some() {
            return refuse(at, "CREATE TABLE ... AS takes its columns from the query; declare only a PRIMARY KEY");
        }
        let (table, creates, query) = (creation.name.clone(), Some((creation, definition)), parser.parse_query()?);
        let insert = Insert { table, options: Vec::new(), creates, columns: Vec::new(), query };
        return Ok(Statement::CreateTableAs(Box::new(insert)));
    }
    let columns = if parser.peek_token_ref().token == Token::LParen { names(parser)? } else { Vec::new() };
    comment(parser)?;
    parser.expect_keyword_is(Keyword::AS)?;
    Ok(Statement::CreateView(creation, ViewDefinition { columns, query: parser.parse_query()? }))
}

fn statement_set(parser: &mut Parser) -> Result<Vec<Insert>> {
    while parser.consume_token(&Token::SemiColon) {}
    let mut inserts = Vec::new();
    while inserts.is_empty() || !words(parser, "END") {
        if !words(parser, "INSERT") {
            let expected = if inserts.is_empty() { "INSERT INTO" } else { "INSERT INTO or END" };
            return Ok(parser.expected_ref(expected, parser.peek_token_ref())?);
        }
        inserts.push(insert(parser)?);
        parser.expect_token(&Token::SemiColon)?;
    }
    Ok(inserts)
}

fn insert(parser: &mut Parser) -> Result<Insert> {
    let at = here(parser);
    if words(parser, "OVERWRITE") {
        return refuse(at, "a topic cannot be overwritten; write INSERT INTO");
    }
    parser.expect_keyword_is(Keyword::INTO)?;
    let (table, options) = hinted_table_name(&parser.parse_object_name(false)?)?;
    let has_columns = matches!(
        parser.peek_tokens(),
        [Token::LParen, Token::Word(word)] if !matches!(word.keyword, Keyword::SELECT | Keyword::WITH | Keyword::VALUES)
    );
    let columns = if has_columns { names(parser)? } else { Vec::new() };
    Ok(Insert { table, options, creates: None, columns, query: parser.parse_query()? })
}

/// The last part of a name, which may be qualified by Flink's default catalog and database.
pub(crate) fn table_name(name: &ObjectName) -> Result<Ident> {
    let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).collect();
    hint::check_unhinted(&parts)?;
    let qualifiers = ["default_database", "default_catalog"];
    match parts.split_last() {
        Some((last, before))
            if before.iter().rev().map(|part| &*part.value).eq(qualifiers.into_iter().take(before.len())) =>
        {
            Ok((*last).clone())
        }
        _ => refuse(
            parts.first().map_or(Location::empty(), |part| part.span.start),
            format!("catalogs and databases are not supported; write {name} without its qualifier"),
        ),
    }
}

fn setting(parser: &mut Parser) -> Result<Setting> {
    let key_at = here(parser);
    let key = text(parser, "a quoted name, as in 'name' = 'value'")?;
    parser.expect_token(&Token::Eq)?;
    let value_at = here(parser);
    Ok(Setting { key, value: text(parser, "a quoted value, as in 'name' = 'value'")?, key_at, value_at })
}

fn text(parser: &mut Parser, expected: &str) -> Result<String> {
    match parser.next_token() {
        TokenWithSpan { token: Token::SingleQuotedString(text), .. } => Ok(text),
        other => Ok(parser.expected(expected, other)?),
    }
}

fn comment(parser: &mut Parser) -> Result<()> {
    if words(parser, "COMMENT") {
        text(parser, "a quoted comment")?;
    }
    Ok(())
}

fn name(parser: &mut Parser) -> Result<Ident> {
    let token = parser.next_token();
    match &token.token {
        Token::Word(word) => Ok(Ident::with_span(token.span, &word.value)),
        _ => Ok(parser.expected("a name", token)?),
    }
}

fn names(parser: &mut Parser) -> Result<Vec<Ident>> {
    parenthesized(parser, name)
}

/// `(item, item, ...)`.
fn parenthesized<T>(parser: &mut Parser, mut item: impl FnMut(&mut Parser) -> Result<T>) -> Result<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let mut items = vec![item(parser)?];
    while parser.consume_token(&Token::Comma) {
        items.push(item(parser)?);
    }
    if !parser.consume_token(&Token::RParen) {
        return Ok(parser.expected_ref("a comma or )", parser.peek_token_ref())?);
    }
    Ok(items)
}

/// Takes these unquoted words if all come next. Unlike `parse_keywords`, it knows Flink's own.
fn words(parser: &mut Parser, phrase: &str) -> bool {
    let found = phrase.split(' ').enumerate().all(|(ahead, expected)| {
        matches!(
            &parser.peek_nth_token_ref(ahead).token,
            Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected)
        )
    });
    if found {
        phrase.split(' ').for_each(|_| parser.advance_token());
    }
    found
}

fn here(parser: &Parser) -> Location {
    parser.peek_token_ref().span.start
}
