//! `FROM`: tables, subqueries, windows, `UNNEST` and the joins between them.

use std::rc::Rc;

use skidway_plan::{JoinKind, Time};
use sqlparser::ast::{
    self, FunctionArg, Ident, JoinConstraint, JoinOperator, Spanned, TableAlias, TableFactor, TableVersion,
    TableWithJoins,
};
use sqlparser::tokenizer::{Location, Span};

use super::call::{arguments_of, positional};
use super::joins::{Joins, Pair, Unnesting};
use super::scope::Scope;
use super::{Planner, apply_alias, check_distinct, placed, with_options};
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::function::comparison::{Comparison, is_null};
use crate::function::conditional::case;
use crate::limits::MAX_JOINS;
use crate::relation::{Field, InputHints, Relation};
use crate::syntax::{Setting, hinted_table_name, position, query_position, table_name};
use crate::types::Type;

/// What has been read of a `FROM` clause.
pub(super) struct Source {
    pub joins: Joins,
    pub scope: Scope,
}

/// A name in `FROM`, with what may follow it.
struct Named<'a> {
    name: Ident,
    /// Of an `OPTIONS` hint.
    options: Vec<Setting>,
    arguments: Option<&'a [FunctionArg]>,
    as_of: Option<&'a ast::Expr>,
    with_ordinality: bool,
    alias: Option<&'a TableAlias>,
}

impl Planner<'_> {
    pub(super) fn source(&mut self, from: &[TableWithJoins], at: Location) -> Result<Source> {
        let Some((first, _)) = from.split_first() else { return aliased(self.one_row(at)?, None, None) };
        if from.iter().map(|item| 1 + item.joins.len()).sum::<usize>() > MAX_JOINS {
            return refuse(at, format!("a query joins at most {MAX_JOINS} tables"));
        }
        let mut source = self.factor(&first.relation)?;
        self.apply_hints(&first.relation, &mut source);
        for (index, TableWithJoins { relation, joins }) in from.iter().enumerate() {
            if index > 0 {
                source = self.join(source, relation, JoinKind::Inner, &JoinConstraint::None)?;
            }
            for ast::Join { relation, global, join_operator } in joins {
                let at = factor_position(relation);
                let (kind, constraint) = match join_operator {
                    _ if *global => return refuse(at, "GLOBAL is not Flink SQL"),
                    JoinOperator::CrossJoin(none) => (JoinKind::Inner, none),
                    JoinOperator::Join(on) | JoinOperator::Inner(on) => (JoinKind::Inner, on),
                    JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinKind::Left, on),
                    JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinKind::Right, on),
                    JoinOperator::FullOuter(on) => (JoinKind::Full, on),
                    _ => {
                        return refuse(
                            at,
                            "the joins are JOIN, LEFT, RIGHT, FULL and CROSS; for others write IN or EXISTS",
                        );
                    }
                };
                if *constraint == JoinConstraint::None && !matches!(join_operator, JoinOperator::CrossJoin(_)) {
                    return refuse(at, "this join needs ON; to pair every row with every other, write CROSS JOIN");
                }
                source = self.join(source, relation, kind, constraint)?;
            }
        }
        Ok(source)
    }

    fn join(
        &mut self,
        left: Source,
        factor: &TableFactor,
        kind: JoinKind,
        constraint: &JoinConstraint,
    ) -> Result<Source> {
        let at = factor_position(factor);
        if let TableFactor::Derived { lateral: true, subquery, alias, sample: None } = factor {
            return self.lateral(left, (subquery, alias.as_ref()), kind, constraint);
        }
        let (mut right, as_of) = match named(factor)? {
            Some(unnest) if unnest.is_unnest() => return self.unnest(left, &unnest, kind, constraint),
            Some(table @ Named { as_of: Some(time), .. }) => {
                (self.table(&Named { as_of: None, ..table })?, Some(self.version_time(&left.scope, time)?))
            }
            _ => (self.factor(factor)?, None),
        };
        self.apply_hints(factor, &mut right);
        self.budget.spend(left.scope.fields.len() + right.scope.fields.len(), at)?;
        let mut scope = left.scope.clone();
        scope.join(&right.scope, at)?;
        let on = match constraint {
            JoinConstraint::None => Vec::new(),
            JoinConstraint::On(condition) => self.binder(&scope).condition(condition, "ON")?.conjuncts(),
            JoinConstraint::Using(names) => {
                let names = names.iter().map(table_name).collect::<Result<Vec<_>>>()?;
                self.using(&names, [&left.scope, &right.scope], kind, &mut scope)?
            }
            JoinConstraint::Natural => {
                let names =
                    left.scope.columns_of(None)?.into_iter().map(|(name, _)| Ident::with_span(Span::new(at, at), name));
                let shared: Vec<_> =
                    names.filter(|name| right.scope.fields.iter().any(|field| field.name == name.value)).collect();
                self.using(&shared, [&left.scope, &right.scope], kind, &mut scope)?
            }
        };
        let pair = Pair { left: left.joins, right: right.joins, kind, on, as_of, at };
        Ok(Source { joins: Joins::Pair(Box::new(pair)), scope })
    }

    fn apply_hints(&mut self, factor: &TableFactor, source: &mut Source) {
        if let Joins::Rows(_, hints) = &mut source.joins
            && !matches!(factor, TableFactor::NestedJoin { .. })
        {
            *hints = self.hints.take(factor);
        }
    }

    fn using(
        &self,
        names: &[Ident],
        [left, right]: [&Scope; 2],
        kind: JoinKind,
        scope: &mut Scope,
    ) -> Result<Vec<Expr>> {
        check_distinct(names)?;
        let (mut conditions, mut merged) = (Vec::new(), Vec::new());
        for name in names {
            let (first, at) = (left.resolve(None, name)?, name.span.start);
            let second = right.resolve(None, name)?.moved(|column| column + left.fields.len());
            conditions.push(placed(at, Comparison::Equal.apply(first.clone(), second.clone(), self.zone))?);
            let value = match kind {
                JoinKind::Inner | JoinKind::Left if first.ty == second.ty => first,
                _ => placed(at, case(vec![(is_null(first.clone()), second)], first, self.zone))?,
            };
            merged.push((name.value.clone(), value));
        }
        scope.merge(merged);
        Ok(conditions)
    }

    fn version_time(&self, left: &Scope, time: &ast::Expr) -> Result<usize> {
        match self.binder(left).time(time) {
            Ok(Time::Event(column)) => Ok(column),
            Ok(Time::Processing) => refuse(
                position(time),
                "lookup joins, AS OF processing time, are not supported; write AS OF an event time, or a plain JOIN",
            ),
            Err(error) => Err(error),
        }
    }

    fn unnest(&mut self, left: Source, call: &Named, kind: JoinKind, constraint: &JoinConstraint) -> Result<Source> {
        let at = call.name.span.start;
        let [argument] = positional(&call.name, call.arguments.unwrap_or_default())?[..] else {
            return refuse(at, "UNNEST takes one array or map");
        };
        let collection = self.binder(&left.scope).bind(argument)?;
        let mut added = match &collection.ty {
            Type::Map(key, value) => vec![Field::new("KEY", (**key).clone()), Field::new("VALUE", (**value).clone())],
            Type::Array(element) => match &**element {
                Type::Row(fields) => fields.iter().map(|(name, ty)| Field::new(name, ty.clone())).collect(),
                ty => vec![Field::new(call.alias.map_or("EXPR$0", |alias| &alias.name.value), ty.clone())],
            },
            other => return refuse(position(argument), format!("UNNEST takes an array or a map, not {other}")),
        };
        added.extend(call.with_ordinality.then(|| Field::new("ORDINALITY", Type::Int)));
        if let Some(alias) = call.alias.filter(|alias| !alias.columns.is_empty()) {
            if alias.columns.len() != added.len() {
                return refuse(alias.name.span.start, format!("this UNNEST gives {} columns; name each", added.len()));
            }
            added.iter_mut().zip(&alias.columns).for_each(|(field, column)| field.name.clone_from(&column.name.value));
        }
        let mut scope = left.scope;
        scope.join(&Scope::new(added.clone(), call.alias.map(|alias| &alias.name)), at)?;
        let is_unconditional = match constraint {
            JoinConstraint::On(condition) => self.binder(&scope).condition(condition, "ON")?.conjuncts().is_empty(),
            other => *other == JoinConstraint::None,
        };
        if !is_unconditional || !matches!(kind, JoinKind::Inner | JoinKind::Left) {
            return refuse(
                at,
                "write CROSS JOIN UNNEST(...) or LEFT JOIN UNNEST(...) ON TRUE, and put conditions in WHERE",
            );
        }
        let (outer, with_ordinality) = (kind == JoinKind::Left, call.with_ordinality);
        let unnesting = Unnesting { left: left.joins, collection, added, outer, with_ordinality };
        Ok(Source { joins: Joins::Unnest(Box::new(unnesting)), scope })
    }

    fn factor(&mut self, factor: &TableFactor) -> Result<Source> {
        let at = factor_position(factor);
        if let Some(table) = named(factor)? {
            return self.table(&table);
        }
        match factor {
            TableFactor::Derived { lateral: _, subquery, alias, sample: None } => {
                aliased(self.query(subquery)?, None, alias.as_ref())
            }
            TableFactor::TableFunction { expr: ast::Expr::Function(function), alias } => {
                let (name, arguments) = arguments_of(function)?;
                aliased(self.window_function(name, arguments)?, None, alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                self.source(std::slice::from_ref(table_with_joins), at)
            }
            TableFactor::MatchRecognize { .. } => refuse(
                at,
                "MATCH_RECOGNIZE is not supported; compare neighbouring rows with LAG, or with an interval join",
            ),
            TableFactor::Function { .. } => refuse(
                at,
                "LATERAL TABLE is not supported; write CROSS JOIN UNNEST for an array, or FOR SYSTEM_TIME AS OF",
            ),
            _ => refuse(at, "FROM supports tables, views, subqueries, window functions and UNNEST, and nothing else"),
        }
    }

    fn table(&mut self, table: &Named) -> Result<Source> {
        let (name, at) = (&table.name, table.name.span.start);
        match table.arguments {
            _ if table.is_unnest() => {
                let one_row = aliased(self.one_row(at)?, None, None)?;
                self.unnest(one_row, table, JoinKind::Inner, &JoinConstraint::None)
            }
            _ if table.with_ordinality => refuse(at, "only UNNEST takes WITH ORDINALITY"),
            _ if table.as_of.is_some() => refuse(at, "FOR SYSTEM_TIME AS OF belongs on the right side of a join"),
            Some(arguments) if table.options.is_empty() => {
                aliased(self.window_function(name, arguments)?, None, table.alias)
            }
            None if !table.options.is_empty() && !self.named_queries.iter().any(|(known, _)| *known == name.value) => {
                let (_, rows) = with_options(name, &table.options, self.catalog, self.zone, self.budget)?;
                aliased(rows, Some(name), table.alias)
            }
            _ if !table.options.is_empty() => refuse(at, "OPTIONS needs a table"),
            _ => aliased(self.named(name)?, Some(name), table.alias),
        }
    }

    pub(super) fn named(&self, name: &Ident) -> Result<Rc<Relation>> {
        match self.named_queries.iter().rfind(|(known, _)| *known == name.value) {
            Some((_, rows)) => Ok(rows.clone()),
            None => Ok(self.catalog.get(name)?.rows.clone()),
        }
    }
}

impl Named<'_> {
    fn is_unnest(&self) -> bool {
        self.arguments.is_some() && self.name.value.eq_ignore_ascii_case("UNNEST")
    }
}

fn named(factor: &TableFactor) -> Result<Option<Named<'_>>> {
    if let TableFactor::Function { lateral: true, name, args, with_ordinality, alias } = factor {
        let (arguments, with_ordinality) = (Some(&args[..]), *with_ordinality);
        let call = Named {
            name: table_name(name)?,
            options: Vec::new(),
            arguments,
            as_of: None,
            with_ordinality,
            alias: alias.as_ref(),
        };
        return Ok(Some(call).filter(Named::is_unnest));
    }
    let TableFactor::Table {
        name,
        alias,
        args,
        with_hints,
        version,
        with_ordinality,
        partitions,
        json_path: None,
        sample: None,
        index_hints,
    } = factor
    else {
        return Ok(None);
    };
    let as_of = match version {
        Some(TableVersion::ForSystemTimeAsOf(time)) => Some(time),
        Some(_) => return Ok(None),
        None => None,
    };
    if with_hints.len() + partitions.len() + index_hints.len() > 0
        || args.as_ref().is_some_and(|args| args.settings.is_some())
    {
        return Ok(None);
    }
    let arguments = args.as_ref().map(|args| &args.args[..]);
    let (name, options) = hinted_table_name(name)?;
    Ok(Some(Named { name, options, arguments, as_of, with_ordinality: *with_ordinality, alias: alias.as_ref() }))
}

fn aliased(rows: Rc<Relation>, name: Option<&Ident>, alias: Option<&TableAlias>) -> Result<Source> {
    let rows = match alias {
        Some(alias) => apply_alias(rows, alias)?,
        None => rows,
    };
    Ok(Source {
        scope: Scope::new(rows.fields.clone(), alias.map(|alias| &alias.name).or(name)),
        joins: Joins::Rows(rows, InputHints::default()),
    })
}

fn factor_position(factor: &TableFactor) -> Location {
    match factor {
        TableFactor::Table { name, .. } => name.span().start,
        TableFactor::Derived { subquery, .. } => query_position(subquery),
        TableFactor::NestedJoin { table_with_joins, .. } => factor_position(&table_with_joins.relation),
        other => other.span().start,
    }
}
