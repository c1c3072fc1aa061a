//! Rows for which an expression has no value: naming the one that fails the job, and passing over it when told to.
//!
//! A row is known by its cause, which quotes it. So the row's retraction is passed over too, as it must be.

use arrow::util::display::array_value_to_string;
use skidway_plan::{JobSettings, OperatorId, Skip};

use crate::Failure;
use crate::dead_letter::DeadLetter;
use crate::operator::{Effects, Need};
use crate::rows::Rows;

/// Stands between an expression's error and its row.
const IN_THE_ROW: &str = ", in the row (";
const MAX_QUOTED_BYTES: usize = 100;

pub(crate) struct SkippedRows {
    digests: Vec<u64>,
    has_dead_letter_topic: bool,
}

/// A row that is passed over, and has yet to be accounted for.
pub(crate) struct Excused {
    cause: String,
    dead_letter: Option<DeadLetter>,
}

impl SkippedRows {
    pub fn new(settings: &JobSettings) -> Self {
        let digests =
            settings.skips.iter().filter_map(|skip| if let Skip::Row(row) = skip { Some(*row) } else { None });
        Self { digests: digests.collect(), has_dead_letter_topic: settings.dead_letter_topic.is_some() }
    }

    /// Fails with `error` and the one row of `row`, unless that is to be skipped.
    pub fn excuse(&self, row: &Rows, error: &Failure) -> Result<Excused, Failure> {
        let quoted = quote(row);
        let cause = format!("{error}{IN_THE_ROW}{quoted})");
        if !self.digests.contains(&digest(&cause)) {
            return Err(Failure::Fatal(cause));
        }
        Ok(Excused { cause, dead_letter: self.has_dead_letter_topic.then(|| DeadLetter::of_row(&quoted, error)) })
    }
}

impl Excused {
    /// A retraction does not count, since the row that it takes back has.
    pub fn account(self, is_retraction: bool, effects: &mut Effects) {
        if !is_retraction {
            effects.count_bad(|| format!("skipped, for {}", self.cause));
            self.dead_letter.into_iter().for_each(|letter| effects.post(letter));
            effects.raise(Need::Output);
        }
    }
}

/// How to skip the row that `cause` quotes, if it quotes one.
pub(crate) fn of_row(cause: &str) -> Option<Skip> {
    cause.contains(IN_THE_ROW).then(|| Skip::Row(digest(cause)))
}

pub(crate) fn without_row(cause: &str) -> &str {
    cause.split_once(IN_THE_ROW).map_or(cause, |(error, _)| error)
}

fn digest(cause: &str) -> u64 {
    OperatorId::of(cause).0
}

/// The columns of the first row, each cut short.
pub(crate) fn quote(row: &Rows) -> String {
    let columns = row.batch.schema_ref().fields().iter().zip(row.batch.columns()).map(|(field, array)| {
        let text = if array.is_null(0) { "NULL".into() } else { array_value_to_string(array, 0).unwrap_or_default() };
        let kept = text.floor_char_boundary(MAX_QUOTED_BYTES);
        format!("{} = {}{}", field.name(), &text[..kept], if kept < text.len() { "..." } else { "" })
    });
    columns.collect::<Vec<_>>().join(", ")
}
