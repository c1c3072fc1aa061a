//! Writing a cleaned segment, and putting it in the place of the segments it was made from.
//!
//! Its files are written and synced under temporary names. One checkpoint then commits the swap, and only after
//! that are files renamed, which recovery finishes if it must. Readers hold the old segments until the log lets
//! go of them.

use std::sync::Arc;

use skidway_protocol::batch::{BatchBuilder, BatchHeader};
use skidway_protocol::{Codec, Offset};

use crate::checkpoint::Swap;
use crate::directory::{Directory, Generation};
use crate::error::LogError;
use crate::fs::File;
use crate::names;
use crate::segment::{Abort, LONG_READ_BYTES, Segment, Summary};

pub(super) struct Replacement<'a> {
    directory: &'a Directory,
    generation: Generation,
    swap: Swap,
    index_interval_bytes: u64,
    segment: Segment,
    file: Arc<dyn File>,
    /// The end of the segment, not yet written.
    buffer: Vec<u8>,
    /// Set once a checkpoint may name the files.
    is_committed: bool,
}

impl<'a> Replacement<'a> {
    pub fn begin(
        directory: &'a Directory,
        generation: Generation,
        base: Offset,
        index_interval_bytes: u64,
    ) -> Result<Self, LogError> {
        let durable = directory.enter(generation)?;
        let swap = Swap { number: durable.checkpoint.last_swap.number + 1, base };
        let name = |extension: &str| names::cleaned(base, extension, swap.number);
        let mut segment = Segment::named(directory, Summary::empty(base), Vec::new(), name);
        segment.create_files()?;
        let file = segment.log.get_once()?;
        Ok(Self {
            directory,
            generation,
            swap,
            index_interval_bytes,
            segment,
            file,
            buffer: Vec::new(),
            is_committed: false,
        })
    }

    pub fn summary(&self) -> &Summary {
        &self.segment.summary
    }

    pub fn add(&mut self, header: &BatchHeader, body: &[u8], abort: Option<&Abort>) -> Result<(), LogError> {
        if !self.segment.summary.can_index(header) {
            return Err(std::io::Error::other("the cleaned segment would exceed 2 GiB").into());
        }
        self.buffer.extend_from_slice(&header.encode());
        self.buffer.extend_from_slice(body);
        self.segment.add(header, self.index_interval_bytes, 0);
        if let Some(abort) = abort {
            self.segment.add_abort(abort);
        }
        if self.buffer.len() >= LONG_READ_BYTES { self.write_buffer() } else { Ok(()) }
    }

    /// Stands in for a last batch that was dropped. Readers need it to reach the segment's end, and recovery to
    /// see that the next segment follows.
    pub fn add_cover(&mut self, dropped: &BatchHeader) -> Result<(), LogError> {
        let BatchHeader { base_offset, leader_epoch, last_offset_delta, .. } = *dropped;
        let mut header = BatchHeader {
            base_offset,
            leader_epoch,
            last_offset_delta,
            ..BatchBuilder::new(Codec::None).finish().header
        };
        header.seal(&[]);
        self.add(&header, &[], None)
    }

    fn write_buffer(&mut self) -> Result<(), LogError> {
        self.file.write_at(&self.buffer, self.segment.summary.size - self.buffer.len() as u64)?;
        self.buffer.clear();
        Ok(())
    }

    /// Replaces `sources` on disk, and returns the segment that the log should now hold in their place.
    pub fn commit(mut self, sources: &[Segment]) -> Result<Segment, LogError> {
        let directory = self.directory;
        self.write_buffer()?;
        self.segment.seal();
        let arrivals = sources.iter().filter(|source| source.summary.size > 0).map(|source| source.summary.arrival_ms);
        self.segment.summary.arrival_ms = arrivals.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        // The long sync is of a file that nobody else knows, so flushes need not wait for it.
        directory.sync(&*self.file)?;

        let mut durable = directory.enter(self.generation)?;
        for index in self.segment.unwritten().iter().filter(|index| !index.bytes.is_empty()) {
            let file = index.file.create()?;
            file.write_at(&index.bytes, 0)?;
            directory.sync(&*file)?;
        }
        directory.write(names::SPARSE, &[])?;
        directory.sync_names()?;
        let (summary, mut checkpoint) = (self.segment.summary, durable.checkpoint.clone());
        let first = checkpoint.segments.partition_point(|listed| listed.base < summary.base);
        let replaced = first..first + sources.len();
        if !checkpoint
            .segments
            .get(replaced.clone())
            .is_some_and(|listed| listed.iter().eq(sources.iter().map(|source| &source.summary)))
        {
            return Err(LogError::Superseded);
        }
        checkpoint.segments.splice(replaced, [summary]);
        checkpoint.fallback =
            checkpoint.fallback.filter(|fallback| !(summary.base..summary.end).contains(&fallback.base));
        checkpoint.last_swap = self.swap;
        let committed = directory.commit(&mut durable, checkpoint);
        self.is_committed = committed.is_ok() || directory.check_fence().is_err();
        committed?;

        let renamed = sources.iter().try_for_each(|source| source.retire(directory));
        renamed
            .and_then(|()| self.segment.rename_files(directory, |extension| names::numbered(summary.base, extension)))
            .map_err(|error| directory.fence("put a cleaned segment in place", &error))?;
        directory.sync_names()?;
        self.segment.flushed_size = summary.size;
        self.segment.set_written(&summary, false);
        Ok(self.segment.clone())
    }
}

impl Drop for Replacement<'_> {
    fn drop(&mut self) {
        // Whatever is left here, the next recovery removes.
        if !self.is_committed
            && let Ok(_durable) = self.directory.enter(self.generation)
        {
            let _ = self.segment.remove_files();
        }
    }
}
