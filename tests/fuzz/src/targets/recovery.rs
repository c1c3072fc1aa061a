//! Opening a log with a damaged file. The input is flags, which file, and the bytes that take its place.
//!
//! The log has sealed segments, an aborted and an open transaction, and batches past its checkpoint. It must open or
//! name the damage. Once open it can be read, searched, written and truncated, and is the same after a restart. A
//! damaged index, or a file that is only derived, changes no answer.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use skidway_config::{NodeSettings, TopicSettings};
use skidway_protocol::batch::{AbortedTransaction, BatchBuilder, BatchHeader, Marker, Outcome, ValidBatch, batches};
use skidway_protocol::{Codec, LeaderEpoch, Offset, ProducerEpoch, ProducerId, TopicId};
use skidway_storage::sim::SimDisk;
use skidway_storage::{AppendError, Flush, Found, Log, LogError, OpenError, Origin, Store, StoreSettings};
use uuid::Uuid;

use super::TOO_SHORT;
use crate::{Target, Verdict};

pub const TARGET: Target = Target { name: "recovery", check, seeds, max_input_bytes: 2048, max_held_bytes: 4 << 20 };

const MEND_CHECKSUMS: u8 = 1;
const REMOVE_CHECKPOINT: u8 = 2;
/// The log may skip offsets, as after a compaction.
const SPARSE: u8 = 4;
/// The first segment's indexes are rebuilt, so that all of the log is replayed.
const REMOVE_INDEX: u8 = 8;
const SKIP_RECHECK: u8 = 16;

const CHECKPOINT: &str = "skidway.checkpoint";
const NOW_MS: i64 = 5000;

struct Sound {
    disk: SimDisk,
    files: Vec<(String, Vec<u8>)>,
    answers: Answers,
}

#[derive(Debug, PartialEq)]
struct Answers {
    offsets: std::ops::Range<Offset>,
    bytes: Vec<u8>,
    aborted: Vec<AbortedTransaction>,
    by_time: Vec<Option<Found>>,
}

static SETTINGS: LazyLock<(StoreSettings, TopicSettings)> = LazyLock::new(|| {
    let node = NodeSettings::default();
    let store = StoreSettings::new(&node, Uuid::from_u128(1));
    let topic = TopicSettings { segment_bytes: 450, index_interval_bytes: 1, ..node.topic_defaults };
    (StoreSettings { reserve_bytes: 0, min_free_bytes: 0, ..store }, topic)
});

static SOUND: LazyLock<Sound> = LazyLock::new(|| {
    let disk = SimDisk::new(0);
    let (store, mut log) = open(&disk, 0).unwrap();
    let epoch = ProducerEpoch(0);
    for (step, timestamp) in (1000..1014).enumerate() {
        let (id, codec) = (ProducerId(step as i64 / 4), Codec::ALL[step % 3 * 2 % 5]);
        let batch = match step % 4 {
            0 => filled(BatchBuilder::new(Codec::None).transactional(id, epoch, 0), timestamp),
            1 => filled(BatchBuilder::new(Codec::None).producer(ProducerId(100 + id.0), epoch, 0), timestamp),
            2 => filled(BatchBuilder::new(codec), timestamp),
            _ => {
                let outcome = if id.0 == 1 { Outcome::Commit } else { Outcome::Abort };
                Marker { outcome, coordinator_epoch: 0 }.to_batch(id, epoch, timestamp)
            }
        };
        log.append_as_leader(&batch, LeaderEpoch(step as i32 / 5), Origin::Coordinator, NOW_MS).unwrap();
        log.set_high_watermark(log.end_offset() - 1);
        let flush = if step < 12 { log.plan_checkpoint() } else { log.plan_flush().filter(|_| step == 12) };
        finish(&mut log, flush).unwrap();
    }
    let (answers, fs) = (answers(&log).unwrap(), disk.mount());
    let files = fs.list(&path("")).unwrap().into_iter().map(|entry| entry.name);
    let files = files.map(|name| (name.clone(), fs.read(&path(&name)).unwrap())).collect();
    disk.kill();
    drop(store);
    Sound { disk, files, answers }
});

fn check(input: &[u8]) -> Verdict {
    let [flags, file, content @ ..] = input else { return Err(TOO_SHORT.into()) };
    let name = SOUND.files.get(usize::from(*file)).map_or(CHECKPOINT, |(name, _)| name);
    let extension = name.rsplit('.').next().unwrap_or_default();
    let disk =
        damaged_disk(*flags, name, &if flags & MEND_CHECKSUMS == 0 { content.into() } else { mended(name, content) });
    let is_derived = ["index", "timeindex", "txnindex", "snapshot", "leader-epoch-checkpoint"].contains(&extension);
    let (_store, mut log) = match open(&disk, *flags) {
        Ok(opened) => opened,
        Err(OpenError::Damaged(damage)) if !is_derived => {
            let store = Store::open(disk.mount(), "/data", SETTINGS.0.clone()).unwrap();
            if let Some((_, reach)) = store.damaged_reach("t", 0) {
                assert!(reach >= Offset::ZERO);
            }
            return Err(damage.cause);
        }
        Err(error) => panic!("{error}"),
    };
    assert!(log.start_offset() <= log.high_watermark() && log.high_watermark() <= log.end_offset());
    assert!(log.last_stable_offset() <= log.high_watermark());
    // A snapshot under a true checksum is believed, and says which transactions are open.
    if is_derived && (extension != "snapshot" || flags & MEND_CHECKSUMS == 0) {
        assert_eq!(answers(&log).unwrap(), SOUND.answers);
    }
    match work(&disk, &mut log, *flags) {
        Ok(()) => Ok(()),
        Err(LogError::Damaged(damage)) if !is_derived => Err(damage.cause),
        Err(error) => panic!("{error}"),
    }
}

fn work(disk: &SimDisk, log: &mut Log, flags: u8) -> Result<(), LogError> {
    // Reads trust flushed bytes, so they may be wrong until a scrub has found the damage. They must still end.
    let unchecked = answers(log);
    let mut from = log.start_offset();
    while let Some(scrub) = log.plan_scrub(from)? {
        from = scrub.run()?;
    }
    let mut last = Offset::NONE;
    for batch in batches(&unchecked?.bytes) {
        let batch = batch.expect("a scrubbed log holds batches");
        assert!(batch.verify_crc().is_ok() && batch.header.base_offset > last);
        last = batch.header.last_offset();
    }
    assert!(last < log.end_offset());

    let epoch = log.latest_epoch().unwrap_or_default();
    for id in [3, 100] {
        let batch = filled(BatchBuilder::new(Codec::None).producer(ProducerId(id), ProducerEpoch(0), 0), 2000);
        if let Err(AppendError::Log(error)) = log.append_as_leader(&batch, epoch, Origin::Client, NOW_MS) {
            return Err(error);
        }
    }
    let flush = log.plan_checkpoint();
    finish(log, flush)?;
    let before = answers(log)?;
    let (_store, mut log) = match open(&disk.fork(0), flags | SKIP_RECHECK) {
        Ok(opened) => opened,
        Err(error) => panic!("after a restart, {error}"),
    };
    assert_eq!(answers(&log)?, before);

    let middle = log.start_offset() + (log.end_offset() - log.start_offset()) / 4 * 3;
    log.truncate_to(middle)?;
    assert!(log.end_offset() <= middle && before.bytes.starts_with(&answers(&log)?.bytes));
    Ok(())
}

fn answers(log: &Log) -> Result<Answers, LogError> {
    let (start, end) = (log.start_offset(), log.end_offset());
    let (mut from, mut bytes) = (start, Vec::new());
    while let Some(slice) = log.read(from, end, 200, true)? {
        assert!(slice.next_offset > from, "a read from {from} made no progress");
        bytes.extend_from_slice(&slice.read_to_bytes()?);
        from = slice.next_offset.min(end);
    }
    let by_time = [0, 1003, 1008, 1013].map(|timestamp| log.offset_for_timestamp(timestamp, end));
    let by_time = by_time.into_iter().chain([log.offset_of_max_timestamp(end)]).map(|lookup| lookup?.run());
    let (by_time, aborted) = (by_time.collect::<Result<_, _>>()?, log.aborted_transactions(start, end));
    Ok(Answers { offsets: start..end, bytes, aborted, by_time })
}

fn damaged_disk(flags: u8, name: &str, content: &[u8]) -> SimDisk {
    let disk = SOUND.disk.fork(0);
    let fs = disk.mount();
    fs.create(&path(name)).and_then(|file| file.write_at(content, 0)).unwrap();
    for (flag, name) in [(REMOVE_CHECKPOINT, CHECKPOINT), (REMOVE_INDEX, "00000000000000000000.index")] {
        if flags & flag != 0 {
            fs.remove_file(&path(name)).unwrap();
        }
    }
    if flags & SPARSE != 0 {
        fs.create(&path("skidway.sparse")).unwrap();
    }
    disk
}

fn mended(name: &str, content: &[u8]) -> Vec<u8> {
    let (mut bytes, crc) = (content.to_vec(), |bytes: &[u8]| crc32c::crc32c(bytes).to_be_bytes());
    if name.ends_with(".log") {
        let mut at = 0;
        while let Ok(mut header) = BatchHeader::parse(&content[at..])
            && let Some(body) = content.get(at + header.encode().len()..at + header.size())
        {
            header.seal(body);
            bytes[at..][..header.encode().len()].copy_from_slice(&header.encode());
            at += header.size();
        }
    } else if name.ends_with(".snapshot") && bytes.len() >= 6 {
        bytes[2..6].copy_from_slice(&crc(&content[6..]));
    } else if let Some((checked, last)) = bytes.split_last_chunk_mut().filter(|_| name.starts_with("skidway.")) {
        *last = crc(checked);
    }
    bytes
}

fn open(disk: &SimDisk, flags: u8) -> Result<(Store, Log), OpenError> {
    let (mut settings, topic) = SETTINGS.clone();
    if flags & SKIP_RECHECK != 0 {
        settings.recheck_bytes = 0;
    }
    let store = Store::open(disk.mount(), "/data", settings).unwrap();
    let log = store.open_log("t", 0, TopicId(Uuid::from_u128(7)), topic, NOW_MS)?;
    Ok((store, log))
}

fn path(name: &str) -> PathBuf {
    Path::new("/data/t-0").join(name)
}

fn filled(mut builder: BatchBuilder, timestamp: i64) -> ValidBatch {
    builder.push(timestamp, Some(b"k"), Some(b"v"));
    builder.push(timestamp, None, None);
    builder.finish()
}

fn finish(log: &mut Log, flush: Option<Flush>) -> Result<(), LogError> {
    flush.map_or(Ok(()), |flush| log.finish_flush(flush.run()))
}

fn seeds() -> Vec<Vec<u8>> {
    let flags =
        [0, MEND_CHECKSUMS | SKIP_RECHECK, MEND_CHECKSUMS | REMOVE_CHECKPOINT | SPARSE, MEND_CHECKSUMS | REMOVE_INDEX];
    let files = SOUND.files.iter().zip(0..);
    files.flat_map(|((_, content), file)| flags.map(|flags| [&[flags, file], &content[..]].concat())).collect()
}
