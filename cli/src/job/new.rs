//! `skidway job new`: a crate to start from. The SDK is on no registry, so its source is written into the crate.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::output::Format;

macro_rules! sdk_sources {
    ($($path:literal),* $(,)?) => {
        [$((concat!("skidway-sdk/src/", $path), include_str!(concat!("../../../processor/sdk/src/", $path)))),*]
    };
}

const SDK: &[(&str, &str)] = &sdk_sources![
    "chain.rs",
    "connect.rs",
    "context.rs",
    "data.rs",
    "format.rs",
    "function.rs",
    "interface/guest.rs",
    "interface/manifest.rs",
    "interface/mod.rs",
    "interface/wire.rs",
    "job.rs",
    "keyed.rs",
    "lib.rs",
    "module.rs",
    "partitioner.rs",
    "process.rs",
    "sink.rs",
    "source.rs",
    "stage.rs",
    "state/keyed.rs",
    "state/mod.rs",
    "state/operator.rs",
    "stream.rs",
    "testing/mod.rs",
    "testing/state.rs",
    "window/assigner.rs",
    "window/contents.rs",
    "window/mod.rs",
    "window/operator.rs",
    "window/trigger.rs",
];

/// In these, `JOB-NAME` and `JOB_NAME` stand for the crate's name, and `SDK-VERSION` for Skidway's version.
const STARTER: [(&str, &str); 5] = [
    ("Cargo.toml", include_str!("starter/crate.toml")),
    ("README.md", include_str!("starter/README.md")),
    ("src/lib.rs", include_str!("starter/lib.rs")),
    (".gitignore", "/target\n"),
    ("skidway-sdk/Cargo.toml", include_str!("starter/sdk.toml")),
];

/// The crate's own dependencies, and names that Cargo keeps for itself.
const RESERVED: [&str; 12] = [
    "skidway_sdk",
    "serde",
    "serde_json",
    "rmp_serde",
    "std",
    "core",
    "alloc",
    "test",
    "build",
    "deps",
    "examples",
    "incremental",
];

pub fn run(directory: &Path, format: Format) -> Result<()> {
    let name = directory.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(is_plain) {
        bail!("{name:?} cannot name a crate: begin with a letter, and use only letters, digits, '-' and '_'");
    }
    let library = name.replace('-', "_");
    if RESERVED.contains(&&*library) {
        bail!("{name:?} cannot name the crate, as Cargo or one of its dependencies has that name");
    }
    match fs::create_dir(directory) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("{} already exists", directory.display()),
        created => created.with_context(|| format!("cannot create {}", directory.display()))?,
    }

    let filled = STARTER.map(|(path, text)| {
        (
            path,
            text.replace("SDK-VERSION", env!("CARGO_PKG_VERSION"))
                .replace("JOB_NAME", &library)
                .replace("JOB-NAME", name),
        )
    });
    for (path, text) in filled.iter().map(|(path, text)| (*path, &**text)).chain(SDK.iter().copied()) {
        let path = directory.join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(directory)).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let place = directory.display().to_string();
    format.print(&json!({ "name": name, "directory": place }), |_| {
        format!("Created the crate {name}. {place}/README.md says how to test, build and submit it.")
    })
}
