//! `CREATE TABLE ... LIKE other (...)`: what a table takes from another's definition.

use std::collections::BTreeSet;

use sqlparser::ast::Ident;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::table::{ColumnKind, TableDefinition};
use super::{name, words};
use crate::error::{Result, refuse};

const FEATURES: [&str; 7] =
    ["CONSTRAINTS", "GENERATED", "METADATA", "OPTIONS", "WATERMARKS", "PARTITIONS", "DISTRIBUTION"];

#[derive(Clone, Debug)]
pub(crate) struct Like {
    pub table: Ident,
    /// For one of [`FEATURES`] or `ALL`.
    choices: Vec<(&'static str, Strategy)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Strategy {
    /// What both tables have is refused.
    Including,
    Excluding,
    Overwriting,
}

pub(super) fn parse(parser: &mut Parser) -> Result<Like> {
    let mut like = Like { table: name(parser)?, choices: Vec::new() };
    if !parser.consume_token(&Token::LParen) {
        return Ok(like);
    }
    while !parser.consume_token(&Token::RParen) {
        let strategies = [
            ("INCLUDING", Strategy::Including),
            ("EXCLUDING", Strategy::Excluding),
            ("OVERWRITING", Strategy::Overwriting),
        ];
        let Some((_, strategy)) = strategies.into_iter().find(|(word, _)| words(parser, word)) else {
            return Ok(parser.expected_ref("INCLUDING, EXCLUDING, OVERWRITING or )", parser.peek_token_ref())?);
        };
        let Some(feature) = FEATURES.into_iter().chain(["ALL"]).find(|word| words(parser, word)) else {
            return Ok(parser.expected_ref(&format!("{} or ALL", FEATURES.join(", ")), parser.peek_token_ref())?);
        };
        like.choices.retain(|(earlier, _)| *earlier != feature);
        like.choices.push((feature, strategy));
    }
    Ok(like)
}

impl Like {
    fn strategy(&self, feature: &str) -> Strategy {
        let chosen = |name| self.choices.iter().find(|(chosen, _)| *chosen == name).map(|(_, strategy)| *strategy);
        let default = if feature == "OPTIONS" { Strategy::Overwriting } else { Strategy::Including };
        chosen(feature).or(chosen("ALL")).unwrap_or(default)
    }

    fn conflict<T>(&self, what: &str, advice: &str) -> Result<T> {
        refuse(self.table.span.start, format!("both this table and '{}' have {what}; add ({advice})", self.table.value))
    }

    /// `own` after what it takes from `base`. Two columns of one name are left for the caller to refuse.
    pub(crate) fn merge(&self, base: &TableDefinition, own: TableDefinition) -> Result<TableDefinition> {
        let strategy_of = |kind: &ColumnKind| match kind {
            ColumnKind::Physical(_) => Strategy::Including,
            ColumnKind::Metadata { .. } => self.strategy("METADATA"),
            ColumnKind::Computed(_) => self.strategy("GENERATED"),
        };
        let mut merged = base.clone();
        merged.columns.retain(|column| strategy_of(&column.kind) != Strategy::Excluding);
        let inherited = merged.columns.len();
        for column in own.columns {
            match merged.columns[..inherited].iter_mut().find(|other| other.name.value == column.name.value) {
                Some(other) if [&other.kind, &column.kind].map(strategy_of) == [Strategy::Overwriting; 2] => {
                    *other = column
                }
                _ => merged.columns.push(column),
            }
        }
        merged.watermark = match (self.strategy("WATERMARKS"), merged.watermark, own.watermark) {
            (Strategy::Including, Some(_), Some(_)) => return self.conflict("a WATERMARK", "OVERWRITING WATERMARKS"),
            (Strategy::Excluding, _, own) => own,
            (_, base, own) => own.or(base),
        };
        merged.primary_key = match (self.strategy("CONSTRAINTS"), merged.primary_key, own.primary_key) {
            (Strategy::Excluding, _, own) => own,
            (_, Some(_), Some(_)) => return self.conflict("a PRIMARY KEY", "EXCLUDING CONSTRAINTS"),
            (_, base, own) => own.or(base),
        };
        let (strategy, keys) =
            (self.strategy("OPTIONS"), BTreeSet::from_iter(own.options.iter().map(|option| &option.key)));
        if let Some(both) =
            merged.options.iter().find(|option| strategy == Strategy::Including && keys.contains(&option.key))
        {
            return self.conflict(&format!("the option '{}'", both.key), "OVERWRITING OPTIONS");
        }
        merged.options.retain(|option| strategy != Strategy::Excluding && !keys.contains(&option.key));
        merged.options.extend(own.options);
        Ok(merged)
    }
}
