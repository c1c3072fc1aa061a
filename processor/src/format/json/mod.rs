//! Flink's `json` format.

mod decode;
mod encode;
mod nested;
mod object;
mod plain;
#[cfg(test)]
mod tests;

pub(super) use decode::JsonDecoder;
pub(super) use encode::JsonEncoder;
