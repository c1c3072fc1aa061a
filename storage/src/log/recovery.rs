//! Rebuilding a log from its files, to open it and to truncate it.
//!
//! Recovery trusts what the checkpoint lists and replays the rest, up to the first batch that is torn or out of
//! order. It reads first, and cuts nothing unless the log reaches as far as it was known to be flushed. Each of its
//! repairs can be interrupted and done again.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use skidway_config::TopicSettings;
use skidway_protocol::Offset;

use super::flush::Checkpointed;
use super::{Contents, Log, scrub};
use crate::checkpoint::Checkpoint;
use crate::directory::{Directory, Durable};
use crate::error::{Damage, LogError};
use crate::names;
use crate::producers::Producers;
use crate::segment::{LONG_READ_BYTES, MAX_DISTANCE, Scanner, Segment, Summary};

pub(super) struct Recovery<'a> {
    directory: &'a Directory,
    settings: &'a TopicSettings,
    now_ms: i64,
    /// Truncation: the batch that reaches this offset is cut, with all after it.
    limit: Option<Offset>,
    /// The size of every file in the directory.
    files: BTreeMap<String, u64>,
}

impl Log {
    pub(crate) fn open(directory: Arc<Directory>, settings: TopicSettings, now_ms: i64) -> Result<Self, LogError> {
        let mut durable = directory.supersede();
        let contents = Recovery::new(&directory, &settings, None, now_ms)?.run(&mut durable)?;
        let mut log = Self {
            directory: directory.clone(),
            settings,
            contents,
            start: durable.checkpoint.start,
            high_watermark: durable.checkpoint.high_watermark,
            flushed: durable.checkpoint.flushed,
            cleaning: durable.checkpoint.cleaning,
            checkpointed: Checkpointed::of(&durable),
            retired: Vec::new(),
            compaction: Weak::new(),
            is_counted_unflushed: false,
            is_closed: false,
            is_abandoned: false,
        };
        log.settle(&durable);
        Ok(log)
    }

    /// Brings the log's offsets into line with contents that were just rebuilt.
    pub(super) fn settle(&mut self, durable: &Durable) {
        let end = self.end_offset();
        self.start = self.start.min(end);
        self.high_watermark = self.high_watermark.clamp(self.start, end);
        self.set_flushed(self.flushed.min(end));
        self.cleaning = durable.checkpoint.cleaning;
        self.retired.clear();
        self.contents.epochs.cut_before(self.start);
        self.contents.producers.set_high_watermark(self.high_watermark);
        self.checkpointed = Checkpointed::of(durable);
        let unsettled = self.contents.segments_from(self.checkpointed.last_base);
        self.checkpointed.bytes_since =
            unsettled.iter().map(|segment| segment.summary.size - segment.flushed_size).sum();
        // Only a checkpoint makes sure that the name of the sparse marker is durable.
        let has_new_names = unsettled.len() > 1 || (self.contents.is_sparse && self.checkpointed.bytes_since > 0);
        if has_new_names || self.checkpointed.end < self.flushed || self.checkpointed.start < self.start {
            self.checkpointed.demand();
        }
        self.close_files();
    }
}

impl<'a> Recovery<'a> {
    pub fn new(
        directory: &'a Directory,
        settings: &'a TopicSettings,
        limit: Option<Offset>,
        now_ms: i64,
    ) -> Result<Self, LogError> {
        let entries = directory.fs().list(&directory.path)?.into_iter().filter(|entry| !entry.is_directory);
        let files = entries.map(|entry| (entry.name, entry.size_bytes)).collect();
        Ok(Self { directory, settings, now_ms, limit, files })
    }

    pub fn run(mut self, durable: &mut Durable) -> Result<Contents, LogError> {
        let old = durable.checkpoint.clone();
        self.finish_swap(&old)?;
        // Retention and compaction drop a segment from the checkpoint before they remove its files.
        let is_leftover = |name: &str| match names::parse_numbered(name) {
            Some((base, extension)) if names::SEGMENT_FILES.contains(&extension) => {
                base < old.last().base && old.segment(base).is_none()
            }
            _ => names::is_temporary(name),
        };
        let leftovers: Vec<_> = self.files.extract_if(.., |name, _| is_leftover(name)).map(|(name, _)| name).collect();

        let mut new = old.clone();
        let mut contents = self.load(&mut new)?;
        if self.limit.is_none() {
            scrub::check_tail(&contents, self.directory.volume.settings.recheck_bytes)?;
        }
        // Removing the checkpoint is how an operator accepts the loss of whatever is damaged.
        let has_note = self.files.contains_key(names::FLUSH_NOTE);
        let noted = if has_note && durable.exists { self.directory.noted_flush()? } else { Offset::ZERO };
        self.replay(&mut contents, &old, old.flushed.max(noted))?;
        if has_note && (self.limit.is_some() || !durable.exists) {
            // Every cut below, and a log's first checkpoint, comes after a sync of the directory.
            self.directory.remove(names::FLUSH_NOTE)?;
        }
        let end = contents.end();
        for offset in [&mut new.start, &mut new.high_watermark, &mut new.flushed, &mut new.cleaning.cleaned] {
            *offset = end.min(*offset);
        }

        let repairs = self.repairs(&contents, &new);
        // A process that died may have left a cut or a checkpoint that is visible but not durable.
        if leftovers.iter().any(|name| name == names::UNSYNCED) && contents.active().has_files {
            self.directory.sync(&*contents.active().log.get_once()?)?;
        }
        if !leftovers.is_empty() || !repairs.is_empty() || self.limit.is_some() {
            self.directory.sync_names()?;
        }
        leftovers.iter().try_for_each(|name| self.directory.remove(name))?;
        if new != old {
            self.directory.sync_names()?;
            self.directory.volume.with_reserve(|| self.directory.commit(durable, new.clone()))?;
        }
        self.repair(&repairs)?;
        if self.limit.is_none() {
            self.rewrite_unflushed(&contents, &old)?;
        }
        let expected = new.epochs.to_text();
        if durable.exists
            && self.directory.read(names::EPOCHS)?.is_none_or(|text| text != expected.as_bytes())
            && let Err(error) = self.directory.write_epochs(&new.epochs)
        {
            tracing::warn!(log = self.directory.name, "cannot rewrite {}: {error}", names::EPOCHS);
        }
        Ok(contents)
    }

    fn size_of(&self, base: Offset, extension: &str) -> Option<u64> {
        self.files.get(&names::numbered(base, extension)).copied()
    }

    fn damage(&self, base: Offset, position: u64, cause: String) -> LogError {
        Damage { file: self.directory.path.join(names::numbered(base, names::LOG)), position, cause }.into()
    }

    /// Puts the files of a committed compaction in place.
    fn finish_swap(&mut self, checkpoint: &Checkpoint) -> Result<(), LogError> {
        let (swap, path) = (checkpoint.last_swap, &self.directory.path);
        for extension in names::SEGMENT_FILES {
            let (from, to) = (names::cleaned(swap.base, extension, swap.number), names::numbered(swap.base, extension));
            if let Some(size) = self.files.remove(&from) {
                self.directory.sync_names()?;
                self.directory.fs().rename(&path.join(from), &path.join(&to))?;
                self.directory.sync_names()?;
                self.files.insert(to, size);
            }
        }
        Ok(())
    }

    /// Loads the log as of the recovery point, first rewinding that below the limit and any unusable index or snapshot.
    fn load(&self, checkpoint: &mut Checkpoint) -> Result<Contents, LogError> {
        let mut abort_indexes = Vec::new();
        let mut usable_upto = self.limit.unwrap_or(Offset::MAX);
        for summary in &checkpoint.segments {
            let size = self.size_of(summary.base, names::LOG).unwrap_or(0);
            if size < summary.size {
                return Err(self.damage(
                    summary.base,
                    size,
                    format!("it ends there, but {} bytes were flushed", summary.size),
                ));
            }
            let aborts = self.load_indexes(summary)?;
            if aborts.is_none() {
                tracing::warn!(log = self.directory.name, "rebuilding the indexes of the segment at {}", summary.base);
                usable_upto = usable_upto.min(summary.base);
            }
            abort_indexes.push(aborts.unwrap_or_default());
        }
        checkpoint.rewind(usable_upto);
        let mut producers = loop {
            let offset = checkpoint.recovery_point();
            let bytes = self.directory.read(&names::numbered(offset, names::SNAPSHOT))?;
            if let Some(producers) = bytes.and_then(|bytes| Producers::from_snapshot(&bytes)) {
                break producers;
            }
            if offset > Offset::ZERO {
                tracing::warn!(log = self.directory.name, "the producer snapshot at {offset} is missing or damaged");
            }
            if offset == checkpoint.segments[0].base {
                break Producers::default();
            }
            checkpoint.rewind(offset - 1);
        };
        producers.unreplicated = checkpoint.unreplicated.clone();
        let segments = checkpoint.segments.iter().zip(abort_indexes).map(|(summary, mut aborts)| {
            aborts.truncate(summary.index_sizes[2]);
            Segment::stored(self.directory, *summary, aborts)
        });
        let is_sparse = self.files.contains_key(names::SPARSE);
        Ok(Contents { segments: segments.collect(), producers, epochs: checkpoint.epochs.clone(), is_sparse })
    }

    /// The segment's abort index, if all three of its indexes are usable.
    fn load_indexes(&self, summary: &Summary) -> Result<Option<Vec<u8>>, LogError> {
        let mut sizes = names::SEGMENT_FILES[1..].iter().zip(summary.index_sizes);
        if sizes.any(|(extension, size)| self.size_of(summary.base, extension).unwrap_or(0) < size as u64) {
            return Ok(None);
        }
        let mut aborts = Vec::new();
        if summary.index_sizes[2] > 0 {
            aborts = self.directory.read(&names::numbered(summary.base, names::ABORT_INDEX))?.unwrap_or_default();
            aborts.truncate(summary.index_sizes[2]);
        }
        Ok(Some(aborts).filter(|aborts| crc32c::crc32c(aborts) == summary.aborts_crc))
    }

    /// Adds the batches after the recovery point, following the chain of segments, which must reach `flushed`.
    fn replay(&self, contents: &mut Contents, old: &Checkpoint, flushed: Offset) -> Result<(), LogError> {
        let logs = self.files.keys().filter_map(|name| names::parse_numbered(name)).filter(|file| file.1 == names::LOG);
        // The checkpoint may list segments that have no file, because they are empty.
        let mut bases: Vec<_> =
            logs.map(|file| file.0).chain(old.segments.iter().map(|summary| summary.base)).collect();
        bases.sort_unstable();
        let limit = self.limit.unwrap_or(Offset::MAX);
        let stop = loop {
            let base = contents.active().summary.base;
            let replayed = self.replay_active(contents, limit);
            if let Some(known) = old.segment(base).filter(|known| known.size > 0) {
                let active = &mut contents.active_mut().summary;
                let last_ms = if active.size > known.size { active.arrival_ms.1 } else { known.arrival_ms.1 };
                active.arrival_ms = (known.arrival_ms.0, last_ms);
            }
            match replayed {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(error @ LogError::Damaged(_)) => break error,
                Err(error) => return Err(error),
            }
            let end = contents.end();
            // Segments adjoin, but for a gap that no index could span, and a checkpoint vouches for each of those.
            let follows = |next: &&Offset| **next == end || (**next - end > MAX_DISTANCE / 2 && **next <= old.flushed);
            match bases.get(bases.partition_point(|other| *other <= base)).filter(follows) {
                Some(&next) if next > limit => return Ok(()),
                Some(&next) => contents.roll(self.directory, next),
                None => {
                    let cause = format!("the log ends at offset {end}, but was flushed up to {flushed}");
                    break self.damage(base, contents.active().summary.size, cause);
                }
            }
        };
        if contents.end() < flushed.min(limit) { Err(stop) } else { Ok(()) }
    }

    /// Returns whether it stopped at the limit.
    fn replay_active(&self, contents: &mut Contents, limit: Offset) -> Result<bool, LogError> {
        let active = contents.active_mut();
        let Some(size) = self.size_of(active.summary.base, names::LOG) else { return Ok(false) };
        active.has_files = true;
        if size == active.summary.size {
            return Ok(false);
        }
        let mut scanner = Scanner::new(&active.log, active.log.get_once()?, active.summary.size..size, LONG_READ_BYTES);
        while let Some(header) = scanner.header()? {
            // The checksum covers neither the base offset nor the epoch.
            let end = contents.end();
            let follows = header.base_offset == end || (header.base_offset > end && contents.is_sparse);
            if !follows || !contents.active().summary.can_index(&header) {
                return Err(scanner.damage(format!("offset {} does not follow {end}", header.base_offset)));
            }
            if contents.epochs.latest().is_some_and(|latest| header.leader_epoch < latest) {
                return Err(scanner.damage(format!("leader epoch {} is out of order", header.leader_epoch)));
            }
            let marker = match header.is_control() {
                true => scanner.batch(&header)?.marker().map_err(|error| scanner.damage(error))?,
                false => scanner.verify(&header).map(|()| None)?,
            };
            if header.last_offset() >= limit {
                return Ok(true);
            }
            contents.add(&header, marker, self.settings, self.now_ms);
            contents.producers.limit(self.directory.volume.settings.max_producers);
            scanner.advance(&header);
        }
        Ok(false)
    }

    /// The files that differ from the recovered log, each with the size it should have, or `None` if it should go.
    fn repairs(&self, contents: &Contents, checkpoint: &Checkpoint) -> Vec<(String, Option<u64>)> {
        let mut wanted = BTreeMap::new();
        for segment in contents.segments.iter().filter(|segment| segment.has_files) {
            let base = segment.summary.base;
            let [offsets, times, aborts] =
                checkpoint.segment(base).map_or([0; 3], |known| known.index_sizes.map(|size| size as u64));
            let sizes = [Some(segment.summary.size), Some(offsets), Some(times), (aborts > 0).then_some(aborts)];
            let files = names::SEGMENT_FILES.into_iter().zip(sizes);
            wanted.extend(files.filter_map(|(extension, size)| Some((names::numbered(base, extension), size?))));
        }
        let unwanted = self.files.keys().filter(|name| match names::parse_numbered(name) {
            Some((offset, names::SNAPSHOT)) => !checkpoint.has_snapshot(offset),
            Some((_, extension)) => names::SEGMENT_FILES.contains(&extension) && !wanted.contains_key(*name),
            None => false,
        });
        let mut repairs: Vec<_> = unwanted.rev().map(|name| (name.clone(), None)).collect();
        let resized = wanted.into_iter().filter(|(name, size)| self.files.get(name) != Some(size));
        repairs.extend(resized.map(|(name, size)| (name, Some(size))));
        repairs
    }

    fn repair(&self, repairs: &[(String, Option<u64>)]) -> Result<(), LogError> {
        if repairs.is_empty() {
            return Ok(());
        }
        let (directory, fs) = (self.directory, self.directory.fs());
        directory.volume.with_reserve(|| Ok(directory.write(names::UNSYNCED, &[])?))?;
        for (name, size) in repairs {
            let (path, is_log) = (directory.path.join(name), name.ends_with(".log"));
            if is_log && self.limit.is_none() {
                tracing::warn!(
                    log = directory.name,
                    "cutting {name} to {} bytes: the rest was not flushed whole",
                    size.unwrap_or(0)
                );
            }
            match size {
                None => directory.remove(name)?,
                // A socket may still hold the old file's pages, so new records go to a new file.
                Some(0) => {
                    directory.remove(name)?;
                    fs.create(&path)?;
                }
                Some(size) => {
                    let file = fs.open(&path)?;
                    file.set_size(*size)?;
                    if is_log {
                        directory.sync(&*file)?;
                    }
                }
            }
        }
        directory.sync_names()?;
        Ok(directory.remove(names::UNSYNCED)?)
    }

    /// After a failed sync, the page cache can hold pages that are marked clean and are not on disk, and it outlives
    /// the process. Writing them again makes the next sync mean what it says.
    fn rewrite_unflushed(&self, contents: &Contents, old: &Checkpoint) -> Result<(), LogError> {
        for segment in contents.segments_from(old.last().base) {
            let (mut position, end) =
                (old.segment(segment.summary.base).map_or(0, |known| known.size), segment.summary.size);
            if position >= end {
                continue;
            }
            let file = segment.log.get_once()?;
            let mut buffer = vec![0; LONG_READ_BYTES.min((end - position) as usize)];
            while position < end {
                let chunk = &mut buffer[..LONG_READ_BYTES.min((end - position) as usize)];
                file.read_at(chunk, position)?;
                file.write_at(chunk, position)?;
                position += chunk.len() as u64;
            }
        }
        Ok(())
    }
}
