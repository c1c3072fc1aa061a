//! Flink SQL to a job graph.

#[allow(dead_code)]
mod error;

pub use error::SqlError;

/// Compiles a Flink SQL script.
pub fn compile(_sql: &str) -> Result<skidway_plan::JobPlan, SqlError> {
    Err(SqlError { line: 1, column: 1, message: "this build has no SQL planner".into() })
}
