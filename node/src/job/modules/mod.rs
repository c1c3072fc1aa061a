//! The modules that jobs name: `'sha256:…'` for one that the cluster stores, and `'native:NAME'` for one in this binary.
//!
//! A job's text names its modules by their hash, so the text alone says what the job is, on any node.

mod store;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use skidway_broker::Broker;
use skidway_broker::metadata::PartitionState;
use skidway_config::NodeSettings;
use skidway_guest::{Limits, ModuleHash, NativeModule, Program, Programs, Sandbox};
use skidway_plan::GuestError;
use skidway_sdk::Partition;

use super::{JobError, Jobs};

pub(super) const NATIVE_PREFIX: &str = "native:";

pub(crate) type NativeModules = BTreeMap<String, NativeModule>;

pub(super) struct Modules {
    sandbox: Arc<Sandbox>,
    native: NativeModules,
}

/// The sandbox's limits under these settings.
pub fn module_limits(settings: &NodeSettings) -> Limits {
    Limits {
        memory_bytes: settings.job_wasm_memory_max_bytes as usize,
        batch_time: Duration::from_millis(settings.job_wasm_batch_max_ms as u64),
    }
}

impl Modules {
    pub fn new(settings: &NodeSettings, native: NativeModules) -> Self {
        let sandbox = Sandbox::new(module_limits(settings), Some(settings.data_dir().join("compiled")));
        Self { sandbox: Arc::new(sandbox), native }
    }
}

impl Jobs {
    /// Checks a module, and stores it in the cluster.
    pub async fn upload_module(&self, wasm: Bytes) -> Result<ModuleHash, JobError> {
        self.catch_up().await?;
        let (sandbox, theirs) = (self.modules.sandbox.clone(), wasm.clone());
        let hash =
            self.on_own_thread("the module", move || sandbox.load(&theirs).map(|_| ModuleHash::of(&theirs))).await?;
        store::put(&self.broker, hash, &wasm).await?;
        Ok(hash)
    }

    /// Loads every module that `sql` names.
    pub(super) async fn programs(&self, sql: &str) -> Result<Programs, JobError> {
        let mut by_name = BTreeMap::new();
        for (name, _) in skidway_sql::named_modules(sql) {
            if !by_name.contains_key(&name) {
                by_name.insert(name.clone(), self.program(&name).await?);
            }
        }
        let broker = self.broker.clone();
        Ok(Programs { by_name, layout: Arc::new(move |topic| layout(&broker, topic)) })
    }

    async fn program(&self, name: &str) -> Result<Arc<Program>, JobError> {
        let described = format!("module {name:?}");
        if let Some(native) = name.strip_prefix(NATIVE_PREFIX) {
            let node = self.broker.node_id();
            let missing = || JobError::Invalid(format!("{described} is not compiled into the program of node {node}"));
            let module = self.modules.native.get(native).ok_or_else(missing)?.clone();
            return self.on_own_thread(&described, move || Program::native(&module).map(Arc::new)).await;
        }
        let hash = ModuleHash::parse(name).ok_or_else(|| {
            JobError::Invalid(format!(
                "{described} is not a hash; use `skidway job submit`, or name what POST /api/v1/modules answers"
            ))
        })?;
        // One that no job uses may have left the store, and a new job must not come to depend on this node's copy.
        if let Some(program) = self.modules.sandbox.loaded(hash).filter(|_| store::is_used(&self.broker.image(), hash))
        {
            return Ok(program);
        }
        self.catch_up().await?;
        let wasm = store::get(&self.broker, hash).await?;
        let wasm = wasm.ok_or_else(|| JobError::Invalid(format!("the cluster has no {described}; upload it again")))?;
        let sandbox = self.modules.sandbox.clone();
        self.on_own_thread(&described, move || sandbox.load(&wasm)).await
    }

    async fn on_own_thread<T: Send + 'static>(
        &self,
        module: &str,
        load: impl FnOnce() -> Result<T, GuestError> + Send + 'static,
    ) -> Result<T, JobError> {
        let loaded = self.site.host.run("job-compile", async move { load() }).await?;
        loaded.map_err(|error| JobError::Invalid(format!("{module} cannot be used: {error}")))
    }
}

fn layout(broker: &Broker, topic: &str) -> Vec<Partition> {
    let image = broker.image();
    let partitions = image.topic(topic).into_iter().flat_map(|topic| topic.partitions.iter());
    let place = |(index, state): (u32, &Arc<PartitionState>)| {
        Partition::new(index, state.leader.map(|node| node.0), state.leader.and_then(|node| image.rack(node)))
    };
    (0..).zip(partitions).map(place).collect()
}
