//! The two ways in which an attempt at a job can go wrong.

use arrow::error::ArrowError;
use skidway_plan::ExpressionError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// A replay would meet it again: a bad record, a failing expression, lost input. The job fails at once.
    #[error("{0}")]
    Fatal(String),
    /// A node, a leader or the quorum was lost. The job starts again from its last commit, without limit.
    #[error("{0}")]
    Transient(String),
}

impl From<ExpressionError> for Failure {
    fn from(error: ExpressionError) -> Self {
        Self::Fatal(error.0)
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Self::Fatal(error.to_string())
    }
}

/// Runs `work`, turning a panic into a failure of this job alone.
pub(crate) fn contain<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Failure::Fatal(format!("the job panicked: {}", text.unwrap_or("no message"))))
    })
}
