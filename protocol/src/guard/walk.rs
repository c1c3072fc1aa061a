//! Steps over a message's fields without keeping them.

use super::GuardError;

/// No request has a use for more, and each one that is decoded costs a map entry.
const MAX_TAGGED_FIELDS: usize = 1024;

pub(super) struct Walk<'a> {
    rest: &'a [u8],
    pub(super) flexible: bool,
    tagged_fields: usize,
}

impl<'a> Walk<'a> {
    pub(super) fn new(bytes: &'a [u8], flexible: bool) -> Self {
        Self { rest: bytes, flexible, tagged_fields: 0 }
    }

    pub(super) fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub(super) fn take(&mut self, count: usize) -> Result<&'a [u8], GuardError> {
        self.rest.split_off(..count).ok_or(GuardError::Truncated)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], GuardError> {
        let (head, rest) = self.rest.split_first_chunk().ok_or(GuardError::Truncated)?;
        self.rest = rest;
        Ok(*head)
    }

    fn varint(&mut self) -> Result<usize, GuardError> {
        let mut value = 0_u64;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map(|value| value as usize).map_err(|_| GuardError::Truncated);
            }
        }
        Err(GuardError::Malformed("a variable-length integer is too long".to_owned()))
    }

    /// The length of an array or of a bytes field. Null counts as 0.
    pub(super) fn length(&mut self) -> Result<usize, GuardError> {
        if self.flexible {
            return Ok(self.varint()?.saturating_sub(1));
        }
        Ok(i32::from_be_bytes(self.array()?).max(0) as usize)
    }

    pub(super) fn string(&mut self) -> Result<Option<&'a [u8]>, GuardError> {
        let length = match self.flexible {
            true => self.varint()?.checked_sub(1),
            false => usize::try_from(i16::from_be_bytes(self.array()?)).ok(),
        };
        length.map(|length| self.take(length)).transpose()
    }

    pub(super) fn tagged_fields(&mut self) -> Result<(), GuardError> {
        let count = if self.flexible { self.varint()? } else { 0 };
        self.tagged_fields = self.tagged_fields.saturating_add(count);
        if self.tagged_fields > MAX_TAGGED_FIELDS {
            return Err(GuardError::TooMany { what: "tagged fields", limit: MAX_TAGGED_FIELDS });
        }
        for _ in 0..count {
            if i32::try_from(self.varint()?).is_err() {
                return Err(GuardError::Malformed("a tagged field has a negative tag".to_owned()));
            }
            let size = self.varint()?;
            self.take(size)?;
        }
        Ok(())
    }
}
