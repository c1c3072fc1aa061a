//! A job's file, and the modules that it names by their paths.
//!
//! A `.wasm` file is the script `EXECUTE MODULE 'FILE.wasm'`. A cluster gets a script with hashes for those paths.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use skidway_config::NodeSettings;
use skidway_guest::{Program, Programs, Sandbox};

use super::Api;

pub struct JobFile {
    text: String,
    /// The modules that are files, by the names that the text gives them.
    modules: BTreeMap<String, (PathBuf, Vec<u8>)>,
}

fn read_module(path: &Path) -> Result<Vec<u8>> {
    let unreadable = || format!("cannot read the module {}", path.display());
    let (len, most) = (fs::metadata(path).with_context(unreadable)?.len(), Sandbox::MAX_MODULE_BYTES);
    if len > most as u64 {
        bail!("the module {} has {len} bytes, and {most} is the most; build it with --release", path.display());
    }
    fs::read(path).with_context(unreadable)
}

/// Compiles a module in this process, under a node's default limits.
pub fn load_module(path: &Path) -> Result<Arc<Program>> {
    let sandbox = Sandbox::new(skidway_node::module_limits(&NodeSettings::default()), None);
    sandbox.load(&read_module(path)?).with_context(|| format!("the module {} cannot be used", path.display()))
}

impl JobFile {
    pub fn read(path: &Path) -> Result<Self> {
        if path.extension().is_some_and(|extension| extension == "wasm") {
            let modules = BTreeMap::from([("job.wasm".to_owned(), (path.to_owned(), read_module(path)?))]);
            return Ok(Self { text: "EXECUTE MODULE 'job.wasm'".into(), modules });
        }
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut modules = BTreeMap::new();
        for (name, _) in skidway_sql::named_modules(&text) {
            if !name.starts_with("sha256:") && !name.starts_with("native:") {
                let path = path.with_file_name("").join(&name);
                modules.insert(name, (path.clone(), read_module(&path)?));
            }
        }
        Ok(Self { text, modules })
    }

    /// Stores the modules in the cluster, and gives the text to submit.
    pub fn upload(&self, api: &mut Api) -> Result<String> {
        let (mut text, mut hashes) = (self.text.clone(), BTreeMap::new());
        for (name, (path, wasm)) in &self.modules {
            hashes.insert(name, api.upload(wasm).with_context(|| format!("cannot upload {}", path.display()))?);
        }
        for (name, quoted) in skidway_sql::named_modules(&self.text).into_iter().rev() {
            if let Some(hash) = hashes.get(&name) {
                text.replace_range(quoted, &format!("'{hash}'"));
            }
        }
        Ok(text)
    }

    pub fn explain(&self) -> Result<String> {
        let mut by_name = BTreeMap::new();
        for (name, _) in skidway_sql::named_modules(&self.text) {
            let elsewhere = || anyhow!("the module '{name}' is a cluster's, and explain needs a path");
            if !by_name.contains_key(&name) {
                by_name.insert(name.clone(), load_module(&self.modules.get(&name).ok_or_else(elsewhere)?.0)?);
            }
        }
        Ok(skidway_sql::explain_with(&self.text, &Programs { by_name, layout: Arc::new(|_| Vec::new()) })?)
    }
}
