//! Why a setting was refused, and where it was written.

use std::path::PathBuf;
use std::{fmt, io};

use crate::secret::{HIDDEN, is_secret};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingError {
    #[error("unknown setting {name:?}{}", .nearest.map(|name| format!("; did you mean {name}?")).unwrap_or_default())]
    Unknown { name: String, nearest: Option<&'static str> },
    #[error("invalid value {value:?} for {name}: {cause}")]
    Invalid { name: String, value: String, cause: String },
    /// The value is fine alone, and wrong beside another setting.
    #[error("{name}: {cause}")]
    Conflict { name: &'static str, cause: String },
}

impl SettingError {
    pub(crate) fn unknown(name: &str, known: impl Iterator<Item = &'static str>) -> Self {
        // The distance is quadratic, and a request can carry a name of any length.
        let written: String = name.chars().take(100).map(|c| c.to_ascii_lowercase()).collect();
        let closest = known.map(|known| (strsim::osa_distance(&written, known), known)).min();
        let nearest = closest.filter(|(distance, known)| *distance <= known.len() / 2).map(|(_, known)| known);
        Self::Unknown { name: name.to_owned(), nearest }
    }

    pub(crate) fn invalid(name: &str, value: &str, cause: String) -> Self {
        let value = if is_secret(name) { HIDDEN } else { value };
        Self::Invalid { name: name.to_owned(), value: value.to_owned(), cause }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Default,
    File { path: PathBuf, line: usize },
    Variable(String),
    Flag(&'static str),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("settings"),
            Self::File { path, line } => write!(f, "{}, line {line}", path.display()),
            Self::Variable(name) => write!(f, "variable {name}"),
            Self::Flag(flag) => f.write_str(flag),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {}: {cause}", .path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{origin}: {cause}")]
    Syntax { origin: Origin, cause: String },
    #[error("{origin}: {cause}")]
    Setting { origin: Origin, cause: SettingError },
}
