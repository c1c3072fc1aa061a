use proptest::collection::vec;
use proptest::prelude::*;
use skidway_protocol::TopicId;

use super::*;
use crate::{Changelog, Counters, Topic};

type Entry = (Vec<u8>, Option<Vec<u8>>);

const SUMMARY: Summary =
    Summary { epoch: 7, counters: Counters { records_in: 4, records_out: 3, late_records: 2, bad_records: 1 } };

fn manifest() -> Manifest {
    let (job, sql) = ("sums".into(), "-- any".into());
    Manifest { job, sql, parallelism: 2, key_groups: 128, states: Vec::new(), stored_columns: [5].into() }
}

/// The file, in pieces: the preamble and the manifest, each frame of entries, and the summary.
fn pieces(frames: &[Vec<Entry>]) -> Vec<Vec<u8>> {
    let mut framer = Framer::new(&manifest());
    let mut pieces = vec![framer.drain()];
    for frame in frames {
        frame.iter().for_each(|(key, value)| framer.entry(key, value.as_deref()));
        framer.end_entries();
        pieces.push(framer.drain());
    }
    pieces.push(framer.finish(Ok(&SUMMARY)));
    pieces
}

/// Also loads what it parses, which may fail but must not panic.
fn parse(file: &[u8], piece_bytes: usize) -> Result<(Vec<Entry>, Summary), SavepointError> {
    let topic = Topic { id: TopicId::NONE, partitions: 3, max_batch_bytes: 1 << 20 };
    let mut loader = Loader::new(&Changelog { topic, key_groups: 128 }, Vec::new(), 0);
    let (mut parser, mut all) = (Parser::default(), Vec::new());
    for piece in file.chunks(piece_bytes) {
        parser.feed(piece);
        while let Some(part) = parser.next_part()? {
            if let Part::Entries(entries) = part {
                drop(loader.add(&entries));
                all.extend(entries.iter().map(|(key, value)| (key.to_vec(), value.map(Vec::from))));
            }
        }
    }
    Ok((all, parser.finish()?))
}

fn frames() -> impl Strategy<Value = Vec<Vec<Entry>>> {
    let key = (0..7u8, vec(any::<u8>(), 0..16)).prop_map(|(kind, name)| [&[1, kind], &name[..]].concat());
    vec(vec((key, proptest::option::of(vec(any::<u8>(), 0..40))), 1..5), 0..5)
}

// A failure prints its seed, and `PROPTEST_RNG_SEED` chooses one.
proptest! {
    #[test]
    fn a_savepoint_reads_back_in_pieces_of_any_size(frames in frames(), piece_bytes in 1..300usize) {
        prop_assert_eq!(parse(&pieces(&frames).concat(), piece_bytes), Ok((frames.concat(), SUMMARY)));
    }

    #[test]
    fn a_changed_lost_or_added_byte_is_refused(
        frames in frames(),
        edits in vec((any::<prop::sample::Index>(), 0..3, any::<u8>()), 1..4),
        piece_bytes in 1..300usize,
    ) {
        let whole = pieces(&frames).concat();
        let mut file = whole.clone();
        for (place, edit, byte) in edits {
            let len = file.len();
            match edit {
                0 => file[place.index(len)] = byte,
                1 => drop(file.remove(place.index(len))),
                _ => file.insert(place.index(len + 1), byte),
            }
        }
        prop_assert_eq!(parse(&file, piece_bytes).is_ok(), file == whole);
    }

    #[test]
    fn a_lost_repeated_or_moved_frame_is_refused(frames in frames(), places in any::<[prop::sample::Index; 2]>(), edit in 0..3) {
        let whole = pieces(&frames);
        let (mut file, [first, second]) = (whole.clone(), places.map(|place| place.index(whole.len())));
        match edit {
            0 => drop(file.remove(first)),
            1 => file.insert(first, whole[second].clone()),
            _ => file.swap(first, second),
        }
        prop_assert_eq!(parse(&file.concat(), 64).is_ok(), file == whole);
    }

    #[test]
    fn any_frame_under_a_good_checksum_is_read_or_refused(kind in 0..6u8, body in vec(prop_oneof![Just(0), any::<u8>()], 0..40)) {
        let mut framer = Framer::new(&manifest());
        framer.frame(kind, &body);
        if let Ok((entries, _)) = parse(&framer.finish(Ok(&SUMMARY)), 64) {
            let bytes = entries.iter().map(|(key, value)| 8 + key.len() + value.as_ref().map_or(0, Vec::len));
            prop_assert_eq!((kind, bytes.sum::<usize>()), (2, body.len()));
        }
    }
}

#[test]
fn every_beginning_of_a_savepoint_is_cut_short() {
    let file = pieces(&[vec![(b"key".into(), None)]]).concat();
    for len in 0..file.len() {
        assert_eq!(parse(&file[..len], 7), Err(SavepointError::Truncated(len as u64)));
    }
}

#[test]
fn a_newer_format_is_told_from_a_damaged_version_and_from_another_file() {
    let mut file = pieces(&[]).concat();
    file[19] = 2;
    assert!(matches!(parse(&file, 64), Err(SavepointError::Damaged { at: 0, .. })));
    let checksum = crc32c::crc32c(&file[..20]);
    file[20..24].copy_from_slice(&checksum.to_be_bytes());
    assert_eq!(parse(&file, 64), Err(SavepointError::Newer(2)));
    assert_eq!(parse(b"SELECT 1", 64), Err(SavepointError::Foreign));
}

#[test]
fn a_writer_that_gives_up_says_why() {
    let file = Framer::new(&manifest()).finish(Err("no leader"));
    assert_eq!(parse(&file, 64), Err(SavepointError::Abandoned("no leader".into())));
}
