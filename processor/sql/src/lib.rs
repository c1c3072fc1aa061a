//! Flink SQL to a job graph.
//!
//! `syntax` parses a script, `bind` resolves its names and types into `relation`s and `expression`s
//! with the operators of `function`, `catalog` checks its options, and `lower` prunes the relations
//! and makes operators of them. What no stage understands is refused with its line and column.

mod bind;
mod catalog;
mod error;
mod expression;
mod function;
mod limits;
mod lower;
mod relation;
mod script;
mod syntax;
mod types;

use std::thread;

use skidway_plan::JobPlan;

pub use error::SqlError;

/// Compiles a Flink SQL script. The same text always gives the same plan.
///
/// The work runs on a thread of its own, so it needs little of the caller's stack. It blocks until done.
pub fn compile(sql: &str) -> Result<JobPlan, SqlError> {
    let failure = |message| SqlError { line: 1, column: 1, message };
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("sql-compiler".into()).stack_size(limits::COMPILER_STACK_BYTES);
        let compiler = builder.spawn_scoped(scope, || script::compile(sql));
        let compiler = compiler.map_err(|error| failure(format!("cannot start the SQL compiler: {error}")))?;
        compiler.join().map_err(|_| failure("the SQL compiler failed on this script, which is a bug".into()))?
    })
}
