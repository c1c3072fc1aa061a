//! JSON paths, in the dialect of the JsonPath library that Flink uses.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::document::Json;
use crate::function::Typed;
use crate::function::comparison::Comparison;

#[derive(Debug)]
pub(super) struct Path {
    /// Whether what is missing counts as empty, and not as an error.
    pub is_lax: bool,
    steps: Vec<Step>,
    /// It ends in `.length()`.
    counts: bool,
}

#[derive(Debug)]
enum Step {
    Member(String),
    /// A negative one counts from the end.
    Positions(Vec<i64>),
    Slice(i64, i64),
    Wildcard,
    /// The value and all that it contains.
    Descendants,
    /// Alternatives, each of which is tests that must all hold.
    Filter(Vec<Vec<Test>>),
}

/// `@.path`, which tests for presence, or `@.path < literal`.
#[derive(Debug)]
struct Test {
    steps: Vec<Step>,
    comparison: Option<(Comparison, Literal)>,
}

#[derive(Debug)]
enum Literal {
    Number(f64),
    Other(Json<'static>),
}

pub(super) enum Found<'d, 'a> {
    Nothing,
    One(&'d Json<'a>),
    /// All matches of a path that may have several, which stand for an array.
    Several(Vec<&'d Json<'a>>),
    Count(usize),
}

impl Path {
    pub(super) fn new(text: &str) -> Typed<Self> {
        let moded = text.trim().split_once(char::is_whitespace).map(|(mode, rest)| (mode.to_ascii_lowercase(), rest));
        let (is_lax, path) = match moded {
            Some((mode, rest)) if mode == "lax" || mode == "strict" => (mode == "lax", rest.trim()),
            _ => (false, text.trim()),
        };
        let (path, counts) = path.strip_suffix(".length()").map_or((path, false), |path| (path, true));
        let path = path.strip_prefix('$').map_or_else(|| Cow::Owned(format!(".{path}")), Cow::Borrowed);
        let mut rest = &*path;
        match steps(&mut rest, false) {
            Some(steps) if rest.is_empty() && (!counts || steps.iter().all(Step::is_definite)) => {
                Ok(Self { is_lax, steps, counts })
            }
            _ => Err(format!(
                "the JSON path '{}' is not valid or not supported; its steps are .name, ['name'], [0], [0,2], [1:3], \
                 [*], ..name and [?(@.name == 'text')]",
                text.chars().take(100).collect::<String>().escape_debug()
            )),
        }
    }

    pub(super) fn find<'d, 'a>(&self, document: &'d Json<'a>) -> Found<'d, 'a> {
        let (definite, rest) = self.steps.split_at(self.steps.iter().take_while(|step| step.is_definite()).count());
        match (follow(definite, document).first(), rest) {
            (Some(Json::Array(elements)), _) if self.counts => Found::Count(elements.len()),
            (Some(Json::Object(members)), _) if self.counts => Found::Count(members.len()),
            _ if self.counts => Found::Nothing,
            (None | Some(Json::Null), []) => Found::Nothing,
            (Some(value), []) => Found::One(value),
            (Some(value), _) => Found::Several(follow(rest, value)),
            (None, _) if self.is_lax => Found::Several(Vec::new()),
            (None, _) => Found::Nothing,
        }
    }
}

fn follow<'d, 'a>(steps: &[Step], start: &'d Json<'a>) -> Vec<&'d Json<'a>> {
    steps.iter().fold(vec![start], |values, step| {
        let mut reached = Vec::new();
        values.into_iter().for_each(|value| step.take(value, &mut reached));
        reached
    })
}

fn children<'d, 'a>(value: &'d Json<'a>) -> Vec<&'d Json<'a>> {
    match value {
        Json::Array(elements) => elements.iter().collect(),
        Json::Object(members) => members.iter().map(|(_, value)| value).collect(),
        _ => Vec::new(),
    }
}

impl Step {
    fn is_definite(&self) -> bool {
        matches!(self, Self::Member(_)) || matches!(self, Self::Positions(positions) if positions.len() == 1)
    }

    fn take<'d, 'a>(&self, value: &'d Json<'a>, reached: &mut Vec<&'d Json<'a>>) {
        let from_start = |position: i64, length: usize| if position < 0 { position + length as i64 } else { position };
        match (self, value) {
            (Self::Member(name), Json::Object(members)) => {
                reached.extend(members.iter().rfind(|(key, _)| key == name).map(|(_, value)| value));
            }
            (Self::Positions(positions), Json::Array(elements)) => {
                let element = |&position| elements.get(usize::try_from(from_start(position, elements.len())).ok()?);
                reached.extend(positions.iter().filter_map(element));
            }
            (&Self::Slice(start, end), Json::Array(elements)) => {
                let [start, end] = [start, end].map(|position| from_start(position, elements.len()).max(0) as usize);
                reached.extend(elements.iter().take(end).skip(start));
            }
            (Self::Wildcard, _) => reached.extend(children(value)),
            (Self::Descendants, _) => {
                reached.push(value);
                children(value).into_iter().for_each(|child| self.take(child, reached));
            }
            (Self::Filter(alternatives), _) => {
                let candidates = if let Json::Object(_) = value { vec![value] } else { children(value) };
                let passes =
                    |value: &&Json| alternatives.iter().any(|tests| tests.iter().all(|test| test.holds(value)));
                reached.extend(candidates.into_iter().filter(passes));
            }
            _ => {}
        }
    }
}

impl Test {
    fn holds(&self, value: &Json) -> bool {
        let found = follow(&self.steps, value).first().copied();
        let Some((comparison, literal)) = &self.comparison else { return found.is_some() };
        comparison.holds(match (found, literal) {
            (Some(Json::Number(number)), Literal::Number(other)) => {
                number.parse().ok().and_then(|number: f64| number.partial_cmp(other))
            }
            (Some(Json::Text(text)), Literal::Other(Json::Text(other))) => Some(text.cmp(other)),
            (Some(value), Literal::Other(other)) if value == other => Some(Ordering::Equal),
            _ => None,
        })
    }
}

/// Passes `token`, and any spaces before it, if it is next.
fn eat(rest: &mut &str, token: &str) -> bool {
    rest.trim_start().strip_prefix(token).map(|after| *rest = after).is_some()
}

fn take_until<'t>(rest: &mut &'t str, is_end: impl Fn(char) -> bool) -> &'t str {
    let (taken, after) = rest.split_at(rest.find(is_end).unwrap_or(rest.len()));
    *rest = after;
    taken
}

fn steps(rest: &mut &str, in_filter: bool) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while rest.starts_with(['.', '[']) {
        if eat(rest, "..") {
            // A second scan would multiply the matches of the first.
            if in_filter || steps.iter().any(|step| matches!(step, Step::Descendants)) {
                return None;
            }
            steps.push(Step::Descendants);
        } else {
            eat(rest, ".");
        }
        steps.push(if eat(rest, "[") {
            bracketed(rest, in_filter).filter(|_| eat(rest, "]"))?
        } else {
            match take_until(rest, |next| ".[( ".contains(next) || (in_filter && ")=!<>&|".contains(next))) {
                "" => return None,
                "*" => Step::Wildcard,
                name => Step::Member(name.into()),
            }
        });
    }
    Some(steps)
}

fn bracketed(rest: &mut &str, in_filter: bool) -> Option<Step> {
    if eat(rest, "*") {
        return Some(Step::Wildcard);
    }
    if !in_filter && eat(rest, "?(") {
        let mut alternatives = vec![vec![test(rest)?]];
        while !eat(rest, ")") {
            if eat(rest, "||") {
                alternatives.push(Vec::new());
            } else if !eat(rest, "&&") {
                return None;
            }
            alternatives.last_mut()?.push(test(rest)?);
        }
        return Some(Step::Filter(alternatives));
    }
    if let Some(name) = quoted(rest) {
        return Some(Step::Member(name));
    }
    let inner = take_until(rest, |next| next == ']');
    let position = |text: &str, absent| if text.trim().is_empty() { absent } else { text.trim().parse().ok() };
    if let Some((start, end)) = inner.split_once(':') {
        return Some(Step::Slice(position(start, Some(0))?, position(end, Some(i64::MAX))?));
    }
    let positions: Vec<i64> = inner.split(',').map(|text| position(text, None)).collect::<Option<_>>()?;
    // Repeated positions would double the matches at every step.
    let distinct: BTreeSet<_> = positions.iter().collect();
    (distinct.len() == positions.len()).then_some(Step::Positions(positions))
}

fn quoted(rest: &mut &str) -> Option<String> {
    let mut characters = rest.trim_start().chars();
    let (quote, mut text) = (characters.next().filter(|quote| matches!(quote, '\'' | '"'))?, String::new());
    loop {
        match characters.next()? {
            '\\' => text.push(characters.next().filter(|escaped| !escaped.is_alphanumeric())?),
            character if character != quote => text.push(character),
            _ => break,
        }
    }
    *rest = characters.as_str();
    Some(text)
}

fn test(rest: &mut &str) -> Option<Test> {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    let steps = eat(rest, "@").then(|| steps(rest, true))?.filter(|steps| steps.iter().all(Step::is_definite))?;
    let operators =
        [("==", Equal), ("!=", NotEqual), ("<=", LessOrEqual), (">=", GreaterOrEqual), ("<", Less), (">", Greater)];
    let Some((_, comparison)) = operators.into_iter().find(|(operator, _)| eat(rest, operator)) else {
        return Some(Test { steps, comparison: None });
    };
    let literal = match quoted(rest) {
        Some(text) => Literal::Other(Json::Text(text)),
        None => match take_until(rest, |next| ")&|".contains(next)).trim() {
            "null" => Literal::Other(Json::Null),
            word @ ("true" | "false") => Literal::Other(Json::Boolean(word == "true")),
            number => Literal::Number(number.parse().ok()?),
        },
    };
    Some(Test { steps, comparison: Some((comparison, literal)) })
}
