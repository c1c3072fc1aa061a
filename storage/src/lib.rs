//! Partition logs in Kafka's file formats.
//!
//! A [`Store`] is a data directory, and a [`Log`] one partition in it. The crate is synchronous and has no threads,
//! clock or randomness of its own. It reaches the disk only through a [`FileSystem`], so the same code runs on
//! [`OsFileSystem`] and on [`sim::SimDisk`]. `docs/storage.md` describes the files and what survives a crash.

mod checkpoint;
mod compaction;
mod directory;
mod epochs;
mod error;
mod flush_note;
mod fs;
mod identity;
mod log;
mod names;
mod producers;
pub mod rules;
mod segment;
mod settings;
pub mod sim;
mod store;
mod volume;

pub use compaction::{Compacted, Compaction};
pub use error::{AppendError, Damage, LogError, OpenError, StoreError};
pub use fs::{DirectoryEntry, File, FileLock, FileSystem, OsFileSystem, create_directory_durably, write_atomically};
pub use log::{
    Appended, Flush, Flushed, Found, Log, Origin, Scrub, Slice, StartSnapshot, TimeLookup, VerificationToken,
};
pub use producers::ProducerState;
pub use settings::StoreSettings;
pub use store::{Store, StoredLog};
