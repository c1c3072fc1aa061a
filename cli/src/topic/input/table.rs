//! A CSV file as JSON objects, one for each row. The whole file is read once first, to learn each column's type.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use anyhow::{Result, anyhow, bail};
use csv::{ByteRecord, StringRecord};

use super::columns::{self, Column, Type};
use super::layout::{self, Layout};
use super::{Misplaced, with_progress};
use crate::output::{count, note};

/// A row that is read after the file's last. If a quote was left open, it is swallowed instead.
const LAST_ROW: &str = "\0end\0";

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "CSV options")]
pub struct CsvOptions {
    /// What separates cells (\t is a tab) [default: whichever of , ; | and tab fits]
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The columns' names, for a file without a header
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    columns: Vec<String>,
    /// How many lines come before the header [default: any titles and comments]
    #[arg(long, value_name = "N")]
    skip_lines: Option<usize>,
    /// Columns to keep as text, though they hold numbers
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub text: Vec<String>,
    /// A word that stands for null, as an empty cell does
    #[arg(long, value_name = "WORD")]
    pub null: Vec<String>,
    /// Read 1,5 as the number 1.5
    #[arg(long)]
    pub decimal_comma: bool,
}

impl CsvOptions {
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("it must be one ASCII character, and not a quote"),
    }
}

pub struct Table {
    options: CsvOptions,
    layout: Layout,
    mark_bytes: u64,
    /// Absent if the names came from a flag.
    header: Option<StringRecord>,
    /// Whether the header has a space after each delimiter, as the rows then do.
    is_spaced: bool,
    columns: Vec<Column>,
}

impl Table {
    /// Says on stderr how it reads the file. Unless the caller `insists`, one that has no header is no table.
    pub fn study(
        file: &File,
        sample: &[u8],
        mark_bytes: u64,
        options: &CsvOptions,
        insists: bool,
    ) -> Result<Option<Self>> {
        let has_header = options.columns.is_empty();
        let layout = Layout::find(sample, options.delimiter, options.skip_lines, has_header);
        let mut table =
            Self { options: options.clone(), layout, mark_bytes, header: None, is_spaced: false, columns: Vec::new() };
        let mut names = options.columns.clone();
        if has_header {
            let rows = layout::reader(table.layout.delimiter).from_reader(&sample[table.layout.start..]);
            let Some(header) = rows.into_byte_records().map_while(Result::ok).find(|row| !layout::is_blank(row)) else {
                return Ok(None);
            };
            let header = text_of(header)?;
            if let Some(cell) = header.iter().find(|cell| columns::number(cell, options).is_some()) {
                if !insists {
                    note(format_args!(
                        "notice: the first row holds the number {cell}, so it is no header and each line is sent as it \
                         is. For JSON objects give --columns NAME,..., or --input csv if that row is the header"
                    ));
                    return Ok(None);
                }
                note(format_args!("warning: a column is named {cell}; for a file without a header, give --columns"));
            }
            table.is_spaced = header.len() > 1 && header.iter().skip(1).all(|cell| cell.starts_with(' '));
            names = header.iter().map(|cell| table.tidy(cell).trim().to_owned()).collect();
            table.header = Some(header);
        }
        if let Some((_, name)) =
            names.iter().enumerate().find(|(at, name)| !name.is_empty() && names[..*at].contains(name))
        {
            bail!("two columns are named {name:?}; to name them anew, give --columns NAME,... and --skip-lines 1");
        }
        if let Some(name) = options.text.iter().find(|name| !names.contains(name)) {
            bail!("--text names {name:?}, and the columns are {names:?}");
        }

        let mut columns: Vec<_> = names.iter().map(|name| Column::new(name, options)).collect();
        table.each_row(file, "Reading", columns.len(), |row, start| {
            columns.iter_mut().zip(row).for_each(|(column, cell)| column.observe(table.tidy(cell), start, options));
            Ok(())
        })?;
        for (at, column) in
            columns.iter_mut().enumerate().filter(|(_, column)| column.name.is_empty() && column.cells > 0)
        {
            // This is how pandas and R save the rows' numbers.
            if at > 0 || names.iter().any(|name| name == "index") {
                bail!("column {} has no name; if the header is further down, give --skip-lines N", at + 1);
            }
            column.name = "index".to_owned();
        }
        table.columns = columns;
        table.report(file)?;
        Ok(Some(table))
    }

    pub fn each(&self, file: &File, activity: &'static str, mut handle: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut json = Vec::new();
        self.each_row(file, activity, self.columns.len(), |row, _| {
            json.clear();
            json.push(b'{');
            for (column, cell) in self.columns.iter().zip(row).filter(|(column, _)| !column.name.is_empty()) {
                json.extend((json.len() > 1).then_some(b','));
                serde_json::to_writer(&mut json, &column.name)?;
                json.push(b':');
                column.write(self.tidy(cell), &self.options, &mut json)?;
            }
            json.push(b'}');
            handle(&json)
        })
    }

    /// Passes over blank rows, and over the header wherever joining files has repeated it.
    fn each_row(
        &self,
        file: &File,
        activity: &'static str,
        width: usize,
        mut handle: impl FnMut(&StringRecord, u64) -> Result<()>,
    ) -> Result<()> {
        let mut input = with_progress(file, activity)?;
        io::copy(&mut (&mut input).take(self.layout.start as u64), &mut io::sink())?;
        let ending = format!("\n{LAST_ROW}");
        let mut rows = layout::reader(self.layout.delimiter).from_reader(input.chain(ending.as_bytes()));
        let unmarked = |row: &StringRecord| row.as_slice().trim_start_matches('\u{feff}').replace('"', "");
        let header = self.header.as_ref().map(unmarked);
        let mut row = ByteRecord::new();
        while rows.read_byte_record(&mut row)? && row.as_slice() != LAST_ROW.as_bytes() {
            let start = self.mark_bytes + self.layout.start as u64 + row.position().map_or(0, |at| at.byte());
            let mut take = || {
                if row.as_slice().ends_with(LAST_ROW.as_bytes()) {
                    bail!("a quote is opened and never closed");
                }
                let row = text_of(row.clone())?;
                let is_header = self.header.as_ref() == Some(&row)
                    || (row.as_slice().starts_with('\u{feff}') && header == Some(unmarked(&row)));
                if is_header || layout::is_blank(row.as_byte_record()) {
                    return Ok(());
                }
                let is_missing = |at| self.header.as_ref().is_none_or(|header| !header[at].trim().is_empty());
                if (row.len()..width).any(is_missing) || row.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
                    let (cells, delimiter) = (count(row.len(), "cell"), char::from(self.layout.delimiter));
                    bail!(
                        "it has {cells}, and the table {}. A value that holds {delimiter:?} needs quotes; \
                         --delimiter and --skip-lines help if the file was misread",
                        count(width, "column")
                    );
                }
                handle(&row, start)
            };
            if let Err(error) = take() {
                bail!(Misplaced { place: format!("line {}", line_at(file, start)?), error });
            }
        }
        Ok(())
    }

    fn tidy<'a>(&self, cell: &'a str) -> &'a str {
        let Some(cell) = cell.strip_prefix(' ').filter(|_| self.is_spaced) else { return cell };
        // Behind a space, quotes are not recognised as such.
        cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell)
    }

    fn report(&self, file: &File) -> Result<()> {
        if let Some(title) = &self.layout.title {
            note(format_args!("notice: passing over what stands above the header, beginning with {title:?}"));
        }
        let named = || self.columns.iter().filter(|column| !column.name.is_empty());
        let describe = |column: &Column| match column.kind() {
            Type::Number => format!("{} (number)", column.name),
            Type::Boolean => format!("{} (boolean)", column.name),
            Type::Text => format!("{} (text)", column.name),
        };
        let fields = named().map(describe).collect::<Vec<_>>().join(", ");
        note(format_args!("Each row becomes a JSON object of {fields}. `--input lines` sends lines as they are."));
        for (column, (cell, start)) in named().filter_map(|column| Some((column, column.obstacle()?))) {
            let (name, line) = (&column.name, line_at(file, *start)?);
            let remedy = if cell.contains(',') { "--decimal-comma" } else { "--null" };
            note(format_args!("warning: {name} is text, because line {line} has {cell:?}; see {remedy} and --text"));
        }
        // Semicolons are what spreadsheets write where the comma is decimal and the point groups thousands.
        let doubts = named().filter_map(|column| Some((&column.name, column.doubt()?)));
        for (name, (cell, start)) in doubts.filter(|_| self.layout.delimiter == b';') {
            note(format_args!(
                "warning: {cell} in {name}, line {}, is read as a fraction; if its point groups thousands, save the \
                 file without grouping",
                line_at(file, *start)?
            ));
        }
        Ok(())
    }
}

fn text_of(row: ByteRecord) -> Result<StringRecord> {
    StringRecord::from_byte_record(row).map_err(|_| {
        anyhow!("it is not UTF-8; save the file as \"CSV UTF-8\", or convert it with `iconv -f WINDOWS-1252 -t UTF-8`")
    })
}

/// The line of the row that the parser began to look for at `start`, which may be before the last row's line ending.
fn line_at(mut file: &File, start: u64) -> Result<u64> {
    file.rewind()?;
    let (mut feeds, mut returns) = (0, 0);
    for (at, byte) in (0..).zip(BufReader::new(file).bytes()) {
        match byte? {
            b'\n' => feeds += 1,
            b'\r' => returns += 1,
            _ if at >= start => break,
            _ => {}
        }
    }
    Ok(1 + if feeds > 0 { feeds } else { returns })
}
