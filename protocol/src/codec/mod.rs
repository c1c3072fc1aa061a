//! The four compression codecs, in the framings that Kafka's clients use.
//!
//! We write what the Java client writes, which every client reads, and we read only what the Java client reads, so
//! that no accepted batch can stall a consumer.

mod gzip;
mod lz4;
mod snappy;
mod stream;
mod window;
mod zstandard;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub(crate) use stream::Decompressed;

/// How a batch's records are compressed. The discriminant is the value in the batch's attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Codec {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(crate) fn from_id(id: i16) -> Option<Self> {
        Self::ALL.get(usize::try_from(id).ok()?).copied()
    }

    pub fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }

    pub(crate) fn compress(self, records: Vec<u8>) -> Vec<u8> {
        match self {
            Self::None => records,
            Self::Gzip => gzip::compress(&records),
            Self::Snappy => snappy::compress(&records),
            Self::Lz4 => lz4::compress(&records),
            Self::Zstd => zstandard::compress(&records),
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Also reads `uncompressed`, the spelling of the topic setting `compression.type`.
impl FromStr for Codec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = if text == "uncompressed" { "none" } else { text };
        let codec = Self::ALL.into_iter().find(|codec| codec.name() == name);
        codec.ok_or_else(|| format!("{text:?} is not one of none, gzip, snappy, lz4, zstd"))
    }
}

/// Why a decoder stopped.
enum Fault {
    Corrupt(&'static str),
    TooLarge,
}

const CUT_SHORT: Fault = Fault::Corrupt("the data is cut short");

fn take<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8], Fault> {
    input.split_off(..count).ok_or(CUT_SHORT)
}

fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Fault> {
    let (head, rest) = input.split_first_chunk().ok_or(CUT_SHORT)?;
    *input = rest;
    Ok(*head)
}
