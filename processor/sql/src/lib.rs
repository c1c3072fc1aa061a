//! Flink SQL to a job graph.
//!
//! `syntax` parses a script, `bind` resolves its names and types into `relation`s and `expression`s
//! with the operators of `function`, `catalog` checks its options, and `lower` prunes the relations
//! and makes operators of them. What no stage understands is refused with its line and column.

mod bind;
mod catalog;
mod error;
mod explain;
mod expression;
mod function;
mod limits;
mod lower;
mod relation;
mod script;
mod shell;
mod syntax;
mod types;

use std::collections::BTreeSet;
use std::ops::Range;
use std::thread;

use skidway_plan::{JobPlan, Modules, RowType};

use catalog::NoModules;
pub use error::SqlError;
pub use shell::{Cells, Query};

/// Compiles a Flink SQL script. The same text always gives the same plan.
///
/// The work runs on a thread of its own, so it needs little of the caller's stack. It blocks until done.
pub fn compile(sql: &str) -> Result<JobPlan, SqlError> {
    compile_keeping(sql, &BTreeSet::new())
}

/// As [`compile`], but operators also store those of an earlier plan's [`JobPlan::stored_columns`] that they have.
pub fn compile_keeping(sql: &str, stored_columns: &BTreeSet<u64>) -> Result<JobPlan, SqlError> {
    compile_with(sql, stored_columns, &NoModules)
}

/// As [`compile_keeping`], for a script that may name modules.
pub fn compile_with(sql: &str, stored_columns: &BTreeSet<u64>, modules: &dyn Modules) -> Result<JobPlan, SqlError> {
    on_own_stack(|| script::compile(sql, stored_columns, modules).map(|(_, plan)| plan))
}

/// Each module that a script names, and the bytes of `sql` that name it, quotes included.
pub fn named_modules(sql: &str) -> Vec<(String, Range<usize>)> {
    syntax::named_modules(sql)
}

/// The logical and physical graphs of a script that [`compile`] accepts, as text for people.
pub fn explain(sql: &str) -> Result<String, SqlError> {
    explain_with(sql, &NoModules)
}

/// As [`explain`], for a script that may name modules.
pub fn explain_with(sql: &str, modules: &dyn Modules) -> Result<String, SqlError> {
    on_own_stack(|| {
        script::compile(sql, &BTreeSet::new(), modules).map(|(outputs, plan)| explain::explain(&outputs, &plan))
    })
}

/// Compiles a script that ends with a `SELECT`, where a job's has its `INSERT`.
pub fn compile_query(sql: &str, cells: Cells) -> Result<Query, SqlError> {
    on_own_stack(|| shell::compile(sql, cells))
}

/// As [`compile_query`], but a job's script is taken too, and gives the rows of its first `INSERT`.
pub fn compile_preview(sql: &str, cells: Cells) -> Result<Query, SqlError> {
    on_own_stack(|| shell::preview(sql, cells))
}

/// The columns of the `SELECT` that ends a script, even if its tables cannot be read.
pub fn columns(sql: &str) -> Result<RowType, SqlError> {
    on_own_stack(|| shell::columns(sql))
}

/// Checks a script of only `SET`, `CREATE` and `DROP`, and names the tables and views that it leaves.
pub fn declared(sql: &str) -> Result<Vec<String>, SqlError> {
    on_own_stack(|| shell::declared(sql))
}

fn on_own_stack<T: Send>(work: impl FnOnce() -> Result<T, SqlError> + Send) -> Result<T, SqlError> {
    let failure = |message| SqlError { line: 1, column: 1, message };
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("sql-compiler".into()).stack_size(limits::COMPILER_STACK_BYTES);
        let compiler = builder.spawn_scoped(scope, work);
        let compiler = compiler.map_err(|error| failure(format!("cannot start the SQL compiler: {error}")))?;
        compiler.join().map_err(|_| failure("the SQL compiler failed on this script, which is a bug".into()))?
    })
}
