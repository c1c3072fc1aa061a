//! The members of a JSON object, each straight into its column. Those of a `ROW` go into the columns of its fields.

use foldhash::HashMap;
use jiter::{Jiter, JiterError, Peek};
use skidway_plan::{JsonOptions, SqlType};

use super::nested::{Misfit, NestedReader};
use super::plain::{self, Lead};
use crate::column::{ColumnBuilder, Value};
use crate::format::scalar::{Token, TokenKind};

/// How many of an object's members have their leads remembered.
const REMEMBERED_MEMBERS: usize = 256;
const REMEMBERED_LEAD_BYTES: usize = 128;

pub(super) struct ObjectReader {
    fail_on_missing_field: bool,
    ignore_parse_errors: bool,
    /// The parser's buffer for strings with escapes.
    pub tape: Vec<u8>,
    scratch: Vec<u8>,
    nested: NestedReader,
}

/// What is wanted of the objects at one place in a message.
pub(super) struct Members {
    /// One for each column.
    pub names: Vec<String>,
    by_name: HashMap<String, usize>,
    /// Those of the last object's members. The next nearly always has the same, in the same order.
    leads: Vec<Lead>,
    /// For each column that is a `ROW` and has had a value.
    rows: Vec<Option<Members>>,
}

pub(super) struct Cursor<'a> {
    pub rest: &'a [u8],
    /// Of the whole message, from whose start an error counts.
    len: usize,
}

pub(super) enum Fault {
    Syntax { field: Option<usize>, error: JiterError },
    Field { field: usize, cause: String },
    Missing { field: usize },
    Shape(&'static str),
}

impl From<JiterError> for Box<Fault> {
    fn from(error: JiterError) -> Self {
        Box::new(Fault::Syntax { field: None, error })
    }
}

impl Members {
    pub fn new(names: Vec<String>) -> Self {
        let (by_name, rows) = (names.iter().cloned().zip(0..).collect(), names.iter().map(|_| None).collect());
        Self { names, by_name, leads: Vec::new(), rows }
    }

    fn of_row(sql_type: &SqlType) -> Self {
        let SqlType::Row(fields) = sql_type else { unreachable!("{sql_type} is no ROW") };
        Self::new(fields.iter().map(|(name, _)| name.clone()).collect())
    }
}

impl ObjectReader {
    pub fn new(options: &JsonOptions) -> Self {
        let JsonOptions { fail_on_missing_field, ignore_parse_errors, .. } = *options;
        let nested = NestedReader::new(options);
        Self { fail_on_missing_field, ignore_parse_errors, tape: Vec::new(), scratch: Vec::new(), nested }
    }

    /// The cursor is at the opening brace.
    pub fn read(
        &mut self,
        cursor: &mut Cursor<'_>,
        members: &mut Members,
        columns: &mut [ColumnBuilder],
        row: usize,
    ) -> Result<(), Box<Fault>> {
        for member in 0.. {
            let known = members.leads.get(member).and_then(|lead| Some((lead.field, lead.strip(cursor.rest)?)));
            let field;
            (field, cursor.rest) = match (known, cursor.rest) {
                (Some(known), _) => known,
                (None, [b'}', rest @ ..]) => {
                    cursor.rest = rest;
                    break;
                }
                (None, _) => match self.name(cursor, members, member)? {
                    Some(field) => (field, cursor.rest),
                    None => break,
                },
            };
            match field {
                Some(field) => self.value(cursor, members, field, &mut columns[field], row)?,
                None if plain::take_value(&mut cursor.rest).is_some() => {}
                None => cursor.parse(&mut self.tape, |json| Ok(json.next_skip()?))?,
            }
        }
        for (field, column) in columns.iter_mut().enumerate().filter(|(_, column)| column.len() == row) {
            if self.fail_on_missing_field {
                return Err(Fault::Missing { field }.into());
            }
            column.push(Value::Null);
        }
        Ok(())
    }

    /// Parses up to the next member's value, and gives its column if it has one. `None` at the object's end.
    #[inline(never)]
    fn name(
        &mut self,
        cursor: &mut Cursor<'_>,
        members: &mut Members,
        member: usize,
    ) -> Result<Option<Option<usize>>, Box<Fault>> {
        let start = cursor.rest;
        let found = cursor.parse(&mut self.tape, |json| {
            let name = if member == 0 { json.known_object()? } else { json.next_key()? };
            Ok(name.map(|name| members.by_name.get(name).copied()))
        })?;
        let Some(field) = found else { return Ok(None) };
        while let [b' ', rest @ ..] = cursor.rest {
            cursor.rest = rest;
        }
        let lead = &start[..start.len() - cursor.rest.len()];
        if member < REMEMBERED_MEMBERS && lead.len() <= REMEMBERED_LEAD_BYTES {
            members.leads.resize_with(members.leads.len().max(member + 1), Lead::default);
            members.leads[member].set(lead, field);
        }
        Ok(found)
    }

    #[inline(always)]
    fn value(
        &mut self,
        cursor: &mut Cursor<'_>,
        members: &mut Members,
        field: usize,
        column: &mut ColumnBuilder,
        row: usize,
    ) -> Result<(), Box<Fault>> {
        // Of two members with one name, the last counts.
        if column.len() > row {
            column.truncate(row);
        }
        let (scratch, is_lenient) = (&mut self.scratch, self.ignore_parse_errors);
        if let Some(token) = plain::take_value(&mut cursor.rest) {
            return push(token, (field, column), scratch, is_lenient);
        }
        if let (SqlType::Row(_), [b'{', ..]) = (column.sql_type(), cursor.rest) {
            return self.row(cursor, members, field, column);
        }
        cursor.parse(&mut self.tape, |json| {
            let syntax = |error| Box::new(Fault::Syntax { field: Some(field), error });
            if !column.sql_type().is_nested() {
                return push(token(json).map_err(syntax)?, (field, column), scratch, is_lenient);
            }
            self.nested.read(json, column).map_err(|misfit| match misfit {
                Misfit::Syntax(error) => syntax(error),
                Misfit::Value(cause) => Box::new(Fault::Field { field, cause }),
            })
        })
    }

    #[inline(never)]
    fn row(
        &mut self,
        cursor: &mut Cursor<'_>,
        outer: &mut Members,
        field: usize,
        column: &mut ColumnBuilder,
    ) -> Result<(), Box<Fault>> {
        let (members, row) =
            (outer.rows[field].get_or_insert_with(|| Members::of_row(column.sql_type())), column.len());
        column.push_row(|columns| self.read(cursor, members, columns, row)).map_err(|fault| {
            let name = |inner: usize| &members.names[inner];
            Box::new(match *fault {
                Fault::Syntax { error, .. } => Fault::Syntax { field: Some(field), error },
                Fault::Field { field: inner, cause } => {
                    Fault::Field { field, cause: format!("in `{}`, {cause}", name(inner)) }
                }
                Fault::Missing { field: inner } => {
                    Fault::Field { field, cause: format!("`{}` is missing", name(inner)) }
                }
                shape @ Fault::Shape(_) => shape,
            })
        })
    }
}

impl<'a> Cursor<'a> {
    pub fn new(message: &'a [u8]) -> Self {
        Self { rest: message, len: message.len() }
    }

    /// Has the parser go on from here.
    #[inline(never)]
    pub fn parse<T>(
        &mut self,
        tape: &mut Vec<u8>,
        read: impl FnOnce(&mut Jiter<'a>) -> Result<T, Box<Fault>>,
    ) -> Result<T, Box<Fault>> {
        let mut json = Jiter::with_tape(self.rest, std::mem::take(tape));
        let found = read(&mut json).map_err(|mut fault| {
            if let Fault::Syntax { error, .. } = &mut *fault {
                error.index += self.len - self.rest.len();
            }
            fault
        })?;
        self.rest = &self.rest[json.current_index()..];
        *tape = json.into_tape();
        Ok(found)
    }
}

#[inline(always)]
fn push(
    token: Option<Token<'_>>,
    (field, column): (usize, &mut ColumnBuilder),
    scratch: &mut Vec<u8>,
    is_lenient: bool,
) -> Result<(), Box<Fault>> {
    match token {
        Some(token) if let Some(value) = token.value(column.sql_type(), scratch) => column.push(value),
        Some(token) if !is_lenient => {
            return Err(Fault::Field { field, cause: token.complaint(column.sql_type()) }.into());
        }
        _ => column.push(Value::Null),
    }
    Ok(())
}

/// The next value, or `None` for null.
#[inline(always)]
pub(super) fn token<'a>(json: &'a mut Jiter<'_>) -> Result<Option<Token<'a>>, JiterError> {
    let peek = json.peek()?;
    let (kind, text) = match peek {
        Peek::Null => return json.known_null().map(|()| None),
        Peek::String => (TokenKind::String, json.known_str()?.as_bytes()),
        Peek::True | Peek::False => (TokenKind::Boolean, if json.known_bool(peek)? { &b"true"[..] } else { b"false" }),
        Peek::Object | Peek::Array => {
            let start = json.current_index();
            json.known_skip(peek)?;
            (TokenKind::Nested, json.slice_to_current(start))
        }
        _ => (TokenKind::Number, json.known_number_bytes(peek)?),
    };
    Ok(Some(Token { kind, text }))
}
