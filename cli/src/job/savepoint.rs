//! Savepoint files: writing one so that its name never holds less than all of it, and checking one.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use skidway_node::savepoint::{Parser, Summary};

use super::Api;
use crate::output::{Format, printable};

const PIECE_BYTES: usize = 256 << 10;

#[derive(Serialize)]
struct Saved<'a> {
    name: &'a str,
    file: String,
    bytes: u64,
    #[serde(flatten)]
    summary: Summary,
}

pub(super) fn write(api: &mut Api, name: &str, path: &Path, format: Format) -> Result<()> {
    let unwritable = || format!("cannot write {}", path.display());
    let target = target(path).with_context(unwritable)?;
    let (folder, file_name) = target.parent().zip(target.file_name()).with_context(unwritable)?;
    let mut partial =
        tempfile::Builder::new().prefix(file_name).suffix(".partial").tempfile_in(folder).with_context(unwritable)?;

    let copied = copy(api.savepoint(name)?, &mut partial);
    let (summary, bytes) = copied.with_context(|| format!("cannot save job {name:?} to {}", path.display()))?;
    partial.as_file().sync_all().with_context(unwritable)?;
    partial.persist(&target).with_context(unwritable)?;
    File::open(folder).and_then(|folder| folder.sync_all()).with_context(unwritable)?;

    format.print(&Saved { name, file: path.display().to_string(), bytes, summary }, |saved| {
        printable(&format!("Saved epoch {} of job {name} to {} ({bytes} bytes).", summary.epoch, saved.file))
    })
}

/// The file to replace or create, through any links.
fn target(path: &Path) -> Result<PathBuf> {
    match fs::canonicalize(path) {
        Ok(found) if found.is_file() => Ok(found),
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(std::path::absolute(path)?),
        Err(error) if !path.is_symlink() => Err(error.into()),
        _ => bail!("it is not a regular file"),
    }
}

/// Opens a savepoint, and finds any fault in it before it is sent. A pipe can be read only once, so the node checks that.
pub(super) fn open(path: &Path) -> Result<File> {
    let mut file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    if !file.metadata()?.file_type().is_fifo() {
        copy(&mut file, &mut io::sink()).with_context(|| format!("cannot use {}", path.display()))?;
        file.rewind()?;
    }
    Ok(file)
}

/// Copies a savepoint while checking it, and counts its bytes.
fn copy(mut from: impl Read, to: &mut impl Write) -> Result<(Summary, u64)> {
    let (mut parser, mut piece, mut bytes) = (Parser::default(), vec![0; PIECE_BYTES], 0);
    loop {
        let len = match from.read(&mut piece) {
            Ok(0) => return Ok((parser.finish()?, bytes)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            read => read.context("the savepoint broke off")?,
        };
        parser.feed(&piece[..len]);
        while parser.next_part()?.is_some() {}
        to.write_all(&piece[..len])?;
        bytes += len as u64;
    }
}
