//! `LATERAL (query)`: a join with a subquery whose `WHERE` names the columns to its left.
//!
//! As in Flink, an aggregate of no rows counts as no row.

use skidway_plan::JoinKind;
use sqlparser::ast::{JoinConstraint, Query, TableAlias};

use super::Planner;
use super::from::Source;
use super::scope::Scope;
use crate::error::{Result, refuse};
use crate::syntax::query_position;

impl Planner<'_> {
    pub(super) fn lateral(
        &mut self,
        Source { joins, mut scope }: Source,
        (query, alias): (&Query, Option<&TableAlias>),
        kind: JoinKind,
        constraint: &JoinConstraint,
    ) -> Result<Source> {
        let at = query_position(query);
        let right = self.correlated(query, &scope)?;
        let mut names: Vec<_> = right.rows.names().take(right.selected).collect();
        if let Some(alias) = alias.filter(|alias| !alias.columns.is_empty()) {
            if alias.columns.len() != names.len() {
                return refuse(alias.name.span.start, format!("this query gives {} columns; name each", names.len()));
            }
            names = alias.columns.iter().map(|column| column.name.value.clone()).collect();
        }
        let values = names.into_iter().enumerate().map(|(column, name)| (name, right.rows.column(column))).collect();
        self.budget.spend(scope.fields.len() + right.rows.fields.len(), at)?;
        scope.join(&Scope::of_values(right.rows.fields.clone(), alias.map(|alias| &alias.name), values), at)?;
        let on = match (constraint, kind) {
            (JoinConstraint::None, JoinKind::Inner) => Vec::new(),
            (JoinConstraint::On(condition), JoinKind::Inner | JoinKind::Left) => {
                self.binder(&scope).condition(condition, "ON")?.conjuncts()
            }
            _ => return refuse(at, "LATERAL follows a comma, CROSS JOIN, or JOIN or LEFT JOIN with ON"),
        };
        Ok(Source { joins: joins.join(kind, right.rows, [right.conditions, on].concat(), at), scope })
    }
}
