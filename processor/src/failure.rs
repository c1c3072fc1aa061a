//! The two ways in which an attempt at a job can go wrong.

use arrow::error::ArrowError;
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use skidway_plan::ExpressionError;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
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

/// [`contain`], for work that never waits.
pub(crate) fn contain_now<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    contain(async { work() }).now_or_never().expect("nothing in it waits")
}

/// Runs `work`, turning a panic into a failure of this job alone. A [`Failure`] that unwinds stays as it is.
pub(crate) async fn contain<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    std::panic::AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        if let Some(failure) = panic.downcast_ref::<Failure>() {
            return Err(failure.clone());
        }
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Failure::Fatal(format!("the job panicked: {}", text.unwrap_or("no message"))))
    })
}
