//! A note of how far a log was flushed past its checkpoint, so that recovery can tell rot from a torn tail.
//!
//! It is written after the sync that it describes and gets no sync of its own. A power cut may therefore leave an
//! older note or none, but never a false one: whoever cuts the log first removes the note and syncs the directory.

use std::io;

use skidway_protocol::Offset;

use crate::directory::{Directory, Durable};
use crate::fs::if_present;
use crate::names;

impl Directory {
    /// Says that everything below `offset` is on disk. The flush is good without it, so a failure is passed over.
    pub fn note_flush(&self, durable: &mut Durable, offset: Offset) {
        let newest = Some((self.generation(), offset));
        if !durable.exists || offset <= durable.checkpoint.flushed || newest <= durable.noted {
            return;
        }
        let write = || {
            let (path, bytes) = (self.path.join(names::FLUSH_NOTE), offset.0.to_be_bytes());
            let file = if_present(self.fs().open(&path))?.map_or_else(|| self.fs().create(&path), Ok)?;
            file.write_at(&[&bytes[..], &crc32c::crc32c(&bytes).to_be_bytes()].concat(), 0)
        };
        match write() {
            Ok(()) => durable.noted = newest,
            Err(error) => tracing::debug!(log = self.name, "cannot write {}: {error}", names::FLUSH_NOTE),
        }
    }

    /// Zero if the note is missing or torn.
    pub fn noted_flush(&self) -> io::Result<Offset> {
        let bytes = self.read(names::FLUSH_NOTE)?.unwrap_or_default();
        let intact = bytes.split_first_chunk().filter(|(offset, crc)| crc32c::crc32c(*offset).to_be_bytes() == **crc);
        Ok(intact.map_or(Offset::ZERO, |(offset, _)| Offset(i64::from_be_bytes(*offset))))
    }
}
