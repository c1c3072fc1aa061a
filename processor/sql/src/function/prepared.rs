//! A string argument that must be compiled before use: a regular expression, a date pattern or a zone.
//!
//! A constant is compiled at submit, where a mistake in it is refused. Any other is compiled when a row needs it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Typed;
use crate::expression::Expr;

/// Enough for a table of rules. When there are more, all are forgotten.
const REMEMBERED: usize = 256;

type Compile<T> = dyn Fn(&str) -> Typed<T> + Send + Sync;

pub(super) struct Prepared<T> {
    compile: Box<Compile<T>>,
    constant: Option<Arc<T>>,
    recent: Mutex<HashMap<String, Typed<Arc<T>>>>,
}

impl<T> Prepared<T> {
    pub(super) fn new(argument: &Expr, compile: impl Fn(&str) -> Typed<T> + Send + Sync + 'static) -> Typed<Self> {
        let constant = argument.as_str().map(&compile).transpose()?.map(Arc::new);
        Ok(Self { compile: Box::new(compile), constant, recent: Mutex::default() })
    }

    /// Runs `work` with what a row's `text` compiles to.
    pub(super) fn with<R>(&self, text: &str, work: impl FnOnce(&T) -> R) -> Typed<R> {
        if let Some(constant) = &self.constant {
            return Ok(work(constant));
        }
        let known = self.recent.lock().get(text).cloned();
        let compiled = known.unwrap_or_else(|| {
            let compiled = (self.compile)(text).map(Arc::new);
            let mut recent = self.recent.lock();
            if recent.len() == REMEMBERED {
                recent.clear();
            }
            recent.insert(text.to_owned(), compiled.clone());
            compiled
        });
        Ok(work(&*compiled?))
    }
}
