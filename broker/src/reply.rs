//! An outgoing message: bytes in memory, with ranges of log files spliced in for `sendfile`.

use skidway_storage::{LogError, Slice};

/// Below this size, copying a range costs less than the extra system calls of sending it from the file.
const MIN_SENDFILE_BYTES: usize = 16 << 10;
/// What a file range counts as in memory. It may keep a file open, and a deleted segment on the disk.
const FILE_WEIGHT_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Reply {
    buffer: Vec<u8>,
    /// Each file range goes before the byte of `buffer` at its position.
    files: Vec<(usize, Slice)>,
}

pub(crate) enum Chunk<'a> {
    Bytes(&'a [u8]),
    File(&'a Slice),
}

/// Record batches on their way out.
pub(crate) enum Records {
    Copied(bytes::Bytes),
    InFile(Slice),
}

impl Default for Records {
    fn default() -> Self {
        Self::Copied(bytes::Bytes::new())
    }
}

impl Records {
    pub fn new(slice: Slice) -> Result<Self, LogError> {
        Ok(if slice.length < MIN_SENDFILE_BYTES { Self::Copied(slice.read_to_bytes()?) } else { Self::InFile(slice) })
    }

    pub fn into_bytes(self) -> Result<bytes::Bytes, LogError> {
        match self {
            Self::Copied(bytes) => Ok(bytes),
            Self::InFile(slice) => slice.read_to_bytes(),
        }
    }

    pub fn weight(&self) -> usize {
        match self {
            Self::Copied(bytes) => bytes.len(),
            Self::InFile(_) => FILE_WEIGHT_BYTES,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Copied(bytes) => bytes.len(),
            Self::InFile(slice) => slice.length,
        }
    }
}

impl Reply {
    pub(crate) fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    pub(crate) fn push_records(&mut self, records: Records) {
        match records {
            Records::Copied(bytes) => self.buffer.extend_from_slice(&bytes),
            Records::InFile(slice) => self.files.push((self.buffer.len(), slice)),
        }
    }

    /// Adds `message` behind its four-byte length.
    pub(crate) fn push_frame(&mut self, message: Reply) {
        self.buffer.extend((message.size() as u32).to_be_bytes());
        let start = self.buffer.len();
        self.buffer.extend_from_slice(&message.buffer);
        self.files.extend(message.files.into_iter().map(|(position, slice)| (start + position, slice)));
    }

    pub(crate) fn size(&self) -> usize {
        self.buffer.len() + self.files.iter().map(|(_, slice)| slice.length).sum::<usize>()
    }

    /// The memory that it counts as.
    pub(crate) fn weight(&self) -> usize {
        self.buffer.len() + self.files.len() * FILE_WEIGHT_BYTES
    }

    /// The message in order, without empty parts.
    pub(crate) fn chunks(&self) -> impl Iterator<Item = Chunk<'_>> {
        let starts = [0].into_iter().chain(self.files.iter().map(|(position, _)| *position));
        let parts = starts.enumerate().flat_map(|(index, start)| {
            let file = self.files.get(index);
            let bytes = &self.buffer[start..file.map_or(self.buffer.len(), |(position, _)| *position)];
            [(!bytes.is_empty()).then_some(Chunk::Bytes(bytes)), file.map(|(_, slice)| Chunk::File(slice))]
        });
        parts.flatten()
    }

    /// The whole message in memory, for a transport that has no socket.
    pub fn to_vec(&self) -> Result<Vec<u8>, LogError> {
        let mut out = Vec::with_capacity(self.size());
        for chunk in self.chunks() {
            match chunk {
                Chunk::Bytes(bytes) => out.extend_from_slice(bytes),
                Chunk::File(slice) => out.extend_from_slice(&slice.read_to_bytes()?),
            }
        }
        Ok(out)
    }
}
