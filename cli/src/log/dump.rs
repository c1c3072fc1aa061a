//! `skidway log dump`: one line for each batch, and with `--records` one for each record.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;
use skidway_protocol::batch::{Batch, Outcome, Record};

use super::segment::Reader;
use crate::envelope::Envelope;
use crate::output::{self, Format, write_failure};
use crate::units::format_time;

pub fn run(segments: &[PathBuf], with_records: bool, format: Format) -> Result<()> {
    let mut out = BufWriter::new(io::stdout());
    let mut line = |text: String| writeln!(out, "{text}").map_err(write_failure);
    for path in segments {
        if format == Format::Text {
            line(output::printable(&path.display().to_string()))?;
        }
        let mut reader = Reader::open(path)?;
        while let Some((position, batch)) = reader.next().with_context(|| path.display().to_string())? {
            line(match format {
                Format::Text => batch_text(position, &batch),
                Format::Json => batch_json(path, position, &batch),
            })?;
            // A damaged batch is shown as such, and its records are not trusted.
            if !with_records || batch.header.is_control() || batch.verify_crc().is_err() {
                continue;
            }
            let mut records = batch.records();
            while let Some(record) =
                records.next_record().with_context(|| format!("{} at byte {position}", path.display()))?
            {
                line(match format {
                    Format::Text => record_text(&record),
                    Format::Json => serde_json::to_string(&Envelope::of(&record))?,
                })?;
            }
        }
    }
    out.flush().map_err(write_failure)
}

fn marker(batch: &Batch) -> Option<&'static str> {
    batch.marker().ok()?.map(|marker| if marker.outcome == Outcome::Commit { "commit" } else { "abort" })
}

fn batch_text(position: u64, batch: &Batch) -> String {
    let header = &batch.header;
    let producer =
        format!(" producer={}/{} sequence={}", header.producer_id, header.producer_epoch, header.base_sequence);
    let optional = [
        header.has_producer_id().then_some(producer),
        header.is_transactional().then(|| " transactional".to_owned()),
        header.is_control().then(|| format!(" marker={}", marker(batch).unwrap_or("none"))),
        header.delete_horizon_ms().map(|horizon| format!(" delete-horizon={}", format_time(horizon))),
        batch.verify_crc().err().map(|_| " WRONG-CHECKSUM".to_owned()),
    ];
    format!(
        "offsets={}..{} records={} position={position} bytes={} codec={} leader-epoch={} max-time={}{}",
        header.base_offset,
        header.last_offset(),
        header.record_count,
        header.size(),
        header.codec(),
        header.leader_epoch,
        format_time(header.max_timestamp),
        optional.into_iter().flatten().collect::<String>()
    )
}

fn batch_json(path: &Path, position: u64, batch: &Batch) -> String {
    let header = &batch.header;
    let fields = json!({
        "file": path.to_string_lossy(),
        "position": position,
        "bytes": header.size(),
        "base_offset": header.base_offset,
        "last_offset": header.last_offset(),
        "records": header.record_count,
        "codec": header.codec().name(),
        "leader_epoch": header.leader_epoch,
        "max_timestamp": header.max_timestamp,
        "producer_id": header.producer_id,
        "producer_epoch": header.producer_epoch,
        "base_sequence": header.base_sequence,
        "transactional": header.is_transactional(),
        "marker": marker(batch),
        "delete_horizon": header.delete_horizon_ms(),
        "checksum_ok": batch.verify_crc().is_ok(),
    });
    fields.to_string()
}

fn record_text(record: &Record) -> String {
    let quoted = |bytes: Option<&[u8]>| match bytes.map(|bytes| (str::from_utf8(bytes), bytes)) {
        None => "null".to_owned(),
        Some((Ok(text), _)) => format!("{text:?}"),
        Some((Err(_), bytes)) => format!("\"{}\"", bytes.escape_ascii()),
    };
    let headers =
        record.headers.iter().map(|header| format!(" header={}:{}", quoted(Some(header.key)), quoted(header.value)));
    let (time, key, value) = (format_time(record.timestamp), quoted(record.key), quoted(record.value));
    format!("  offset={} time={time} key={key} value={value}{}", record.offset, headers.collect::<String>())
}
