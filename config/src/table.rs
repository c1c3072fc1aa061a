//! The macro that turns a table of settings into a struct, its defaults, its parser and its listing.

use crate::Kind;

/// One setting as DescribeConfigs and the reference show it.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    /// `None` when the setting is unset, and its help says what applies then.
    pub value: Option<String>,
    pub default: Option<String>,
    pub help: &'static str,
    /// Whether it can be changed while the node runs.
    pub live: bool,
    /// For a topic setting, the node setting that gives its default.
    pub node_name: Option<&'static str>,
}

/// A row is `/// help`, then `"name" ["node name"] => field: Type = default, min M, max M;` where the node name and
/// the bounds are optional. Fields after `with` are not settings.
macro_rules! settings {
    (
        $(#[$meta:meta])*
        pub struct $table:ident {$(
            $(#[doc = $help:literal])+
            $name:literal $([$node_name:literal])? => $field:ident: $type:ty = $default:expr
            $(, min $min:literal)? $(, max $max:literal)?;
        )*}
        $(with {$($(#[$extra_meta:meta])* $extra:ident: $extra_type:ty,)*})?
    ) => {
        $(#[$meta])*
        pub struct $table {
            $($(#[doc = $help])+ pub $field: $type,)*
            $($($(#[$extra_meta])* pub $extra: $extra_type,)*)?
        }

        impl Default for $table {
            fn default() -> Self {
                Self { $($field: $default,)* $($($extra: Default::default(),)*)? }
            }
        }

        impl $table {
            /// Each row's name and node name.
            pub(crate) const NAMES: &[(&str, Option<&str>)] = &[$(($name, optional!($($node_name)?))),*];

            /// Returns `None` if no row has this name, and the cause if the text is refused.
            fn set_row(&mut self, name: &str, text: &str) -> Option<Result<(), String>> {
                use $crate::value::parse_within;
                Some(match name {
                    $($name => parse_within(text, optional!($(f64::from($min))?), optional!($(f64::from($max))?))
                        .map(|value| self.$field = value),)*
                    _ => return None,
                })
            }

            fn rows(&self) -> Vec<$crate::Setting> {
                use $crate::value::Value;
                let defaults = Self::default();
                vec![$($crate::Setting {
                    name: $name,
                    kind: <$type>::KIND,
                    value: self.$field.text(),
                    default: defaults.$field.text(),
                    help: concat!($($help),+).trim_start(),
                    live: false,
                    node_name: optional!($($node_name)?),
                }),*]
            }
        }
    };
}

macro_rules! optional {
    () => {
        None
    };
    ($value:expr) => {
        Some($value)
    };
}

/// An enum that is a setting's value, with Kafka's spelling of each variant.
macro_rules! choices {
    ($(#[$meta:meta])* pub enum $choice:ident { $($variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $choice { $($variant,)+ }

        impl $choice {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl $crate::value::Value for $choice {
            const KIND: $crate::Kind = $crate::Kind::String;

            fn parse(text: &str) -> Result<Self, String> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(format!("it must be one of {}", [$($text),+].join(", "))),
                }
            }

            fn text(&self) -> Option<String> {
                Some(self.name().to_owned())
            }
        }
    };
}
