//! Hashes, and text in other alphabets: base64, hexadecimal, binary and character sets.

use std::fmt::Write;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::Parameter::{Any, Bytes, Integer, Text};
use super::by_row::{Row, Written, bytes, put, text};
use super::cast::convert;
use super::{Call, Function, Typed};
use crate::expression::fail;
use crate::types::Type;

/// Java's decoder needs no padding, and does not look at the unused bits.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("MD5", &[Bytes], |call| text(call, digest::<Md5>)),
    Function::new("SHA1", &[Bytes], |call| text(call, digest::<Sha1>)),
    Function::new("SHA224", &[Bytes], |call| text(call, digest::<Sha224>)),
    Function::new("SHA256", &[Bytes], |call| text(call, digest::<Sha256>)),
    Function::new("SHA384", &[Bytes], |call| text(call, digest::<Sha384>)),
    Function::new("SHA512", &[Bytes], |call| text(call, digest::<Sha512>)),
    Function::new("SHA2", &[Bytes, Integer], |call| {
        call.arguments[1].as_long().map(sha2_of_length).transpose()?;
        text(call, |row, out| sha2_of_length(row.integer(1)).or_else(fail)?(row, out))
    }),
    Function::new("TO_BASE64", &[Bytes], |call| text(call, |row, out| put(out, &BASE64.encode(row.bytes(0))))),
    Function::new("FROM_BASE64", &[Text], |call| {
        text(call, |row, out| match BASE64.decode(row.text(0)) {
            Ok(decoded) => put(out, &String::from_utf8_lossy(&decoded)),
            Err(cause) => fail(format!("FROM_BASE64 got text that is not base64: {cause}")),
        })
    }),
    Function::new("HEX", &[Any], hex),
    Function::new("UNHEX", &[Text], |call| bytes(call, |row| from_hex(row.text(0)))),
    Function::new("BIN", &[Integer], |call| text(call, |row, out| Ok(write!(out, "{:b}", row.integer(0)).ok()))),
    Function::new("ENCODE", &[Text, Text], |call| {
        let charset = Charset::of(&call)?;
        bytes(call, move |row| Some(charset.encode(row.text(0))))
    }),
    Function::new("DECODE", &[Bytes, Text], |call| {
        let charset = Charset::of(&call)?;
        text(call, move |row, out| put(out, &charset.decode(row.bytes(0))))
    }),
];

fn digest<D: Digest>(row: Row, out: &mut String) -> Written {
    write_hex(&D::digest(row.bytes(0)), b"0123456789abcdef", out)
}

fn sha2_of_length(bits: i64) -> Typed<fn(Row, &mut String) -> Written> {
    Ok(match bits {
        224 => digest::<Sha224>,
        256 => digest::<Sha256>,
        384 => digest::<Sha384>,
        512 => digest::<Sha512>,
        _ => return Err(format!("the length of SHA2 must be 224, 256, 384 or 512, not {bits}")),
    })
}

fn write_hex(bytes: &[u8], digits: &[u8; 16], out: &mut String) -> Written {
    out.extend(bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|half| char::from(digits[usize::from(half)])));
    Ok(Some(()))
}

fn hex(mut call: Call) -> Typed {
    let value = call.arguments[0].clone();
    if value.ty.is_integer() {
        call.arguments[0] = convert(value, &Type::BigInt, call.zone)?;
        return text(call, |row, out| Ok(write!(out, "{:X}", row.integer(0)).ok()));
    }
    let wrong = format!("HEX takes an integer, a string or bytes, not {}; convert with CAST", value.ty);
    call.arguments[0] = Bytes.accept(&value).ok_or(wrong)?;
    text(call, |row, out| write_hex(row.bytes(0), b"0123456789ABCDEF", out))
}

/// An odd first digit gives a zero byte, as in Flink.
fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digits: Vec<u32> = text.chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    Some(digits.rchunks(2).rev().map(|pair| if let [high, low] = pair { (high * 16 + low) as u8 } else { 0 }).collect())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Charset {
    Ascii,
    Latin1,
    Utf8,
    /// Big-endian after a byte-order mark.
    Utf16,
    Utf16Be,
    Utf16Le,
}

impl Charset {
    fn of(call: &Call) -> Typed<Self> {
        Ok(match &*call.arguments[1].as_str().unwrap_or_default().to_ascii_uppercase() {
            "US-ASCII" | "ASCII" => Self::Ascii,
            "ISO-8859-1" | "LATIN1" => Self::Latin1,
            "UTF-8" | "UTF8" => Self::Utf8,
            "UTF-16" => Self::Utf16,
            "UTF-16BE" => Self::Utf16Be,
            "UTF-16LE" => Self::Utf16Le,
            _ => {
                let known = "'UTF-8', 'US-ASCII', 'ISO-8859-1', 'UTF-16', 'UTF-16BE' or 'UTF-16LE'";
                return Err(format!("the character set of {} must be {known}", call.name));
            }
        })
    }

    fn encode(self, text: &str) -> Vec<u8> {
        let narrow =
            |last| text.chars().map(|character| if character <= last { character as u8 } else { b'?' }).collect();
        match self {
            Self::Ascii => narrow('\x7f'),
            Self::Latin1 => narrow('\u{ff}'),
            Self::Utf8 => text.into(),
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16 | Self::Utf16Be => {
                let mark = (self == Self::Utf16 && !text.is_empty()).then_some(0xfeff);
                mark.into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes).collect()
            }
        }
    }

    fn decode(self, bytes: &[u8]) -> String {
        let wide = |unit: fn([u8; 2]) -> u16| {
            let units = bytes.chunks(2).map(|pair| pair.try_into().map_or(0xfffd, unit));
            String::from_utf16_lossy(&units.collect::<Vec<_>>())
        };
        match (self, bytes) {
            (Self::Ascii, _) => bytes.iter().map(|&byte| if byte < 128 { byte.into() } else { '\u{fffd}' }).collect(),
            (Self::Latin1, _) => bytes.iter().copied().map(char::from).collect(),
            (Self::Utf8, _) => String::from_utf8_lossy(bytes).into(),
            (Self::Utf16, [0xff, 0xfe, rest @ ..]) => Self::Utf16Le.decode(rest),
            (Self::Utf16, [0xfe, 0xff, rest @ ..]) => Self::Utf16Be.decode(rest),
            (Self::Utf16 | Self::Utf16Be, _) => wide(u16::from_be_bytes),
            (Self::Utf16Le, _) => wide(u16::from_le_bytes),
        }
    }
}
