//! Flink's aggregate functions, each as an expression over calls of the few that the runtime has.

use skidway_plan::AggregateFunction::{self, Avg, Collect, Count, FirstValue, Gather, LastValue, Max, Min, Sum};
use sqlparser::ast::{FunctionArg, FunctionArgExpr, NullTreatment};

use super::aggregate::Call;
use super::call::{CallSyntax, positional};
use super::placed;
use super::scalar::Binder;
use crate::error::Result;
use crate::expression::Expr;
use crate::function::arithmetic::Arithmetic;
use crate::function::cast::convert;
use crate::function::comparison::{Comparison, is_null, not};
use crate::function::json::{embedded, object_of_pairs};
use crate::function::statistics::{percentile, spread};
use crate::function::{Typed, built_in};
use crate::types::Type;
use jiff::tz::TimeZone;

pub(super) const AGGREGATES: [&str; 19] = [
    "COUNT",
    "SUM",
    "MIN",
    "MAX",
    "AVG",
    "FIRST_VALUE",
    "LAST_VALUE",
    "LISTAGG",
    "ARRAY_AGG",
    "COLLECT",
    "JSON_ARRAYAGG",
    "JSON_OBJECTAGG",
    "PERCENTILE",
    "STDDEV",
    "STDDEV_POP",
    "STDDEV_SAMP",
    "VARIANCE",
    "VAR_POP",
    "VAR_SAMP",
];

/// One call as it is written.
struct Written<'a> {
    name: &'a str,
    distinct: bool,
    filter: Option<Expr>,
    ignores_nulls: bool,
    /// Has the runtime make a call, and gives the value that stands for its result.
    add: &'a mut dyn FnMut(Call) -> Expr,
}

impl Binder<'_> {
    /// `syntax` names one of [`AGGREGATES`].
    pub(super) fn aggregate_value(&mut self, syntax: &CallSyntax, add: &mut dyn FnMut(Call) -> Expr) -> Result<Expr> {
        let name = &syntax.name.value.to_ascii_uppercase();
        let filter = syntax.filter.map(|filter| self.condition(filter, "FILTER")).transpose()?;
        if let ("COUNT", [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)], false) =
            (&**name, syntax.arguments, syntax.distinct)
        {
            return Ok(add(Call { function: Count, argument: None, distinct: false, filter, ty: Type::BigInt }));
        }
        let arguments = self.bind_all(positional(syntax.name, syntax.arguments)?)?;
        let ignores_nulls = syntax.nulls == Some(NullTreatment::IgnoreNulls);
        let mut written = Written { name, distinct: syntax.distinct, filter, ignores_nulls, add };
        placed(syntax.name.span.start, written.value(&arguments))
    }
}

impl Written<'_> {
    fn value(&mut self, arguments: &[Expr]) -> Typed {
        let name = self.name;
        match (name, arguments) {
            ("COUNT", [value]) => self.call(Count, value),
            ("SUM", [value]) => self.call(Sum, value),
            ("MIN", [value]) => self.call(Min, value),
            ("MAX", [value]) => self.call(Max, value),
            ("AVG", [value]) => self.call(Avg, value),
            ("COLLECT", [value]) => self.call(Collect, value),
            ("ARRAY_AGG", [value]) => self.gather(value, self.ignores_nulls),
            ("LISTAGG", [text]) => self.list(text, &Expr::string(",")),
            ("LISTAGG", [text, separator]) if separator.as_str().is_some() => self.list(text, separator),
            ("LISTAGG", _) => Err("LISTAGG takes a string, and optionally a quoted separator".into()),
            ("COUNT", _) => Err("COUNT takes one argument; count pairs as in COUNT(DISTINCT ROW(a, b))".into()),
            ("SUM" | "MIN" | "MAX" | "AVG" | "COLLECT" | "ARRAY_AGG", _) => Err(format!("{name} takes one argument")),
            _ if self.distinct => Err(format!("{name} does not take DISTINCT")),
            ("FIRST_VALUE", [value]) => self.call(FirstValue, value),
            ("LAST_VALUE", [value]) => self.call(LastValue, value),
            ("PERCENTILE", [value, shares]) => self.percentiles(value, shares),
            ("PERCENTILE", _) => Err("PERCENTILE takes a number, and a share from 0 to 1 or an ARRAY of them".into()),
            ("JSON_ARRAYAGG", [on_null, value]) => {
                let elements = self.list(&json_text(value, on_null)?, &Expr::string(","))?;
                let elements = Expr::coalesce(Type::String, vec![elements, Expr::string("")]);
                built_in("CONCAT", &[Expr::string("["), elements, Expr::string("]")])
            }
            ("JSON_OBJECTAGG", [on_null, key, value]) => self.object(key, json_text(value, on_null)?),
            ("JSON_ARRAYAGG" | "JSON_OBJECTAGG", _) => Err(format!("{name} takes one member")),
            (_, [value]) => self.spread(value),
            _ => Err(format!("{name} takes one argument")),
        }
    }

    fn call(&mut self, function: AggregateFunction, argument: &Expr) -> Typed {
        let ty = match (function, &argument.ty) {
            (Count, _) => Type::BigInt,
            (Sum | Avg, _) => self.numeric_result(function, argument)?,
            (Min | Max, ty) if ty.is_nested() => {
                return Err(format!("{} cannot order {ty}; take one of its parts", self.name));
            }
            (Collect, _) => built_in("MAP", &[argument.clone(), Expr::int(0)])?.ty,
            (_, ty) => ty.clone(),
        };
        let distinct = self.distinct && !matches!(function, Min | Max);
        Ok((self.add)(Call { function, argument: Some(argument.clone()), distinct, filter: self.filter.clone(), ty }))
    }

    fn numeric_result(&self, function: AggregateFunction, Expr { ty, .. }: &Expr) -> Typed<Type> {
        let result = function.result_type(Some(&ty.carrier())).filter(|_| ty.is_numeric());
        result.map(Type::from).ok_or_else(|| format!("{} takes a number, not {ty}; convert with CAST", self.name))
    }

    fn gather(&mut self, value: &Expr, skips_nulls: bool) -> Typed {
        let array = built_in("ARRAY", std::slice::from_ref(value))?;
        self.call(Gather, &if skips_nulls { unless_null(value, array) } else { array })
    }

    fn list(&mut self, text: &Expr, separator: &Expr) -> Typed {
        if text.ty != Type::String {
            return Err(format!("{} takes a string, not {}; convert with CAST", self.name, text.ty));
        }
        built_in("ARRAY_JOIN", &[self.gather(text, true)?, separator.clone()])
    }

    fn object(&mut self, key: &Expr, json: Expr) -> Typed {
        if key.ty != Type::String {
            return Err(format!("the keys of JSON_OBJECTAGG are strings, not {}; convert with CAST", key.ty));
        }
        let pair = built_in("ROW", &[key.clone(), json.clone()])?;
        let pairs = self.gather(&unless_null(key, unless_null(&json, pair)), true)?;
        Ok(Expr::coalesce(Type::String, vec![object_of_pairs(pairs), Expr::string("{}")]))
    }

    fn spread(&mut self, value: &Expr) -> Typed {
        let ty = self.numeric_result(Avg, value)?;
        let value = convert(value.clone(), &ty, &TimeZone::UTC)?;
        let square = Arithmetic::Multiply.apply(value.clone(), value.clone())?;
        let parts = [self.call(Sum, &square)?, self.call(Sum, &value)?, self.call(Count, &value)?];
        spread(parts, !self.name.ends_with("_POP"), self.name.starts_with("STDDEV"), &ty)
    }

    fn percentiles(&mut self, value: &Expr, shares: &Expr) -> Typed {
        self.numeric_result(Avg, value)?;
        let double = |value: &Expr| convert(value.clone(), &Type::Double, &TimeZone::UTC);
        let multiset = self.call(Collect, &double(value)?)?;
        let at = |share: &Expr| {
            let holds = |comparison: Comparison, bound| {
                comparison.apply(share.clone(), Expr::int(bound), &TimeZone::UTC) == Ok(Expr::boolean(true))
            };
            if share.ty.is_numeric() && holds(Comparison::GreaterOrEqual, 0) && holds(Comparison::LessOrEqual, 1) {
                return Ok(percentile(multiset.clone(), double(share)?));
            }
            Err("a share in PERCENTILE must be a constant from 0 to 1".to_owned())
        };
        let Some(shares) = shares.operands_of("ARRAY") else { return at(shares) };
        let results = shares.iter().map(at).collect::<Typed<Vec<_>>>()?;
        Ok(unless_null(&results[0], built_in("ARRAY", &results)?))
    }
}

fn unless_null(tested: &Expr, value: Expr) -> Expr {
    let otherwise = Expr::null(value.ty.clone());
    Expr::case(vec![(not(is_null(tested.clone())), value)], otherwise)
}

/// NULL for a value that is to be left out.
fn json_text(value: &Expr, on_null: &Expr) -> Typed {
    let json = embedded(value.clone())?;
    Ok(match on_null.as_str() {
        Some("NULL") => Expr::coalesce(Type::String, vec![json, Expr::string("null")]),
        _ => json,
    })
}
