//! Finding segment files, and reading one a batch at a time.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use skidway_protocol::batch::{Batch, BatchError, BatchHeader, HEADER_BYTES};

/// From a data directory, through a partition's directory, to a file.
const SEARCH_DEPTH: usize = 2;

/// The named files, and the segments under the named directories, each partition's in order.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in paths {
        if fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?.is_dir() {
            search(path, SEARCH_DEPTH, &mut found).with_context(|| format!("cannot read {}", path.display()))?;
        } else if path.extension().is_some_and(|extension| extension.as_encoded_bytes().ends_with(b"index")) {
            bail!("{} is an index; name the .log file beside it", path.display());
        } else {
            found.push(path.clone());
        }
    }
    if found.is_empty() {
        crate::output::note("warning: no segment files were found");
    }
    Ok(found)
}

fn search(directory: &Path, depth: usize, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let is_partition =
            || path.to_string_lossy().rsplit_once('-').is_some_and(|(_, index)| index.parse::<u32>().is_ok());
        if base_offset(&path).is_some() {
            found.push(path);
        } else if depth > 1 && path.is_dir() && is_partition() {
            search(&path, depth - 1, found)?;
        }
    }
    Ok(())
}

/// What a segment's name says its offsets start from.
pub fn base_offset(path: &Path) -> Option<i64> {
    path.file_name()?.to_str()?.strip_suffix(".log").filter(|digits| digits.len() == 20)?.parse().ok()
}

pub struct Reader {
    file: BufReader<File>,
    size: u64,
    position: u64,
    buffer: Vec<u8>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let size = file.metadata()?.len();
        Ok(Self { file: BufReader::with_capacity(1 << 20, file), size, position: 0, buffer: Vec::new() })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The next batch and its position. After an error there is no telling where a later batch begins.
    pub fn next(&mut self) -> Result<Option<(u64, Batch<'_>)>> {
        let (position, available) = (self.position, (self.size - self.position) as usize);
        if available == 0 {
            return Ok(None);
        }
        self.fill(available).with_context(|| format!("at byte {position}"))?;
        Ok(Some((position, Batch::parse(&self.buffer)?)))
    }

    fn fill(&mut self, available: usize) -> Result<()> {
        self.buffer.resize(HEADER_BYTES.min(available), 0);
        self.file.read_exact(&mut self.buffer)?;
        let needed = BatchHeader::parse(&self.buffer)?.size();
        if needed > available {
            bail!(BatchError::Truncated { needed, available });
        }
        self.buffer.resize(needed, 0);
        self.file.read_exact(&mut self.buffer[HEADER_BYTES..])?;
        self.position += needed as u64;
        Ok(())
    }
}
