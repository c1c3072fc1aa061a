//! JSON objects and arrays as `ROW`, `MAP` and `ARRAY` values, in one pass.
//!
//! Members follow the rules of top-level fields: any order, unknown ones skipped, the last of a name counts.

use std::ops::Range;

use foldhash::HashMap;
use jiter::{Jiter, JiterError, Peek};
use skidway_plan::{JsonOptions, SqlType};

use super::object::token;
use crate::column::{ColumnBuilder, Lane, Value};
use crate::key;
use crate::nested::enclose;

pub(super) struct NestedReader {
    fail_on_missing_field: bool,
    ignore_parse_errors: bool,
    value: Vec<u8>,
    scratch: Vec<u8>,
    /// Where each field of each open row has been written; empty if it has not.
    spans: Vec<Range<usize>>,
}

pub(super) enum Misfit {
    Syntax(JiterError),
    Value(String),
}

impl From<JiterError> for Misfit {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl Misfit {
    fn within(self, field: &str) -> Self {
        match self {
            Self::Value(cause) => Self::Value(format!("in `{field}`, {cause}")),
            syntax => syntax,
        }
    }
}

impl NestedReader {
    pub fn new(options: &JsonOptions) -> Self {
        let JsonOptions { fail_on_missing_field, ignore_parse_errors, .. } = *options;
        Self { fail_on_missing_field, ignore_parse_errors, value: Vec::new(), scratch: Vec::new(), spans: Vec::new() }
    }

    /// Appends the next value to `column`.
    #[inline(never)]
    pub fn read(&mut self, json: &mut Jiter<'_>, column: &mut ColumnBuilder) -> Result<(), Misfit> {
        let mut value = std::mem::take(&mut self.value);
        value.clear();
        self.spans.clear();
        self.member(json, column.sql_type(), &mut value)?;
        column.push(key::decode(Lane::Bytes, &mut value.as_slice()).expect("one value was written"));
        self.value = value;
        Ok(())
    }

    fn member(&mut self, json: &mut Jiter<'_>, sql_type: &SqlType, out: &mut Vec<u8>) -> Result<(), Misfit> {
        match (sql_type, json.peek()?) {
            (SqlType::Row(fields), Peek::Object) => return enclose(out, |out| self.row(json, fields, out)),
            (SqlType::Map(_, value), Peek::Object) => return enclose(out, |out| self.map(json, value, out)),
            (SqlType::Array(element), Peek::Array) => return enclose(out, |out| self.array(json, element, out)),
            _ => {}
        }
        let value = match token(json)? {
            Some(token) if let Some(value) = token.value(sql_type, &mut self.scratch) => value,
            Some(token) if !self.ignore_parse_errors => return Err(Misfit::Value(token.complaint(sql_type))),
            _ => Value::Null,
        };
        key::encode(value, out);
        Ok(())
    }

    fn array(&mut self, json: &mut Jiter<'_>, element: &SqlType, out: &mut Vec<u8>) -> Result<(), Misfit> {
        let mut next = json.known_array()?;
        while next.is_some() {
            self.member(json, element, out)?;
            next = json.array_step()?;
        }
        Ok(())
    }

    fn row(&mut self, json: &mut Jiter<'_>, fields: &[(String, SqlType)], out: &mut Vec<u8>) -> Result<(), Misfit> {
        let (start, base) = (out.len(), self.spans.len());
        self.spans.resize(base + fields.len(), 0..0);
        let (mut expected, mut in_order) = (0, true);
        let mut next = json.known_object()?;
        while let Some(name) = next {
            if let Some(field) = (expected..fields.len()).chain(0..expected).find(|&field| fields[field].0 == name) {
                let (from, (name, sql_type)) = (out.len(), &fields[field]);
                self.member(json, sql_type, out).map_err(|misfit| misfit.within(name))?;
                self.spans[base + field] = from..out.len();
                (expected, in_order) = (field + 1, in_order && field == expected);
            } else {
                json.next_skip()?;
            }
            next = json.next_key()?;
        }
        if !in_order || expected < fields.len() {
            let end = out.len();
            for ((name, _), span) in fields.iter().zip(&self.spans[base..]) {
                match span.is_empty() {
                    true if self.fail_on_missing_field => return Err(Misfit::Value(format!("`{name}` is missing"))),
                    true => key::encode(Value::Null, out),
                    false => out.extend_from_within(span.clone()),
                }
            }
            out.drain(start..end);
        }
        self.spans.truncate(base);
        Ok(())
    }

    fn map(&mut self, json: &mut Jiter<'_>, value: &SqlType, out: &mut Vec<u8>) -> Result<(), Misfit> {
        // Where each entry starts, its value starts, and it ends.
        let (start, mut entries) = (out.len(), Vec::new());
        let mut next = json.known_object()?;
        while let Some(name) = next {
            let from = out.len();
            key::encode(Value::Bytes(name.as_bytes()), out);
            let middle = out.len();
            self.member(json, value, out)?;
            entries.push((from, middle, out.len()));
            next = json.next_key()?;
        }
        let last: HashMap<_, _> = entries.iter().map(|&(from, middle, _)| (&out[from..middle], from)).collect();
        if last.len() < entries.len() {
            entries.retain(|&(from, middle, _)| last[&out[from..middle]] == from);
            let kept: Vec<u8> = entries.into_iter().flat_map(|(from, _, end)| &out[from..end]).copied().collect();
            out.splice(start.., kept);
        }
        Ok(())
    }
}
