//! A savepoint, and loading its entries. The input is a piece size and a file.
//!
//! If the size is odd, the file is given as its frames' kinds and bodies between separators, and gets true lengths and
//! checksums. It reads the same in pieces as whole, and the same once written again. Its entries become valid batches.

use skidway_plan::{OperatorId, State, StateName, StateNote};
use skidway_processor::savepoint::{Entries, Framer, Loader, Manifest, Parser, Part, SavepointError, Summary};
use skidway_processor::{Changelog, Counters, Topic};
use skidway_protocol::TopicId;
use skidway_protocol::batch::{Limits, validate};

use super::{TOO_SHORT, cause};
use crate::{Target, Verdict};

pub const TARGET: Target = Target { name: "savepoint", check, seeds, max_input_bytes: 2048, max_held_bytes: 2 << 20 };

const PREAMBLE: &[u8] = b"skidway-savepnt\n\0\0\0\x01";
const SEPARATOR: u8 = 0xf5;
const MAX_BATCH_BYTES: usize = 600;

type Contents = (Manifest, Vec<Entries>, Summary);

fn check(input: &[u8]) -> Verdict {
    let (piece_bytes, file) = input.split_first().ok_or(TOO_SHORT)?;
    let file = if piece_bytes % 2 == 1 { framed(file) } else { file.to_vec() };
    let whole = parse(&file, usize::MAX);
    assert_eq!(parse(&file, usize::from(piece_bytes / 2) + 1), whole);
    let (manifest, frames, summary) = whole.map_err(cause)?;

    let entries = || frames.iter().flat_map(Entries::iter);
    let mut framer = Framer::new(&manifest);
    entries().for_each(|(key, value)| framer.entry(key, value));
    let again = parse(&framer.finish(Ok(&summary)), usize::MAX).expect("what is written can be read");
    assert!((&again.0, again.2) == (&manifest, summary) && again.1.iter().flat_map(Entries::iter).eq(entries()));

    let topic = Topic { id: TopicId::NONE, partitions: 3, max_batch_bytes: MAX_BATCH_BYTES };
    let dropped = manifest.states.iter().skip(1).map(|state| state.name.clone()).collect();
    let mut loader = Loader::new(&Changelog { topic, key_groups: manifest.key_groups }, dropped, 0);
    let limits = Limits { max_batch_bytes: MAX_BATCH_BYTES, require_keys: true, ..Limits::default() };
    for frame in &frames {
        for (partition, batch) in loader.add(frame).map_err(cause)? {
            assert!((0..3).contains(&partition.index));
            let batch = validate(batch.to_bytes(), &limits).expect("a changelog takes what the loader gives");
            let mut records = batch.records();
            while let Some(record) = records.next_record().unwrap() {
                assert!(frame.iter().any(|(key, value)| (Some(key), value) == (record.key, record.value)));
            }
        }
    }
    Ok(())
}

fn parse(file: &[u8], piece_bytes: usize) -> Result<Contents, SavepointError> {
    let (mut parser, mut manifest, mut frames) = (Parser::default(), None, Vec::new());
    for piece in file.chunks(piece_bytes) {
        parser.feed(piece);
        while let Some(part) = parser.next_part()? {
            match part {
                Part::Manifest(first) => assert!(manifest.replace(first).is_none() && frames.is_empty()),
                Part::Entries(entries) => frames.push(entries),
            }
        }
    }
    let summary = parser.finish()?;
    Ok((manifest.expect("a savepoint that has an end has a manifest"), frames, summary))
}

fn framed(frames: &[u8]) -> Vec<u8> {
    let frames = frames.split(|byte| *byte == SEPARATOR).filter_map(<[u8]>::split_first);
    let frames = frames.map(|(kind, body)| [&[*kind][..], &(body.len() as u32).to_be_bytes(), body].concat());
    let (mut file, mut checksum) = (Vec::new(), 0);
    for frame in [PREAMBLE.to_vec()].into_iter().chain(frames) {
        checksum = crc32c::crc32c_append(checksum, &frame);
        file.extend(frame.into_iter().chain(checksum.to_be_bytes()));
    }
    file
}

/// The inverse of [`framed`].
fn unframed(file: &[u8]) -> Vec<u8> {
    let (mut rest, mut frames) = (&file[PREAMBLE.len() + 4..], Vec::new());
    while let [kind, a, b, c, d, after @ ..] = rest {
        let (body, after) = after.split_at(u32::from_be_bytes([*a, *b, *c, *d]) as usize);
        frames.push([&[*kind], body].concat());
        rest = &after[4..];
    }
    frames.join(&SEPARATOR)
}

fn seeds() -> Vec<Vec<u8>> {
    let state = |operator, topic: Option<&str>| State {
        name: StateName { operator: OperatorId(operator), topic: topic.map(String::from) },
        note: StateNote { label: "sum".into(), follows: vec![OperatorId(1)], ..StateNote::default() },
        bound: None,
    };
    let manifest = Manifest {
        job: "sums".into(),
        sql: "-- é".into(),
        parallelism: 2,
        key_groups: 128,
        states: vec![state(1, Some("in")), state(2, None)],
        stored_columns: [5].into(),
    };
    let key = |kind: u8, operator: u64, name: &[u8]| [&[1, kind][..], &operator.to_be_bytes(), name].concat();
    let position = [&[16; 17][..], &[8, 0, 0, 2]].concat();
    let entries: [(Vec<u8>, Option<&[u8]>); 7] = [
        (vec![1, 0], Some(&[7, 4, 3, 2, 1, 0])),
        (key(1, 1, b"\0\0\0\0in"), Some(&position)),
        (key(2, 3, b""), Some(&[2])),
        (key(3, 3, b"\0\x7fkey"), Some(b"value")),
        (key(3, 2, b"\0\x01key"), None),
        (key(4, 3, b"name"), Some(b"")),
        (key(5, 9, b""), None),
    ];
    let file = |entries: &[(Vec<u8>, Option<&[u8]>)]| {
        let mut framer = Framer::new(&manifest);
        entries.iter().for_each(|(key, value)| framer.entry(key, *value));
        framer.finish(Ok(&Summary { epoch: 7, counters: Counters::default() }))
    };
    let files = entries.chunks(1).chain([&entries[..], &[]]).map(file);
    let mended = files.map(|file| [vec![41], unframed(&file)].concat());
    mended.chain([[vec![40], file(&entries)].concat()]).collect()
}
