//! Modules as WebAssembly. One sees its own memory and five calls into its host, and nothing else.

mod cache;
mod hash;
mod imports;
mod instance;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use hash::ModuleHash;
use parking_lot::Mutex;
use skidway_plan::GuestError;
use skidway_sdk::interface::VERSION;
use wasmtime::{Config, Engine, Module, OptLevel, RegallocAlgorithm};

use self::instance::WasmCode;
use crate::Program;
use crate::code::quoted;

/// Time is counted in ticks, and only those that pass while a module runs. So a pause of the node costs it nothing.
const TICK: Duration = Duration::from_millis(100);
/// A running job holds on to its own module, however many others are loaded after it.
const MAX_LOADED_MODULES: usize = 16;

/// What one instance may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Its own memory, and likewise what it adds to its state in one batch.
    pub memory_bytes: usize,
    pub batch_time: Duration,
}

/// Compiles modules, each once.
pub struct Sandbox {
    limits: Limits,
    /// Where compiled code is kept across restarts.
    directory: Option<PathBuf>,
    /// Made for the first module, so that a node without one has no ticking thread.
    engine: OnceLock<Result<Engine, GuestError>>,
    /// The latest first.
    loaded: Mutex<VecDeque<(ModuleHash, Arc<Program>)>>,
    /// Compiling never takes more than one core from the broker.
    compiling: Mutex<()>,
}

impl Sandbox {
    /// One record of a topic holds a module.
    pub const MAX_MODULE_BYTES: usize = 16 << 20;

    pub fn new(limits: Limits, directory: Option<PathBuf>) -> Self {
        Self { limits, directory, engine: OnceLock::new(), loaded: Mutex::default(), compiling: Mutex::default() }
    }

    pub fn loaded(&self, hash: ModuleHash) -> Option<Arc<Program>> {
        self.loaded.lock().iter().find(|(other, _)| *other == hash).map(|(_, program)| program.clone())
    }

    /// Compiles and checks a module, unless that has been done. This may block for seconds.
    pub fn load(&self, wasm: &[u8]) -> Result<Arc<Program>, GuestError> {
        if wasm.len() > Self::MAX_MODULE_BYTES {
            let (len, most) = (wasm.len(), Self::MAX_MODULE_BYTES);
            return Err(GuestError(format!("it has {len} bytes, and {most} is the most; build it with --release")));
        }
        let hash = ModuleHash::of(wasm);
        let _turn = self.compiling.lock();
        if let Some(program) = self.loaded(hash) {
            return Ok(program);
        }
        let engine = self.engine.get_or_init(engine).clone()?;
        let cached = self.directory.as_ref().and_then(|directory| cache::read(&engine, directory, hash));
        let module = cached.clone().map_or_else(|| compile(&engine, wasm), Ok)?;
        check_version(&module)?;
        let program = Arc::new(Program::describe(Arc::new(WasmCode::link(&module, self.limits)?))?);
        if let Some(directory) = self.directory.as_ref().filter(|_| cached.is_none())
            && let Err(error) = cache::write(&module, directory, hash)
        {
            tracing::warn!("cannot keep a compiled module in {}: {error}", directory.display());
        }
        let mut loaded = self.loaded.lock();
        loaded.push_front((hash, program.clone()));
        loaded.truncate(MAX_LOADED_MODULES);
        Ok(program)
    }
}

fn engine() -> Result<Engine, GuestError> {
    let unavailable = |cause: String| GuestError(format!("WebAssembly cannot run here: {cause}"));
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_multi_memory(false).wasm_memory64(false).wasm_backtrace_max_frames(None);
    if cfg!(debug_assertions) {
        // An unoptimised compiler would take most of a test's time.
        config.cranelift_opt_level(OptLevel::None).cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass);
    }
    let engine = Engine::new(&config).map_err(|error| unavailable(format!("{error:#}")))?;
    let ticking = engine.weak();
    let tick = move || {
        while ticking.upgrade().map(|engine| engine.increment_epoch()).is_some() {
            std::thread::sleep(TICK);
        }
    };
    std::thread::Builder::new()
        .name("wasm-clock".into())
        .spawn(tick)
        .map_err(|error| unavailable(error.to_string()))?;
    Ok(engine)
}

fn compile(engine: &Engine, wasm: &[u8]) -> Result<Module, GuestError> {
    if !wasm.starts_with(b"\0asm") {
        return Err(GuestError("it is not WebAssembly; build it with --target wasm32-unknown-unknown".into()));
    }
    Module::from_binary(engine, wasm)
        .map_err(|error| GuestError(format!("it is not a valid WebAssembly module: {}", quoted(&format!("{error:#}")))))
}

/// A module states its version in the names that it exports, so that this is known before any of it is linked or run.
fn check_version(module: &Module) -> Result<(), GuestError> {
    let version = |name: &str| name.strip_prefix("skidway_v")?.strip_suffix("_call")?.parse::<u32>().ok();
    let versions: Vec<_> = module.exports().filter_map(|export| version(export.name())).collect();
    match versions.first() {
        _ if versions.contains(&VERSION) => Ok(()),
        None => Err(GuestError("it exports no Skidway interface; name its module in `skidway_sdk::export!`".into())),
        Some(version) => Err(GuestError(format!(
            "it is built for interface version {version}, and this Skidway has version {VERSION}; {}",
            if *version > VERSION { "upgrade Skidway, or build it with this one's SDK" } else { "build it again" }
        ))),
    }
}
