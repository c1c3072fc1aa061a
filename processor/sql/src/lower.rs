//! The logical plan to operators, computing and decoding only the columns that some sink needs.
//!
//! One pass carries the sinks' needs down to the sources; a second builds each relation once, however
//! many queries read it. Aggregates are never pruned, so their state does not depend on what is read.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use skidway_plan::{
    AggregateCall, CalcSpec, Column, ColumnRef, Edge, ExpressionRef, JobPlan, NodeIndex, Operator, OperatorId,
    SinkSpec, WatermarkSpec, WindowAggregateSpec, WindowAssignSpec,
};
use sqlparser::tokenizer::Location;

use crate::catalog::{Notices, Table, source};
use crate::error::{Result, SqlError, refuse};
use crate::expression::Expr;
use crate::relation::{Aggregate, Calc, Node, Relation};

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
    /// The `INSERT` being lowered.
    at: Location,
}

pub(crate) fn lower(outputs: &[Output], plan: &mut JobPlan, notices: &mut Notices) -> Result<()> {
    let mut lowering = Lowering { plan, notices, needs: HashMap::new(), built: HashMap::new(), at: Location::empty() };
    for output in outputs {
        lowering.need(&output.rows, (0..output.rows.fields.len()).collect());
    }
    for Output { rows, sink, at } in outputs {
        lowering.at = *at;
        let input = Edge::forward(lowering.build(rows)?.index);
        lowering.add(&format!("sink {}", sink.table), Operator::Sink(Box::new(sink.clone())), vec![input])?;
    }
    Ok(())
}

impl Lowering<'_> {
    fn need(&mut self, relation: &Relation, columns: BTreeSet<usize>) {
        let key = std::ptr::from_ref(relation);
        if self.needs.get(&key).is_some_and(|known| columns.is_subset(known)) {
            return;
        }
        self.needs.entry(key).or_default().extend(&columns);
        let of_inputs = match &relation.node {
            Node::Scan(_) | Node::Union(_) => columns,
            Node::Calc(calc) => pruned(calc, &columns).reads(),
            Node::Window { input, time, .. } => columns.range(..input.fields.len()).copied().chain([*time]).collect(),
            Node::Aggregate(Aggregate { window, keys, calls, .. }) => {
                let operands = calls.iter().flat_map(|call| call.argument.into_iter().chain(call.filter));
                keys.iter().copied().chain(window.map(|(_, time)| time)).chain(operands).collect()
            }
        };
        for input in relation.node.inputs() {
            self.need(input, of_inputs.clone());
        }
    }

    fn build(&mut self, relation: &Relation) -> Result<Built> {
        let key = std::ptr::from_ref(relation);
        if let Some(built) = self.built.get(&key) {
            return Ok(built.clone());
        }
        let needed = self.needs[&key].clone();
        let built = match &relation.node {
            Node::Scan(table) => self.scan(table, needed)?,
            Node::Calc(calc) => self.calc(relation, &pruned(calc, &needed), needed.into_iter().collect())?,
            // Each input is a projection of its own, and so gives exactly the needed columns.
            Node::Union(inputs) => {
                let edges =
                    inputs.iter().map(|input| Ok(Edge::forward(self.build(input)?.index))).collect::<Result<_>>()?;
                Built { index: self.add("union", Operator::Union, edges)?, columns: needed.into_iter().collect() }
            }
            Node::Window { input, window, time } => {
                let Built { index, mut columns } = self.build(input)?;
                let spec = WindowAssignSpec { window: *window, time: skidway_plan::Time::Event(position(&columns, *time)), zone: jiff::tz::TimeZone::UTC };
                columns.extend(input.fields.len()..relation.fields.len());
                Built { index: self.add("window", Operator::WindowAssign(spec), vec![Edge::forward(index)])?, columns }
            }
            Node::Aggregate(aggregate) => self.aggregate(relation, aggregate)?,
        };
        self.built.insert(key, built.clone());
        Ok(built)
    }

    fn scan(&mut self, table: &Table, mut needed: BTreeSet<usize>) -> Result<Built> {
        if let Some(watermark) = &table.watermark {
            watermark.add_columns(&mut needed);
        }
        let (mut spec, emit) = source(table, &mut needed, self.notices)?;
        let columns: Vec<_> = needed.into_iter().collect();
        if let Some(watermark) = &table.watermark {
            spec.watermark = Some(WatermarkSpec { expression: physical(watermark, &columns)?, emit });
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
            filter: calc.filter.as_ref().map(|filter| physical(filter, &input.columns)).transpose()?,
            projection: calc.projection.iter().map(|value| physical(value, &input.columns)).collect::<Result<_>>()?,
            output: fields.map(|field| Column::new(&field.name, field.ty.carrier())).collect(),
        };
        Ok(Built { index: self.add("calc", Operator::Calc(spec), vec![Edge::forward(input.index)])?, columns })
    }

    /// Its id leaves out filters and the bodies of expressions, so that editing those keeps the state.
    fn aggregate(&mut self, relation: &Relation, aggregate: &Aggregate) -> Result<Built> {
        let Some((window, time)) = aggregate.window else {
            return refuse(relation.updated_by.unwrap_or(self.at), "an aggregate without a window is not supported");
        };
        let input = self.build(&aggregate.input)?;
        let place = |column| position(&input.columns, column);
        let call = |call: &AggregateCall| AggregateCall {
            function: call.function,
            argument: call.argument.map(place),
            distinct: call.distinct,
            filter: call.filter.map(place),
        };
        let keys: Vec<_> = aggregate.keys.iter().copied().map(place).collect();
        let aggregates = aggregate.calls.iter().map(call).collect();
        let spec = WindowAggregateSpec { window, time: skidway_plan::Time::Event(place(time)), zone: jiff::tz::TimeZone::UTC, keys: keys.clone(), aggregates, allowed_lateness_ms: 0 };

        let mut tables = BTreeSet::new();
        add_tables(relation, &mut tables);
        let skidway_plan::Window::Tumble { size_ms, offset_ms } = window else { unreachable!() };
        let description = format!(
            "aggregate in {} of {} by tumble {size_ms} {offset_ms} on {}: {}",
            aggregate.owner,
            Vec::from_iter(tables).join(", "),
            aggregate.input.fields[time].name,
            relation.names().collect::<Vec<_>>().join(", "),
        );
        let index = self.add(&description, Operator::WindowAggregate(spec), vec![Edge::key_hash(input.index, keys)])?;
        Ok(Built { index, columns: (0..relation.fields.len()).collect() })
    }

    fn add(&mut self, description: &str, operator: Operator, inputs: Vec<Edge>) -> Result<NodeIndex> {
        // The plan tells twins apart by trial, which is slow among many; stateless ones need no lasting id.
        let is_stateless = matches!(operator, Operator::Calc(_) | Operator::Union | Operator::WindowAssign(_));
        let number = if is_stateless { format!(" {}", self.plan.nodes().len()) } else { String::new() };
        let id = OperatorId::of(&format!("{description}{number}"));
        self.plan.add(id, operator, inputs).map_err(|error| SqlError::new(self.at, error.to_string()))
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
fn physical(value: &Expr, columns: &[usize]) -> Result<ExpressionRef> {
    if let Some(refusal) = value.refusal() {
        return Err(refusal.clone());
    }
    if let Some(column) = value.as_column() {
        return Ok(Arc::new(ColumnRef(position(columns, column))));
    }
    let moved = |part: &Expr| part.as_column().map(|column| Expr::column(position(columns, column), part.ty.clone()));
    Ok(Arc::new(value.rewrite(&mut { moved })))
}

fn add_tables(relation: &Relation, tables: &mut BTreeSet<String>) {
    if let Node::Scan(table) = &relation.node {
        tables.insert(table.name.value.clone());
    }
    relation.node.inputs().iter().for_each(|input| add_tables(input, tables));
}
