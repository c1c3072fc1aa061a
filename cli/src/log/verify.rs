//! `skidway log verify`: checks segments against Kafka's file formats, without the storage code that wrote them.
//!
//! An index may be missing or stop early, since nodes write and rebuild indexes lazily. It may not be wrong.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytes::Buf;
use serde::Serialize;
use skidway_protocol::batch::{Batch, Outcome};

use super::segment::{self, Reader};
use crate::output::{self, Format, count};
use crate::units::format_size;

#[derive(Default, Serialize)]
struct Report {
    segments: usize,
    batches: usize,
    records: usize,
    bytes: u64,
    problems: Vec<Problem>,
}

#[derive(Serialize)]
struct Problem {
    file: String,
    problem: String,
}

impl Report {
    fn add(&mut self, path: &Path, problem: impl Into<String>) {
        self.problems.push(Problem { file: path.display().to_string(), problem: problem.into() });
    }
}

pub fn run(segments: &[PathBuf], format: Format) -> Result<()> {
    let mut report = Report::default();
    for partition in segments.chunk_by(|a, b| a.parent() == b.parent() && a < b) {
        let mut end = 0;
        for path in partition {
            if let Err(error) = verify_segment(path, &mut end, &mut report) {
                report.add(path, format!("{error:#}"));
            }
        }
    }
    let printed = format.print(&report, |report| {
        let line = |Problem { file, problem }: &Problem| output::printable(&format!("{file}: {problem}")) + "\n";
        let (segments, records) = (count(report.segments, "segment"), count(report.records, "record"));
        let (size, problems) = (format_size(report.bytes as i64), count(report.problems.len(), "problem"));
        format!(
            "{}Checked {segments} with {records} ({size}): {problems}.",
            report.problems.iter().map(line).collect::<String>()
        )
    });
    ensure!(report.problems.is_empty(), "the log is damaged");
    printed
}

/// `end` is the offset after the partition's last sound batch so far.
fn verify_segment(path: &Path, end: &mut i64, report: &mut Report) -> Result<()> {
    let base = segment::base_offset(path).unwrap_or(0);
    // The indexes are read first, so that on a running node they never reach past the bytes being checked.
    let mut indexes = Indexes::read(path, base, report)?;
    let mut reader = Reader::open(path)?;
    report.segments += 1;
    report.bytes += reader.size();
    *end = base.max(*end);
    let problems_before = report.problems.len();
    while let Some((position, batch)) = reader.next()? {
        report.batches += 1;
        match verify_batch(&batch, *end) {
            Ok(()) => *end = batch.header.next_offset().0,
            Err(error) => {
                report.add(path, format!("at byte {position}, offset {}: {error:#}", batch.header.base_offset));
                continue;
            }
        }
        report.records += batch.header.record_count as usize;
        indexes.tick_off(position, &batch);
    }
    if report.problems.len() == problems_before {
        indexes.report_rest(path, report);
    }
    Ok(())
}

fn verify_batch(batch: &Batch, end: i64) -> Result<()> {
    let header = &batch.header;
    batch.verify_crc()?;
    ensure!(header.base_offset.0 >= end, "the batch begins before offset {end}, where the log had got to");
    ensure!(header.last_offset_delta >= 0 && header.record_count >= 0, "the batch has a negative count");
    let (mut records, mut next) = (batch.records(), header.base_offset);
    while let Some(record) = records.next_record()? {
        if record.offset < next || record.offset > header.last_offset() {
            bail!("the record at offset {} is out of order", record.offset);
        }
        ensure!(
            record.timestamp <= header.max_timestamp,
            "the record at offset {} is later than its batch",
            record.offset
        );
        next = record.offset + 1;
    }
    batch.marker()?;
    Ok(())
}

/// The entries that no batch has matched yet, in file order.
struct Indexes {
    /// An offset, and the position of a batch at or before it.
    offsets: VecDeque<(i64, i64)>,
    /// An offset, and the greatest timestamp up to it.
    times: VecDeque<(i64, i64)>,
    /// The offset of an abort marker, and its producer id.
    aborts: VecDeque<(i64, i64)>,
    max_timestamp: i64,
}

impl Indexes {
    fn read(log: &Path, base: i64, report: &mut Report) -> Result<Self> {
        let mut entries = |extension, size, parse: &dyn Fn(&mut &[u8]) -> (i64, i64)| -> Result<VecDeque<_>> {
            let path = log.with_extension(extension);
            let bytes = match std::fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
                other => other.with_context(|| format!("cannot read {}", path.display()))?,
            };
            if bytes.len() % size != 0 {
                report.add(&path, format!("its {} bytes are not a whole number of entries", bytes.len()));
            }
            // Kafka sizes an active segment's indexes in advance, and fills them with zeros.
            let used = bytes.chunks_exact(size).take_while(|entry| entry.iter().any(|byte| *byte != 0));
            Ok(used.map(|mut entry| parse(&mut entry)).collect())
        };
        let absolute = |entry: &mut &[u8]| base.saturating_add(entry.get_u32().into());
        Ok(Self {
            offsets: entries("index", 8, &|entry| (absolute(entry), entry.get_u32().into()))?,
            times: entries("timeindex", 12, &|entry| (absolute(&mut &entry[8..]), entry.get_i64()))?,
            aborts: entries("txnindex", 34, &|entry| ((&entry[18..]).get_i64(), (&entry[2..]).get_i64()))?,
            max_timestamp: -1,
        })
    }

    fn tick_off(&mut self, position: u64, batch: &Batch) {
        let header = &batch.header;
        let offsets = header.base_offset.0..=header.last_offset().0;
        if header.record_count > 0 {
            self.max_timestamp = self.max_timestamp.max(header.max_timestamp);
        }
        self.offsets.pop_front_if(|(offset, at)| *at == position as i64 && *offset >= *offsets.start());
        self.times.pop_front_if(|(offset, time)| offsets.contains(offset) && *time == self.max_timestamp);
        if batch.marker().is_ok_and(|marker| marker.is_none_or(|marker| marker.outcome == Outcome::Abort))
            && header.is_control()
        {
            self.aborts.pop_front_if(|entry| *entry == (header.base_offset.0, header.producer_id.0));
        }
    }

    fn report_rest(&self, log: &Path, report: &mut Report) {
        for (extension, rest) in [("index", &self.offsets), ("timeindex", &self.times), ("txnindex", &self.aborts)] {
            if let Some((offset, _)) = rest.front() {
                report.add(&log.with_extension(extension), format!("the entry for offset {offset} matches no batch"));
            }
        }
    }
}
