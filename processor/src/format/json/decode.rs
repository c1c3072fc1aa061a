//! JSON messages into columns, in one pass and without building a tree.
//!
//! Fields that no column wants are checked for syntax only.

use jiter::{JiterErrorType, JsonErrorType, Peek};
use skidway_plan::JsonOptions;

use super::object::{Cursor, Fault, Members, ObjectReader};
use crate::column::ColumnBuilder;
use crate::format::scalar::with_quoting;
use crate::format::{BYTE_ORDER_MARK, DecodeError, Decoder};

const REGISTRY_FRAMING: &str = "it is not JSON: it starts with a zero byte, as records for a schema registry do";

pub(in crate::format) struct JsonDecoder {
    members: Members,
    objects: ObjectReader,
    ignore_parse_errors: bool,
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
                Fault::Missing { field } => (Some(field), "it is missing".to_owned()),
                Fault::Shape(cause) => (None, cause.to_owned()),
            };
            DecodeError { field: field.map(|field| self.members.names[field].clone()), cause }
        })
    }
}

impl JsonDecoder {
    pub fn new(options: &JsonOptions, fields: Vec<String>) -> Self {
        Self {
            members: Members::new(fields),
            objects: ObjectReader::new(options),
            ignore_parse_errors: options.ignore_parse_errors,
        }
    }

    #[inline]
    fn parse(&mut self, message: &[u8], columns: &mut [ColumnBuilder], first_row: usize) -> Result<usize, Box<Fault>> {
        let (mut cursor, mut rows) = (Cursor::new(message), 0);
        let first = match message.first() {
            Some(b'{') => Peek::Object,
            _ => cursor.parse(&mut self.objects.tape, |json| Ok(json.peek()?))?,
        };
        match first {
            Peek::Object => {
                self.objects.read(&mut cursor, &mut self.members, columns, first_row)?;
                rows = 1;
            }
            Peek::Array => {
                let mut next = cursor.parse(&mut self.objects.tape, |json| Ok(json.known_array()?))?;
                while let Some(element) = next {
                    if element != Peek::Object {
                        return Err(Fault::Shape("its array holds something other than objects").into());
                    }
                    self.objects.read(&mut cursor, &mut self.members, columns, first_row + rows)?;
                    rows += 1;
                    next = cursor.parse(&mut self.objects.tape, |json| Ok(json.array_step()?))?;
                }
            }
            _ if message.first() == Some(&0) => return Err(Fault::Shape(REGISTRY_FRAMING).into()),
            _ => return Err(Fault::Shape("it is not a JSON object").into()),
        }
        if !self.ignore_parse_errors && !cursor.rest.is_empty() {
            cursor.parse(&mut self.objects.tape, |json| Ok(json.finish()?))?;
        }
        Ok(rows)
    }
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
