//! The types that a setting can have, and how each reads and prints.

use std::num::{IntErrorKind, ParseIntError};

/// A setting's type. The discriminant is DescribeConfigs' `config_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    /// Comma-separated. Only these can be appended to and subtracted from.
    List = 7,
    /// Never shown.
    Password = 9,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        ["boolean", "string", "int", "short", "long", "double", "list", "class", "secret"][self as usize - 1]
    }

    pub(crate) fn check(self, text: &str) -> Result<(), String> {
        match self {
            Self::Boolean => bool::parse(text).map(drop),
            Self::Short => i16::parse(text).map(drop),
            Self::Int => i32::parse(text).map(drop),
            Self::Long => i64::parse(text).map(drop),
            Self::Double => f64::parse(text).map(drop),
            Self::String | Self::List | Self::Password => Ok(()),
        }
    }
}

pub(crate) trait Value: Sized {
    const KIND: Kind;

    /// `text` is already trimmed. The error is the cause alone, without the name or the text.
    fn parse(text: &str) -> Result<Self, String>;

    fn text(&self) -> Option<String>;

    /// What a row's bounds are compared with.
    fn number(&self) -> Option<f64> {
        None
    }
}

pub(crate) fn parse_within<T: Value>(text: &str, min: Option<f64>, max: Option<f64>) -> Result<T, String> {
    let value = T::parse(text.trim())?;
    match (value.number(), min, max) {
        (Some(number), Some(min), _) if number < min => Err(format!("it must be at least {min}")),
        (Some(number), _, Some(max)) if number > max => Err(format!("it must be at most {max}")),
        _ => Ok(value),
    }
}

macro_rules! integer_values {
    ($($type:ty => $kind:ident),*) => {$(
        impl Value for $type {
            const KIND: Kind = Kind::$kind;

            fn parse(text: &str) -> Result<Self, String> {
                text.parse().map_err(|error: ParseIntError| match error.kind() {
                    IntErrorKind::PosOverflow => format!("it must be at most {}", Self::MAX),
                    IntErrorKind::NegOverflow => "it is too far below zero".to_owned(),
                    _ => "it must be a whole number".to_owned(),
                })
            }

            fn text(&self) -> Option<String> {
                Some(self.to_string())
            }

            fn number(&self) -> Option<f64> {
                Some(*self as f64)
            }
        }
    )*};
}

integer_values!(i16 => Short, i32 => Int, i64 => Long);

impl Value for f64 {
    const KIND: Kind = Kind::Double;

    fn parse(text: &str) -> Result<Self, String> {
        text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(|| "it must be a number".to_owned())
    }

    fn text(&self) -> Option<String> {
        Some(format!("{self:?}"))
    }

    fn number(&self) -> Option<f64> {
        Some(*self)
    }
}

impl Value for bool {
    const KIND: Kind = Kind::Boolean;

    fn parse(text: &str) -> Result<Self, String> {
        text.to_ascii_lowercase().parse().map_err(|_| "it must be true or false".to_owned())
    }

    fn text(&self) -> Option<String> {
        Some(self.to_string())
    }
}

impl Value for String {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }

    fn text(&self) -> Option<String> {
        Some(self.clone())
    }
}

/// Empty text unsets the setting.
impl<T: Value> Value for Option<T> {
    const KIND: Kind = T::KIND;

    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() { Ok(None) } else { T::parse(text).map(Some) }
    }

    fn text(&self) -> Option<String> {
        self.as_ref()?.text()
    }

    fn number(&self) -> Option<f64> {
        self.as_ref()?.number()
    }
}

impl<T: Value> Value for Vec<T> {
    const KIND: Kind = Kind::List;

    fn parse(text: &str) -> Result<Self, String> {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(T::parse).collect()
    }

    fn text(&self) -> Option<String> {
        Some(self.iter().filter_map(T::text).collect::<Vec<_>>().join(","))
    }
}
