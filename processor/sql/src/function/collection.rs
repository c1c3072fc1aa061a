//! Functions of arrays and maps. Positions count from 1, and within a collection NULL equals NULL.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Int32Type, Int64Type};

use super::Parameter::{Any, Array, Flag, Integer, Map, Text};
use super::cast::convert;
use super::comparison::not;
use super::conditional::merge_arguments;
use super::nested::comparator;
use super::{Call, Function, Typed};
use crate::expression::arrays::{
    Values, broadcast, check_text_bytes, map, map_booleans, map_strings, numbers, row_count, strings,
};
use crate::expression::identity::Identities;
use crate::expression::nested::{
    ListEnds, Lists, Pick, field_of, gather, pick_lists, pick_values, picks_of, position, struct_array,
};
use crate::expression::{Expr, Outcome, fail};
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("CARDINALITY", &[Any], cardinality),
    Function::new("ELEMENT", &[Array], sole_element),
    Function::new("ARRAY_CONTAINS", &[Array, Any], contains),
    Function::new("ARRAY_POSITION", &[Array, Any], first_position),
    Function::new("ARRAY_REMOVE", &[Array, Any], remove),
    Function::new("ARRAY_APPEND", &[Array, Any], |call| insert(call, true)),
    Function::new("ARRAY_PREPEND", &[Array, Any], |call| insert(call, false)),
    Function::new("ARRAY_CONCAT", &[Array], |call| combine(call, |_, _| ())).variadic(),
    Function::new("ARRAY_REVERSE", &[Array], |call| combine(call, |_, picks| picks.reverse())),
    Function::new("ARRAY_DISTINCT", &[Array], |call| combine(call, |values, picks| values.deduplicate(picks, false))),
    Function::new("ARRAY_UNION", &[Array, Array], |call| {
        combine(call, |values, picks| values.deduplicate(picks, false))
    }),
    Function::new("ARRAY_EXCEPT", &[Array, Array], |call| combine(call, except)),
    Function::new("ARRAY_INTERSECT", &[Array, Array], |call| combine(call, intersect)),
    Function::new("ARRAY_MAX", &[Array], |call| extreme(call, true)),
    Function::new("ARRAY_MIN", &[Array], |call| extreme(call, false)),
    Function::new("ARRAY_SORT", &[Array, Flag, Flag], sort).requiring(1),
    Function::new("ARRAY_SLICE", &[Array, Integer, Integer], slice).requiring(2),
    Function::new("ARRAY_JOIN", &[Array, Text, Text], join).requiring(2),
    Function::new("MAP_KEYS", &[Map], |call| map_part(call, Some(0))),
    Function::new("MAP_VALUES", &[Map], |call| map_part(call, Some(1))),
    Function::new("MAP_ENTRIES", &[Map], |call| map_part(call, None)),
    Function::new("MAP_FROM_ARRAYS", &[Array, Array], map_from_arrays),
    Function::new("MAP_UNION", &[Map], map_union).variadic(),
];

fn element_type(array: &Expr) -> Type {
    array.ty.members()[0].clone()
}

fn cardinality(call: Call) -> Typed {
    if !matches!(call.arguments[0].ty, Type::Array(_) | Type::Map(..)) {
        return Err(format!("CARDINALITY takes an ARRAY or a MAP, not {}", call.arguments[0].ty));
    }
    call.kernel(Type::Int, |arguments| {
        let lists = Lists::new(&arguments[0]);
        Ok(Arc::new(map::<Int32Type>(arguments, |row| Ok(lists.get(row).map(|range| range.len() as i32)))?))
    })
}

fn sole_element(call: Call) -> Typed {
    let ty = element_type(&call.arguments[0]);
    call.kernel(ty, |arguments| {
        let arrays = Lists::new(&arguments[0]);
        pick_values(&[arrays.elements()], row_count(arguments), |row| match arrays.get(row) {
            Some(range) if range.len() > 1 => fail(format!("ELEMENT got an array of {} elements", range.len())),
            range => Ok(range.and_then(|range| picks_of(0, range).next())),
        })
    })
}

/// Gives an array's elements and one more value the same type, and returns the array's.
fn unify_with_element(call: &mut Call) -> Typed<Type> {
    let (array, value) = (call.arguments[0].clone(), call.arguments[1].clone());
    let Some(element) = element_type(&array).merged(&value.ty) else {
        return Err(format!("{} cannot mix {} and {}; convert with CAST", call.name, array.ty, value.ty));
    };
    let ty = Type::array(element.clone());
    call.arguments = vec![convert(array, &ty, call.zone)?, convert(value, &element, call.zone)?];
    Ok(ty)
}

/// Tells whether an element of the first argument is, in some row, the second argument.
fn matcher(arguments: &[ArrayRef]) -> Outcome<impl Fn(usize, usize) -> bool> {
    let compare = comparator(Lists::new(&arguments[0]).elements(), &arguments[1])?;
    Ok(move |element, row| compare(element, position(&arguments[1], row)).is_eq())
}

fn contains(mut call: Call) -> Typed {
    unify_with_element(&mut call)?;
    call.kernel(Type::Boolean, |arguments| {
        let (arrays, matches) = (broadcast(&arguments[0], row_count(arguments))?, matcher(arguments)?);
        let given = Lists::new(&arguments[0]);
        map_booleans(&[arrays], |row| Ok(given.get(row).map(|mut range| range.any(|element| matches(element, row)))))
    })
}

fn first_position(mut call: Call) -> Typed {
    unify_with_element(&mut call)?;
    call.kernel(Type::Int, |arguments| {
        let (arrays, matches) = (Lists::new(&arguments[0]), matcher(arguments)?);
        Ok(Arc::new(map::<Int32Type>(arguments, |row| {
            let found = arrays.get(row).and_then(|mut range| range.position(|element| matches(element, row)));
            Ok(Some(found.map_or(0, |skipped| skipped as i32 + 1)))
        })?))
    })
}

fn remove(mut call: Call) -> Typed {
    let ty = unify_with_element(&mut call)?;
    call.kernel(ty, |arguments| {
        let (arrays, matches) = (Lists::new(&arguments[0]), matcher(arguments)?);
        pick_lists(arguments[0].data_type(), &[arrays.elements()], row_count(arguments), |row, picks| {
            arrays.get(row).map(|range| picks.extend(picks_of(0, range).filter(|pick| !matches(pick.1, row))))
        })
    })
}

fn insert(mut call: Call, at_end: bool) -> Typed {
    let ty = unify_with_element(&mut call)?;
    call.kernel(ty, move |arguments| {
        let (arrays, added) = (Lists::new(&arguments[0]), &arguments[1]);
        pick_lists(arguments[0].data_type(), &[arrays.elements(), added], row_count(arguments), |row, picks| {
            picks.extend(picks_of(0, arrays.get(row)?));
            picks.insert(if at_end { picks.len() } else { 0 }, (1, position(added, row)));
            Some(())
        })
    })
}

/// `adjust` starts from a row's elements in all arguments, one argument after another.
fn concatenate(arguments: &[ArrayRef], adjust: impl Fn(&mut Vec<Pick>)) -> Outcome {
    let lists: Vec<_> = arguments.iter().map(Lists::new).collect();
    pick_lists(arguments[0].data_type(), &elements_of(arguments), row_count(arguments), |row, picks| {
        for (source, list) in lists.iter().enumerate() {
            picks.extend(picks_of(source, list.get(row)?));
        }
        adjust(picks);
        Some(())
    })
}

fn elements_of(arguments: &[ArrayRef]) -> Vec<&ArrayRef> {
    arguments.iter().map(|lists| Lists::new(lists).elements()).collect()
}

fn combine(mut call: Call, adjust: fn(&Identities, &mut Vec<Pick>)) -> Typed {
    let ty = merge_arguments(&mut call)?;
    call.kernel(ty, move |arguments| {
        let values = Identities::new(&elements_of(arguments))?;
        concatenate(arguments, |picks| adjust(&values, picks))
    })
}

fn except(values: &Identities, picks: &mut Vec<Pick>) {
    let mut seen: HashSet<_> = picks.iter().filter(|pick| pick.0 == 1).map(|&pick| values.of(pick)).collect();
    picks.retain(|&pick| seen.insert(values.of(pick)));
}

fn intersect(values: &Identities, picks: &mut Vec<Pick>) {
    let mut others: HashSet<_> = picks.iter().filter(|pick| pick.0 == 1).map(|&pick| values.of(pick)).collect();
    picks.retain(|&pick| pick.0 == 0 && others.remove(values.of(pick)));
}

fn extreme(call: Call, greatest: bool) -> Typed {
    let ty = element_type(&call.arguments[0]);
    call.kernel(ty, move |arguments| {
        let arrays = Lists::new(&arguments[0]);
        let (elements, values) = (arrays.elements(), Identities::new(&[arrays.elements()])?);
        pick_values(&[elements], row_count(arguments), |row| {
            let known = picks_of(0, arrays.get(row).unwrap_or_default()).filter(|pick| elements.is_valid(pick.1));
            let value = |pick: &Pick| values.of(*pick);
            Ok(if greatest { known.max_by_key(value) } else { known.min_by_key(value) })
        })
    })
}

/// `ARRAY_SORT(array, ascending, nulls_first)`. Unless told otherwise, NULL is the least.
fn sort(call: Call) -> Typed {
    let mut call = call.or_default(1, Expr::boolean(true));
    let (ty, ascending) = (call.arguments[0].ty.clone(), call.arguments[1].clone());
    call.arguments[1] = not(ascending.clone());
    call.or_default(2, ascending).kernel(ty, |arguments| {
        let arrays = Lists::new(&arguments[0]);
        let (elements, values) = (arrays.elements(), Identities::new(&[arrays.elements()])?);
        let [descending, nulls_first] = [1, 2].map(|flag| Values::new(arguments[flag].as_boolean()));
        pick_lists(arguments[0].data_type(), &[elements], row_count(arguments), |row, picks| {
            let (descending, nulls_first) = (descending.get(row)?, nulls_first.get(row)?);
            picks.extend(picks_of(0, arrays.get(row)?));
            picks.sort_by_key(|&pick| values.of(pick));
            if descending {
                picks.reverse();
            }
            picks.sort_by_key(|pick| elements.is_null(pick.1) != nulls_first);
            Some(())
        })
    })
}

/// Both ends are included. Position 0 is position 1, and a negative one counts from the end.
fn slice(call: Call) -> Typed {
    let ty = call.arguments[0].ty.clone();
    call.or_default(2, Expr::long(Type::BigInt, -1)).kernel(ty, |arguments| {
        let arrays = Lists::new(&arguments[0]);
        let [first, last] = [1, 2].map(|end| numbers::<Int64Type>(&arguments[end]));
        pick_lists(arguments[0].data_type(), &[arrays.elements()], row_count(arguments), |row, picks| {
            let range = arrays.get(row)?;
            let from_start = |end: i64| match if end < 0 { end + range.len() as i64 + 1 } else { end } {
                0 => 1,
                end => end.max(0) as usize,
            };
            let (first, last) = (from_start(first.get(row)?), from_start(last.get(row)?));
            picks.extend(picks_of(0, range).take(last).skip(first.saturating_sub(1)));
            Some(())
        })
    })
}

/// Skips NULL elements, unless a text is given for them.
fn join(call: Call) -> Typed {
    if element_type(&call.arguments[0]) != Type::String {
        return Err(format!("ARRAY_JOIN takes ARRAY<STRING>, not {}; convert with CAST", call.arguments[0].ty));
    }
    call.kernel(Type::String, |arguments| {
        let (arrays, separators, stand_ins) = (Lists::new(&arguments[0]), strings(&arguments[1]), arguments.get(2));
        let texts = strings(arrays.elements());
        map_strings(arguments, |row, out| {
            let stand_in = stand_ins.map(|stand_ins| strings(stand_ins).at(row));
            let parts = arrays.get(row).into_iter().flatten().filter_map(|element| texts.get(element).or(stand_in));
            for (place, part) in parts.enumerate() {
                out.extend([if place > 0 { separators.at(row) } else { "" }, part]);
                check_text_bytes(out.len())?;
            }
            Ok(Some(()))
        })
    })
}

/// The keys, the values, or without a `side` the entries.
fn map_part(call: Call, side: Option<usize>) -> Typed {
    let sides = call.arguments[0].ty.members();
    let entry =
        || Type::Row(["key", "value"].iter().zip(&sides).map(|(&name, &ty)| (name.into(), ty.clone())).collect());
    let ty = Type::array(side.map_or_else(entry, |side| sides[side].clone()));
    let target = ty.to_arrow();
    call.kernel(ty, move |arguments| {
        let maps = Lists::new(&arguments[0]);
        let elements = side.map_or_else(|| Ok(maps.elements().clone()), |side| field_of(maps.elements(), side))?;
        maps.with_elements(&target, elements)
    })
}

fn map_from_arrays(call: Call) -> Typed {
    let ty = Type::map(element_type(&call.arguments[0]), element_type(&call.arguments[1]));
    let target = ty.to_arrow();
    call.kernel(ty, move |arguments| {
        let (keys, values) = (Lists::new(&arguments[0]), Lists::new(&arguments[1]));
        let identities = Identities::new(&[keys.elements()])?;
        let (mut ends, mut key_picks, mut value_picks) = (ListEnds::new(), Vec::new(), Vec::new());
        for row in 0..row_count(arguments) {
            let pair = keys.get(row).zip(values.get(row));
            let (keys, values) = pair.clone().unwrap_or_default();
            if keys.len() != values.len() {
                return fail(format!("MAP_FROM_ARRAYS got {} keys and {} values", keys.len(), values.len()));
            }
            let mut picks = picks_of(0, keys.clone()).collect();
            identities.deduplicate(&mut picks, true);
            value_picks.extend(picks.iter().map(|pick| (0, pick.1 - keys.start + values.start)));
            key_picks.extend(picks);
            ends.end_row(key_picks.len(), pair.is_some())?;
        }
        let entries = vec![gather(&[keys.elements()], &key_picks)?, gather(&[values.elements()], &value_picks)?];
        ends.finish(&target, struct_array(&target, entries, None)?)
    })
}

/// The entries of later maps win, and come first.
fn map_union(mut call: Call) -> Typed {
    let ty = merge_arguments(&mut call)?;
    call.kernel(ty, |arguments| {
        let keys: Vec<_> = elements_of(arguments).into_iter().map(|entries| entries.as_struct().column(0)).collect();
        let keys = Identities::new(&keys)?;
        concatenate(arguments, |picks| {
            picks.sort_by_key(|pick| Reverse(pick.0));
            keys.deduplicate(picks, false);
        })
    })
}
