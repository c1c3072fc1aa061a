//! The sinks that write no topic: `print`, and `blackhole`, which only counts.
//!
//! Printing is outside the epoch's transaction, so a restart may print a row again.

use std::io::Write;

use skidway_plan::{Destination, RowKind, SinkSpec, SqlType};

use super::{Need, Operator, Output, sink};
use crate::Failure;
use crate::column::{ColumnView, Value};
use crate::format::write_text;
use crate::nested::members;
use crate::rows::Rows;

pub(crate) struct Print {
    pub spec: SinkSpec,
}

impl Operator for Print {
    fn process(&mut self, _input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        sink::check(&self.spec, &rows)?;
        if let Destination::Print { identifier, standard_error } = &self.spec.destination {
            let lines = self.lines(identifier.as_deref(), &rows);
            // A closed output is no fault of the job's.
            let _ =
                if *standard_error { std::io::stderr().write_all(&lines) } else { std::io::stdout().write_all(&lines) };
        }
        out.effects.counters.records_out += rows.len() as u64;
        out.effects.raise(Need::Progress);
        Ok(())
    }
}

impl Print {
    fn lines(&self, identifier: Option<&str>, rows: &Rows) -> Vec<u8> {
        let columns: Vec<_> = rows.batch.columns().iter().map(|array| ColumnView::new(array)).collect();
        let mut out = Vec::new();
        for row in 0..rows.len() {
            out.extend(identifier.iter().flat_map(|identifier| identifier.bytes().chain(*b"> ")));
            out.extend_from_slice(match rows.kinds.as_ref().map_or(RowKind::Insert, |kinds| kinds[row]) {
                RowKind::Insert => b"+I[",
                RowKind::UpdateBefore => b"-U[",
                RowKind::UpdateAfter => b"+U[",
                RowKind::Delete => b"-D[",
            });
            for (position, (view, column)) in columns.iter().zip(&self.spec.columns.columns).enumerate() {
                out.extend_from_slice(if position == 0 { b"" } else { b", " });
                write(view.get(row), &column.sql_type, &mut out);
            }
            out.extend_from_slice(b"]\n");
        }
        out
    }
}

fn write(value: Value<'_>, sql_type: &SqlType, out: &mut Vec<u8>) {
    match (value, sql_type) {
        (Value::Null, _) => out.extend_from_slice(b"null"),
        // A record's text must not pass for a line of its own, or steer a terminal.
        (Value::Bytes(text), SqlType::String) => {
            for char in String::from_utf8_lossy(text).chars() {
                let written =
                    if char.is_control() { write!(out, "{}", char.escape_default()) } else { write!(out, "{char}") };
                written.expect("a vector takes any bytes");
            }
        }
        (Value::Bytes(bytes), _) if sql_type.is_nested() => {
            let (open, separators, close) = match sql_type {
                SqlType::Map(..) => ("{", [", ", "="], b'}'),
                SqlType::Row(_) => ("+I[", [", "; 2], b']'),
                _ => ("[", [", "; 2], b']'),
            };
            out.extend(open.bytes());
            for (position, (member, of)) in members(sql_type, bytes).enumerate() {
                out.extend(separators[position % 2].bytes().filter(|_| position > 0));
                write(member, of, out);
            }
            out.push(close);
        }
        _ => write_text(value, sql_type, out),
    }
}
