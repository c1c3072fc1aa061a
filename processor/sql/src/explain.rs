//! A job's logical and physical graphs, as text for people.

use std::fmt::Write;

use skidway_plan::{Frame, JobPlan, JoinMode, Operator, Partitioning, RankMode, Time, Window};

use crate::lower::Output;
use crate::relation::{Node, Relation, Windowing};

/// An expression can be far longer than the text that it came from.
const MAX_LINE_CHARACTERS: usize = 500;

pub(crate) fn explain(outputs: &[Output], plan: &JobPlan) -> String {
    // A module's job has only a physical graph.
    let mut text = if outputs.is_empty() { "" } else { "Logical graph\n" }.to_owned();
    for output in outputs {
        line(&mut text, 1, &format!("Insert into {}", output.sink.table));
        logical(&mut text, &output.rows, 2);
    }
    text.push_str(if outputs.is_empty() { "Physical graph\n" } else { "\nPhysical graph\n" });
    for (index, node) in plan.nodes().iter().enumerate() {
        let edges = node.inputs.iter().map(|edge| {
            let name = |&key: &usize| &*plan.node(edge.from).output.columns[key].name;
            let manner = match &edge.partitioning {
                Partitioning::Forward => "forward".into(),
                Partitioning::KeyHash(keys) if keys.is_empty() => "to one task".into(),
                Partitioning::KeyHash(keys) => format!("hashed by {}", list(keys.iter().map(name))),
                Partitioning::Broadcast => "broadcast".into(),
                Partitioning::Rebalance => "rebalanced".into(),
            };
            format!(" <- {} {manner}", edge.from.0 + 1)
        });
        let (name, has_state) = physical(&node.operator);
        let state = if has_state { format!(" (state {})", node.id) } else { String::new() };
        line(&mut text, 1, &format!("{}. {name}{state}{}", index + 1, edges.collect::<String>()));
        if !node.output.columns.is_empty() {
            line(&mut text, 3, &format!("gives {}", list(node.output.columns.iter().map(|column| &column.name))));
        }
    }
    text
}

/// Names and quoted text come from the script, and must not act on a terminal.
fn line(text: &mut String, depth: usize, content: &str) {
    let shown = content.chars().take(MAX_LINE_CHARACTERS).map(|ch| if ch.is_control() { '\u{fffd}' } else { ch });
    let cut = if content.chars().nth(MAX_LINE_CHARACTERS).is_some() { " ..." } else { "" };
    _ = writeln!(text, "{}{}{cut}", "  ".repeat(depth), shown.collect::<String>());
}

fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", items.into_iter().map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(", "))
}

fn logical(text: &mut String, relation: &Relation, depth: usize) {
    let names: Vec<_> = relation.node.inputs().iter().flat_map(|input| input.names()).collect();
    let columns = |columns: &[usize]| list(columns.iter().map(|&column| &names[column]));
    let time = |time| if let Time::Event(column) = time { &*names[column] } else { "processing time" };
    let windows = |windowing: &Windowing| format!("{} on {}", window(windowing.window), time(windowing.time));
    let last = |count: usize| list(relation.names().skip(relation.fields.len() - count));
    let content = match &relation.node {
        Node::Scan(table) => format!("Scan {}", table.name.value),
        Node::Calc(calc) => {
            let filter = calc.filter.as_ref().map_or(String::new(), |filter| format!(" where {}", filter.show(&names)));
            let values: Vec<_> = calc.projection.iter().map(|value| value.show(&names)).collect();
            format!("Select {}{filter}", if values == names { "*".into() } else { list(values) })
        }
        Node::Union(_) => "Union all".into(),
        Node::Window(windowed) => format!("Window {}", windows(&windowed.windowing)),
        Node::Aggregate(aggregate) => {
            let windows =
                aggregate.windowing.as_ref().map_or(String::new(), |windowing| format!(" and {}", windows(windowing)));
            format!("Aggregate {} by {}{windows}", last(aggregate.calls.len()), columns(&aggregate.keys))
        }
        Node::Join(join) => {
            let right = &names[join.inputs[0].fields.len()..];
            let keys = join.keys.iter().map(|key| format!("{} = {}", names[key.left], right[key.right]));
            let conditions = keys.chain(join.condition.iter().map(|condition| condition.show(&names)));
            format!("{:?} join on {}, {}", join.kind, list(conditions), join_mode(join.mode))
        }
        Node::Rank(rank) => {
            let order = rank
                .order
                .iter()
                .map(|key| format!("{}{}", names[key.column], if key.descending { " DESC" } else { "" }));
            let ranks =
                rank.ranks.as_ref().map_or(String::new(), |ranks| format!(" {} to {}", ranks.start(), ranks.end()));
            format!("Rank{ranks} by {} within {}", list(order), columns(&rank.keys))
        }
        Node::Over { spec, .. } => {
            format!(
                "Over {} by {} on {}, {}",
                last(spec.calls.len()),
                columns(&spec.keys),
                time(spec.time),
                frame(spec.frame)
            )
        }
        Node::Unnest { spec, .. } => {
            format!("Unnest {}{}", names[spec.column], if spec.outer { ", keeping empty rows" } else { "" })
        }
    };
    line(text, depth, &format!("{content}{}", if relation.is_updating() { " (updating)" } else { "" }));
    relation.node.inputs().iter().for_each(|input| logical(text, input, depth + 1));
}

/// Its name, and whether it has state.
fn physical(operator: &Operator) -> (String, bool) {
    match operator {
        Operator::Source(spec) => (format!("Source {}", spec.table), true),
        Operator::Calc(spec) => (if spec.filter.is_some() { "Filter and project" } else { "Project" }.into(), false),
        Operator::Union => ("Union".into(), false),
        Operator::WindowAssign(spec) => {
            (format!("Assign {}", window(spec.window)), matches!(spec.window, Window::Session { .. }))
        }
        Operator::WindowAggregate(spec) => (format!("Window aggregate, {}", window(spec.window)), true),
        Operator::GroupAggregate(_) => ("Group aggregate".into(), true),
        Operator::ClosingAggregate { .. } => ("Window aggregate of updating rows".into(), true),
        Operator::Over(spec) => (format!("Over aggregate, {}", frame(spec.frame)), true),
        Operator::Rank(spec) => {
            let place = if matches!(spec.mode, RankMode::Window { .. }) { " in windows" } else { "" };
            (format!("Top {}{place}", spec.ranks.end()), true)
        }
        Operator::Join(spec) => (format!("{:?} join, {}", spec.kind, join_mode(spec.mode)), true),
        Operator::Unnest(_) => ("Unnest".into(), false),
        Operator::Normalize => ("Recall replaced rows".into(), true),
        Operator::Materialize => ("Keep the latest row of each sink key".into(), true),
        Operator::Guest(spec) => (spec.name.clone(), spec.is_stateful()),
        Operator::Sink(spec) => (format!("Sink {}", spec.table), false),
    }
}

fn join_mode(mode: JoinMode) -> String {
    match mode {
        JoinMode::Regular => "keeping all rows".into(),
        JoinMode::Interval { lower_ms, upper_ms, .. } => {
            format!("right time from {} to {} after left", duration(lower_ms), duration(upper_ms))
        }
        JoinMode::Window { .. } => "within windows".into(),
        JoinMode::Temporal { .. } => "as of the left time".into(),
    }
}

fn frame(frame: Frame) -> String {
    match frame {
        Frame::Rows(Some(rows)) => format!("{rows} rows back"),
        Frame::Range(Some(milliseconds)) => format!("{} back", duration(milliseconds)),
        Frame::Rows(None) | Frame::Range(None) => "from the start".into(),
    }
}

fn window(window: Window) -> String {
    let (name, lengths, offset_ms) = match window {
        Window::Tumble { size_ms, offset_ms } => ("TUMBLE", vec![size_ms], offset_ms),
        Window::Hop { slide_ms, size_ms, offset_ms } => ("HOP", vec![slide_ms, size_ms], offset_ms),
        Window::Cumulate { step_ms, size_ms, offset_ms } => ("CUMULATE", vec![step_ms, size_ms], offset_ms),
        Window::Session { gap_ms } => ("SESSION", vec![gap_ms], 0),
    };
    let lengths = lengths.into_iter().chain((offset_ms != 0).then_some(offset_ms)).map(duration);
    format!("{name}({})", lengths.collect::<Vec<_>>().join(", "))
}

fn duration(milliseconds: i64) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1_000, "s")];
    let (length, unit) =
        units.into_iter().find(|(length, _)| milliseconds != 0 && milliseconds % length == 0).unwrap_or((1, "ms"));
    format!("{} {unit}", milliseconds / length)
}
