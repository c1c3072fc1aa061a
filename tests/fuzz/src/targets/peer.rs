//! What nodes send to each other: calls and their replies, Raft's messages, entries and snapshots, a job's messages
//! and its rows. The input is which parser, and a message. The checksum of rows is mended.
//!
//! An accepted message, once encoded again, is accepted and stays the same. Accepted rows are valid Arrow, with a
//! kind for each. Nothing is served: peers are trusted.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use arrow::array::RecordBatch;
use bytes::Bytes;
use skidway_broker::fuzzing::Parser;
use skidway_processor::fuzzing::{packed, rewrite_answer, rewrite_request, unpacked};

use super::{TOO_SHORT, rows};
use crate::{Target, Verdict};

pub const TARGET: Target = Target { name: "peer", check, seeds, max_input_bytes: 4096, max_held_bytes: 16 << 20 };

const ROWS: usize = 0;
const RAFT: usize = 3;

static PARSERS: LazyLock<Vec<Parser>> = LazyLock::new(|| {
    [vec![check_rows as Parser, rewrite_request, rewrite_answer], skidway_broker::fuzzing::parsers()].concat()
});

fn check(input: &[u8]) -> Verdict {
    let (which, message) = input.split_first().ok_or(TOO_SHORT)?;
    let which = usize::from(*which) % PARSERS.len();
    let once = PARSERS[which](Bytes::copy_from_slice(message))?;
    let twice = PARSERS[which](once.clone().into()).expect("what a node writes can be read");
    // Protobuf writes the fields that it does not know in no fixed order.
    if which == RAFT {
        assert_eq!(once.len(), twice.len())
    } else {
        assert_eq!(once, twice)
    }
    Ok(())
}

/// Gives the message with its checksum mended.
fn check_rows(message: Bytes) -> Result<Vec<u8>, String> {
    let mut message = message.to_vec();
    if let Some((checked, crc)) = message.split_last_chunk_mut() {
        *crc = crc32c::crc32c(checked).to_le_bytes();
    }
    let (batch, counts) = unpacked(message.clone().into())?;
    assert!(counts.into_iter().flatten().all(|count| count == batch.num_rows()));
    batch.columns().iter().for_each(|column| column.to_data().validate_full().expect("a column is valid Arrow"));
    Ok(message)
}

/// The messages' types are private, but small numbers are valid as most of their fields. So each parser is given
/// strings of those, and its seeds are what it writes for the longest that it accepts.
fn seeds() -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut guess = || {
        // 1 is the version of those that have one, and 16 the length of an id.
        let (mut bytes, choices) = (vec![u8::from(random.bool())], random.u8(10..40));
        while bytes.len() < 200 {
            match random.u8(..choices) {
                0..3 => bytes.extend([16; 17]),
                3 => bytes.push(random.u8(..16)),
                small @ 4..12 => bytes.push(small % 3),
                _ => bytes.push(0),
            }
        }
        bytes.drain(..random.usize(..2));
        Bytes::from(bytes)
    };
    let guesses: Vec<_> = (0..1500).map(|_| guess()).collect();
    let mut seeds = Vec::new();
    for (which, parser) in PARSERS.iter().enumerate() {
        let messages: Vec<Vec<u8>> = match which {
            ROWS => rows::samples().map(|columns| packed(batch(columns)).into()).collect(),
            // An append with one entry, and a snapshot with its voters.
            RAFT => vec![b"\x08\x03\x10\x02\x18\x01\x3a\x07\x10\x01\x18\x05\x22\x01x".into(), SNAPSHOT.into()],
            _ => {
                let accepted = guesses.iter().filter_map(|guess| parser(guess.clone()).ok());
                let by_length: BTreeSet<_> = accepted.map(|message| (message.len(), message)).collect();
                by_length.into_iter().rev().take(4).map(|(_, message)| message).collect()
            }
        };
        assert!(!messages.is_empty(), "parser {which} has no seed");
        seeds.extend(messages.iter().map(|message| [&[which as u8], &message[..]].concat()));
    }
    seeds
}

const SNAPSHOT: &[u8] = b"\x08\x07\x4a\x0d\x0a\x01x\x12\x08\x0a\x04\x0a\x02\x01\x02\x10\x09";

fn batch(columns: Vec<arrow::array::ArrayRef>) -> RecordBatch {
    RecordBatch::try_from_iter(columns.into_iter().map(|column| ("c", column))).expect("the columns are equally long")
}
