//! Compiled modules on the node's disk, so that a restart need not compile them again. Any of it may be lost.
//!
//! A file is a CRC-32C and then Wasmtime's own format, which records the version and the settings that made it.

use std::path::Path;
use std::{fs, io};

use wasmtime::{Engine, Module};

use super::ModuleHash;

const MAX_FILES: usize = 32;

#[allow(unsafe_code)]
pub(super) fn read(engine: &Engine, directory: &Path, hash: ModuleHash) -> Option<Module> {
    let file = fs::read(directory.join(hash.hex())).ok()?;
    let (checksum, code) = file.split_first_chunk()?;
    if u32::from_le_bytes(*checksum) != crc32c::crc32c(code) {
        return None;
    }
    // SAFETY: the bytes are whole, and only `write` puts files here. Wasmtime refuses those of another version.
    unsafe { Module::deserialize(engine, code) }.ok()
}

pub(super) fn write(module: &Module, directory: &Path, hash: ModuleHash) -> io::Result<()> {
    let code = module.serialize().map_err(|error| io::Error::other(error.to_string()))?;
    fs::create_dir_all(directory)?;
    let aged =
        fs::read_dir(directory)?.map(|file| file.and_then(|file| Ok((file.metadata()?.modified()?, file.path()))));
    let mut files = aged.collect::<io::Result<Vec<_>>>()?;
    files.sort_unstable();
    files.iter().rev().skip(MAX_FILES - 1).try_for_each(|(_, path)| fs::remove_file(path))?;
    fs::write(directory.join(hash.hex()), [&crc32c::crc32c(&code).to_le_bytes(), code.as_slice()].concat())
}
