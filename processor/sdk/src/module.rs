//! What a crate offers to Skidway, and answering the host's requests with it.

use crate::context::TaskContext;
use crate::function::{Evaluate, SqlFunction};
use crate::interface::{Malformed, Manifest, Reader, Store, request};
use crate::partitioner::{self, Choose};
use crate::stage::{self, Stage};
use crate::{Job, Outgoing, Partition};

/// At most one job, and any number of SQL functions and partitioners.
///
/// The function that builds it is called once for each task, and must build the same each time.
#[derive(Default)]
pub struct Module {
    manifest: Manifest,
    stages: Vec<Box<dyn Stage>>,
    functions: Vec<Evaluate>,
    partitioners: Vec<Choose>,
    /// This task's index, and how many there are.
    place: (usize, usize),
}

/// Makes the [`Module`] that a function returns what the crate exports, when it is built as WebAssembly.
#[macro_export]
macro_rules! export {
    ($module:expr) => {
        const _: fn() -> $crate::Module = $module;

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            #[unsafe(no_mangle)]
            extern "C" fn skidway_v1_reserve(len: usize) -> *mut u8 {
                $crate::interface::guest::reserve(len)
            }

            #[unsafe(no_mangle)]
            extern "C" fn skidway_v1_call(len: usize) -> u64 {
                $crate::interface::guest::call($module, len)
            }
        };
    };
}

impl Module {
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the job, whose streams `define` lays out.
    #[must_use]
    pub fn job(mut self, define: impl FnOnce(&Job)) -> Self {
        assert!(self.manifest.job.is_none(), "a module has at most one job");
        let job = Job::new(std::mem::take(&mut self.partitioners));
        define(&job);
        let graph;
        (graph, self.stages, self.partitioners) = job.finish();
        self.manifest.job = Some(graph);
        self.manifest.partitioners.resize(self.partitioners.len(), None);
        self
    }

    /// Adds a scalar function for `CREATE FUNCTION`, with one to six arguments. It must depend on nothing but those.
    ///
    /// ```
    /// # use skidway_sdk::Module;
    /// let module = Module::new().function("initial", |name: String| name.chars().next().map(String::from));
    /// ```
    #[must_use]
    pub fn function<Arguments>(mut self, name: &str, function: impl SqlFunction<Arguments>) -> Self {
        self.check_unused(name);
        let (signature, evaluate) = function.erase(name);
        self.manifest.functions.push(signature);
        self.functions.push(evaluate);
        self
    }

    /// Adds a partitioner for `'sink.partitioner'` in SQL and for `skidway topic produce`.
    /// It returns the index of one of the partitions.
    #[must_use]
    pub fn partitioner(
        mut self,
        name: &str,
        choose: impl FnMut(&Outgoing<'_>, &[Partition]) -> u32 + Send + 'static,
    ) -> Self {
        self.check_unused(name);
        self.manifest.partitioners.push(Some(name.into()));
        self.partitioners.push(Box::new(choose));
        self
    }

    fn check_unused(&self, name: &str) {
        let Manifest { functions, partitioners, .. } = &self.manifest;
        let mut names = functions.iter().map(|function| &function.name).chain(partitioners.iter().flatten());
        assert!(names.all(|other| other != name), "the module has two functions named {name:?}");
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Replaces `reply` with the answer to a host's request.
    #[doc(hidden)]
    pub fn answer(&mut self, request: &[u8], store: &mut dyn Store, reply: &mut Vec<u8>) {
        reply.clear();
        self.try_answer(Reader(request), store, reply).expect("the host's request is well formed");
    }

    fn try_answer(
        &mut self,
        mut fields: Reader<'_>,
        store: &mut dyn Store,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        let kind = fields.u8()?;
        if kind == request::DESCRIBE {
            return serde_json::to_writer(out, &self.manifest).map_err(|_| Malformed);
        }
        let index = fields.u32()? as usize;
        match kind {
            request::EVALUATE => self.functions.get(index).ok_or(Malformed)?(fields, out),
            request::PARTITION => partitioner::answer(self.partitioners.get_mut(index).ok_or(Malformed)?, fields, out),
            _ => {
                let (now_ms, watermark) = (fields.i64()?, fields.i64()?);
                if kind == request::OPEN {
                    self.place = (fields.u32()? as usize, fields.u32()? as usize);
                }
                let task = TaskContext { store, now_ms, watermark, place: self.place };
                stage::answer(&mut **self.stages.get_mut(index).ok_or(Malformed)?, kind, fields, task, out)
            }
        }
    }
}
