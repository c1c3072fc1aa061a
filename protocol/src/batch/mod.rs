//! Record batches in Kafka's format 2: the unit that is produced, stored, replicated and fetched.
//!
//! A [`Batch`] is a view of bytes whose header parses. A [`ValidBatch`] has had every record checked, by
//! [`validate`] or by being built with a [`BatchBuilder`].

mod builder;
mod committed;
mod error;
mod header;
mod marker;
mod record;
mod valid;
mod validation;
mod view;

pub use builder::BatchBuilder;
pub use committed::{AbortedTransaction, CommittedBatches, read_committed};
pub use error::BatchError;
pub use header::{BatchHeader, HEADER_BYTES, LOG_OVERHEAD_BYTES, NO_SEQUENCE, NO_TIMESTAMP, sequence_after};
pub use marker::{Marker, Outcome};
pub use record::{Header, Headers, Record, RecordReader};
pub use valid::ValidBatch;
pub use validation::{Limits, validate};
pub use view::{Batch, Batches, batches};
