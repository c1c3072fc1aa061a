//! Flink's operators and built-in functions: each one's typing and its kernel, side by side.
//!
//! A name that is in none of the tables here is refused. To add a function, add a row to its family's
//! table and its recorded result to `tests/sql/flink-expressions.txt`.

pub(crate) mod arithmetic;
mod by_row;
pub(crate) mod cast;
mod characters;
pub(crate) mod clock;
mod collection;
pub(crate) mod comparison;
pub(crate) mod conditional;
mod date_pattern;
mod decimal;
mod encoding;
mod java_regex;
pub(crate) mod json;
pub(crate) mod like;
mod members;
pub(crate) mod nested;
mod numeric;
mod prepared;
mod printf;
pub(crate) mod regex;
pub(crate) mod spelling;
pub(crate) mod statistics;
mod string;
pub(crate) mod temporal;
mod time_conversion;
mod url;
pub(crate) mod volatile;

use arrow::array::ArrayRef;
use jiff::tz::TimeZone;

use crate::expression::{Expr, Outcome};
use crate::types::Type;

/// An expression, or why its operands do not fit. The binder adds the position.
pub(crate) type Typed<T = Expr> = Result<T, String>;

const FAMILIES: [&[Function]; 14] = [
    characters::FUNCTIONS,
    collection::FUNCTIONS,
    conditional::FUNCTIONS,
    encoding::FUNCTIONS,
    json::FUNCTIONS,
    nested::FUNCTIONS,
    numeric::FUNCTIONS,
    printf::FUNCTIONS,
    regex::FUNCTIONS,
    string::FUNCTIONS,
    temporal::FUNCTIONS,
    time_conversion::FUNCTIONS,
    url::FUNCTIONS,
    volatile::FUNCTIONS,
];

pub(crate) struct Function {
    name: &'static str,
    parameters: &'static [Parameter],
    required: usize,
    /// The last parameter may repeat.
    variadic: bool,
    bind: fn(Call) -> Typed,
}

/// What a function accepts in one place, and what its kernel gets there.
#[derive(Clone, Copy)]
enum Parameter {
    Any,
    Text,
    /// Bytes, or a string as its UTF-8.
    Bytes,
    Flag,
    Array,
    Map,
    /// Any integer, as a `BIGINT`.
    Integer,
    /// Any number, as a `DOUBLE`.
    Real,
    /// Any number, as it is.
    Number,
}

/// A call whose arguments fit its function's parameters.
struct Call<'a> {
    name: &'static str,
    arguments: Vec<Expr>,
    zone: &'a TimeZone,
}

impl Call<'_> {
    fn kernel(self, ty: Type, run: impl Fn(&[ArrayRef]) -> Outcome + Send + Sync + 'static) -> Typed {
        Ok(Expr::call(self.name, ty, self.arguments, run))
    }

    /// Supplies an optional argument that was left out.
    fn or_default(mut self, position: usize, value: Expr) -> Self {
        if self.arguments.len() == position {
            self.arguments.push(value);
        }
        self
    }
}

impl Function {
    const fn new(name: &'static str, parameters: &'static [Parameter], bind: fn(Call) -> Typed) -> Self {
        Self { name, parameters, required: parameters.len(), variadic: false, bind }
    }

    const fn requiring(self, required: usize) -> Self {
        Self { required, ..self }
    }

    const fn variadic(self) -> Self {
        Self { variadic: true, ..self }
    }

    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        FAMILIES.into_iter().flatten().map(|function| function.name)
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        FAMILIES.into_iter().flatten().find(|function| function.name == name)
    }

    pub(crate) fn call(&self, arguments: &[Expr], zone: &TimeZone) -> Typed {
        let count_fits =
            arguments.len() >= self.required && (self.variadic || arguments.len() <= self.parameters.len());
        let parameters = self.parameters.iter().chain(self.parameters.last().into_iter().cycle());
        let coerced = arguments.iter().zip(parameters).map(|(argument, parameter)| parameter.accept(argument));
        match coerced.collect::<Option<Vec<_>>>() {
            Some(arguments) if count_fits => (self.bind)(Call { name: self.name, arguments, zone }),
            _ => Err(format!(
                "{} takes ({}), not ({}){}",
                self.name,
                self.usage(),
                type_list(arguments),
                if count_fits { "; convert with CAST" } else { "" }
            )),
        }
    }

    fn usage(&self) -> String {
        let parameters = self.parameters.iter().enumerate().map(|(position, parameter)| {
            let kind = match parameter {
                Parameter::Any => "a value",
                Parameter::Text => "a string",
                Parameter::Bytes => "a string or bytes",
                Parameter::Flag => "a BOOLEAN",
                Parameter::Array => "an ARRAY",
                Parameter::Map => "a MAP",
                Parameter::Integer => "an integer",
                Parameter::Real | Parameter::Number => "a number",
            };
            if position < self.required { kind.to_owned() } else { format!("optionally {kind}") }
        });
        parameters.chain(self.variadic.then(|| "...".to_owned())).collect::<Vec<_>>().join(", ")
    }
}

impl Parameter {
    fn accept(self, argument: &Expr) -> Option<Expr> {
        let (fits, target) = match self {
            Self::Any => return Some(argument.clone()),
            Self::Number => return argument.ty.is_numeric().then(|| argument.clone()),
            Self::Array => return matches!(argument.ty, Type::Array(_)).then(|| argument.clone()),
            Self::Map => return matches!(argument.ty, Type::Map(..)).then(|| argument.clone()),
            Self::Bytes => (matches!(argument.ty, Type::String | Type::Bytes), Type::Bytes),
            Self::Flag => (argument.ty == Type::Boolean, Type::Boolean),
            Self::Text => (argument.ty == Type::String, Type::String),
            Self::Integer => (argument.ty.is_integer(), Type::BigInt),
            Self::Real => (argument.ty.is_numeric(), Type::Double),
        };
        (fits || argument.ty == Type::Null).then(|| cast::convert(argument.clone(), &target, &TimeZone::UTC).ok())?
    }
}

/// A call that the planner writes itself, of a function that no zone bears on.
pub(crate) fn built_in(name: &str, arguments: &[Expr]) -> Typed {
    Function::named(name).expect("it is built in").call(arguments, &TimeZone::UTC)
}

fn type_list<'a>(values: impl IntoIterator<Item = &'a Expr>) -> String {
    values.into_iter().map(|value| value.ty.to_string()).collect::<Vec<_>>().join(", ")
}
