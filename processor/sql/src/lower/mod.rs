//! The logical plan to operators, computing and decoding only the columns that some sink needs.
//!
//! One pass carries the sinks' needs down to the sources; a second builds each relation once, however
//! many queries read it.

mod broadcast;
mod identity;
mod lineage;
mod needs;
mod stateful;
mod stored;

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use skidway_plan::{
    CalcSpec, Changes, Column, ColumnRef, Edge, ExpressionRef, JobPlan, MAX_WINDOWS_PER_ROW, NodeIndex, Operator,
    OperatorId, SinkSpec, StateNote, UnnestSpec, Window, WindowAssignSpec,
};
use sqlparser::tokenizer::Location;

use self::identity::Identity;
use self::lineage::Lineage;
use crate::catalog::{Notices, Table, source};
use crate::error::{Result, SqlError, refuse};
use crate::expression::Expr;
use crate::relation::{Calc, Node, Relation, Windowed, Windowing};

/// A query and the table that it fills.
pub(crate) struct Output {
    pub rows: Rc<Relation>,
    pub sink: SinkSpec,
    pub at: Location,
}

/// A relation's operator, and which of the relation's columns it gives, in ascending order.
#[derive(Clone)]
struct Built {
    index: NodeIndex,
    columns: Vec<usize>,
}

struct Lowering<'a> {
    plan: &'a mut JobPlan,
    notices: &'a mut Notices,
    needs: HashMap<*const Relation, BTreeSet<usize>>,
    built: HashMap<*const Relation, Built>,
    lineage: Lineage,
    /// Of the next operator that keeps state.
    identity: Option<Identity>,
    /// Columns to go on storing although nothing reads them.
    kept_columns: BTreeSet<u64>,
    /// The `INSERT` being lowered.
    at: Location,
}

pub(crate) fn lower(outputs: &[Output], plan: &mut JobPlan, notices: &mut Notices) -> Result<()> {
    let mut lowering = Lowering {
        kept_columns: std::mem::take(&mut plan.stored_columns),
        plan,
        notices,
        needs: HashMap::new(),
        built: HashMap::new(),
        lineage: Lineage::default(),
        identity: None,
        at: Location::empty(),
    };
    for output in outputs {
        lowering.need(&output.rows, (0..output.rows.fields.len()).collect());
    }
    outputs.iter().try_for_each(|output| lowering.sink(output))
}

impl Lowering<'_> {
    fn need(&mut self, relation: &Relation, columns: BTreeSet<usize>) {
        let key = std::ptr::from_ref(relation);
        if self.needs.get(&key).is_some_and(|known| columns.is_subset(known)) {
            return;
        }
        self.needs.entry(key).or_default().extend(&columns);
        let inputs = relation.node.inputs().iter().zip(needs::of_inputs(&relation.node, &columns));
        for (side, (input, mut columns)) in inputs.enumerate() {
            columns.extend(self.kept(relation, side));
            self.need(input, columns);
        }
    }

    fn sink(&mut self, Output { rows, sink, at }: &Output) -> Result<()> {
        self.at = *at;
        let input = self.build(rows)?;
        let mut edge = Edge::forward(input.index);
        let key = sink.key_columns();
        // Unless the query's key is the sink's, one key's rows may come from several tasks in any order.
        if rows.is_updating()
            && sink.accepts() == Changes::Upserts
            && !rows.unique_keys.contains(&key.iter().copied().collect())
        {
            self.identity = Some(self.identify_latest(rows, &sink.table));
            let description = format!("latest rows of {} by {key:?}: {}", sink.table, input.layout(rows));
            edge =
                Edge::forward(self.add(&description, Operator::Materialize, vec![Edge::key_hash(input.index, key)])?);
        }
        self.add(&format!("sink {}", sink.table), Operator::Sink(Box::new(sink.clone())), vec![edge]).map(|_| ())
    }

    fn build(&mut self, relation: &Relation) -> Result<Built> {
        let key = std::ptr::from_ref(relation);
        if let Some(built) = self.built.get(&key) {
            return Ok(built.clone());
        }
        let mut needed = self.needs[&key].clone();
        if !matches!(relation.node, Node::Calc(_) | Node::Union(_) | Node::Unnest { .. }) {
            relation.node.inputs().iter().try_for_each(|input| self.build(input).map(drop))?;
            self.identity = Some(self.identify(relation));
        }
        let built = match &relation.node {
            Node::Scan(table) => {
                needed.extend(self.kept(relation, 0));
                let source = self.scan(table, needed)?;
                self.normalize(relation, table, source)?
            }
            Node::Calc(calc) => self.calc(relation, &pruned(calc, &needed), needed.into_iter().collect())?,
            // Each input is a projection of its own, and so gives exactly the needed columns.
            Node::Union(inputs) => {
                let edges =
                    inputs.iter().map(|input| Ok(Edge::forward(self.build(input)?.index))).collect::<Result<_>>()?;
                Built { index: self.add("union", Operator::Union, edges)?, columns: needed.into_iter().collect() }
            }
            Node::Window(windowed) => self.assign_windows(relation, windowed)?,
            Node::Unnest { input, spec } => {
                let Built { index, mut columns } = self.build(input)?;
                let operator = Operator::Unnest(UnnestSpec { column: position(&columns, spec.column), ..*spec });
                columns.extend(input.fields.len()..relation.fields.len());
                Built { index: self.add("unnest", operator, vec![Edge::forward(index)])?, columns }
            }
            Node::Join(join) => self.join(relation, join)?,
            Node::Rank(rank) => self.rank(relation, rank, &needed)?,
            Node::Over { input, spec, owner } => self.over(relation, input, spec, owner)?,
            Node::Aggregate(aggregate) => self.aggregate(relation, aggregate)?,
        };
        self.built.insert(key, built.clone());
        self.note_stored_columns(relation);
        Ok(built)
    }

    fn scan(&mut self, table: &Table, mut needed: BTreeSet<usize>) -> Result<Built> {
        if let Some(watermark) = &table.watermark {
            watermark.add_columns(&mut needed);
        }
        let mut spec = source(table, &mut needed, self.notices)?;
        let columns: Vec<_> = needed.into_iter().collect();
        if let Some(watermark) = &table.watermark {
            spec.watermark = Some(crate::catalog::watermark(table, physical(watermark, &columns))?);
        }
        let index = self.add(&format!("source {}", spec.table), Operator::Source(Box::new(spec)), Vec::new())?;
        Ok(Built { index, columns })
    }

    fn calc(&mut self, relation: &Relation, calc: &Calc, columns: Vec<usize>) -> Result<Built> {
        let input = self.build(&calc.input)?;
        if calc.filter.is_none()
            && calc.projection.iter().map(Expr::as_column).eq(input.columns.iter().copied().map(Some))
        {
            return Ok(Built { index: input.index, columns });
        }
        let fields = columns.iter().map(|&column| &relation.fields[column]);
        let spec = CalcSpec {
            filter: calc.filter.as_ref().map(|filter| physical(filter, &input.columns)),
            projection: calc.projection.iter().map(|value| physical(value, &input.columns)).collect(),
            output: fields.map(|field| Column::new(&field.name, field.ty.carrier())).collect(),
        };
        Ok(Built { index: self.add("calc", Operator::Calc(spec), vec![Edge::forward(input.index)])?, columns })
    }

    /// An upsert names only the key whose row it replaces, and operators need that row.
    fn normalize(&mut self, relation: &Relation, table: &Table, source: Built) -> Result<Built> {
        if table.changes() != Changes::Upserts {
            return Ok(source);
        }
        let key: Vec<_> = table.primary_key.iter().map(|&column| position(&source.columns, column)).collect();
        let description = format!("rows of {} by {key:?}: {}", table.name.value, source.layout(relation));
        Ok(Built {
            index: self.add(&description, Operator::Normalize, vec![Edge::key_hash(source.index, key)])?,
            ..source
        })
    }

    fn assign_windows(
        &mut self,
        relation: &Relation,
        windowed @ Windowed { input, windowing, partition, at }: &Windowed,
    ) -> Result<Built> {
        let Windowing { window, time, zone } = windowing.clone();
        match window {
            Window::Hop { slide_ms: step_ms, size_ms, .. } | Window::Cumulate { step_ms, size_ms, .. }
                if size_ms / step_ms > MAX_WINDOWS_PER_ROW =>
            {
                return refuse(
                    *at,
                    format!("each row would be in more than {MAX_WINDOWS_PER_ROW} windows; take longer steps"),
                );
            }
            _ => {}
        }
        let rows = self.build(input)?;
        let operator = Operator::WindowAssign(WindowAssignSpec { window, time: rows.time(time), zone });
        let index = if let Window::Session { .. } = window {
            let keys: Vec<_> = partition.iter().map(|&key| position(&rows.columns, key)).collect();
            let description = stateful::describe_sessions(windowed, &rows, &keys);
            self.add(&description, operator, vec![Edge::key_hash(rows.index, keys)])?
        } else {
            self.add("window", operator, vec![Edge::forward(rows.index)])?
        };
        Ok(Built {
            index,
            columns: rows.columns.into_iter().chain(input.fields.len()..relation.fields.len()).collect(),
        })
    }

    fn add(&mut self, description: &str, operator: Operator, inputs: Vec<Edge>) -> Result<NodeIndex> {
        // The plan tells twins apart by trial, which is slow among many; stateless ones need no lasting id.
        let is_stateless =
            matches!(operator, Operator::Calc(_) | Operator::Union | Operator::WindowAssign(_) | Operator::Unnest(_))
                && inputs[0].partitioning == skidway_plan::Partitioning::Forward;
        let number = if is_stateless { format!(" {}", self.plan.nodes().len()) } else { String::new() };
        let identity = self.identity.take_if(|_| inputs.iter().any(Edge::leads_to_state));
        let meaning = identity.as_ref().map(|identity| format!(" meaning {:x}", identity.meaning)).unwrap_or_default();
        let id = OperatorId::of(&format!("{description}{number}{meaning}"));
        let index = self.plan.add(id, operator, inputs).map_err(|error| SqlError::new(self.at, error.to_string()))?;
        if let Some(Identity { note, .. }) = identity {
            self.plan.state_notes.insert(self.plan.node(index).id, StateNote { stem: id.0, ..note });
        }
        Ok(index)
    }
}

fn pruned(calc: &Calc, columns: &BTreeSet<usize>) -> Calc {
    let projection = columns.iter().map(|&column| calc.projection[column].clone()).collect();
    Calc { input: calc.input.clone(), filter: calc.filter.clone(), projection }
}

fn position(columns: &[usize], column: usize) -> usize {
    columns.binary_search(&column).expect("a column that is read was marked as needed")
}

/// An expression over an operator that gives only `columns`.
fn physical(value: &Expr, columns: &[usize]) -> ExpressionRef {
    match value.as_column() {
        Some(column) => Arc::new(ColumnRef(position(columns, column))),
        None => Arc::new(value.moved(|column| position(columns, column))),
    }
}
