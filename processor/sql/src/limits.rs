//! Bounds on a script, so that compiling and evaluating any text takes bounded time and stack.

pub(crate) const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// Also bounds the depth of a syntax tree, since `a + b + ...` nests without recursion in the parser.
pub(crate) const MAX_TOKENS: usize = 100_000;

/// Parentheses, subqueries and types within one another.
pub(crate) const MAX_NESTING: usize = 100;

/// Operands that the parser may try. It backtracks, so nested mistakes could take exponential time.
pub(crate) const MAX_PARSER_STEPS: usize = 10 * MAX_TOKENS;

/// Evaluation recurses this deep on a job's own thread.
pub(crate) const MAX_EXPRESSION_DEPTH: usize = 200;

/// Operations in one expression, counting each use of a repeated operand.
pub(crate) const MAX_EXPRESSION_SIZE: usize = 100_000;

/// Operators behind one table or view, counting each use of a repeated view.
pub(crate) const MAX_RELATION_SIZE: usize = 1_000;

pub(crate) const MAX_COLUMNS: usize = 4_096;

/// The text that one function may produce for one batch; Arrow's offsets have 31 bits.
pub(crate) const MAX_TEXT_BYTES: usize = 256 << 20;

/// Enough for the deepest syntax tree. Pages that are never touched cost nothing.
pub(crate) const COMPILER_STACK_BYTES: usize = 256 << 20;
