//! `GROUPING SETS`, `ROLLUP` and `CUBE`.
//!
//! Each row is repeated for each set, with the set's number as one more key. A key is NULL in the sets that lack it.

use std::rc::Rc;

use jiff::tz::TimeZone;
use sqlparser::ast::{self, FunctionArg, Ident};
use sqlparser::tokenizer::Location;

use super::call::positional;
use super::group::Grouping;
use super::joins::repeated;
use super::placed;
use super::scalar::Binder;
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::function::nested::element;
use crate::function::{Typed, built_in};
use crate::relation::{Field, Relation};
use crate::types::Type;

const MAX_SETS: usize = 256;

/// The sets of a `GROUP BY`, as they are written.
pub(super) struct WrittenSets<'a>(Vec<Vec<&'a ast::Expr>>);

pub(super) struct Sets {
    /// The column that numbers a row's set, from 1.
    number: Expr,
    members: Vec<Vec<Expr>>,
    /// Each key that some set lacks, and whether a row's set has it.
    optional: Vec<(Expr, Expr)>,
}

impl<'a> WrittenSets<'a> {
    /// `None` for a plain `GROUP BY`.
    pub(super) fn of(keys: &'a [ast::Expr], at: Location) -> Result<Option<Self>> {
        use ast::Expr::{Cube, GroupingSets, Rollup, Tuple};
        if !keys.iter().any(|key| matches!(key, GroupingSets(_) | Rollup(_) | Cube(_))) {
            return Ok(None);
        }
        let mut sets: Vec<Vec<_>> = vec![Vec::new()];
        for key in keys {
            let chosen = |parts: &'a [Vec<ast::Expr>], bits: usize| {
                parts
                    .iter()
                    .enumerate()
                    .filter(|(place, _)| bits >> place & 1 == 0)
                    .flat_map(|(_, part)| part)
                    .collect()
            };
            let choices: Box<dyn Iterator<Item = Vec<_>>> = match key {
                GroupingSets(listed) => Box::new(listed.iter().map(|set| set.iter().collect())),
                Rollup(parts) => Box::new((0..=parts.len()).rev().map(|kept| parts[..kept].iter().flatten().collect())),
                Cube(parts) if parts.len() > MAX_SETS.ilog2() as usize => return too_many(at),
                Cube(parts) => Box::new((0..1 << parts.len()).map(move |bits| chosen(parts, bits))),
                Tuple(parts) => Box::new(std::iter::once(parts.iter().collect())),
                _ => Box::new(std::iter::once(vec![key])),
            };
            let choices: Vec<_> = choices.take(MAX_SETS + 1).collect();
            if sets.len() * choices.len() > MAX_SETS {
                return too_many(at);
            }
            sets = sets.iter().flat_map(|set| choices.iter().map(move |choice| [&set[..], choice].concat())).collect();
        }
        Ok(Some(Self(sets)))
    }

    /// Each row once for each set, whose number is the last column.
    pub(super) fn repeat(&self, rows: Rc<Relation>, at: Location) -> Result<Rc<Relation>> {
        let numbers: Vec<_> = (1..).take(self.0.len()).map(Expr::int).collect();
        // The name identifies the aggregate's state, in which a number must go on meaning the same set.
        let sizes: Vec<_> = self.0.iter().map(Vec::len).collect();
        let number = Field::new(format!("grouping set of {sizes:?}"), Type::Int);
        Ok(repeated(rows, &placed(at, built_in("ARRAY", &numbers))?, number))
    }

    /// `binder` is over the rows of [`Self::repeat`].
    pub(super) fn bind(&self, binder: &mut Binder, at: Location) -> Result<Grouping> {
        let members = self.0.iter().map(|set| binder.bind_all(set.iter().copied())).collect::<Result<Vec<_>>>()?;
        let number = Expr::column(binder.scope.fields.len() - 1, Type::Int);
        let mut grouping = Grouping::of_keys(Vec::new());
        grouping.add_keys(members.iter().flatten().cloned());
        let mut sets = Sets { number: number.clone(), members, optional: Vec::new() };
        for key in &grouping.keys {
            if !sets.members.iter().all(|set| set.contains(key)) {
                let is_member = placed(at, sets.by_set(|set| Expr::boolean(set.contains(key))))?;
                sets.optional.push((key.clone(), is_member));
            }
        }
        grouping.add_keys([number]);
        grouping.sets = Some(sets);
        Ok(grouping)
    }
}

fn too_many<T>(at: Location) -> Result<T> {
    refuse(at, format!("GROUP BY makes at most {MAX_SETS} grouping sets"))
}

impl Sets {
    /// A value that depends on nothing but a row's set.
    fn by_set(&self, value: impl Fn(&[Expr]) -> Expr) -> Typed {
        let values: Vec<_> = self.members.iter().map(|set| value(set)).collect();
        element(built_in("ARRAY", &values)?, self.number.clone(), &TimeZone::UTC)
    }

    pub(super) fn masked(&self, key: &Expr) -> Expr {
        match self.optional.iter().find(|(optional, _)| optional == key) {
            Some((_, is_member)) => Expr::case(vec![(is_member.clone(), key.clone())], Expr::null(key.ty.clone())),
            None => key.clone(),
        }
    }
}

impl Binder<'_> {
    /// `GROUPING(key, ...)`: a bit for each key, the last one's lowest, that is set if a row's set lacks it.
    pub(super) fn grouping_bits(&mut self, (name, arguments): (&Ident, &[FunctionArg])) -> Result<Expr> {
        let (keys, at) = (self.inner().bind_all(positional(name, arguments)?)?, name.span.start);
        let fits =
            |grouping: &&Grouping| (1..64).contains(&keys.len()) && keys.iter().all(|key| grouping.keys.contains(key));
        let Some(grouping) = self.grouping.as_ref().filter(fits) else {
            return refuse(at, format!("{} takes keys of GROUP BY, and belongs in SELECT or HAVING", name.value));
        };
        let Some(sets) = &grouping.sets else { return Ok(Expr::long(Type::BigInt, 0)) };
        let bits = |set: &[Expr]| keys.iter().fold(0, |bits, key| bits << 1 | i64::from(!set.contains(key)));
        placed(at, sets.by_set(|set| Expr::long(Type::BigInt, bits(set))))
    }
}
