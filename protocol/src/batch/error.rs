//! Why a batch was refused, and the code that Kafka answers with.

use crate::{Codec, ErrorCode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch is cut short: it needs {needed} bytes and has {available}")]
    Truncated { needed: usize, available: usize },
    #[error("the batch states an impossible length of {0} bytes")]
    Length(i32),
    #[error("the batch has format version {0}, and only version 2 is supported")]
    Magic(i8),
    #[error("the batch names the unknown compression codec {0}")]
    UnknownCodec(i16),
    #[error("the batch's checksum is {stored:#010x}, but its bytes give {computed:#010x}")]
    Crc { stored: u32, computed: u32 },
    #[error("the batch has {size} bytes, above the limit of {limit} (max.message.bytes)")]
    TooLarge { size: usize, limit: usize },
    #[error("the batch decompresses to more than {limit} bytes (message.max.decompressed.bytes)")]
    DecompressedTooLarge { limit: usize },
    #[error("the batch does not decompress as {codec}: {cause}")]
    Decompression { codec: Codec, cause: &'static str },
    #[error("the batch is invalid: {0}")]
    Malformed(&'static str),
    #[error("record {index} of the batch has no key, which a compacted topic requires")]
    MissingKey { index: i32 },
    #[error(
        "record {index} of the batch has timestamp {timestamp}, outside the range that \
         message.timestamp.before.max.ms and message.timestamp.after.max.ms allow"
    )]
    Timestamp { index: i32, timestamp: i64 },
    #[error("a producer may not mark a batch as LogAppendTime")]
    TimestampType,
}

impl BatchError {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Length(_) | Self::Crc { .. } => ErrorCode::CorruptMessage,
            Self::TooLarge { .. } | Self::DecompressedTooLarge { .. } => ErrorCode::MessageTooLarge,
            Self::Timestamp { .. } | Self::TimestampType => ErrorCode::InvalidTimestamp,
            Self::Truncated { .. }
            | Self::Magic(_)
            | Self::UnknownCodec(_)
            | Self::Decompression { .. }
            | Self::Malformed(_)
            | Self::MissingKey { .. } => ErrorCode::InvalidRecord,
        }
    }

    /// The record at fault, for a Produce response's `record_errors`.
    pub fn record_index(&self) -> Option<i32> {
        match *self {
            Self::MissingKey { index } | Self::Timestamp { index, .. } => Some(index),
            _ => None,
        }
    }
}
