//! LZ4: one frame of independent blocks.
//!
//! The frame is walked here because `lz4_flex`'s reader accepts what Java's refuses (linked blocks, the legacy
//! format, a missing end mark), and allocates and copies for every frame.

use std::hash::Hasher;
use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::window::Window;
use super::{Fault, take, take_array};

const MAGIC: u32 = 0x184D_2204;
const VERSION_1: u8 = 0x40;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
const STORED_BLOCK: u32 = 1 << 31;
/// Each byte of a match length adds at most 255 bytes of output.
const MAX_RATIO: usize = 255;

pub(super) fn compress(records: &[u8]) -> Vec<u8> {
    let info = FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Independent);
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::with_capacity(records.len() / 2));
    encoder.write_all(records).expect("writing to memory cannot fail");
    encoder.finish().expect("writing to memory cannot fail")
}

#[derive(Default)]
pub(super) struct Decoder {
    frame: Option<Frame>,
}

struct Frame {
    max_block_bytes: usize,
    block_checksums: bool,
    content_size: Option<u64>,
    content_hash: Option<XxHash32>,
}

impl Decoder {
    /// Decompresses one block, and says whether the stream has ended.
    pub(super) fn step(&mut self, input: &mut &[u8], window: &mut Window) -> Result<bool, Fault> {
        let frame = match &mut self.frame {
            Some(frame) => frame,
            unread => unread.insert(Frame::open(input)?),
        };
        let word = take_u32(input)?;
        if word == 0 {
            return frame.close(input, window.written_bytes()).map(|()| true);
        }
        let block = take(input, (word & !STORED_BLOCK) as usize)?;
        if block.len() > frame.max_block_bytes {
            return Err(Fault::Corrupt("a block is larger than its frame allows"));
        }
        if frame.block_checksums && take_u32(input)? != XxHash32::oneshot(0, block) {
            return Err(Fault::Corrupt("a block's checksum is wrong"));
        }
        let room = window.room(frame.max_block_bytes.min(block.len() * MAX_RATIO));
        let written = if word & STORED_BLOCK == 0 {
            lz4_flex::block::decompress_into(block, room).map_err(|_| Fault::Corrupt("a block is invalid"))?
        } else {
            room[..block.len()].copy_from_slice(block);
            block.len()
        };
        if let Some(hash) = &mut frame.content_hash {
            hash.write(&room[..written]);
        }
        window.commit(written);
        Ok(false)
    }
}

impl Frame {
    fn open(input: &mut &[u8]) -> Result<Self, Fault> {
        if take_u32(input)? != MAGIC {
            return Err(Fault::Corrupt("the data is not an LZ4 frame"));
        }
        let descriptor = *input;
        let [flags, sizes] = take_array(input)?;
        let known = INDEPENDENT_BLOCKS | BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM;
        if flags & !known != VERSION_1 || !matches!(sizes, 0x40 | 0x50 | 0x60 | 0x70) {
            return Err(Fault::Corrupt("the frame's descriptor is invalid"));
        }
        if flags & INDEPENDENT_BLOCKS == 0 {
            return Err(Fault::Corrupt("the frame has linked blocks, which Java clients cannot read"));
        }
        let content_size = if flags & CONTENT_SIZE == 0 { None } else { Some(u64::from_le_bytes(take_array(input)?)) };
        let checksum = (XxHash32::oneshot(0, &descriptor[..descriptor.len() - input.len()]) >> 8) as u8;
        if take_array(input)? != [checksum] {
            return Err(Fault::Corrupt("the frame's descriptor has a wrong checksum"));
        }
        Ok(Self {
            max_block_bytes: 1 << (8 + 2 * (sizes >> 4)),
            block_checksums: flags & BLOCK_CHECKSUMS != 0,
            content_size,
            content_hash: (flags & CONTENT_CHECKSUM != 0).then(|| XxHash32::with_seed(0)),
        })
    }

    fn close(&self, input: &mut &[u8], written_bytes: usize) -> Result<(), Fault> {
        if self.content_size.is_some_and(|size| size != written_bytes as u64) {
            return Err(Fault::Corrupt("the frame's stated size is wrong"));
        }
        if let Some(hash) = &self.content_hash
            && take_u32(input)? != hash.finish_32()
        {
            return Err(Fault::Corrupt("the frame's checksum is wrong"));
        }
        if input.is_empty() { Ok(()) } else { Err(Fault::Corrupt("bytes follow the frame")) }
    }
}

fn take_u32(input: &mut &[u8]) -> Result<u32, Fault> {
    take_array(input).map(u32::from_le_bytes)
}
