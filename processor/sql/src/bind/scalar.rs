//! Scalar expressions: operators, tests and `CASE`.

use jiff::tz::TimeZone;
use sqlparser::ast::{self, BinaryOperator, CastKind, Ident, UnaryOperator, Value};
use sqlparser::tokenizer::Location;

use super::group::Grouping;
use super::over::Overs;
use super::scope::Scope;
use super::{literal, placed};
use crate::catalog::UserFunctions;
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::function::arithmetic::{Arithmetic, negate};
use crate::function::cast::{OnFailure, cast, resize};
use crate::function::comparison::{Comparison, condition, is_between, is_in, is_not_distinct, is_null, is_true, not};
use crate::function::conditional::case;
use crate::function::json::is_json;
use crate::function::like::like;
use crate::function::regex::similar;
use crate::function::temporal::overlaps;
use crate::limits::{Budget, MAX_EXPRESSION_DEPTH};
use crate::syntax::{DeclaredType, cast_target, position};
use crate::types::Type;

pub(super) struct Binder<'a> {
    pub scope: &'a Scope,
    pub zone: &'a TimeZone,
    pub functions: &'a UserFunctions,
    /// Present where aggregates may be called.
    pub grouping: Option<Grouping>,
    /// Present where `OVER` may be.
    pub overs: Option<Overs>,
    /// Each column that was named outside an aggregate, and where.
    pub references: Vec<(usize, Location)>,
    /// The values of the subqueries that stand outside aggregates.
    pub subquery_values: Vec<Expr>,
    budget: &'a Budget,
    depth: usize,
}

impl<'a> Binder<'a> {
    pub(super) fn new(scope: &'a Scope, zone: &'a TimeZone, functions: &'a UserFunctions, budget: &'a Budget) -> Self {
        Self {
            scope,
            zone,
            functions,
            budget,
            grouping: None,
            overs: None,
            references: Vec::new(),
            subquery_values: Vec::new(),
            depth: 0,
        }
    }

    /// A binder for an aggregate's arguments, in which no other aggregate may be called.
    pub(super) fn inner(&self) -> Self {
        Self { depth: self.depth, ..Self::new(self.scope, self.zone, self.functions, self.budget) }
    }

    pub(super) fn bind(&mut self, expr: &ast::Expr) -> Result<Expr> {
        let at = position(expr);
        let spent_before = self.budget.spent();
        self.depth += 1;
        let bound = (self.depth <= MAX_EXPRESSION_DEPTH).then(|| self.dispatch(expr, at));
        self.depth -= 1;
        match bound.transpose().map_err(|error| error.or_at(at))? {
            Some(value) if value.depth <= MAX_EXPRESSION_DEPTH => {
                let spent_on_operands = self.budget.spent() - spent_before;
                self.budget.spend(value.size.saturating_sub(spent_on_operands), at).map(|()| value)
            }
            _ => refuse(at, "this expression is too long or nested too deeply; compute parts of it in a view"),
        }
    }

    pub(super) fn condition(&mut self, expr: &ast::Expr, user: &str) -> Result<Expr> {
        placed(position(expr), condition(self.bind(expr)?, user))
    }

    fn dispatch(&mut self, expr: &ast::Expr, at: Location) -> Result<Expr> {
        use ast::Expr as Ast;
        let zone = self.zone;
        let negated_if = |negated: &bool, test| if *negated { not(test) } else { test };
        let typed = match expr {
            Ast::Nested(inner) => return self.bind(inner),
            Ast::Identifier(name) => return self.column(None, name),
            Ast::CompoundIdentifier(parts) => return self.path(&parts.iter().collect::<Vec<_>>(), at),
            Ast::CompoundFieldAccess { root, access_chain } => return self.access(root, access_chain, at),
            Ast::Tuple(fields) => return self.bind_all(fields).and_then(|fields| self.call("ROW", &fields, at)),
            Ast::Value(value) => literal::value(&value.value),
            Ast::TypedString(typed) => literal::typed(typed),
            Ast::Interval(interval) => literal::interval(interval),
            Ast::UnaryOp { op, expr } => return self.unary(op, expr, at),
            Ast::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                return self.connective(expr, op);
            }
            Ast::BinaryOp { left, op, right } => return self.binary(left, op, right, at),
            Ast::IsNull(value) => Ok(is_null(self.bind(value)?)),
            Ast::IsNotNull(value) => Ok(not(is_null(self.bind(value)?))),
            Ast::IsUnknown(test) => Ok(is_null(self.condition(test, "IS UNKNOWN")?)),
            Ast::IsNotUnknown(test) => Ok(not(is_null(self.condition(test, "IS NOT UNKNOWN")?))),
            Ast::IsTrue(test) => Ok(is_true(self.condition(test, "IS TRUE")?)),
            Ast::IsNotTrue(test) => Ok(not(is_true(self.condition(test, "IS NOT TRUE")?))),
            Ast::IsFalse(test) => Ok(is_true(not(self.condition(test, "IS FALSE")?))),
            Ast::IsNotFalse(test) => Ok(not(is_true(not(self.condition(test, "IS NOT FALSE")?)))),
            Ast::IsDistinctFrom(left, right) => is_not_distinct(self.bind(left)?, self.bind(right)?, zone).map(not),
            Ast::IsNotDistinctFrom(left, right) => is_not_distinct(self.bind(left)?, self.bind(right)?, zone),
            Ast::InList { expr, list, negated } => {
                is_in(&self.bind(expr)?, self.bind_all(list)?, zone).map(|test| negated_if(negated, test))
            }
            Ast::Between { expr, negated, low, high } => {
                is_between(self.bind(expr)?, self.bind(low)?, self.bind(high)?, zone)
                    .map(|test| negated_if(negated, test))
            }
            Ast::Like { negated, any: false, expr, pattern, escape_char } => {
                let escape = escape_char.as_ref().map(|escape| self.bind(escape)).transpose()?;
                like(self.bind(expr)?, self.bind(pattern)?, escape).map(|test| negated_if(negated, test))
            }
            Ast::SimilarTo { negated, expr, pattern, escape_char } => {
                let escape = escape_char.as_ref().map(|escape| self.bind(escape)).transpose()?;
                similar(self.bind(expr)?, self.bind(pattern)?, escape).map(|test| negated_if(negated, test))
            }
            Ast::IsJson { expr, kind, unique_keys: None, negated } => {
                let kind = kind.as_ref().map_or_else(|| "VALUE".into(), ToString::to_string);
                is_json(self.bind(expr)?, kind).map(|test| negated_if(negated, test))
            }
            Ast::Cast { kind, expr, data_type, format: None } => match (cast_target(data_type), kind) {
                (Some((to, _)), CastKind::Cast) => return self.cast(expr, &to, OnFailure::Fail, at),
                (Some((to, _)), CastKind::TryCast) => return self.cast(expr, &to, OnFailure::Null, at),
                _ => Err("write a cast as CAST(value AS type)".into()),
            },
            Ast::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                return self.case(operand.as_deref(), conditions, else_result.as_deref(), at);
            }
            Ast::Subquery(query) => Ok(self.subquery(query)?),
            Ast::Exists { subquery, negated } | Ast::InSubquery { subquery, negated, .. } => {
                Ok(negated_if(negated, self.subquery(subquery)?))
            }
            Ast::Function(function) => return self.function(function),
            _ => return self.special_function(expr, at),
        };
        placed(at, typed)
    }

    fn subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        self.scope.subquery(query).inspect(|value| self.subquery_values.push(value.clone()))
    }

    pub(super) fn bind_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.bind(expr)).collect()
    }

    pub(super) fn column(&mut self, table: Option<&Ident>, name: &Ident) -> Result<Expr> {
        match self.scope.resolve(table, name) {
            Err(_) if table.is_none() && name.value.eq_ignore_ascii_case("PI") => self.call("PI", &[], name.span.start),
            resolved => {
                self.references
                    .extend(resolved.iter().filter_map(Expr::as_column).map(|index| (index, name.span.start)));
                resolved
            }
        }
    }

    fn cast(&mut self, operand: &ast::Expr, to: &DeclaredType, on_failure: OnFailure, at: Location) -> Result<Expr> {
        let value = self.bind(operand)?;
        let column = value.as_column().and_then(|index| self.scope.fields.get(index));
        let declared = column.filter(|column| column.ty == to.of).and_then(|column| column.length);
        Ok(resize(placed(at, cast(value, &to.of, on_failure, self.zone))?, declared, to.length))
    }

    fn unary(&mut self, op: &UnaryOperator, operand: &ast::Expr, at: Location) -> Result<Expr> {
        let typed = match (op, operand) {
            (
                UnaryOperator::Minus,
                ast::Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, false), .. }),
            ) => literal::number(&format!("-{digits}")),
            (UnaryOperator::Minus, _) => negate(self.bind(operand)?),
            (UnaryOperator::Plus, _) => {
                let value = self.bind(operand)?;
                if value.ty.is_numeric() || value.ty.is_interval() {
                    Ok(value)
                } else {
                    Err(format!("cannot compute +{}", value.ty))
                }
            }
            (UnaryOperator::Not, _) => Ok(not(self.condition(operand, "NOT")?)),
            _ => Err(format!("{op} is not a Flink SQL operator")),
        };
        placed(at, typed)
    }

    /// A chain of `AND`s or of `OR`s is one node, however long.
    fn connective(&mut self, mut chain: &ast::Expr, connective: &BinaryOperator) -> Result<Expr> {
        let mut operands = Vec::new();
        while let ast::Expr::BinaryOp { left, op, right } = chain
            && op == connective
        {
            operands.push(&**right);
            chain = left;
        }
        let name = connective.to_string();
        let operands = [chain].into_iter().chain(operands.into_iter().rev());
        let tests = operands.map(|operand| self.condition(operand, &name)).collect::<Result<_>>()?;
        Ok(if *connective == BinaryOperator::And { Expr::and(tests) } else { Expr::or(tests) })
    }

    fn binary(&mut self, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr, at: Location) -> Result<Expr> {
        let (left, right) = (self.bind(left)?, self.bind(right)?);
        let typed = match op {
            BinaryOperator::Plus => Arithmetic::Add.apply(left, right),
            BinaryOperator::Minus => Arithmetic::Subtract.apply(left, right),
            BinaryOperator::Multiply => Arithmetic::Multiply.apply(left, right),
            BinaryOperator::Divide => Arithmetic::Divide.apply(left, right),
            BinaryOperator::Modulo => Arithmetic::Remainder.apply(left, right),
            BinaryOperator::Eq => Comparison::Equal.apply(left, right, self.zone),
            BinaryOperator::NotEq => Comparison::NotEqual.apply(left, right, self.zone),
            BinaryOperator::Lt => Comparison::Less.apply(left, right, self.zone),
            BinaryOperator::LtEq => Comparison::LessOrEqual.apply(left, right, self.zone),
            BinaryOperator::Gt => Comparison::Greater.apply(left, right, self.zone),
            BinaryOperator::GtEq => Comparison::GreaterOrEqual.apply(left, right, self.zone),
            BinaryOperator::Overlaps => overlaps(&left, &right, self.zone),
            BinaryOperator::StringConcat
                if [&left, &right].iter().all(|side| matches!(side.ty, Type::String | Type::Null)) =>
            {
                return self.call("CONCAT", &[left, right], at);
            }
            BinaryOperator::StringConcat => {
                Err(format!("cannot compute {} || {}; write CAST(... AS STRING)", left.ty, right.ty))
            }
            _ => Err(format!("the operator {op} is not supported")),
        };
        placed(at, typed)
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        whens: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
        at: Location,
    ) -> Result<Expr> {
        let operand = operand.map(|operand| self.bind(operand)).transpose()?;
        let mut branches = Vec::new();
        for ast::CaseWhen { condition: when, result } in whens {
            let test = match &operand {
                Some(operand) => {
                    placed(position(when), Comparison::Equal.apply(operand.clone(), self.bind(when)?, self.zone))?
                }
                None => self.condition(when, "WHEN")?,
            };
            branches.push((test, self.bind(result)?));
        }
        let otherwise = otherwise.map_or(Ok(Expr::null(Type::Null)), |otherwise| self.bind(otherwise))?;
        placed(at, case(branches, otherwise, self.zone))
    }
}
