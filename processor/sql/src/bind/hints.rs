//! The hints of one `SELECT`, which name tables of its `FROM`.

use sqlparser::ast::{OptimizerHint, TableFactor};
use sqlparser::tokenizer::Location;

use crate::catalog::Catalog;
use crate::error::{Result, refuse, suggestion};
use crate::relation::InputHints;
use crate::syntax::{Setting, hinted_table_name, parse_hints};

/// They choose among ways of joining that give the same rows.
const WITHOUT_EFFECT: [&str; 4] = ["SHUFFLE_HASH", "SHUFFLE_MERGE", "NEST_LOOP", "MULTI_JOIN"];

/// Each name in a hint, what the hint asks for it, and whether `FROM` has had it.
#[derive(Default)]
pub(super) struct QueryHints(Vec<(Setting, InputHints, bool)>);

impl QueryHints {
    pub(super) fn of(comments: &[OptimizerHint], catalog: &Catalog, at: Location) -> Result<Self> {
        let mut named = Vec::new();
        for comment in comments {
            for hint in parse_hints(&comment.text, at)? {
                if WITHOUT_EFFECT.contains(&&*hint.name) {
                    catalog.pass_over(&hint.name);
                    continue;
                }
                if !["BROADCAST", "STATE_TTL"].contains(&&*hint.name) {
                    let advice = suggestion(&hint.name, WITHOUT_EFFECT.into_iter().chain(["BROADCAST", "STATE_TTL"]));
                    return refuse(at, format!("the hint {} is unknown or not supported here{advice}", hint.name));
                }
                if hint.options.is_empty() {
                    return refuse(at, "write BROADCAST(table, ...) or STATE_TTL('table' = '1 d', ...)");
                }
                for option in &hint.options {
                    let broadcast = hint.name == "BROADCAST";
                    let ttl_ms = if broadcast { None } else { Some(option.bounded_duration_ms()?) };
                    named.push((option.clone(), InputHints { broadcast, ttl_ms }, false));
                }
            }
        }
        Ok(Self(named))
    }

    /// What they ask for an item of `FROM`, which goes by its alias or else by its name.
    pub(super) fn take(&mut self, factor: &TableFactor) -> InputHints {
        let (name, alias) = match factor {
            TableFactor::Table { name, alias, .. } => (hinted_table_name(name).ok().map(|(name, _)| name.value), alias),
            TableFactor::Derived { alias, .. } | TableFactor::TableFunction { alias, .. } => (None, alias),
            _ => return InputHints::default(),
        };
        let names = [alias.as_ref().map(|alias| alias.name.value.clone()), name];
        let known = |name: &String| self.0.iter().any(|(option, ..)| option.key == *name);
        let (name, mut hints) = (names.into_iter().flatten().find(known), InputHints::default());
        for (_, asked, found) in self.0.iter_mut().filter(|(option, ..)| Some(&option.key) == name.as_ref()) {
            hints = InputHints { broadcast: hints.broadcast || asked.broadcast, ttl_ms: hints.ttl_ms.or(asked.ttl_ms) };
            *found = true;
        }
        hints
    }

    pub(super) fn check_found(&self) -> Result<()> {
        match self.0.iter().find(|(.., found)| !found) {
            Some((option, ..)) => refuse(option.key_at, format!("a hint names '{}', which is not in FROM", option.key)),
            None => Ok(()),
        }
    }
}
