//! Output templates, in the `%` language that kcat and rpk have made familiar.

use std::io::{self, Write};
use std::mem;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use skidway_protocol::batch::Record;

use crate::envelope::Data;
use crate::units;

pub const HELP: &str = r"A TEMPLATE is text with these in it. It ends a line only where it has \n.
  %t %p %o        topic, partition, offset
  %k %v           key, value; nothing for null. Add {hex}, {base64} or {json} to encode them
  %K %V           their sizes in bytes; -1 for null
  %d %d{iso}      the timestamp, in epoch milliseconds or as a date and time
  %h %h{NAME}     all headers as KEY=VALUE,...; the value of one
  \n \t \r \xNN   those bytes. %% %{ and \\ are those characters";

#[derive(Clone, Debug)]
pub struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Literal(Vec<u8>),
    Topic,
    Partition,
    Offset,
    Key(Encoding),
    Value(Encoding),
    KeySize,
    ValueSize,
    Milliseconds,
    Time,
    Headers,
    Header(String),
}

#[derive(Clone, Copy, Debug)]
enum Encoding {
    Plain,
    /// Plain, with the word `null` for null.
    Spelt,
    Hex,
    Base64,
    Json,
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut pieces, mut literal, mut rest) = (Vec::new(), Vec::new(), text.chars());
        while let Some(c) = rest.next() {
            if c != '%' && c != '\\' {
                literal.extend(c.encode_utf8(&mut [0; 4]).bytes());
                continue;
            }
            match (c, rest.next().ok_or_else(|| format!("it ends in {c}; write {c}{c} for that character"))?) {
                ('%', same @ ('%' | '{' | '}')) | ('\\', same @ '\\') => literal.push(same as u8),
                ('\\', 'n') => literal.push(b'\n'),
                ('\\', 't') => literal.push(b'\t'),
                ('\\', 'r') => literal.push(b'\r'),
                ('\\', 'x') => {
                    let digits = [rest.next(), rest.next()].map(|digit| digit?.to_digit(16));
                    let [Some(high), Some(low)] = digits else { return Err(r"\x needs two hex digits".to_owned()) };
                    literal.push((high * 16 + low) as u8);
                }
                ('%', letter) => {
                    let mut modifier = None;
                    if let Some(opened) = rest.as_str().strip_prefix('{') {
                        let (inside, after) = opened.split_once('}').ok_or(format!("%{letter}{{ is never closed"))?;
                        (modifier, rest) = (Some(inside), after.chars());
                    }
                    pieces.extend([Piece::Literal(mem::take(&mut literal)), field(letter, modifier)?]);
                }
                (_, other) => return Err(format!("\\{other} means nothing.\n\n{HELP}")),
            }
        }
        pieces.push(Piece::Literal(literal));
        Ok(Self(pieces))
    }
}

fn field(letter: char, modifier: Option<&str>) -> Result<Piece, String> {
    let encoding = match modifier {
        None => Some(Encoding::Plain),
        Some("hex") => Some(Encoding::Hex),
        Some("base64") => Some(Encoding::Base64),
        Some("json") => Some(Encoding::Json),
        Some(_) => None,
    };
    // %s, %S and %T are kcat's spellings.
    Ok(match (letter, modifier, encoding) {
        ('t', None, _) => Piece::Topic,
        ('p', None, _) => Piece::Partition,
        ('o', None, _) => Piece::Offset,
        ('k', _, Some(encoding)) => Piece::Key(encoding),
        ('v' | 's', _, Some(encoding)) => Piece::Value(encoding),
        ('K', None, _) => Piece::KeySize,
        ('V' | 'S', None, _) => Piece::ValueSize,
        ('d' | 'T', None, _) => Piece::Milliseconds,
        ('d', Some("iso"), _) => Piece::Time,
        ('h', None, _) => Piece::Headers,
        ('h', Some(name), _) if !name.contains('%') => Piece::Header(name.to_owned()),
        (_, None, _) => return Err(format!("%{letter} means nothing.\n\n{HELP}")),
        (_, Some(modifier), _) => return Err(format!("%{letter}{{{modifier}}} means nothing.\n\n{HELP}")),
    })
}

impl Template {
    /// A line with the value, and before it the key if there is a separator.
    pub fn line(key_separator: Option<&str>) -> Self {
        let key = key_separator.map(|separator| [Piece::Key(Encoding::Plain), Piece::Literal(separator.into())]);
        Self(key.into_iter().flatten().chain([Piece::Value(Encoding::Spelt), Piece::Literal("\n".into())]).collect())
    }

    /// For a terminal, a record's control characters are escaped, so that it cannot give the terminal orders.
    pub fn write(&self, out: &mut impl Write, place: (&str, i32), record: &Record, terminal: bool) -> io::Result<()> {
        let size = |data: Option<&[u8]>| data.map_or(-1, |bytes| bytes.len() as i64);
        for piece in &self.0 {
            match piece {
                Piece::Literal(bytes) => out.write_all(bytes),
                Piece::Topic => out.write_all(place.0.as_bytes()),
                Piece::Partition => write!(out, "{}", place.1),
                Piece::Offset => write!(out, "{}", record.offset),
                Piece::Key(encoding) => encoding.write(out, record.key, terminal),
                Piece::Value(encoding) => encoding.write(out, record.value, terminal),
                Piece::KeySize => write!(out, "{}", size(record.key)),
                Piece::ValueSize => write!(out, "{}", size(record.value)),
                Piece::Milliseconds => write!(out, "{}", record.timestamp),
                Piece::Time => out.write_all(units::format_time(record.timestamp).as_bytes()),
                Piece::Headers => record.headers.iter().enumerate().try_for_each(|(index, header)| {
                    out.write_all(if index == 0 { b"" } else { b"," })?;
                    Encoding::Plain.write(out, Some(header.key), terminal)?;
                    out.write_all(b"=")?;
                    Encoding::Plain.write(out, header.value, terminal)
                }),
                Piece::Header(name) => {
                    let last = record.headers.iter().filter(|header| header.key == name.as_bytes()).last();
                    Encoding::Plain.write(out, last.and_then(|header| header.value), terminal)
                }
            }?;
        }
        Ok(())
    }
}

impl Encoding {
    fn write(self, out: &mut impl Write, data: Option<&[u8]>, terminal: bool) -> io::Result<()> {
        match (self, data) {
            (Self::Spelt | Self::Json, None) => out.write_all(b"null"),
            (_, None) => Ok(()),
            (Self::Plain | Self::Spelt, Some(bytes)) if terminal => write_escaped(out, bytes),
            (Self::Plain | Self::Spelt, Some(bytes)) => out.write_all(bytes),
            (Self::Hex, Some(bytes)) => bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}")),
            (Self::Base64, Some(bytes)) => out.write_all(STANDARD.encode(bytes).as_bytes()),
            (Self::Json, Some(bytes)) => Ok(serde_json::to_writer(out, &Data::from(bytes))?),
        }
    }
}

fn write_escaped(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            let is_order = c.is_control() && c != '\n' && c != '\t';
            if is_order { write!(out, "{}", c.escape_default()) } else { write!(out, "{c}") }?;
        }
        write!(out, "{}", chunk.invalid().escape_ascii())?;
    }
    Ok(())
}
