//! The fields of requests and replies. Numbers are little-endian, and bytes follow their 32-bit length.

/// The length of bytes that are absent.
const ABSENT: u32 = u32::MAX;

const ROW: u8 = 0;
const LATE: u8 = 1;
const UNDECODABLE: u8 = 2;
const WATERMARK: u8 = 3;

/// A name and a value.
pub type Header<'a> = (&'a str, Option<&'a [u8]>);

/// One result of a stage. A `row` counts among those of the request.
pub enum Reply<'a> {
    Row(Row<'a>),
    Late { row: u32 },
    Undecodable { row: u32, cause: &'a str },
    Watermark(i64),
}

pub struct Row<'a> {
    pub port: u32,
    pub row: u32,
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<Header<'a>>,
}

/// An argument or a result of a SQL function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Float(f64),
    Bytes(&'a [u8]),
}

pub struct Writer<'a>(pub &'a mut Vec<u8>);

impl Writer<'_> {
    #[inline]
    pub fn u8(self, value: u8) -> Self {
        self.0.push(value);
        self
    }

    #[inline]
    pub fn u32(self, value: u32) -> Self {
        self.0.extend_from_slice(&value.to_le_bytes());
        self
    }

    #[inline]
    pub fn i64(self, value: i64) -> Self {
        self.0.extend_from_slice(&value.to_le_bytes());
        self
    }

    #[inline]
    pub fn bytes(self, value: &[u8]) -> Self {
        let this = self.u32(value.len() as u32);
        this.0.extend_from_slice(value);
        this
    }

    #[inline]
    pub fn optional(self, value: Option<&[u8]>) -> Self {
        match value {
            Some(value) => self.bytes(value),
            None => self.u32(ABSENT),
        }
    }

    pub fn headers<'h>(self, headers: impl ExactSizeIterator<Item = Header<'h>>) -> Self {
        let this = self.u32(headers.len() as u32);
        headers.fold(this, |this, (name, value)| this.bytes(name.as_bytes()).optional(value))
    }

    pub fn value(self, value: Value<'_>) -> Self {
        match value {
            Value::Null => self.u8(0),
            Value::Int(value) => self.u8(1).i64(value),
            Value::Float(value) => self.u8(2).i64(value.to_bits() as i64),
            Value::Bytes(value) => self.u8(3).bytes(value),
        }
    }

    /// How every request to a stage begins.
    pub fn stage(self, request: u8, stage: u32, now_ms: i64, watermark: i64) -> Self {
        self.u8(request).u32(stage).i64(now_ms).i64(watermark)
    }

    /// Bytes that `write` appends, and that are absent if it returns false.
    #[inline]
    pub(crate) fn written(self, write: impl FnOnce(&mut Vec<u8>) -> bool) -> Self {
        let this = self.u32(ABSENT);
        let start = this.0.len();
        if write(this.0) {
            let len = (this.0.len() - start) as u32;
            this.0[start - 4..start].copy_from_slice(&len.to_le_bytes());
        }
        this
    }

    /// To be followed by the key, the value and the headers.
    #[inline]
    pub(crate) fn row(self, port: u32, row: u32, timestamp: Option<i64>) -> Self {
        self.u8(ROW).u32(port).u32(row).u8(timestamp.is_some().into()).i64(timestamp.unwrap_or(0))
    }

    pub(crate) fn late(self, row: u32) {
        self.u8(LATE).u32(row);
    }

    pub(crate) fn undecodable(self, row: u32, cause: &str) {
        self.u8(UNDECODABLE).u32(row).bytes(cause.as_bytes());
    }

    pub(crate) fn watermark(self, watermark: i64) {
        self.u8(WATERMARK).i64(watermark);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (taken, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.take().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.take().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn i64(&mut self) -> Result<i64, Malformed> {
        self.take().map(i64::from_le_bytes)
    }

    #[inline]
    pub fn optional(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        let len = self.u32()?;
        if len == ABSENT {
            return Ok(None);
        }
        let (taken, rest) = self.0.split_at_checked(len as usize).ok_or(Malformed)?;
        self.0 = rest;
        Ok(Some(taken))
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        self.optional()?.ok_or(Malformed)
    }

    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        std::str::from_utf8(self.bytes()?).map_err(|_| Malformed)
    }

    #[inline]
    pub fn headers(&mut self) -> Result<Vec<Header<'a>>, Malformed> {
        let mut headers = Vec::new();
        for _ in 0..self.u32()? {
            headers.push((self.text()?, self.optional()?));
        }
        Ok(headers)
    }

    pub fn value(&mut self) -> Result<Value<'a>, Malformed> {
        match self.u8()? {
            0 => Ok(Value::Null),
            1 => self.i64().map(Value::Int),
            2 => self.i64().map(|bits| Value::Float(f64::from_bits(bits as u64))),
            3 => self.bytes().map(Value::Bytes),
            _ => Err(Malformed),
        }
    }

    #[inline]
    pub fn reply(&mut self) -> Result<Reply<'a>, Malformed> {
        Ok(match self.u8()? {
            ROW => Reply::Row(Row {
                port: self.u32()?,
                row: self.u32()?,
                timestamp: (self.u8()? != 0).then_some(self.i64()?),
                key: self.optional()?,
                value: self.optional()?,
                headers: self.headers()?,
            }),
            LATE => Reply::Late { row: self.u32()? },
            UNDECODABLE => Reply::Undecodable { row: self.u32()?, cause: self.text()? },
            WATERMARK => Reply::Watermark(self.i64()?),
            _ => return Err(Malformed),
        })
    }
}
