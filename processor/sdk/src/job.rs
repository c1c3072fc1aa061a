//! A job's graph while it is being laid out.

use std::cell::RefCell;
use std::rc::Rc;

use crate::chain::{Consumers, Outputs, Sides};
use crate::interface::{Input, JobGraph, StageInfo, StageKind};
use crate::partitioner::Choose;
use crate::stage::Stage;
use crate::{Source, Stream};

/// Where a job's streams begin, and its settings. [`Module::job`](crate::Module::job) gives one.
pub struct Job(Rc<RefCell<Graph>>);

#[derive(Default)]
pub(crate) struct Graph {
    pub info: JobGraph,
    pub partitioners: Vec<Choose>,
    stages: Vec<Box<dyn FnOnce() -> Box<dyn Stage>>>,
}

impl Job {
    pub fn source<T: Clone + 'static>(&self, source: Source<T>) -> Stream<T> {
        let (name, info) = source.describe();
        self.add_stage(&name, StageKind::Source(info), Vec::new(), |outputs| source.into_stage(outputs.main))
    }

    /// The job's name, unless `--name` gives one. Without either it is named after its file.
    pub fn name(&self, name: &str) -> &Self {
        self.graph().info.name = Some(name.into());
        self
    }

    /// How many tasks run each step, unless `--parallelism` says. The default is 1.
    pub fn parallelism(&self, tasks: u16) -> &Self {
        self.graph().info.parallelism = Some(tasks);
        self
    }

    /// The number of key groups, which bounds the parallelism and is fixed when the job is created. The default is 128.
    pub fn max_parallelism(&self, key_groups: u16) -> &Self {
        self.graph().info.key_groups = Some(key_groups);
        self
    }

    /// Sends records that cannot be decoded, and late ones, to this topic.
    pub fn dead_letter_topic(&self, topic: &str) -> &Self {
        self.graph().info.dead_letter_topic = Some(topic.into());
        self
    }

    pub(crate) fn new(partitioners: Vec<Choose>) -> Self {
        Self(Rc::new(RefCell::new(Graph { partitioners, ..Graph::default() })))
    }

    pub(crate) fn share(&self) -> Self {
        Self(self.0.clone())
    }

    pub(crate) fn graph(&self) -> std::cell::RefMut<'_, Graph> {
        self.0.borrow_mut()
    }

    /// Adds a stage, whose first step `build` makes once all that follows it is known.
    pub(crate) fn add_stage<T: Clone + 'static>(
        &self,
        name: &str,
        kind: StageKind,
        inputs: Vec<Input>,
        build: impl FnOnce(Outputs<T>) -> Box<dyn Stage> + 'static,
    ) -> Stream<T> {
        let (consumers, sides) = (Consumers::new(), Sides::default());
        let (main, promised) = (consumers.clone(), sides.clone());
        let build = move || {
            build(Outputs { main: main.finish(), sides: promised.take().into_iter().map(|side| side()).collect() })
        };
        let has_state = has_state(&kind);
        let stage = self.graph().add(StageInfo { name: name.into(), kind, inputs, ports: 0 }, Box::new(build));
        Stream { job: self.share(), stage, consumers, sides: has_state.then_some(sides) }
    }

    pub(crate) fn finish(self) -> (JobGraph, Vec<Box<dyn Stage>>, Vec<Choose>) {
        let Graph { info, partitioners, stages } = self.0.take();
        (info, stages.into_iter().map(|build| build()).collect(), partitioners)
    }
}

impl Graph {
    fn add(&mut self, stage: StageInfo, build: Box<dyn FnOnce() -> Box<dyn Stage>>) -> u32 {
        let is_twin = |other: &StageInfo| has_state(&other.kind) && has_state(&stage.kind) && other.name == stage.name;
        assert!(
            !self.info.stages.iter().any(is_twin),
            "two steps are named {:?}; each needs its own name, under which its state is saved",
            stage.name
        );
        self.info.stages.push(stage);
        self.stages.push(build);
        self.stages.len() as u32 - 1
    }

    pub fn add_port(&mut self, stage: u32) -> u32 {
        let ports = &mut self.info.stages[stage as usize].ports;
        *ports += 1;
        *ports - 1
    }
}

fn has_state(kind: &StageKind) -> bool {
    matches!(kind, StageKind::Stateful | StageKind::Keyed)
}
