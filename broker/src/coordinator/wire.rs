//! Kafka's field encodings, for the keys and values of the two internal topics.
//!
//! Each key and value opens with a 16-bit type or version. Flexible versions (KIP-482) have varint lengths and end each
//! structure with tagged fields. Kafka's tools skip tags they do not know, so ours start at [`FIRST_OWN_TAG`].

use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

pub(crate) const FIRST_OWN_TAG: u32 = 10_000;
pub(crate) const MAX_STRING_BYTES: usize = i16::MAX as usize;

/// A string is longer than the format can hold.
#[derive(Debug, PartialEq)]
pub(crate) struct TooLong;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("a field is cut short or has an impossible length")]
    Length,
    #[error("a string is not UTF-8")]
    Text,
    #[error("its {0} is {1}, which this version does not know")]
    Unknown(&'static str, i16),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Fixed,
    Flexible,
}

impl Style {
    pub fn of(version: i16, first_flexible: i16) -> Self {
        if version >= first_flexible { Self::Flexible } else { Self::Fixed }
    }
}

pub(crate) struct Writer {
    bytes: Vec<u8>,
    style: Style,
    too_long: bool,
}

impl Writer {
    pub fn new(version: i16, style: Style) -> Self {
        Self { bytes: version.to_be_bytes().to_vec(), style, too_long: false }
    }

    pub fn finish(&mut self) -> Result<Vec<u8>, TooLong> {
        if self.too_long { Err(TooLong) } else { Ok(std::mem::take(&mut self.bytes)) }
    }

    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub fn i8(&mut self, value: i8) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn i16(&mut self, value: i16) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn i32(&mut self, value: i32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn i64(&mut self, value: i64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn uuid(&mut self, value: Uuid) -> &mut Self {
        self.raw(value.as_bytes())
    }

    fn varint(&mut self, mut value: usize) -> &mut Self {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.raw(&[value as u8])
    }

    fn length(&mut self, length: Option<usize>) -> &mut Self {
        match self.style {
            Style::Fixed => self.i32(length.map_or(-1, |length| length as i32)),
            Style::Flexible => self.varint(length.map_or(0, |length| length + 1)),
        }
    }

    pub fn string(&mut self, value: &str) -> &mut Self {
        self.nullable_string(Some(value))
    }

    pub fn nullable_string(&mut self, value: Option<&str>) -> &mut Self {
        let length = value.map(str::len);
        self.too_long |= length > Some(MAX_STRING_BYTES);
        match self.style {
            Style::Fixed => self.i16(length.map_or(-1, |length| length as i16)),
            Style::Flexible => self.length(length),
        };
        self.raw(value.unwrap_or_default().as_bytes())
    }

    pub fn bytes(&mut self, value: &[u8]) -> &mut Self {
        self.length(Some(value.len())).raw(value)
    }

    /// A null array or byte string.
    pub fn null(&mut self) -> &mut Self {
        self.length(None)
    }

    pub fn array<I>(&mut self, items: I, mut write: impl FnMut(&mut Self, I::Item) -> &mut Self) -> &mut Self
    where
        I: IntoIterator<IntoIter: ExactSizeIterator>,
    {
        let items = items.into_iter();
        self.length(Some(items.len()));
        for item in items {
            write(self, item);
        }
        self
    }

    /// Ends a structure of a flexible version that has no tagged field.
    pub fn no_tags(&mut self) -> &mut Self {
        self.varint(0)
    }

    /// Ends a structure of a flexible version. `add` must add fields in the order of their tags.
    pub fn tags(&mut self, add: impl FnOnce(&mut Tags)) -> &mut Self {
        let mut tags = Tags(Vec::new());
        add(&mut tags);
        self.varint(tags.0.len());
        for (tag, field) in tags.0 {
            self.too_long |= field.too_long;
            self.varint(tag as usize).varint(field.bytes.len()).raw(&field.bytes);
        }
        self
    }
}

pub(crate) struct Tags(Vec<(u32, Writer)>);

impl Tags {
    /// Adds the field if it has a value.
    pub fn add<T>(&mut self, tag: u32, value: Option<T>, write: impl FnOnce(&mut Writer, T) -> &mut Writer) {
        if let Some(value) = value {
            let mut field = Writer { bytes: Vec::new(), style: Style::Flexible, too_long: false };
            write(&mut field, value);
            self.0.push((tag, field));
        }
    }
}

pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    style: Style,
}

impl<'a> Reader<'a> {
    /// Reads the opening type or version.
    pub fn open(bytes: &'a [u8], first_flexible: i16) -> Result<(i16, Self), Malformed> {
        let mut reader = Self { rest: bytes, style: Style::Fixed };
        let version = reader.i16()?;
        reader.style = Style::of(version, first_flexible);
        Ok((version, reader))
    }

    /// Opens a value, refusing a version whose layout is unknown.
    pub fn open_value(bytes: &'a [u8], first_flexible: i16, newest: i16) -> Result<(i16, Self), Malformed> {
        match Self::open(bytes, first_flexible)? {
            (version, reader) if (0..=newest).contains(&version) => Ok((version, reader)),
            (version, _) => Err(Malformed::Unknown("version", version)),
        }
    }

    /// Opens something that has no flexible version, as keys do not.
    pub fn open_fixed(bytes: &'a [u8]) -> Result<(i16, Self), Malformed> {
        let (version, reader) = Self::open(bytes, 0)?;
        Ok((version, Self { style: Style::Fixed, ..reader }))
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.rest.split_off(..length).ok_or(Malformed::Length)
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| Malformed::Length)
    }

    pub fn i8(&mut self) -> Result<i8, Malformed> {
        self.fixed().map(i8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Result<i16, Malformed> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, Malformed> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, Malformed> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub fn uuid(&mut self) -> Result<Uuid, Malformed> {
        self.fixed().map(Uuid::from_bytes)
    }

    fn varint(&mut self) -> Result<u32, Malformed> {
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let [byte] = self.fixed()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed::Length)
    }

    fn length(&mut self) -> Result<Option<usize>, Malformed> {
        Ok(match self.style {
            Style::Fixed => usize::try_from(self.i32()?).ok(),
            Style::Flexible => (self.varint()? as usize).checked_sub(1),
        })
    }

    pub fn string(&mut self) -> Result<Arc<str>, Malformed> {
        self.nullable_string()?.ok_or(Malformed::Length)
    }

    pub fn nullable_string(&mut self) -> Result<Option<Arc<str>>, Malformed> {
        let length = match self.style {
            Style::Fixed => usize::try_from(self.i16()?).ok(),
            Style::Flexible => self.length()?,
        };
        let Some(length) = length else { return Ok(None) };
        Ok(Some(str::from_utf8(self.take(length)?).map_err(|_| Malformed::Text)?.into()))
    }

    /// Null reads as empty.
    pub fn bytes(&mut self) -> Result<Bytes, Malformed> {
        let length = self.length()?.unwrap_or(0);
        self.take(length).map(Bytes::copy_from_slice)
    }

    /// Null reads as empty. Nothing is reserved for the claimed length.
    pub fn array<T, C: FromIterator<T>>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<C, Malformed> {
        (0..self.length()?.unwrap_or(0)).map(|_| read(self)).collect()
    }

    /// Ends a structure, handing each tagged field to `read`. Does nothing before the first flexible version.
    pub fn tags(&mut self, mut read: impl FnMut(u32, &mut Self) -> Result<(), Malformed>) -> Result<(), Malformed> {
        if self.style == Style::Flexible {
            for _ in 0..self.varint()? {
                let tag = self.varint()?;
                let length = self.varint()? as usize;
                read(tag, &mut Self { rest: self.take(length)?, style: Style::Flexible })?;
            }
        }
        Ok(())
    }

    pub fn skip_tags(&mut self) -> Result<(), Malformed> {
        self.tags(|_, _| Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimed_length_beyond_the_input_is_an_error() {
        let (_, mut reader) = Reader::open_fixed(&[0, 0, 0x7f, 0xff, 0xff, 0xff, 0, 0, 0, 1]).unwrap();
        assert_eq!(reader.array::<_, Vec<i32>>(Reader::i32), Err(Malformed::Length));
    }

    #[test]
    fn a_string_too_long_for_its_length_field_is_refused() {
        assert!(Writer::new(0, Style::Fixed).string(&"x".repeat(MAX_STRING_BYTES)).finish().is_ok());
        assert_eq!(Writer::new(0, Style::Fixed).string(&"x".repeat(MAX_STRING_BYTES + 1)).finish(), Err(TooLong));
    }

    #[test]
    fn tagged_fields_carry_their_tag_and_length() {
        let bytes = Writer::new(1, Style::Flexible).tags(|tags| tags.add(300, Some(7), Writer::i16)).finish().unwrap();
        assert_eq!(bytes, [0, 1, 1, 0xac, 0x02, 2, 0, 7]);
    }
}
