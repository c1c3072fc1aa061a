//! Scalar functions for SQL.

use crate::interface::{Malformed, Reader, Signature, Value, ValueType, Writer};

/// Reads rows of arguments, and writes a result for each.
pub type Evaluate = Box<dyn Fn(Reader<'_>, &mut Vec<u8>) -> Result<(), Malformed> + Send>;

/// An argument or a result of a SQL function.
///
/// | Rust | SQL |
/// |---|---|
/// | `bool`, `i32`, `i64`, `f64` | `BOOLEAN`, `INT`, `BIGINT`, `DOUBLE` |
/// | `String`, `Vec<u8>` | `STRING`, `BYTES` |
/// | `Option` of one of these | The same, and `None` is NULL |
///
/// If an argument that is not an `Option` is NULL, so is the result, and the function is not called.
pub trait SqlValue: sealed::Convert {}

impl<T: sealed::Convert> SqlValue for T {}

/// A function of one to six [`SqlValue`]s that returns one.
pub trait SqlFunction<Arguments>: sealed::Erase<Arguments> {}

impl<Arguments, F: sealed::Erase<Arguments>> SqlFunction<Arguments> for F {}

mod sealed {
    use super::{Evaluate, Signature, Value, ValueType};

    pub trait Convert: Sized {
        const TYPE: ValueType;

        fn from_sql(value: Value<'_>) -> Option<Self>;

        fn to_sql(&self) -> Value<'_>;
    }

    pub trait Erase<Arguments> {
        fn erase(self, name: &str) -> (Signature, Evaluate);
    }
}

macro_rules! values {
    ($($rust:ty: $sql:ident, $lane:ident, $from:expr, $to:expr;)*) => {$(
        impl sealed::Convert for $rust {
            const TYPE: ValueType = ValueType::$sql;

            fn from_sql(value: Value<'_>) -> Option<Self> {
                if let Value::$lane(value) = value { Some(value).and_then($from) } else { None }
            }

            fn to_sql(&self) -> Value<'_> {
                Some(self).map($to).map_or(Value::Null, Value::$lane)
            }
        }
    )*};
}

values! {
    bool: Boolean, Int, |value| Some(value != 0), |value| i64::from(*value);
    i32: Int, Int, |value| value.try_into().ok(), |value| i64::from(*value);
    i64: BigInt, Int, Some, Clone::clone;
    f64: Double, Float, Some, Clone::clone;
    String: String, Bytes, |value| String::from_utf8(value.into()).ok(), String::as_bytes;
    Vec<u8>: Bytes, Bytes, |value| Some(value.into()), Vec::as_slice;
}

impl<T: sealed::Convert> sealed::Convert for Option<T> {
    const TYPE: ValueType = T::TYPE;

    fn from_sql(value: Value<'_>) -> Option<Self> {
        Some(T::from_sql(value))
    }

    fn to_sql(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::to_sql)
    }
}

macro_rules! functions {
    ($($argument:ident $value:ident),+) => {
        impl<Function, Out, $($argument),+> sealed::Erase<($($argument,)+)> for Function
        where
            Function: Fn($($argument),+) -> Out + Send + 'static,
            Out: SqlValue,
            $($argument: SqlValue,)+
        {
            fn erase(self, name: &str) -> (Signature, Evaluate) {
                let evaluate = move |mut arguments: Reader<'_>, out: &mut Vec<u8>| {
                    while !arguments.is_empty() {
                        $(let $value = $argument::from_sql(arguments.value()?);)+
                        let result = if let ($(Some($value),)+) = ($($value,)+) { Some(self($($value),+)) } else { None };
                        Writer(out).value(sealed::Convert::to_sql(&result));
                    }
                    Ok(())
                };
                let signature = Signature { name: name.into(), parameters: vec![$($argument::TYPE),+], result: Out::TYPE };
                (signature, Box::new(evaluate))
            }
        }
    };
}

functions!(A a);
functions!(A a, B b);
functions!(A a, B b, C c);
functions!(A a, B b, C c, D d);
functions!(A a, B b, C c, D d, E e);
functions!(A a, B b, C c, D d, E e, F f);
