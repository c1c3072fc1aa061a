//! A script's tables, views and settings.
//!
//! As in Flink, a table's options are checked when the job reads or writes it. Each is then honoured,
//! or named in a notice because it cannot change a result, or refused.

mod connector;
mod datagen;
mod format;
mod kafka;
mod module;
mod options;
mod pulsar;
mod settings;
mod sink;
mod source;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use skidway_plan::JobPlan;
use sqlparser::ast::Ident;
use sqlparser::tokenizer::Location;

pub(crate) use module::{NoModules, UserFunctions, module_job};
pub(crate) use settings::Settings;
pub(crate) use sink::sink;
pub(crate) use source::{source, watermark};

use crate::error::{Result, refuse, suggestion};
use crate::expression::Expr;
use crate::relation::{Field, Relation};
use crate::syntax::{Creation, Setting, TableDefinition};
use crate::types::{Length, Type};

#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub name: Ident,
    /// All but the computed ones, in the order of the scan's fields.
    pub columns: Vec<StoredColumn>,
    /// Over the scan's fields.
    pub watermark: Option<Expr>,
    /// Positions in `columns`; empty if there is none.
    pub primary_key: Vec<usize>,
    pub primary_key_at: Option<Location>,
    pub options: Vec<Setting>,
    /// As written, for a table that is `LIKE` this one.
    pub definition: TableDefinition,
}

#[derive(Clone, Debug)]
pub(crate) struct StoredColumn {
    pub name: Ident,
    /// As declared.
    pub ty: Type,
    pub length: Option<Length>,
    pub nullable: bool,
    /// The same for each type within a nested one, in the order of their declaration.
    pub members_nullable: Vec<bool>,
    pub metadata: Option<Metadata>,
}

#[derive(Clone, Debug)]
pub(crate) struct Metadata {
    pub key: String,
    pub is_virtual: bool,
}

impl StoredColumn {
    /// As declared.
    pub(crate) fn field(&self) -> Field {
        Field { length: self.length, ..Field::new(&self.name.value, self.ty.clone()) }
    }

    /// The type that a record holds, from which a metadata column's declared type is a cast.
    pub(crate) fn stored_type(&self) -> Type {
        let metadata = self.metadata.as_ref().and_then(|metadata| source::metadata_type(&metadata.key));
        metadata.map_or_else(|| self.ty.clone(), Type::from)
    }
}

pub(crate) struct Entry {
    /// `None` for a view.
    pub table: Option<Rc<Table>>,
    pub rows: Rc<Relation>,
}

/// A temporary table or view hides a permanent one of the same name.
#[derive(Default)]
pub(crate) struct Catalog {
    pub functions: UserFunctions,
    entries: BTreeMap<(String, bool), Entry>,
    /// The hints of its views' and the job's queries that have no effect.
    passed_over: RefCell<BTreeSet<String>>,
}

impl Catalog {
    pub(crate) fn create(&mut self, creation: &Creation, entry: Entry) -> Result<()> {
        let key = (creation.name.value.clone(), creation.temporary);
        if self.entries.contains_key(&key) && !creation.if_not_exists {
            return refuse(creation.name.span.start, format!("'{}' is already defined; choose another name", key.0));
        }
        self.entries.entry(key).or_insert(entry);
        Ok(())
    }

    pub(crate) fn remove(&mut self, name: &Ident, temporary: bool, if_exists: bool) -> Result<()> {
        if self.entries.remove(&(name.value.clone(), temporary)).is_none() && !if_exists {
            return refuse(name.span.start, format!("there is no '{}' to drop; write IF EXISTS", name.value));
        }
        Ok(())
    }

    pub(crate) fn pass_over(&self, hint: &str) {
        self.passed_over.borrow_mut().insert(hint.into());
    }

    pub(crate) fn note_hints(&self, notices: &mut Notices) {
        notices.without_effect.extend(self.passed_over.take());
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.entries.keys().map(|(name, _)| name.clone()).collect();
        names.dedup();
        names
    }

    pub(crate) fn get(&self, name: &Ident) -> Result<&Entry> {
        [true, false].into_iter().find_map(|temporary| self.entries.get(&(name.value.clone(), temporary))).map_or_else(
            || {
                let advice = suggestion(&name.value, self.entries.keys().map(|(name, _)| &**name));
                refuse(name.span.start, format!("no table or view '{}' is defined before this{advice}", name.value))
            },
            Ok,
        )
    }
}

/// What submit tells the user about a script that it accepts.
#[derive(Default)]
pub(crate) struct Notices {
    without_effect: BTreeSet<String>,
    remarks: BTreeSet<String>,
    bootstrap_servers: BTreeSet<String>,
}

impl Notices {
    pub(crate) fn remark(&mut self, remark: String) {
        self.remarks.insert(remark);
    }

    pub(crate) fn finish(self, plan: &mut JobPlan) {
        plan.bootstrap_servers = self.bootstrap_servers.into_iter().collect();
        plan.notices = self.remarks.into_iter().collect();
        if !self.without_effect.is_empty() {
            let names: Vec<_> = self.without_effect.iter().map(|name| format!("'{}'", name.escape_debug())).collect();
            plan.notices.push(format!("accepted without effect, as the result is the same: {}", names.join(", ")));
        }
    }
}
