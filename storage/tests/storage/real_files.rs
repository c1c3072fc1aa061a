//! The operating system's files, real threads, and Kafka's own tool.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use skidway_protocol::batch::BatchBuilder;
use skidway_protocol::batch::Outcome::{Abort, Commit};
use skidway_protocol::{LeaderEpoch, Offset, ProducerEpoch, ProducerId};
use skidway_storage::{Log, Origin, OsFileSystem, Store, StoreError};

use crate::batches::{CODECS, all_bytes, committed_rows, marker, plain, show, table};
use crate::fixture::{COMPACT, TOPIC_ID, finish, store_settings, topic};

fn open(path: &Path) -> Result<Store, StoreError> {
    Store::open(Arc::new(OsFileSystem), path, store_settings())
}

fn checkpoint(log: &mut Log) {
    let flush = log.plan_checkpoint();
    finish(log, flush).unwrap();
}

#[test]
fn a_second_store_on_one_directory_is_refused_until_the_first_is_gone() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("new/data");
    let first = open(&path).unwrap();
    assert!(open(&path).unwrap_err().to_string().ends_with("is in use by another process"));
    assert!(first.free_bytes().unwrap() > 0);
    drop(first);
    assert!(!open(&path).unwrap().is_new());
}

#[test]
fn a_torn_tail_is_cut_from_a_real_file_and_the_longest_name_can_be_deleted() {
    let (directory, name) = (tempfile::tempdir().unwrap(), "n".repeat(249));
    let store = open(directory.path()).unwrap();
    let open_log = || store.open_log(&name, 99_999, TOPIC_ID, topic(""), 0).unwrap();
    let mut log = open_log();
    for records in ["a=1", "b=1", "c=1"] {
        log.append_as_leader(&plain(records), LeaderEpoch(0), Origin::Client, 0).unwrap();
    }
    let slice = log.read(Offset(0), Offset(3), 1000, true).unwrap().unwrap();
    assert!(slice.file.descriptor().is_some());
    drop(log);
    slice.file.set_size(200).unwrap();

    let mut log = open_log();
    log.set_high_watermark(Offset::MAX);
    assert_eq!((&*show(&log), slice.file.size().unwrap()), ("0:a=1 1:b=1", 140));
    store.delete_log(&mut log).unwrap();
    assert_eq!((store.purge_deleted().unwrap(), store.list_logs().unwrap()), (1, vec![]));
}

#[test]
fn appends_reads_and_truncations_run_beside_flushes_and_compactions_on_other_threads() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path()).unwrap();
    let open_log = || store.open_log("t", 0, TOPIC_ID, topic(&format!("{COMPACT} segment.bytes=2000")), 0).unwrap();
    let (log, is_done) = (Mutex::new(open_log()), AtomicBool::new(false));
    let flush = || {
        let Some(flush) = log.lock().plan_checkpoint() else { return };
        let flushed = flush.run();
        log.lock().finish_flush(flushed).unwrap();
    };
    let compact = || {
        let Some(compaction) = log.lock().plan_compaction(Offset::MAX, 0) else { return };
        let compacted = compaction.run();
        log.lock().finish_compaction(compacted).unwrap();
    };
    let write = || {
        let mut expected = std::collections::BTreeMap::new();
        // The writer goes on until compaction has got somewhere, however slow the other threads are.
        for n in (0..1_000_000).take_while(|n| *n < 600 || log.lock().cleaned_offset() < Offset(300)) {
            std::thread::yield_now();
            let (mut log, epoch) = (log.lock(), LeaderEpoch(n));
            log.append_as_leader(&plain(&format!("{}={n}", n % 7)), epoch, Origin::Client, 0).unwrap();
            if n % 200 == 199 && n < 600 {
                let committed = log.high_watermark();
                log.truncate_to(committed).unwrap();
            } else {
                log.set_high_watermark(Offset::MAX);
                expected.insert((n % 7).to_string(), n.to_string());
            }
            if n % 50 == 0 {
                assert_eq!(table(committed_rows(&log, Offset::MAX)), expected);
            }
        }
        assert!(log.lock().cleaned_offset() >= Offset(300));
    };
    std::thread::scope(|scope| {
        for work in [&flush as &(dyn Fn() + Sync), &flush, &compact] {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    work();
                    std::thread::yield_now();
                }
            });
        }
        let written = scope.spawn(write).join();
        is_done.store(true, Ordering::Relaxed);
        written.unwrap();
    });
    let bytes = all_bytes(&log.into_inner());
    assert_eq!(all_bytes(&open_log()), bytes);
}

fn write_transactions(log: &mut Log, range: std::ops::Range<i32>) {
    for n in range {
        let (id, now_ms) = (i64::from(n % 3), i64::from(n));
        let mut builder =
            BatchBuilder::new(CODECS[n as usize % 5]).transactional(ProducerId(id), ProducerEpoch(n as i16), 0);
        for (key, skew) in [(n % 11, 7), (n + 100, 0), (n % 5, 3)] {
            builder.push(2000 + now_ms * 5 + skew, Some(key.to_string().as_bytes()), (n % 7 > 0).then_some(b"value"));
        }
        log.append_as_leader(&builder.finish(), LeaderEpoch(n / 20), Origin::Client, now_ms).unwrap();
        let marker = marker(id, n as i16, if n % 4 == 0 { Abort } else { Commit });
        log.append_as_leader(&marker, LeaderEpoch(n / 20), Origin::Coordinator, now_ms).unwrap();
    }
}

/// The tool also lists gaps between offsets. Compaction leaves those, and it counts each file's first offset as one.
fn complaints(errors: &str) -> Vec<&str> {
    let mut file = String::new();
    let is_complaint = |line: &&str| {
        if let Some(path) = line.strip_prefix("Non-consecutive offsets in ") {
            file = path.to_owned();
            return false;
        }
        match line.trim().split_once(" is followed by ") {
            Some(_) if file.contains("/compacted-0/") => false,
            Some(("-1", first)) => !file.ends_with(&format!("/{first:0>20}.log")),
            _ => !line.starts_with("Picked up") && !line.contains("SLF4J"),
        }
    };
    errors.lines().filter(is_complaint).collect()
}

#[test]
#[ignore = "needs Java, and Kafka's jars in KAFKA_CLASSPATH"]
fn kafkas_dump_log_segments_verifies_every_file() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path()).unwrap();
    let mut logs = Vec::new();
    for state in ["stopped", "running", "never-flushed", "recovered", "truncated", "compacted", "stamped"] {
        let stamps = if state == "stamped" { "message.timestamp.type=LogAppendTime" } else { "" };
        let settings = topic(&format!("{COMPACT} segment.bytes=5000 index.interval.bytes=200 {stamps}"));
        let mut log = store.open_log(state, 0, TOPIC_ID, settings.clone(), 0).unwrap();
        write_transactions(&mut log, 0..60);
        log.set_high_watermark(Offset(200));
        if state != "never-flushed" {
            checkpoint(&mut log);
        }
        match state {
            "running" | "recovered" => write_transactions(&mut log, 60..90),
            "truncated" => log.truncate_to(Offset(220)).unwrap(),
            "compacted" => {
                for now_ms in [0, 1000] {
                    let compaction = log.plan_compaction(Offset::MAX, now_ms).unwrap();
                    log.finish_compaction(compaction.run()).unwrap();
                }
                checkpoint(&mut log);
            }
            _ => {}
        }
        if state == "recovered" {
            drop(log);
            log = store.open_log(state, 0, TOPIC_ID, settings, 0).unwrap();
        }
        logs.push(log);
    }

    let mut files = Vec::new();
    for log in &logs {
        let paths = std::fs::read_dir(directory.path().join(log.name())).unwrap().map(|entry| entry.unwrap().path());
        files.extend(paths.map(|path| path.display().to_string()).filter(|path| path.contains("/000")));
    }
    let dump = |option: &str| {
        let classpath = std::env::var("KAFKA_CLASSPATH").expect("KAFKA_CLASSPATH is set");
        let arguments =
            ["-cp", &classpath, "org.apache.kafka.tools.DumpLogSegments", option, "--files", &files.join(",")];
        let output = Command::new("java").args(arguments).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && complaints(&errors).is_empty(), "{errors}");
        String::from_utf8(output.stdout).unwrap()
    };
    let text = dump("--deep-iteration");
    assert!(!text.contains("isvalid: false") && !text.contains("invalid bytes"), "{text}");
    let batches: usize = logs.iter().map(|log| skidway_protocol::batch::batches(&all_bytes(log)).count()).sum();
    assert_eq!(text.matches("isvalid: true").count(), batches);
    for sign in ["\noffset: ", "\ntimestamp: ", "lastStableOffset: ", "currentTxnFirstOffset: ", "endTxnMarker: ABORT"]
    {
        assert!(text.contains(sign), "no {sign:?} in {text}");
    }
    let indexes = files.iter().filter(|path| path.ends_with(".index") || path.ends_with(".timeindex")).count();
    let text = dump("--index-sanity-check");
    assert_eq!(text.matches("passed sanity check").count() + text.matches("is empty").count(), indexes, "{text}");
}
