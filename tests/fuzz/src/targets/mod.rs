//! One target for each family of parsers. Each file says what its input is, and what must hold.

mod batch;
mod peer;
mod properties;
mod recovery;
mod request;
mod rows;
mod savepoint;
mod sql;

use crate::Target;

pub static TARGETS: [Target; 8] = [
    request::TARGET,
    batch::TARGET,
    recovery::TARGET,
    peer::TARGET,
    properties::TARGET,
    sql::TARGET,
    rows::TARGET,
    savepoint::TARGET,
];

const TOO_SHORT: &str = "the input ends before its selectors";

fn cause(error: impl ToString) -> String {
    error.to_string()
}
