//! What a script takes from modules of users' code: functions and partitioners, or the whole job.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{filter, take};
use jiff::tz::TimeZone;
use skidway_plan::{Exported, ExpressionRef, GuestError, JobPlan, JobSettings, Modules, Partitioner};

use super::{Notices, Settings};
use crate::error::{Result, SqlError, refuse};
use crate::expression::arrays::{broadcast, from_arrow};
use crate::expression::{Expr, Outcome};
use crate::function::Typed;
use crate::function::cast::convert;
use crate::syntax::{FunctionDefinition, Quoted, Statement};
use crate::types::Type;

/// For a script that is compiled where no module is at hand.
pub(crate) struct NoModules;

impl Modules for NoModules {
    fn job(&self, _module: &str) -> Result<JobPlan, GuestError> {
        Err(unloaded())
    }

    fn find(&self, _module: &str, _name: &str) -> Result<Exported, GuestError> {
        Err(unloaded())
    }
}

fn unloaded() -> GuestError {
    GuestError("a module can be used only in a job's file; run that with `job submit`".into())
}

/// By their names in upper case. One hides a built-in function of its name, so a new built-in never changes a job.
#[derive(Default)]
pub(crate) struct UserFunctions(BTreeMap<String, Exported>);

impl UserFunctions {
    pub(crate) fn create(&mut self, definition: &FunctionDefinition, modules: &dyn Modules) -> Result<()> {
        let FunctionDefinition { name, if_not_exists, exported_as, module } = definition;
        let key = name.value.to_ascii_uppercase();
        if self.0.contains_key(&key) && !if_not_exists {
            return refuse(name.span.start, format!("the function '{}' is already defined", name.value));
        }
        let found = modules.find(&module.value, &exported_as.value);
        self.0.entry(key).or_insert(found.map_err(|error| SqlError::new(exported_as.at, error.0))?);
        Ok(())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(crate) fn partitioner(&self, name: &str) -> Option<Arc<dyn Partitioner>> {
        match self.0.get(&name.to_ascii_uppercase())? {
            Exported::Partitioner(partitioner) => Some(partitioner.clone()),
            Exported::Scalar { .. } => None,
        }
    }

    pub(crate) fn call(&self, name: &str, arguments: Vec<Expr>, zone: &TimeZone) -> Typed {
        let Some(Exported::Scalar { parameters, result, kernel }) = self.0.get(name) else {
            return Err(format!("{name} is a partitioner; name it in a table's 'sink.partitioner'"));
        };
        let parameters: Vec<Type> = parameters.iter().cloned().map(Type::from).collect();
        let fits = |(argument, parameter): (&Expr, &Type)| argument.ty.is_assignable_to(parameter);
        if arguments.len() != parameters.len() || !arguments.iter().zip(&parameters).all(fits) {
            let list = |types: Vec<&Type>| types.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let given = list(arguments.iter().map(|argument| &argument.ty).collect());
            return Err(format!("{name} takes ({}), not ({given})", list(parameters.iter().collect())));
        }
        let converted = arguments.into_iter().zip(&parameters).map(|(argument, to)| convert(argument, to, zone));
        let operands = [Ok(Expr::each_row())].into_iter().chain(converted).collect::<Typed<_>>()?;
        let kernel = kernel.clone();
        // The name is part of the identity of state, which must outlast a new build of the module.
        Ok(Expr::call(name, result.clone().into(), operands, move |operands| evaluate(&kernel, operands)))
    }
}

/// A function may take NULLs, so it must not even see the rows that a `CASE` or an `AND` keeps from it.
/// The first operand says which those are.
fn evaluate(kernel: &ExpressionRef, operands: &[ArrayRef]) -> Outcome {
    let live = operands[0].as_boolean();
    let arguments =
        operands[1..].iter().map(|argument| Ok(("", from_arrow(filter(&broadcast(argument, live.len())?, live))?)));
    let results = kernel.evaluate(&from_arrow(RecordBatch::try_from_iter(arguments.collect::<Outcome<Vec<_>>>()?))?)?;
    let mut positions = 0..;
    let places: UInt32Array =
        live.iter().map(|live| if live == Some(true) { positions.next() } else { None }).collect();
    from_arrow(take(&results, &places, None))
}

/// The plan of `EXECUTE MODULE`. What the script sets wins over what the module does.
pub(crate) fn module_job(statements: &[Statement], module: &Quoted, modules: &dyn Modules) -> Result<JobPlan> {
    let (mut settings, mut notices) = (Settings::default(), Notices::default());
    for statement in statements {
        let Statement::Set(setting) = statement else {
            return refuse(module.at, "a module's job has its own sources and sinks; only SET may come before it");
        };
        if ["table.exec.state.ttl", "table.local-time-zone", "skidway.allowed-lateness"].contains(&&*setting.key) {
            return setting.unsupported("it is for SQL, and a module's job says this in its code");
        }
        settings.set(setting, &mut notices)?;
    }
    let mut plan = modules.job(&module.value).map_err(|error| SqlError::new(module.at, error.0))?;
    let (set, own) = (settings.job, std::mem::take(&mut plan.settings));
    plan.settings = JobSettings {
        name: set.name.or(own.name),
        parallelism: set.parallelism.or(own.parallelism),
        key_groups: set.key_groups.or(own.key_groups),
        dead_letter_topic: set.dead_letter_topic.or(own.dead_letter_topic),
        ..set
    };
    notices.finish(&mut plan);
    Ok(plan)
}
