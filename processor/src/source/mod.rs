//! Sources: deciding what to read, and turning what is fetched into rows and watermarks.

mod decode;
mod enumerate;
mod reader;

pub(crate) use enumerate::{enumerate, has_new_partitions};
pub(crate) use reader::SourceReader;

use crate::state::Split;

impl std::fmt::Display for Split {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "topic {}, partition {}", self.topic, self.partition)
    }
}
