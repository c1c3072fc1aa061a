//! The lines of `produce`'s input, however an editor saved them.
//!
//! A byte-order mark and line endings are dropped, and blank lines are skipped. Every other byte is kept as it is.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, bail};

use super::BYTE_ORDER_MARK;

pub const BUFFER_BYTES: usize = 1024 * 1024;
/// No broker takes a record this large, so reading on would only fill memory.
const MAX_LINE_BYTES: u64 = 256 * 1024 * 1024;

pub fn refuse_other_encodings(start: &[u8]) -> Result<()> {
    match start {
        [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [1..=255, 0, 1..=255, 0, 1..=255, 0, ..]
        | [0, 1..=255, 0, 1..=255, 0, 1..=255, ..] => {
            bail!("it is UTF-16; save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8`")
        }
        [b'P', b'K', 3, 4, ..] => bail!("it is a zip archive or a workbook; unpack it, or save the sheet as CSV"),
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => bail!("it is compressed; unpack it first, or pipe it in"),
        _ => Ok(()),
    }
}

pub struct Lines<R> {
    reader: BufReader<R>,
    ending: u8,
    line: Vec<u8>,
    number: usize,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Result<Self> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, input);
        let start = reader.fill_buf()?;
        refuse_other_encodings(start)?;
        // Old Mac tools, and spreadsheets that imitate them, end lines with a carriage return alone.
        let only_returns = !start.contains(&b'\n') && start.trim_ascii_end().contains(&b'\r');
        Ok(Self { reader, ending: if only_returns { b'\r' } else { b'\n' }, line: Vec::new(), number: 0 })
    }

    /// The next line that is not blank, and its number.
    pub fn next(&mut self) -> Result<Option<(usize, &[u8])>> {
        loop {
            self.line.clear();
            self.number += 1;
            match (&mut self.reader).take(MAX_LINE_BYTES).read_until(self.ending, &mut self.line)? as u64 {
                0 => return Ok(None),
                MAX_LINE_BYTES => bail!("line {} is longer than {MAX_LINE_BYTES} bytes", self.number),
                _ => {}
            }
            while self.line.pop_if(|byte| matches!(byte, b'\r' | b'\n')).is_some() {}
            // Files that were joined with `cat` have a mark at each seam.
            let start = if self.line.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
            if !self.line[start..].trim_ascii().is_empty() {
                return Ok(Some((self.number, &self.line[start..])));
            }
        }
    }

    /// Whether the next line is already here. If not, asking for it may wait on whoever is writing.
    pub fn has_buffered_line(&self) -> bool {
        self.reader.buffer().trim_ascii_start().contains(&self.ending)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(input: &[u8]) -> Result<Vec<(usize, String)>> {
        let (mut lines, mut all) = (Lines::new(input)?, Vec::new());
        while let Some((number, line)) = lines.next()? {
            all.push((number, String::from_utf8(line.to_vec())?));
        }
        Ok(all)
    }

    #[test]
    fn marks_endings_and_blank_lines_do_not_reach_records() {
        let expected = [(1, "a".to_owned()), (3, " b ".to_owned())];
        for input in ["a\n\n b \n", "\u{feff}a\r\n \r\n b ", "a\r\r b \r", "a\r\r\n\r\r\n\u{feff} b \r\r\n\n"] {
            assert_eq!(read(input.as_bytes()).unwrap(), expected, "{input:?}");
        }
    }

    #[test]
    fn other_encodings_and_archives_are_named() {
        assert!(read(b"\xff\xfea\0").unwrap_err().to_string().contains("UTF-16"));
        assert!(read(b"a\0b\0c\0\n\0").unwrap_err().to_string().contains("UTF-16"));
        assert!(read(b"\x1f\x8b\x08").unwrap_err().to_string().contains("compressed"));
    }
}
