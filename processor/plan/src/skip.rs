//! Input that has failed a job, and that its user has told it to pass over.

use serde::{Deserialize, Serialize};

/// It names what it skips, so that a replay skips the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Skip {
    Record(BadRecord),
    /// A row that a join or an aggregate made, and that is therefore no one record: the digest of how it fails.
    Row(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadRecord {
    /// The source that cannot take it.
    pub table: String,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub cause: String,
}
