//! Appending, and rolling to a new segment.
//!
//! Memory changes only after the write has succeeded. A failed write is cut off again, or else fences the log.

use std::io::IoSlice;
use std::sync::atomic::Ordering;

use skidway_config::TimestampType;
use skidway_protocol::batch::{BatchHeader, Marker, ValidBatch, batches};
use skidway_protocol::{LeaderEpoch, Offset};

use super::Log;
use crate::error::{AppendError, LogError};
use crate::names;
use crate::segment::Summary;

/// Who wrote a batch that a leader appends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Its sequence is checked, and it is refused when the disk is low on space.
    Client,
    /// Markers and coordinators' records. They carry no sequence, and may use the last of the disk.
    Coordinator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: Offset,
    pub last_offset: Offset,
    /// The batch is a retry and was not written again. The offsets are the original's, which may not be committed yet.
    pub duplicate: bool,
    /// Set if the topic's `message.timestamp.type` is `LogAppendTime`.
    pub log_append_time: Option<i64>,
}

impl Log {
    /// Stamps the batch with the next offsets and `epoch`, and writes it with one call.
    pub fn append_as_leader(
        &mut self,
        batch: &ValidBatch,
        epoch: LeaderEpoch,
        origin: Origin,
        now_ms: i64,
    ) -> Result<Appended, AppendError> {
        self.check_usable()?;
        let mut header = BatchHeader { base_offset: self.end_offset(), leader_epoch: epoch, ..batch.header };
        check_order(&header, self.end_offset(), self.latest_epoch())?;
        let marker = batch.marker()?;
        let stamps = self.settings.message_timestamp_type == TimestampType::LogAppendTime;
        if let Some(original) = self.contents.producers.check(&header, marker, origin == Origin::Client)? {
            return Ok(Appended {
                base_offset: original.last_offset - i64::from(original.offset_delta),
                last_offset: original.last_offset,
                duplicate: true,
                log_append_time: stamps.then_some(original.timestamp),
            });
        }
        let volume = &self.directory.volume;
        if origin == Origin::Client && volume.low_on_space.load(Ordering::Relaxed) {
            return Err(AppendError::LowOnSpace { floor_bytes: volume.settings.min_free_bytes });
        }
        if stamps {
            header.stamp_log_append_time(now_ms, &batch.body);
        }
        self.make_room(&header, now_ms)?;
        self.write(&mut [IoSlice::new(&header.encode()), IoSlice::new(&batch.body)])?;
        self.add(&header, marker, now_ms);
        let log_append_time = stamps.then_some(now_ms);
        Ok(Appended {
            base_offset: header.base_offset,
            last_offset: header.last_offset(),
            duplicate: false,
            log_append_time,
        })
    }

    /// Appends fetched batches as they are, with one write for each segment they go to. A partial batch at the end
    /// is ignored. If one is corrupt or out of order, none is appended; if the disk fails, a prefix may be.
    ///
    /// It syncs in two rare cases: when the first batch of an empty log straddles its start, and when compaction
    /// has left a gap of over 2^31 offsets.
    pub fn append_as_follower(&mut self, bytes: &[u8], now_ms: i64) -> Result<(), AppendError> {
        self.check_usable()?;
        let (start, mut end) = (self.start, self.end_offset());
        let mut epoch = self.epoch_at(end - 1);
        let (mut checked, mut has_gap) = (Vec::new(), false);
        for batch in batches(bytes) {
            let batch = batch?;
            let header = batch.header;
            batch.verify_crc()?;
            if start == end && (Offset::ZERO..start).contains(&header.base_offset) && header.last_offset() >= start {
                end = header.base_offset;
            }
            check_order(&header, end, epoch)?;
            has_gap |= header.base_offset > end;
            (end, epoch) = (header.next_offset(), Some(header.leader_epoch));
            checked.push((header, batch.marker()?));
        }
        let straddled = checked.first().map(|(first, _)| first.base_offset).filter(|base| *base < start);
        if let Some(base) = straddled {
            self.restart_at(base, self.contents.producers.clone())?;
        }
        if has_gap && !self.contents.is_sparse {
            self.directory.write(names::SPARSE, &[]).map_err(LogError::from)?;
            self.contents.is_sparse = true;
            self.checkpointed.demand();
        }
        let result = self.write_runs(bytes, &checked, now_ms);
        if straddled.is_some() && self.end_offset() >= start {
            self.set_high_watermark(start);
            self.advance_start_offset(start);
        }
        Ok(result?)
    }

    fn write_runs(
        &mut self,
        mut bytes: &[u8],
        mut batches: &[(BatchHeader, Option<Marker>)],
        now_ms: i64,
    ) -> Result<(), LogError> {
        while let Some((first, _)) = batches.first() {
            self.make_room(first, now_ms)?;
            let mut grown = self.contents.active().summary;
            let (mut count, mut size) = (0, 0);
            while let Some((header, _)) =
                batches.get(count).filter(|(header, _)| count == 0 || self.fits(&grown, header))
            {
                (count, size) = (count + 1, size + header.size());
                grown.size += header.size() as u64;
            }
            self.write(&mut [IoSlice::new(&bytes[..size])])?;
            for (header, marker) in &batches[..count] {
                self.add(header, *marker, now_ms);
            }
            (bytes, batches) = (&bytes[size..], &batches[count..]);
        }
        Ok(())
    }

    fn fits(&self, segment: &Summary, header: &BatchHeader) -> bool {
        segment.can_index(header)
            && segment.size + header.size() as u64 <= self.settings.segment_bytes as u64
            && segment.index_sizes[..2].iter().all(|size| *size < self.settings.segment_index_bytes as usize)
    }

    /// Makes sure that the active segment can take this batch.
    fn make_room(&mut self, header: &BatchHeader, now_ms: i64) -> Result<(), LogError> {
        if self.is_active_old(now_ms) || !self.fits(&self.contents.active().summary, header) {
            self.roll();
        }
        if !self.contents.active().summary.can_index(header) {
            // Recovery takes a gap between segments for a lost tail, unless a checkpoint vouches for it.
            self.contents.roll(&self.directory, header.base_offset);
            self.checkpointed.demand();
            self.count_unflushed();
            if let Some(flush) = self.plan_flush() {
                self.finish_flush(flush.run()).map_err(|error| self.directory.fence("skip offsets", &error))?;
            }
        }
        Ok(())
    }

    /// Age counts from the first batch's arrival, so neither old nor future timestamps can force a roll.
    pub(crate) fn is_active_old(&self, now_ms: i64) -> bool {
        let (settings, active) = (&self.settings, &self.contents.active().summary);
        let limit_ms = match settings.cleanup_policy.compact {
            true => settings.segment_ms.min(settings.max_compaction_lag_ms),
            false => settings.segment_ms,
        };
        let jitter_ms = match settings.segment_jitter_ms.min(limit_ms) {
            ..=0 => 0,
            most => {
                let seed = u64::from(crc32c::crc32c(self.name().as_bytes())) << 32 ^ active.base.0 as u64;
                fastrand::Rng::with_seed(seed).i64(0..most)
            }
        };
        active.size > 0 && now_ms.saturating_sub(active.arrival_ms.0) >= limit_ms - jitter_ms
    }

    /// Seals the active segment, unless it is empty.
    pub fn roll(&mut self) {
        if self.contents.active().summary.size > 0 {
            self.contents.roll(&self.directory, self.end_offset());
            self.checkpointed.demand();
            // If this fails, the next append tries again and reports it.
            if self.check_usable().is_ok() {
                let _ = self.contents.active_mut().create_files();
            }
        }
    }

    fn write(&mut self, parts: &mut [IoSlice<'_>]) -> Result<(), LogError> {
        let active = self.contents.active_mut();
        active.create_files()?;
        let (file, size) = (active.log.get()?, active.summary.size);
        let Err(error) = file.write_vectored_at(parts, size) else { return Ok(()) };
        // The cut is synced, or a power failure could mix the refused bytes with those that take their place.
        let _durable = self.directory.enter(self.directory.generation())?;
        file.set_size(size).map_err(|error| self.directory.fence("undo a failed append", &error))?;
        self.directory.sync(&*file)?;
        let error = LogError::Io(error);
        if error.is_disk_full() {
            self.directory.volume.low_on_space.store(true, Ordering::Relaxed);
        }
        Err(error)
    }

    fn add(&mut self, header: &BatchHeader, marker: Option<Marker>, now_ms: i64) {
        self.contents.add(header, marker, &self.settings, now_ms);
        self.contents.producers.limit(self.directory.volume.settings.max_producers);
        self.checkpointed.bytes_since += header.size() as u64;
        self.count_unflushed();
    }
}

fn check_order(header: &BatchHeader, end: Offset, epoch: Option<LeaderEpoch>) -> Result<(), AppendError> {
    let (first, last) = (header.base_offset, header.last_offset());
    if first < end || last < first || header.next_offset() == Offset::MAX {
        return Err(AppendError::UnexpectedOffset { first, last, end });
    }
    match epoch {
        Some(current) if header.leader_epoch < current => {
            Err(AppendError::StaleLeaderEpoch { found: header.leader_epoch, current })
        }
        _ => Ok(()),
    }
}
