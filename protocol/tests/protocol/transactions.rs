//! Markers, and the reader's half of `read_committed`.

use skidway_protocol::batch::{AbortedTransaction, Batch, Marker, Outcome, read_committed};
use skidway_protocol::{Codec, Offset, ProducerEpoch, ProducerId};

use crate::samples::plain;

#[test]
fn our_marker_is_javas() {
    let java = include_bytes!("fixtures/java-commit.batch");
    let marker = Marker { outcome: Outcome::Commit, coordinator_epoch: 5 };
    assert_eq!(marker.to_batch(ProducerId(7), ProducerEpoch(3), 1000).to_bytes(), &java[..]);
    assert_eq!(Batch::parse(java).unwrap().marker(), Ok(Some(marker)));
    assert_eq!(plain(Codec::None, 1).marker(), Ok(None));
}

#[test]
fn only_committed_and_plain_batches_come_through() {
    enum Entry {
        Plain,
        Data(i64),
        End(i64, Outcome),
    }
    use {Entry::*, Outcome::*};
    let log = [
        Data(1),
        Data(2),
        Plain,
        End(1, Commit),
        Data(1),
        Data(2),
        End(1, Abort),
        Data(1),
        End(2, Abort),
        End(1, Commit),
    ];
    let mut stored = Vec::new();
    for (entry, offset) in log.into_iter().zip(0..) {
        let mut batch = plain(Codec::None, 1);
        match entry {
            Plain => {}
            Data(id) => batch.set_producer(ProducerId(id), ProducerEpoch(0), 0, true),
            End(id, outcome) => {
                batch = Marker { outcome, coordinator_epoch: 0 }.to_batch(ProducerId(id), ProducerEpoch(0), 0)
            }
        }
        batch.header.base_offset = Offset(offset);
        stored.push(batch.to_bytes());
    }
    // In the order of their markers, as a broker lists them.
    let aborted = [(1, 4), (2, 1)]
        .map(|(id, first)| AbortedTransaction { producer_id: ProducerId(id), first_offset: Offset(first) });
    for (from, expected) in [(0, &[0, 2, 7][..]), (5, &[7])] {
        let bytes = stored[from..].concat();
        let mut committed = read_committed(&bytes, aborted);
        let offsets: Vec<_> = committed.by_ref().map(|batch| batch.unwrap().header.base_offset.0).collect();
        assert_eq!((&offsets[..], committed.next_offset()), (expected, Some(Offset(10))));
    }
}
