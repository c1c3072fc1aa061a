//! JSON messages into columns, in one pass and without building a tree.
//!
//! Fields that no column wants are checked for syntax only.

use foldhash::{HashMap, HashMapExt};
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use skidway_plan::JsonOptions;

use super::nested::{Misfit, NestedReader};
use super::plain::{self, Lead};
use crate::column::{ColumnBuilder, Value};
use crate::format::scalar::{Token, TokenKind, with_quoting};
use crate::format::{BYTE_ORDER_MARK, DecodeError, Decoder};

/// How many of an object's members have their leads remembered.
const REMEMBERED_MEMBERS: usize = 256;
const REMEMBERED_LEAD_BYTES: usize = 128;
const REGISTRY_FRAMING: &str = "it is not JSON: it starts with a zero byte, as records for a schema registry do";

pub(in crate::format) struct JsonDecoder {
    fields: Vec<String>,
    by_name: HashMap<String, usize>,
    /// Those of the last object's members. The next nearly always has the same, in the same order.
    leads: Vec<Lead>,
    fail_on_missing_field: bool,
    ignore_parse_errors: bool,
    /// The parser's buffer for strings with escapes.
    tape: Vec<u8>,
    scratch: Vec<u8>,
    nested: NestedReader,
}

struct Cursor<'a> {
    rest: &'a [u8],
    /// Of the whole message, from whose start an error counts.
    len: usize,
}

enum Fault {
    Syntax { field: Option<usize>, error: JiterError },
    Field { field: usize, cause: String },
    Shape(&'static str),
}

impl From<JiterError> for Box<Fault> {
    fn from(error: JiterError) -> Self {
        Box::new(Fault::Syntax { field: None, error })
    }
}

impl Decoder for JsonDecoder {
    fn decode(&mut self, message: &[u8], columns: &mut [ColumnBuilder]) -> Result<usize, DecodeError> {
        let message = message.strip_prefix(BYTE_ORDER_MARK).unwrap_or(message);
        let first_row = columns.first().map_or(0, ColumnBuilder::len);
        let mut result = self.parse(message, columns, first_row);
        // Flink lets raw tabs and line ends stand inside strings, which JSON and its parser do not.
        if let Err(fault) = &result
            && let Fault::Syntax { error, .. } = &**fault
            && error.error_type == JiterErrorType::JsonError(JsonErrorType::ControlCharacterWhileParsingString)
        {
            columns.iter_mut().for_each(|column| column.truncate(first_row));
            result = self.parse(&with_controls_escaped(message), columns, first_row);
        }
        result.map_err(|fault| {
            let (field, cause) = match *fault {
                Fault::Syntax { field, error } => (field, format!("it is not JSON: {error}")),
                Fault::Field { field, cause } => (Some(field), cause),
                Fault::Shape(cause) => (None, cause.to_owned()),
            };
            DecodeError { field: field.map(|field| self.fields[field].clone()), cause }
        })
    }
}

impl JsonDecoder {
    pub fn new(options: &JsonOptions, fields: Vec<String>) -> Self {
        let mut by_name = HashMap::new();
        by_name.extend(fields.iter().cloned().zip(0..));
        Self {
            fields,
            by_name,
            leads: Vec::new(),
            fail_on_missing_field: options.fail_on_missing_field,
            ignore_parse_errors: options.ignore_parse_errors,
            tape: Vec::new(),
            scratch: Vec::new(),
            nested: NestedReader::new(options),
        }
    }

    #[inline]
    fn parse(&mut self, message: &[u8], columns: &mut [ColumnBuilder], first_row: usize) -> Result<usize, Box<Fault>> {
        let (mut cursor, mut rows) = (Cursor { rest: message, len: message.len() }, 0);
        let first = match message.first() {
            Some(b'{') => Peek::Object,
            _ => cursor.parse(&mut self.tape, |json| Ok(json.peek()?))?,
        };
        match first {
            Peek::Object => {
                self.object(&mut cursor, columns, first_row)?;
                rows = 1;
            }
            Peek::Array => {
                let mut next = cursor.parse(&mut self.tape, |json| Ok(json.known_array()?))?;
                while let Some(element) = next {
                    if element != Peek::Object {
                        return Err(Fault::Shape("its array holds something other than objects").into());
                    }
                    self.object(&mut cursor, columns, first_row + rows)?;
                    rows += 1;
                    next = cursor.parse(&mut self.tape, |json| Ok(json.array_step()?))?;
                }
            }
            _ if message.first() == Some(&0) => return Err(Fault::Shape(REGISTRY_FRAMING).into()),
            _ => return Err(Fault::Shape("it is not a JSON object").into()),
        }
        if !self.ignore_parse_errors && !cursor.rest.is_empty() {
            cursor.parse(&mut self.tape, |json| Ok(json.finish()?))?;
        }
        Ok(rows)
    }

    /// The cursor is at the opening brace.
    fn object(&mut self, cursor: &mut Cursor<'_>, columns: &mut [ColumnBuilder], row: usize) -> Result<(), Box<Fault>> {
        for member in 0.. {
            let known = self.leads.get(member).and_then(|lead| Some((lead.field, lead.strip(cursor.rest)?)));
            let field;
            (field, cursor.rest) = match (known, cursor.rest) {
                (Some(known), _) => known,
                (None, [b'}', rest @ ..]) => {
                    cursor.rest = rest;
                    break;
                }
                (None, _) => match self.name(cursor, member)? {
                    Some(field) => (field, cursor.rest),
                    None => break,
                },
            };
            match field {
                Some(field) => self.value(cursor, field, &mut columns[field], row)?,
                None if plain::take_value(&mut cursor.rest).is_some() => {}
                None => cursor.parse(&mut self.tape, |json| Ok(json.next_skip()?))?,
            }
        }
        for (field, column) in columns.iter_mut().enumerate().filter(|(_, column)| column.len() == row) {
            if self.fail_on_missing_field {
                return Err(Fault::Field { field, cause: "it is missing".into() }.into());
            }
            column.push(Value::Null);
        }
        Ok(())
    }

    /// Parses up to the next member's value, and gives its column if it has one. `None` at the object's end.
    #[inline(never)]
    fn name(&mut self, cursor: &mut Cursor<'_>, member: usize) -> Result<Option<Option<usize>>, Box<Fault>> {
        let start = cursor.rest;
        let found = cursor.parse(&mut self.tape, |json| {
            let name = if member == 0 { json.known_object()? } else { json.next_key()? };
            Ok(name.map(|name| self.by_name.get(name).copied()))
        })?;
        let Some(field) = found else { return Ok(None) };
        while let [b' ', rest @ ..] = cursor.rest {
            cursor.rest = rest;
        }
        let lead = &start[..start.len() - cursor.rest.len()];
        if member < REMEMBERED_MEMBERS && lead.len() <= REMEMBERED_LEAD_BYTES {
            self.leads.resize_with(self.leads.len().max(member + 1), Lead::default);
            self.leads[member].set(lead, field);
        }
        Ok(found)
    }

    #[inline(always)]
    fn value(
        &mut self,
        cursor: &mut Cursor<'_>,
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
}

impl<'a> Cursor<'a> {
    /// Has the parser go on from here.
    #[inline(never)]
    fn parse<T>(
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

fn with_controls_escaped(json: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(json.len());
    for (byte, quoted) in with_quoting(json) {
        if quoted && byte < b' ' {
            escaped.extend_from_slice(format!("\\u{byte:04x}").as_bytes());
        } else {
            escaped.push(byte);
        }
    }
    escaped
}
