//! The bytes of a savepoint: a preamble, then frames, each ended by a checksum of the whole file so far.
//!
//! So a frame that is changed, lost, repeated or moved is noticed, and none is handed on before it is checked.

use bytes::{Buf, Bytes, BytesMut};

use super::{Manifest, Summary};
use crate::key::take;

const MAGIC: &[u8; 16] = b"skidway-savepnt\n";
const VERSION: u32 = 1;
const PREAMBLE_BYTES: usize = MAGIC.len() + 4;
const HEAD_BYTES: usize = 5;
const CHECKSUM_BYTES: usize = 4;
/// A frame of entries is ended once it is this large.
const FULL_BYTES: usize = 1 << 20;
/// A full frame and the largest entry fit.
const MAX_FRAME_BYTES: usize = 40 << 20;
/// As a value's length.
const DELETED: u32 = u32::MAX;

const MANIFEST: u8 = 1;
const ENTRIES: u8 = 2;
const SUMMARY: u8 = 3;
/// In place of the summary: why the writer gave up.
const ABANDONED: u8 = 4;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SavepointError {
    #[error("it is not a savepoint")]
    Foreign,
    #[error("the savepoint is in format {0}, which a newer Skidway wrote; this one reads format {VERSION}")]
    Newer(u32),
    #[error("the savepoint is damaged at or after byte {at}: {cause}")]
    Damaged { at: u64, cause: String },
    #[error("the savepoint is cut short after {0} bytes")]
    Truncated(u64),
    #[error("the savepoint was not completed: {0}")]
    Abandoned(String),
}

/// Writes a savepoint into a buffer that its owner empties.
pub struct Framer {
    checksum: u32,
    entries: Vec<u8>,
    out: Vec<u8>,
}

impl Framer {
    pub fn new(manifest: &Manifest) -> Self {
        let mut framer = Self { checksum: 0, entries: Vec::new(), out: Vec::new() };
        framer.checked(&[MAGIC, &VERSION.to_be_bytes()]);
        framer.frame(MANIFEST, &json(manifest));
        framer
    }

    pub fn entry(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.entries.extend_from_slice(&(key.len() as u32).to_be_bytes());
        self.entries.extend_from_slice(key);
        self.entries.extend_from_slice(&value.map_or(DELETED, |value| value.len() as u32).to_be_bytes());
        self.entries.extend_from_slice(value.unwrap_or_default());
        if self.entries.len() >= FULL_BYTES {
            self.end_entries();
        }
    }

    /// The bytes that are ready, which may be none.
    pub fn drain(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.out)
    }

    /// The last bytes.
    pub fn finish(mut self, outcome: Result<&Summary, &str>) -> Vec<u8> {
        self.end_entries();
        match outcome {
            Ok(summary) => self.frame(SUMMARY, &json(summary)),
            Err(cause) => self.frame(ABANDONED, cause.as_bytes()),
        }
        self.out
    }

    pub(super) fn end_entries(&mut self) {
        let entries = std::mem::take(&mut self.entries);
        if !entries.is_empty() {
            self.frame(ENTRIES, &entries);
        }
    }

    pub(super) fn frame(&mut self, kind: u8, body: &[u8]) {
        self.checked(&[&[kind], &(body.len() as u32).to_be_bytes(), body]);
    }

    fn checked(&mut self, parts: &[&[u8]]) {
        for part in parts {
            self.checksum = crc32c::crc32c_append(self.checksum, part);
            self.out.extend_from_slice(part);
        }
        self.out.extend_from_slice(&self.checksum.to_be_bytes());
    }
}

fn json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("plain data always serializes")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// The first, and only the first.
    Manifest(Manifest),
    Entries(Entries),
}

/// One frame's entries, whose lengths have been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entries(Bytes);

type Entry<'a> = (&'a [u8], Option<&'a [u8]>);

impl Entries {
    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || next_entry(&mut rest))
    }

    fn checked(body: Bytes) -> Option<Self> {
        let mut rest = &body[..];
        while !rest.is_empty() {
            next_entry(&mut rest)?;
        }
        Some(Self(body))
    }
}

fn next_entry<'a>(rest: &mut &'a [u8]) -> Option<Entry<'a>> {
    let len = u32::from_be_bytes(take(rest)?);
    let key = rest.split_off(..len as usize)?;
    match u32::from_be_bytes(take(rest)?) {
        DELETED => Some((key, None)),
        len => Some((key, Some(rest.split_off(..len as usize)?))),
    }
}

/// Reads a savepoint from pieces of any size. The parts count only once [`Parser::finish`] has succeeded.
#[derive(Default)]
pub struct Parser {
    unread: BytesMut,
    /// Where `unread` begins in the file.
    at: u64,
    checksum: u32,
    has_manifest: bool,
    summary: Option<Summary>,
}

impl Parser {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
    }

    /// `None` until more has been fed.
    pub fn next_part(&mut self) -> Result<Option<Part>, SavepointError> {
        if self.at == 0 && !self.preamble()? {
            return Ok(None);
        }
        if self.summary.is_some() && !self.unread.is_empty() {
            return Err(damaged(self.at, "there is more after its end"));
        }
        let (at, Some(&[kind, a, b, c, d])) = (self.at, self.unread.first_chunk()) else { return Ok(None) };
        let len = u32::from_be_bytes([a, b, c, d]) as usize;
        if len > MAX_FRAME_BYTES {
            return Err(damaged(at, format!("a frame claims to have {len} bytes")));
        }
        let Some(body) = self.checked(HEAD_BYTES + len)?.map(|frame| frame.slice(HEAD_BYTES..)) else {
            return Ok(None);
        };
        match (kind, std::mem::replace(&mut self.has_manifest, true)) {
            (MANIFEST, false) => {
                let manifest: Manifest = serde_json::from_slice(&body).map_err(|error| damaged(at, error))?;
                let is_sound = (1..=manifest.key_groups).contains(&manifest.parallelism);
                is_sound
                    .then_some(Some(Part::Manifest(manifest)))
                    .ok_or_else(|| damaged(at, "it has too few key groups"))
            }
            (ENTRIES, true) => match Entries::checked(body) {
                Some(entries) => Ok(Some(Part::Entries(entries))),
                None => Err(damaged(at, "an entry is longer than its frame")),
            },
            (SUMMARY, true) => {
                self.summary = Some(serde_json::from_slice(&body).map_err(|error| damaged(at, error))?);
                self.next_part()
            }
            (ABANDONED, true) => Err(SavepointError::Abandoned(String::from_utf8_lossy(&body).into())),
            _ => Err(damaged(at, format!("a frame of kind {kind} is out of place"))),
        }
    }

    /// Must follow the end of the input, and a [`Parser::next_part`] that gave `None`.
    pub fn finish(self) -> Result<Summary, SavepointError> {
        self.summary.ok_or(SavepointError::Truncated(self.at + self.unread.len() as u64))
    }

    /// Every format begins with these same fields. Returns whether they have been read.
    fn preamble(&mut self) -> Result<bool, SavepointError> {
        if self.unread.iter().zip(MAGIC).any(|(found, wanted)| found != wanted) {
            return Err(SavepointError::Foreign);
        }
        match self.checked(PREAMBLE_BYTES)?.map(|preamble| preamble.slice(MAGIC.len()..).get_u32()) {
            None => Ok(false),
            Some(VERSION) => Ok(true),
            Some(0) => Err(SavepointError::Foreign),
            Some(version) => Err(SavepointError::Newer(version)),
        }
    }

    /// Takes `len` bytes and their checksum, once they are there.
    fn checked(&mut self, len: usize) -> Result<Option<Bytes>, SavepointError> {
        if self.unread.len() < len + CHECKSUM_BYTES {
            return Ok(None);
        }
        let bytes = self.unread.split_to(len).freeze();
        self.checksum = crc32c::crc32c_append(self.checksum, &bytes);
        if self.unread.get_u32() != self.checksum {
            return Err(damaged(self.at, "a checksum does not match"));
        }
        self.at += (len + CHECKSUM_BYTES) as u64;
        Ok(Some(bytes))
    }
}

fn damaged(at: u64, cause: impl ToString) -> SavepointError {
    SavepointError::Damaged { at, cause: cause.to_string() }
}
