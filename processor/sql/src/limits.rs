//! Bounds on a script, so that compiling and evaluating any text takes bounded time and stack.

use std::cell::Cell;

use sqlparser::tokenizer::Location;

use crate::error::{Result, refuse};

pub(crate) const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// Also bounds the depth of a syntax tree, since `a + b + ...` nests without recursion in the parser.
pub(crate) const MAX_TOKENS: usize = 100_000;

/// Parentheses and subqueries within one another.
pub(crate) const MAX_NESTING: usize = 100;

/// `ROW`, `ARRAY` and `MAP` types within one another.
pub(crate) const MAX_TYPE_NESTING: usize = 32;

/// Operands that the parser may try. It backtracks, so nested mistakes could take exponential time.
pub(crate) const MAX_PARSER_STEPS: usize = 10 * MAX_TOKENS;

/// Evaluation recurses this deep on a job's own thread.
pub(crate) const MAX_EXPRESSION_DEPTH: usize = 200;

/// Columns and operations in a whole script, counting each repetition that `*`, `IN` or a view brings.
const MAX_EXPANDED_SIZE: usize = 1_000_000;

/// Operators behind one table or view, counting each use of a repeated view.
pub(crate) const MAX_RELATION_SIZE: usize = 1_000;

/// Tables in one `FROM`, and subqueries in one `SELECT`.
pub(crate) const MAX_JOINS: usize = 100;

/// Keeps windows' and joins' sums of times far from overflow: about 10,000 years.
pub(crate) const MAX_DURATION_MS: i64 = 10_000 * 366 * 86_400_000;

pub(crate) const MAX_COLUMNS: usize = 4_096;

/// The text that one function may produce for one batch; Arrow's offsets have 31 bits.
pub(crate) const MAX_TEXT_BYTES: usize = 256 << 20;

/// The elements of arrays and maps that one function may produce for one batch.
pub(crate) const MAX_ELEMENTS: usize = 16 << 20;

/// JSON text that is nested deeper counts as not JSON.
pub(crate) const MAX_JSON_DEPTH: usize = 200;

/// The steps back that a regular expression with look-around or back-references may take in one search.
pub(crate) const MAX_REGEX_BACKTRACKS: usize = 10_000_000;

/// Enough for the deepest syntax tree. Pages that are never touched cost nothing.
pub(crate) const COMPILER_STACK_BYTES: usize = 256 << 20;

/// How far a script has expanded. A few words can stand for thousands of columns or operations.
#[derive(Debug, Default)]
pub(crate) struct Budget(Cell<usize>);

impl Budget {
    pub(crate) fn spent(&self) -> usize {
        self.0.get()
    }

    pub(crate) fn spend(&self, size: usize, at: Location) -> Result<()> {
        self.0.set(self.spent().saturating_add(size));
        if self.spent() > MAX_EXPANDED_SIZE {
            return refuse(
                at,
                format!("the script expands to more than {MAX_EXPANDED_SIZE} columns and operations; simplify it"),
            );
        }
        Ok(())
    }
}
