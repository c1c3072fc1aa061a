//! Converting an `ARRAY`, `MAP` or `ROW` member by member, and spelling one as text.
//!
//! A member's conversion is an ordinary expression of column 0, run once over the members of all rows.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::nullif;
use arrow::datatypes::DataType;

use super::Typed;
use crate::expression::arrays::{from_arrow, map_strings, strings};
use crate::expression::nested::{Lists, field_of, pick_lists, picks_of, struct_array};
use crate::expression::{Expr, Outcome};
use crate::types::Type;

/// Gives `value` the type `to`, of the same shape, by `convert` on each member. `name` stands for `convert`.
///
/// If `all_or_nothing`, a value is NULL once the conversion of any of its members gives NULL for something.
pub(super) fn convert_members(
    name: &str,
    value: Expr,
    to: &Type,
    all_or_nothing: bool,
    convert: impl Fn(Expr, &Type) -> Typed,
) -> Typed {
    let pairs = value.ty.members().into_iter().zip(to.members());
    let members = pairs.map(|(from, to)| convert(Expr::column(0, from.clone()), to)).collect::<Typed<_>>()?;
    let conversion = Conversion { members, target: to.to_arrow(), is_map: matches!(to, Type::Map(..)), all_or_nothing };
    let run = if matches!(to, Type::Row(_)) { Conversion::rows } else { Conversion::lists };
    Ok(Expr::call(name, to.clone(), vec![value], move |arguments| run(&conversion, &arguments[0])))
}

struct Conversion {
    members: Vec<Expr>,
    target: DataType,
    is_map: bool,
    all_or_nothing: bool,
}

impl Conversion {
    fn rows(&self, rows: &ArrayRef) -> Outcome {
        let before = (0..self.members.len()).map(|index| field_of(rows, index)).collect::<Outcome<Vec<_>>>()?;
        let after = self.members.iter().zip(&before).map(|(member, field)| member.evaluate_on(field));
        let after = after.collect::<Outcome<Vec<_>>>()?;
        let converted = struct_array(&self.target, after.clone(), rows.nulls().cloned())?;
        self.without(converted, |row| before.iter().zip(&after).any(|(before, after)| is_lost(before, after, row)))
    }

    fn lists(&self, lists: &ArrayRef) -> Outcome {
        // Elements that belong to no row, or to a NULL one, must not fail the conversion.
        let given = Lists::new(lists);
        let compact = pick_lists(lists.data_type(), &[given.elements()], lists.len(), |row, picks| {
            given.get(row).map(|range| picks.extend(picks_of(0, range)))
        })?;
        let lists = Lists::new(&compact);
        let before = lists.elements();
        let after = if self.is_map { self.rows(before)? } else { self.members[0].evaluate_on(before)? };
        self.without(lists.with_elements(&self.target, after.clone())?, |row| {
            lists.get(row).into_iter().flatten().any(|element| is_lost(before, &after, element))
        })
    }

    fn without(&self, converted: ArrayRef, has_lost: impl Fn(usize) -> bool) -> Outcome {
        if !self.all_or_nothing {
            return Ok(converted);
        }
        from_arrow(nullif(&converted, &BooleanArray::from((0..converted.len()).map(has_lost).collect::<Vec<_>>())))
    }
}

fn is_lost(before: &ArrayRef, after: &ArrayRef, index: usize) -> bool {
    before.is_valid(index) && after.is_null(index)
}

/// `[1, NULL]`, `{a=1}` or `(1, a)`, as `CAST` to `STRING` gives them.
pub(super) fn spell(value: Expr, member: impl Fn(Expr, &Type) -> Typed) -> Typed {
    let (of_texts, brackets) = match &value.ty {
        Type::Row(fields) => (Type::Row(fields.iter().map(|(name, _)| (name.clone(), Type::String)).collect()), "()"),
        Type::Map(..) => (Type::map(Type::String, Type::String), "{}"),
        _ => (Type::array(Type::String), "[]"),
    };
    let texts = convert_members("CAST", value, &of_texts, false, member)?;
    Ok(Expr::call("SPELL", Type::String, vec![texts], move |arguments| {
        map_strings(arguments, |row, out| {
            out.push_str(&brackets[..1]);
            match arguments[0].as_struct_opt() {
                Some(rows) => write_members(rows.columns(), row, ", ", out),
                None => write_elements(Lists::new(&arguments[0]), row, out),
            }
            out.push_str(&brackets[1..]);
            Ok(Some(()))
        })
    }))
}

fn write_elements(lists: Lists, row: usize, out: &mut String) {
    let elements = lists.elements();
    let sides = elements.as_struct_opt().map_or(std::slice::from_ref(elements), |entries| entries.columns());
    for (place, element) in lists.get(row).into_iter().flatten().enumerate() {
        out.push_str(if place > 0 { ", " } else { "" });
        write_members(sides, element, "=", out);
    }
}

fn write_members(columns: &[ArrayRef], index: usize, separator: &str, out: &mut String) {
    for (place, texts) in columns.iter().enumerate() {
        out.extend([if place > 0 { separator } else { "" }, strings(texts).get(index).unwrap_or("NULL")]);
    }
}
