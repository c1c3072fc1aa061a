//! The framings that clients use, and bombs.

use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use skidway_protocol::batch::{BatchBuilder, BatchError, Limits, validate};
use skidway_protocol::{Codec, ErrorCode};

use crate::samples::{check, peak_bytes, plain, read, with_body};

const MIB: u64 = 1024 * 1024;

fn lz4(info: FrameInfo, bytes: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A stream, so the frame states its window and not its content's size.
fn zstd(bytes: &[u8], window_log: u32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(window_log).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_framing_that_clients_send_is_read() {
    let batch = plain(Codec::None, 3000);
    let records = &batch.body[..];
    let (front, back) = records.split_at(100_001);
    let checked =
        FrameInfo::new().block_checksums(true).content_checksum(true).content_size(Some(records.len() as u64));
    let framings = [
        ("raw snappy", Codec::Snappy, snap::raw::Encoder::new().compress_vec(records).unwrap()),
        ("two gzip members", Codec::Gzip, [gzip(front), gzip(back)].concat()),
        ("lz4 with checksums", Codec::Lz4, lz4(checked.block_size(BlockSize::Max64KB), records)),
        ("lz4 with 4 MiB blocks", Codec::Lz4, lz4(FrameInfo::new().block_size(BlockSize::Max4MB), records)),
        ("zstd without a size", Codec::Zstd, zstd(records, 20)),
        ("two zstd frames", Codec::Zstd, [zstd(front, 20), zstd(back, 20)].concat()),
    ];
    for (framing, codec, body) in framings {
        let valid = check(with_body(&batch, codec, &body)).unwrap_or_else(|error| panic!("{framing}: {error}"));
        assert!(read(valid.records()) == read(batch.records()), "{framing}");
    }
}

#[test]
fn what_would_stall_a_consumer_is_refused() {
    let batch = plain(Codec::None, 3000);
    let linked = FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Linked);
    let mut wrong_checksum = lz4(FrameInfo::new().content_checksum(true), &batch.body);
    *wrong_checksum.last_mut().unwrap() ^= 1;
    let framings = [
        (Codec::Lz4, lz4(linked, &batch.body), "linked blocks"),
        (Codec::Lz4, wrong_checksum, "checksum"),
        (Codec::Lz4, lz4_flex::block::compress(&batch.body), "not an LZ4 frame"),
        (Codec::Zstd, zstd(&batch.body, 28), "too much memory"),
    ];
    for (codec, body, cause) in framings {
        let error = check(with_body(&batch, codec, &body)).unwrap_err();
        assert!(matches!(error, BatchError::Decompression { .. }) && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_stream_that_is_cut_anywhere_or_followed_by_anything_is_refused() {
    let batch = plain(Codec::None, 3);
    for codec in Codec::ALL {
        let body = plain(codec, 3).body;
        for cut in 0..body.len() {
            assert!(check(with_body(&batch, codec, &body[..cut])).is_err(), "{codec} cut at {cut}");
        }
        assert!(check(with_body(&batch, codec, &[&body[..], b"x"].concat())).is_err(), "{codec}");
        assert!(check(with_body(&batch, codec, &body)).is_ok(), "{codec} after its context has seen errors");
    }
}

#[test]
fn a_bomb_is_refused_without_being_held() {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(0, None, Some(&vec![0; 12 * MIB as usize]));
    let huge = builder.finish();
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        let bytes = huge.clone().recompress(codec).unwrap().to_bytes();
        let run = |limit| {
            peak_bytes(|| validate(bytes.clone(), &Limits { max_decompressed_bytes: limit, ..Limits::default() }))
        };
        let (refused, peak) = run(huge.body.len() - 1);
        assert_eq!(refused.map_err(|error| error.code()), Err(ErrorCode::MessageTooLarge), "{codec}");
        assert!(peak < MIB, "{codec} held {peak} bytes");
        let (accepted, peak) = run(huge.body.len());
        assert!(accepted.is_ok() && peak < MIB, "{codec} held {peak} bytes");
    }
}

#[test]
fn a_raw_snappy_block_is_judged_by_its_claim_before_it_is_given_room() {
    let batch = plain(Codec::None, 1);
    let four_gigabytes = [0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0];
    let (outcome, peak) = peak_bytes(|| check(with_body(&batch, Codec::Snappy, &four_gigabytes)));
    assert!(matches!(outcome, Err(BatchError::Decompression { .. })) && peak < MIB, "{outcome:?} {peak}");

    let bomb = with_body(&batch, Codec::Snappy, &snap::raw::Encoder::new().compress_vec(&vec![0; 8 << 20]).unwrap());
    let (outcome, peak) =
        peak_bytes(|| validate(bomb, &Limits { max_decompressed_bytes: 4 << 20, ..Limits::default() }));
    assert_eq!((outcome, peak), (Err(BatchError::DecompressedTooLarge { limit: 4 << 20 }), 0));
}

#[test]
fn a_record_that_claims_two_gigabytes_costs_no_memory() {
    let batch = plain(Codec::None, 1);
    let body = gzip(&[0xfe, 0xff, 0xff, 0xff, 0x0f, 0, 0, 0, 1, 0xf0, 0xff, 0xff, 0xff, 0x0f, b'x']);
    let bytes = with_body(&batch, Codec::Gzip, &body);
    let stored = skidway_protocol::batch::Batch::parse(&bytes).unwrap();
    let (outcomes, peak) = peak_bytes(|| [check(bytes.clone()).is_err(), read(stored.records()).is_err()]);
    assert!(outcomes == [true, true] && peak < MIB, "{outcomes:?} {peak}");
}
