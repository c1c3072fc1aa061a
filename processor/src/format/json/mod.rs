//! Flink's `json` format.

mod decode;
mod encode;
mod nested;
mod plain;
#[cfg(test)]
mod tests;

pub(super) use decode::JsonDecoder;
pub(super) use encode::JsonEncoder;
