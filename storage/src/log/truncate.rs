//! Cutting a log's end, and starting it afresh. Both sync, and both are durable when they return.
//!
//! Truncation is recovery with a limit, so indexes, epochs and producers are rebuilt by the code that rebuilds them
//! after a crash. A failure in either leaves memory and files at odds, so it fences the log.

use skidway_protocol::Offset;

use super::recovery::Recovery;
use super::{Contents, Log};
use crate::checkpoint::Checkpoint;
use crate::directory::Durable;
use crate::epochs::Epochs;
use crate::error::LogError;
use crate::producers::Producers;
use crate::rules::Rule;
use crate::segment::Segment;
use crate::volume::Aside;

impl Log {
    /// Removes every batch that reaches `offset`, so the log may end below it. At or beyond the log's end this does
    /// no I/O, and only forgets epochs that hold no record. Below the start it empties the log.
    pub fn truncate_to(&mut self, offset: Offset) -> Result<(), LogError> {
        self.check_usable()?;
        if offset >= self.end_offset() {
            self.contents.epochs.cut_from(self.end_offset());
            return Ok(());
        }
        if offset < self.start {
            return self.reset_to(offset, None);
        }
        let directory = self.directory.clone();
        let mut durable = directory.supersede();
        directory.check_fence()?;
        let now_ms = self.contents.segments.iter().map(|segment| segment.summary.arrival_ms.1).max().unwrap_or(0);
        let recovered = Recovery::new(&directory, &self.settings, Some(offset), now_ms)
            .and_then(|recovery| recovery.run(&mut durable));
        let old = std::mem::replace(
            &mut self.contents,
            recovered.inspect_err(|error| drop(directory.fence("truncate", error)))?,
        );
        if !Rule::RebuildProducersOnTruncation.holds() {
            self.contents.producers = old.producers;
        }
        self.settle(&durable);
        // A socket may still hold pages of the file that was cut, so nothing more is written to it.
        self.roll();
        Ok(())
    }

    /// Discards the whole log, which then starts and ends at `offset`. `producer_snapshot` is what the leader's
    /// [`Log::producer_snapshot_at_start`] gave for that offset.
    pub fn reset_to(&mut self, offset: Offset, producer_snapshot: Option<&[u8]>) -> Result<(), LogError> {
        self.check_usable()?;
        if offset < Offset::ZERO {
            return Err(LogError::OutOfRange { offset, start: self.start, end: self.end_offset() });
        }
        let producers = producer_snapshot.map_or(Some(Producers::default()), Producers::from_snapshot);
        self.restart_at(offset, producers.ok_or(LogError::MalformedSnapshot)?)
    }

    pub(super) fn restart_at(&mut self, offset: Offset, producers: Producers) -> Result<(), LogError> {
        let directory = self.directory.clone();
        let mut durable = directory.supersede();
        directory.check_fence()?;
        self.close_files();
        self.replace_directory(&mut durable, offset, &producers)
            .map_err(|error| directory.fence("reset the log", &error))?;
        let segments = vec![Segment::new(&directory, offset)];
        self.contents = Contents { segments, producers, epochs: Epochs::default(), is_sparse: false };
        (self.start, self.high_watermark, self.flushed) = (offset, offset, offset);
        self.settle(&durable);
        Ok(())
    }

    /// A crash leaves the old log, the new one, or an empty one at offset 0.
    fn replace_directory(&self, durable: &mut Durable, offset: Offset, producers: &Producers) -> Result<(), LogError> {
        let (directory, volume) = (&self.directory, &self.directory.volume);
        let old = volume.move_aside(&directory.name, Aside::Delete)?;
        volume.sync_names()?;
        crate::fs::if_present(volume.fs.remove_directory(&old))?;
        directory.create()?;
        directory.anchor()?;
        directory.write_snapshot(offset, &producers.to_snapshot())?;
        directory.sync_names()?;
        directory.commit(durable, Checkpoint::empty(directory.topic_id, offset))
    }
}
