//! Sources: deciding what to read, and turning what is fetched into rows and watermarks.

mod culprit;
mod decode;
mod enumerate;
mod generate;
mod reader;

pub use culprit::Verdict;
pub(crate) use enumerate::{enumerate, has_new_partitions};
pub(crate) use reader::SourceReader;

use crate::state::Split;

impl Split {
    /// A generator has one split, of no topic.
    pub(crate) fn is_generated(&self) -> bool {
        self.topic.is_empty()
    }
}

impl std::fmt::Display for Split {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "topic {}, partition {}", self.topic, self.partition)
    }
}
