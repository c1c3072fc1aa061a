//! All that follows from a log's batches. Appends and recovery both build it here, so they cannot disagree.

use skidway_config::TopicSettings;
use skidway_protocol::Offset;
use skidway_protocol::batch::{BatchHeader, Marker};

use crate::directory::Directory;
use crate::epochs::Epochs;
use crate::producers::Producers;
use crate::segment::Segment;

#[derive(Debug)]
pub(crate) struct Contents {
    /// Never empty. Each begins where the one before ends, unless the gap is too wide for an index to span.
    pub segments: Vec<Segment>,
    pub producers: Producers,
    pub epochs: Epochs,
    /// Whether offsets may be skipped, because this replica or its leader has compacted.
    pub is_sparse: bool,
}

impl Contents {
    pub fn active(&self) -> &Segment {
        self.segments.last().expect("a log has a segment")
    }

    pub fn active_mut(&mut self) -> &mut Segment {
        self.segments.last_mut().expect("a log has a segment")
    }

    pub fn end(&self) -> Offset {
        self.active().summary.end
    }

    /// The segment that would hold `offset`, and all after it.
    pub fn segments_from(&self, offset: Offset) -> &[Segment] {
        &self.segments[self.segments.partition_point(|segment| segment.summary.base <= offset).saturating_sub(1)..]
    }

    /// Takes note of a batch at the end of the active segment's file.
    pub fn add(&mut self, header: &BatchHeader, marker: Option<Marker>, settings: &TopicSettings, now_ms: i64) {
        self.epochs.extend(header.leader_epoch, header.base_offset);
        let abort = self.producers.apply(header, marker, now_ms);
        let active = self.active_mut();
        active.add(header, settings.index_interval_bytes as u64, now_ms);
        if let Some(abort) = abort {
            active.add_abort(&abort);
        }
    }

    /// Starts a new segment at `base`, unless the active one starts there. Touches no file.
    pub fn roll(&mut self, directory: &Directory, base: Offset) {
        if base > self.active().summary.base {
            self.active_mut().seal();
            let mut segment = Segment::new(directory, base);
            segment.snapshot = Some(self.producers.to_snapshot());
            self.segments.push(segment);
        }
    }
}
