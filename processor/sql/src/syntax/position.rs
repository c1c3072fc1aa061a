//! Where a piece of syntax starts. `sqlparser`'s own spans walk the whole tree and leave some nodes out.

use sqlparser::ast::{Expr, Query, SetExpr, Spanned};
use sqlparser::tokenizer::Location;

use super::cast_target;

pub(crate) fn position(mut expr: &Expr) -> Location {
    loop {
        expr = match expr {
            Expr::BinaryOp { left: first, .. }
            | Expr::UnaryOp { expr: first, .. }
            | Expr::Nested(first)
            | Expr::IsNull(first)
            | Expr::IsNotNull(first)
            | Expr::IsTrue(first)
            | Expr::IsNotTrue(first)
            | Expr::IsFalse(first)
            | Expr::IsNotFalse(first)
            | Expr::IsUnknown(first)
            | Expr::IsNotUnknown(first)
            | Expr::IsDistinctFrom(first, _)
            | Expr::IsNotDistinctFrom(first, _)
            | Expr::InList { expr: first, .. }
            | Expr::Between { expr: first, .. }
            | Expr::Like { expr: first, .. }
            | Expr::SimilarTo { expr: first, .. }
            | Expr::IsJson { expr: first, .. }
            | Expr::CompoundFieldAccess { root: first, .. }
            | Expr::Trim { expr: first, .. }
            | Expr::Substring { expr: first, .. }
            | Expr::Overlay { expr: first, .. }
            | Expr::Position { expr: first, .. }
            | Expr::Extract { expr: first, .. }
            | Expr::Floor { expr: first, .. }
            | Expr::Ceil { expr: first, .. } => first,
            Expr::Cast { expr: first, data_type, .. } => match cast_target(data_type) {
                Some((_, at)) if at.line > 0 => return at,
                _ => first,
            },
            Expr::Case { case_token, .. } => return case_token.0.span.start,
            Expr::Function(function) => return function.name.span().start,
            other => return other.span().start,
        };
    }
}

pub(crate) fn query_position(query: &Query) -> Location {
    let mut body = &*query.body;
    loop {
        body = match body {
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Query(inner) => &inner.body,
            SetExpr::Select(select) => return select.select_token.0.span.start,
            other => return other.span().start,
        };
    }
}
