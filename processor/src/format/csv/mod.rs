//! Flink's `csv` format: one record in each message.

mod decode;
mod encode;

pub(super) use decode::CsvDecoder;
pub(super) use encode::CsvEncoder;
