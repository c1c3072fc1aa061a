//! Finding a CSV file's delimiter and its first row, from the file's beginning.

use std::collections::BTreeMap;

use csv::{ByteRecord, ReaderBuilder};

pub const SAMPLE_BYTES: u64 = 256 * 1024;
const SAMPLE_ROWS: usize = 100;
/// Of those that fit equally well the last wins: commas are the likeliest to be inside values.
const DELIMITERS: [u8; 4] = [b',', b'|', b';', b'\t'];

pub struct Layout {
    pub delimiter: u8,
    /// Where the first row begins.
    pub start: usize,
    /// The first of the titles and comments that were passed over.
    pub title: Option<String>,
}

pub fn reader(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder
}

pub fn is_blank(row: &ByteRecord) -> bool {
    row.iter().all(|cell| cell.trim_ascii().is_empty())
}

impl Layout {
    /// `skip` says how many lines come before the first row. Without it, titles are recognised if `has_header`.
    pub fn find(sample: &[u8], delimiter: Option<u8>, skip: Option<usize>, has_header: bool) -> Self {
        let ending = if sample.contains(&b'\n') { b'\n' } else { b'\r' };
        let lines = || sample.split_inclusive(move |byte| *byte == ending);
        // Excel reads this line, and some exports write it for Excel.
        let declared = match lines().next().map(|line| line.trim_ascii_start()) {
            Some([b's', b'e', b'p', b'=', delimiter, rest @ ..]) if rest.trim_ascii().is_empty() => Some(*delimiter),
            _ => None,
        };
        let start = lines().take(skip.unwrap_or(declared.is_some().into())).map(<[u8]>::len).sum();
        let rows = |delimiter| -> Vec<ByteRecord> {
            let rows = reader(delimiter).from_reader(&sample[start..]).into_byte_records().map_while(Result::ok);
            rows.filter(|row| !is_blank(row)).take(SAMPLE_ROWS).collect()
        };
        let fit = |delimiter: &u8| {
            let (width, count) = usual_width(&rows(*delimiter));
            if width > 1 { count } else { 0 }
        };
        let best = || DELIMITERS.into_iter().filter(|delimiter| fit(delimiter) > 0).max_by_key(fit);
        let delimiter = delimiter.or(declared).or_else(best).unwrap_or(b',');

        let rows = rows(delimiter);
        let width = usual_width(&rows).0;
        let is_title = |row: &&ByteRecord| {
            let stands_alone = row.iter().skip(1).all(|cell| cell.trim_ascii().is_empty());
            let neighbours = rows.iter().any(|row| row.iter().skip(1).any(|cell| !cell.trim_ascii().is_empty()));
            (stands_alone && neighbours && width > 1) || (row[0].starts_with(b"#") && row.len() != width)
        };
        let titles = if skip.is_none() && has_header { rows.iter().take_while(is_title).count() } else { 0 };
        match rows.get(titles).and_then(ByteRecord::position).filter(|_| titles > 0) {
            Some(position) => {
                let title = Some(String::from_utf8_lossy(&rows[0][0]).into_owned());
                Self { delimiter, start: start + position.byte() as usize, title }
            }
            None => Self { delimiter, start, title: None },
        }
    }
}

/// The number of cells that most rows have, and how many have it.
fn usual_width(rows: &[ByteRecord]) -> (usize, usize) {
    let mut counts = BTreeMap::<usize, usize>::new();
    rows.iter().for_each(|row| *counts.entry(row.len()).or_default() += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).unwrap_or_default()
}
