//! The config crate, tested through its public API.

mod addresses;
mod files;
mod security;
mod tables;

use skidway_config::{Flag, Loaded, Loader};

/// Loads `file` and then `flags`. An error's text names the file as `FILE`.
fn load(file: impl AsRef<[u8]>, flags: &[(Flag, &str)]) -> Result<Loaded, String> {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file).unwrap();
    let mut loader = Loader::default();
    let outcome = loader.file(saved.path());
    let outcome = outcome.and_then(|()| flags.iter().try_for_each(|(flag, value)| loader.flag(*flag, value)));
    outcome
        .and_then(|()| loader.finish())
        .map_err(|error| error.to_string().replace(saved.path().to_str().unwrap(), "FILE"))
}
