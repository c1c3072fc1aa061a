//! A module that has said what it holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use skidway_plan::{Exported, GuestError, JobPlan, Modules};
use skidway_sdk::interface::{Manifest, request};

use crate::code::{Code, Pool, quoted};
use crate::partitioner::{self, Layout};
use crate::{NativeModule, function, lower};

const MAX_MANIFEST_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct Program {
    pub(crate) code: Arc<dyn Code>,
    pub(crate) manifest: Manifest,
}

/// The modules of one script, by the names that it gives them.
pub struct Programs {
    pub by_name: BTreeMap<String, Arc<Program>>,
    pub layout: Layout,
}

impl Programs {
    fn get(&self, module: &str) -> Result<&Program, GuestError> {
        self.by_name.get(module).map(Arc::as_ref).ok_or_else(|| GuestError(format!("there is no module '{module}'")))
    }
}

impl Modules for Programs {
    fn job(&self, module: &str) -> Result<JobPlan, GuestError> {
        self.get(module)?.plan(&self.layout)
    }

    fn find(&self, module: &str, name: &str) -> Result<Exported, GuestError> {
        self.get(module)?.find(name, &self.layout)
    }
}

impl Program {
    pub fn native(module: &NativeModule) -> Result<Self, GuestError> {
        Self::describe(Arc::new(module.clone()))
    }

    pub(crate) fn describe(code: Arc<dyn Code>) -> Result<Self, GuestError> {
        let reply = Pool::new(&code).call(&[request::DESCRIBE])?;
        if reply.len() > MAX_MANIFEST_BYTES {
            return Err(GuestError(format!("the module's description has more than {MAX_MANIFEST_BYTES} bytes")));
        }
        let manifest = serde_json::from_slice(&reply).map_err(|error| {
            let cause = quoted(&error.to_string());
            GuestError(format!("the module's description cannot be read, so it may need a newer Skidway: {cause}"))
        })?;
        Ok(Self { code, manifest })
    }

    /// The plan of the module's job.
    fn plan(&self, layout: &Layout) -> Result<JobPlan, GuestError> {
        let no_job = || GuestError("the module has no job; its functions are used with CREATE FUNCTION in SQL".into());
        lower::plan(self, self.manifest.job.as_ref().ok_or_else(no_job)?, layout)
    }

    /// The SQL function or the partitioner of this name.
    pub fn find(&self, name: &str, layout: &Layout) -> Result<Exported, GuestError> {
        let Manifest { functions, partitioners, .. } = &self.manifest;
        if let Some(index) = functions.iter().position(|function| function.name == name) {
            return function::exported(self, index);
        }
        if let Some(index) = partitioners.iter().position(|other| other.as_deref() == Some(name)) {
            return Ok(Exported::Partitioner(partitioner::new(self, index as u32, layout)));
        }
        let names = functions.iter().map(|function| &function.name).chain(partitioners.iter().flatten());
        let names = quoted(&names.map(|name| format!("'{name}'")).collect::<Vec<_>>().join(", "));
        let advice = if names.is_empty() { "nor any other".into() } else { format!("only {names}") };
        Err(GuestError(format!("the module has no function '{name}', {advice}")))
    }
}
