//! JSON messages into columns, in one pass and without building a tree.
//!
//! Fields that no column wants are checked for syntax only.

use foldhash::{HashMap, HashMapExt};
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use skidway_plan::JsonOptions;

use super::nested::{Misfit, NestedReader};
use crate::column::{ColumnBuilder, Value};
use crate::format::scalar::{Token, TokenKind, with_quoting};
use crate::format::{BYTE_ORDER_MARK, DecodeError, Decoder};

/// How many of an object's members have their names remembered.
const REMEMBERED_MEMBERS: usize = 256;
const REMEMBERED_NAME_BYTES: usize = 128;
const REGISTRY_FRAMING: &str = "it is not JSON: it starts with a zero byte, as records for a schema registry do";

pub(in crate::format) struct JsonDecoder {
    fields: Vec<String>,
    by_name: HashMap<String, usize>,
    /// The last object's member names and their columns. The next nearly always has the same, in the same order.
    last_members: Vec<(String, Option<usize>)>,
    fail_on_missing_field: bool,
    ignore_parse_errors: bool,
    /// The parser's buffer for strings with escapes.
    tape: Vec<u8>,
    scratch: Vec<u8>,
    nested: NestedReader,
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
            last_members: Vec::new(),
            fail_on_missing_field: options.fail_on_missing_field,
            ignore_parse_errors: options.ignore_parse_errors,
            tape: Vec::new(),
            scratch: Vec::new(),
            nested: NestedReader::new(options),
        }
    }

    fn parse(&mut self, message: &[u8], columns: &mut [ColumnBuilder], first_row: usize) -> Result<usize, Box<Fault>> {
        let mut json = Jiter::with_tape(message, std::mem::take(&mut self.tape));
        let mut rows = 0;
        match json.peek()? {
            Peek::Object => {
                self.object(&mut json, columns, first_row)?;
                rows = 1;
            }
            Peek::Array => {
                let mut next = json.known_array()?;
                while let Some(element) = next {
                    if element != Peek::Object {
                        return Err(Fault::Shape("its array holds something other than objects").into());
                    }
                    self.object(&mut json, columns, first_row + rows)?;
                    rows += 1;
                    next = json.array_step()?;
                }
            }
            _ if message.first() == Some(&0) => return Err(Fault::Shape(REGISTRY_FRAMING).into()),
            _ => return Err(Fault::Shape("it is not a JSON object").into()),
        }
        if !self.ignore_parse_errors {
            json.finish()?;
        }
        self.tape = json.into_tape();
        Ok(rows)
    }

    fn object(&mut self, json: &mut Jiter<'_>, columns: &mut [ColumnBuilder], row: usize) -> Result<(), Box<Fault>> {
        let mut member = 0;
        let mut next = json.known_object()?;
        while let Some(name) = next {
            match self.field_of(member, name) {
                Some(field) => self.value(json, field, &mut columns[field], row)?,
                None => json.next_skip()?,
            }
            member += 1;
            next = json.next_key()?;
        }
        for (field, column) in columns.iter_mut().enumerate().filter(|(_, column)| column.len() == row) {
            if self.fail_on_missing_field {
                return Err(Fault::Field { field, cause: "it is missing".into() }.into());
            }
            column.push(Value::Null);
        }
        Ok(())
    }

    #[inline]
    fn field_of(&mut self, member: usize, name: &str) -> Option<usize> {
        match self.last_members.get(member) {
            Some((last, field)) if last == name => *field,
            _ => self.look_up(member, name),
        }
    }

    fn look_up(&mut self, member: usize, name: &str) -> Option<usize> {
        let field = self.by_name.get(name).copied();
        if name.len() <= REMEMBERED_NAME_BYTES {
            if let Some(last) = self.last_members.get_mut(member) {
                name.clone_into(&mut last.0);
                last.1 = field;
            } else if self.last_members.len() < REMEMBERED_MEMBERS {
                self.last_members.push((name.to_owned(), field));
            }
        }
        field
    }

    #[inline]
    fn value(
        &mut self,
        json: &mut Jiter<'_>,
        field: usize,
        column: &mut ColumnBuilder,
        row: usize,
    ) -> Result<(), Box<Fault>> {
        // Of two members with one name, the last counts.
        if column.len() > row {
            column.truncate(row);
        }
        if column.sql_type().is_nested() {
            return self.nested.read(json, column).map_err(|misfit| match misfit {
                Misfit::Syntax(error) => Box::new(Fault::Syntax { field: Some(field), error }),
                Misfit::Value(cause) => Box::new(Fault::Field { field, cause }),
            });
        }
        match token(json).map_err(|error| Box::new(Fault::Syntax { field: Some(field), error }))? {
            Some(token) if let Some(value) = token.value(column.sql_type(), &mut self.scratch) => column.push(value),
            Some(token) if !self.ignore_parse_errors => {
                return Err(Fault::Field { field, cause: token.complaint(column.sql_type()) }.into());
            }
            _ => column.push(Value::Null),
        }
        Ok(())
    }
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
