//! A CSV column's type, and its cells as JSON.
//!
//! A column holds numbers or booleans only if every cell that is not null does, and otherwise it is text. A number is
//! written with the digits that it had, and `007` is not one, so no cell loses anything.

use std::borrow::Cow;

use anyhow::Result;
use serde::de::IgnoredAny;

use super::table::CsvOptions;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Number,
    Boolean,
    Text,
}

#[derive(Default)]
pub struct Column {
    /// Empty if the header has none for it.
    pub name: String,
    is_text: bool,
    pub cells: u64,
    numbers: u64,
    booleans: u64,
    /// The first cell that is no number, and where its row begins.
    odd: Option<(String, u64)>,
    /// Whether every cell so far is a number, or would be with other separators.
    all_numerals: bool,
    /// The first cell such as `1.300`, and where its row begins.
    grouped: Option<(String, u64)>,
    /// Whether some number has a point that cannot be grouping thousands.
    has_fractions: bool,
}

impl Column {
    pub fn new(name: &str, options: &CsvOptions) -> Self {
        let is_text = options.text.iter().any(|text| text == name);
        Self { name: name.to_owned(), is_text, all_numerals: true, ..Self::default() }
    }

    pub fn observe(&mut self, cell: &str, row_start: u64, options: &CsvOptions) {
        if is_null(cell, options) {
            return;
        }
        self.cells += 1;
        self.booleans += u64::from(boolean(cell).is_some());
        if number(cell, options).is_some() {
            self.numbers += 1;
            match cell.trim().trim_start_matches('-').split_once('.') {
                Some((whole, rest)) if whole != "0" && whole.len() <= 3 && rest.len() == 3 => {
                    self.grouped.get_or_insert_with(|| (cell.to_owned(), row_start));
                }
                other => self.has_fractions |= other.is_some(),
            }
        } else {
            let is_numeral = |c: char| c.is_ascii_digit() || "+-., ".contains(c);
            self.all_numerals &=
                cell.contains([',', '.']) && cell.matches('.').count() < 2 && cell.chars().all(is_numeral);
            self.odd.get_or_insert_with(|| (cell.to_owned(), row_start));
        }
    }

    pub fn kind(&self) -> Type {
        match self.cells {
            _ if self.is_text || self.cells == 0 => Type::Text,
            all if all == self.numbers => Type::Number,
            all if all == self.booleans => Type::Boolean,
            _ => Type::Text,
        }
    }

    /// The cell that keeps a column of what seem to be numbers from being one, and where its row begins.
    pub fn obstacle(&self) -> Option<&(String, u64)> {
        self.odd.as_ref().filter(|_| !self.is_text && (self.all_numerals || self.numbers * 2 >= self.cells))
    }

    /// A cell whose point may group thousands, if no other cell shows that points are decimal.
    pub fn doubt(&self) -> Option<&(String, u64)> {
        self.grouped.as_ref().filter(|_| self.kind() == Type::Number && !self.has_fractions)
    }

    pub fn write(&self, cell: &str, options: &CsvOptions, json: &mut Vec<u8>) -> Result<()> {
        let bare = match self.kind() {
            _ if is_null(cell, options) => Some("null".into()),
            Type::Number => number(cell, options),
            Type::Boolean => boolean(cell).map(Cow::from),
            Type::Text => None,
        };
        match bare {
            Some(bare) => json.extend(bare.as_bytes()),
            None => serde_json::to_writer(json, cell)?,
        }
        Ok(())
    }
}

fn is_null(cell: &str, options: &CsvOptions) -> bool {
    cell.trim().is_empty() || options.null.iter().any(|null| null == cell.trim())
}

fn boolean(cell: &str) -> Option<&'static str> {
    ["true", "false"].into_iter().find(|word| word.eq_ignore_ascii_case(cell.trim()))
}

pub fn number<'a>(cell: &'a str, options: &CsvOptions) -> Option<Cow<'a, str>> {
    let cell = match (cell.trim(), options.decimal_comma) {
        (cell, false) => Cow::from(cell),
        // Beside decimal commas, a point may group thousands or be a slip.
        (cell, true) if cell.contains('.') => return None,
        (cell, true) => cell.replace(',', ".").into(),
    };
    let starts_so = cell.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    (starts_so && serde_json::from_str::<IgnoredAny>(&cell).is_ok()).then_some(cell)
}
