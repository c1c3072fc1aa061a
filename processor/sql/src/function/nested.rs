//! Making `ARRAY`, `MAP` and `ROW` values, reaching into them, and comparing them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DynComparator, make_comparator};
use arrow::compute::SortOptions;
use jiff::tz::TimeZone;

use super::Parameter::Any;
use super::cast::convert;
use super::conditional::unify;
use super::{Function, Typed};
use crate::error::suggestion;
use crate::expression::arrays::{Values, broadcast, from_arrow, longs, map_booleans, row_count};
use crate::expression::identity::Identities;
use crate::expression::nested::{
    ListEnds, Lists, Pick, check_elements, field_of, gather, pick_lists, pick_values, position, struct_array,
};
use crate::expression::{Expr, Outcome};
use crate::limits::{MAX_COLUMNS, MAX_TYPE_NESTING};
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("ARRAY", &[Any], |call| array(call.arguments, call.zone)).variadic(),
    Function::new("MAP", &[Any], |call| map(call.arguments, call.zone)).variadic(),
    Function::new("ROW", &[Any], |call| row(call.arguments)).variadic(),
];

/// `ARRAY[a, b]`.
fn array(elements: Vec<Expr>, zone: &TimeZone) -> Typed {
    let (element, elements) = unify(elements, Type::least_restrictive, "the elements of an ARRAY", zone)?;
    let ty = bounded(Type::array(element))?;
    let target = ty.to_arrow();
    Ok(Expr::call("ARRAY", ty, elements, move |arguments| {
        let sources: Vec<_> = arguments.iter().collect();
        pick_lists(&target, &sources, row_count(arguments), |row, picks| {
            picks.extend(across(&sources, row));
            Some(())
        })
    }))
}

/// `MAP[key, value, ...]`. Of two equal keys the last wins.
fn map(parts: Vec<Expr>, zone: &TimeZone) -> Typed {
    if !parts.len().is_multiple_of(2) {
        return Err("MAP takes a value after each key, as in MAP['a', 1, 'b', 2]".into());
    }
    let side = |first, what| {
        unify(parts.iter().skip(first).step_by(2).cloned().collect(), Type::least_restrictive, what, zone)
    };
    let ((key, keys), (value, values)) = (side(0, "the keys of a MAP")?, side(1, "the values of a MAP")?);
    let ty = bounded(Type::map(key, value))?;
    let target = ty.to_arrow();
    Ok(Expr::call("MAP", ty, [keys, values].concat(), move |arguments| {
        let sources: Vec<_> = arguments.iter().collect();
        let (keys, values) = sources.split_at(sources.len() / 2);
        let identities = Identities::new(keys)?;
        let (mut ends, mut key_picks, mut value_picks) = (ListEnds::new(), Vec::new(), Vec::new());
        for row in 0..row_count(arguments) {
            let mut picks = across(keys, row).collect();
            identities.deduplicate(&mut picks, true);
            value_picks.extend(picks.iter().map(|&(pair, _)| (pair, position(values[pair], row))));
            key_picks.extend(picks);
            ends.end_row(key_picks.len(), true)?;
        }
        let entries = vec![gather(keys, &key_picks)?, gather(values, &value_picks)?];
        ends.finish(&target, struct_array(&target, entries, None)?)
    }))
}

/// `ROW(a, b)` or `(a, b)`.
fn row(fields: Vec<Expr>) -> Typed {
    let names = fields.iter().enumerate().map(|(index, field)| (format!("EXPR${index}"), field.ty.clone()));
    let ty = bounded(Type::Row(names.collect()))?;
    let target = ty.to_arrow();
    Ok(Expr::call("ROW", ty, fields, move |arguments| {
        let columns = arguments.iter().map(|field| broadcast(field, row_count(arguments)));
        struct_array(&target, columns.collect::<Outcome<_>>()?, None)
    }))
}

/// An array with as many elements as `count` says, for `UNNEST` to repeat a row by.
pub(crate) fn repetitions(count: Expr) -> Expr {
    let ty = Type::array(Type::BigInt);
    let target = ty.to_arrow();
    Expr::call("REPETITIONS", ty, vec![count], move |arguments| {
        let counts = longs(&arguments[0]);
        check_elements(counts.iter().flatten().map(|count| count.max(0) as usize).sum())?;
        pick_lists(&target, &[&arguments[0]], counts.len(), |row, picks| {
            picks.extend((0..Values::new(&counts).get(row)?).map(|_| (0, row)));
            Some(())
        })
    })
}

/// One row of each source.
fn across(sources: &[&ArrayRef], row: usize) -> impl Iterator<Item = Pick> {
    sources.iter().enumerate().map(move |(source, array)| (source, position(array, row)))
}

/// Each view can double the size of a type, and everything that walks one recurses.
fn bounded(ty: Type) -> Typed<Type> {
    let (mut pending, mut members) = (vec![(&ty, 0)], 0);
    while let Some((member, depth)) = pending.pop() {
        members += 1;
        if depth > MAX_TYPE_NESTING || members > MAX_COLUMNS {
            return Err(format!("a value may have {MAX_COLUMNS} fields, nested at most {MAX_TYPE_NESTING} deep"));
        }
        pending.extend(member.members().into_iter().map(|inner| (inner, depth + 1)));
    }
    Ok(ty)
}

/// `row.name`.
pub(crate) fn field(row: Expr, name: &str) -> Typed {
    let Type::Row(fields) = row.ty.clone() else {
        let advice = if matches!(row.ty, Type::Map(..)) { format!("; write ['{name}']") } else { String::new() };
        return Err(format!("only a ROW has fields such as '{name}', and this is {}{advice}", row.ty));
    };
    let Some(index) = fields.iter().position(|(known, _)| known == name) else {
        let advice = suggestion(name, fields.iter().map(|(known, _)| &**known));
        return Err(format!("the ROW has no field '{name}'{advice}"));
    };
    Ok(Expr::call(format!(".{name}"), fields[index].1.clone(), vec![row], move |arguments| {
        field_of(&arguments[0], index)
    }))
}

/// `array[position]`, from 1, and `map[key]`. What is not there is NULL.
pub(crate) fn element(collection: Expr, index: Expr, zone: &TimeZone) -> Typed {
    match collection.ty.clone() {
        Type::Array(_) if index.as_long().is_some_and(|position| position < 1) => {
            Err("the positions of an ARRAY start at 1".into())
        }
        Type::Array(element) if index.ty.is_integer() => {
            Ok(Expr::call("ELEMENT AT", (*element).clone(), vec![collection, index], |arguments| {
                let (arrays, positions) = (Lists::new(&arguments[0]), longs(&arguments[1]));
                let positions = Values::new(&positions);
                let pick = |row| {
                    let skipped = usize::try_from(positions.get(row)?).ok()?.checked_sub(1)?;
                    Some((0, arrays.get(row)?.nth(skipped)?))
                };
                pick_values(&[arrays.elements()], row_count(arguments), |row| Ok(pick(row)))
            }))
        }
        Type::Map(key, value) if let Some(key) = key.least_restrictive(&index.ty) => {
            let index = convert(index, &key, zone)?;
            let operands = vec![convert(collection, &Type::map(key, (*value).clone()), zone)?, index];
            Ok(Expr::call("VALUE AT", (*value).clone(), operands, |arguments| {
                let (maps, wanted) = (Lists::new(&arguments[0]), &arguments[1]);
                let entries = maps.elements().as_struct();
                let compare = comparator(entries.column(0), wanted)?;
                let pick = |row| {
                    let key = Some(position(wanted, row)).filter(|&key| wanted.is_valid(key))?;
                    Some((0, maps.get(row)?.rfind(|&entry| compare(entry, key).is_eq())?))
                };
                pick_values(&[entries.column(1)], row_count(arguments), |row| Ok(pick(row)))
            }))
        }
        Type::Array(_) => Err(format!("the position in an ARRAY is an integer, not {}", index.ty)),
        Type::Map(key, _) => Err(format!("the keys of this MAP are {key}, not {}; convert with CAST", index.ty)),
        other => Err(format!("only an ARRAY or a MAP takes [...], and this is {other}")),
    }
}

/// Compares values of one type, for which NULL equals NULL.
pub(super) fn comparator(left: &ArrayRef, right: &ArrayRef) -> Outcome<DynComparator> {
    from_arrow(make_comparator(left, right, SortOptions::default()))
}

/// `=` for two values of one nested type. NULL members are equal, and the order of a map's entries does not count.
pub(super) fn equal(left: Expr, right: Expr) -> Expr {
    let ty = left.ty.clone();
    Expr::call("SAME", Type::Boolean, vec![left, right], move |arguments| {
        let (left, right) = (&arguments[0], &arguments[1]);
        let same = sameness(&ty, left, right)?;
        map_booleans(arguments, |row| Ok(Some(same(position(left, row), position(right, row)))))
    })
}

fn sameness(ty: &Type, left: &ArrayRef, right: &ArrayRef) -> Outcome<Box<dyn Fn(usize, usize) -> bool>> {
    let (first, second) = (Arc::clone(left), Arc::clone(right));
    let fields = |left: &ArrayRef, right: &ArrayRef| {
        let columns = left.as_struct().columns().iter().zip(right.as_struct().columns());
        let tests = ty.members().into_iter().zip(columns).map(|(ty, (left, right))| sameness(ty, left, right));
        let tests = tests.collect::<Outcome<Vec<_>>>()?;
        Outcome::Ok(move |i, j| tests.iter().all(|same| same(i, j)))
    };
    let lists = |same: Box<dyn Fn(Range<usize>, Range<usize>) -> bool>| {
        let (first, second) = (first.clone(), second.clone());
        Box::new(move |i, j| match (Lists::new(&first).get(i), Lists::new(&second).get(j)) {
            (Some(left), Some(right)) => left.len() == right.len() && same(left, right),
            (left, right) => left == right,
        })
    };
    Ok(match ty {
        Type::Array(element) => {
            let same = sameness(element, Lists::new(left).elements(), Lists::new(right).elements())?;
            lists(Box::new(move |left, right| left.zip(right).all(|(i, j)| same(i, j))))
        }
        Type::Map(..) => {
            let same = fields(Lists::new(left).elements(), Lists::new(right).elements())?;
            lists(Box::new(move |mut left, right| left.all(|i| right.clone().any(|j| same(i, j)))))
        }
        Type::Row(_) => {
            let same = fields(left, right)?;
            Box::new(move |i, j| first.is_null(i) == second.is_null(j) && (first.is_null(i) || same(i, j)))
        }
        _ => {
            let compare = comparator(left, right)?;
            Box::new(move |i, j| compare(i, j).is_eq())
        }
    })
}
