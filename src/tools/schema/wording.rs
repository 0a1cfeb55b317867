//! The messages that tell a model what is wrong with its arguments. They are short and bounded,
//! name the argument and the fix, and never quote a value.

use std::collections::HashSet;

use indexmap::IndexSet;
use jsonschema::JsonType;
use serde_json::Value;

use super::graph::PathStep;
use super::parameters::Parameters;
use super::problem::{SchemaProblem, Violation};
use super::repair::steps;
use crate::json::child_pointer;
use crate::protocol::Issue;
use crate::suggest;

pub const MOST_ISSUES: usize = 50;
const MOST_LISTED: usize = 20;
const LONGEST_KEY: usize = 64;
const LONGEST_MESSAGE: usize = 600;

pub fn issues(
    parameters: &Parameters,
    arguments: &Value,
    mut problems: Vec<SchemaProblem>,
) -> Vec<Issue> {
    // Unknown names come first, because a misspelt name explains why another is missing.
    problems
        .sort_by_key(|problem| !matches!(problem.violation, Violation::Unknown | Violation::Fixed));
    let (mut issues, mut seen) = (Vec::new(), HashSet::new());
    for problem in problems.iter().take(MOST_ISSUES) {
        let issue = issue(parameters, arguments, problem);
        if seen.insert(issue.message.clone()) {
            issues.push(issue);
        }
    }
    if let more @ 1.. = problems.len().saturating_sub(MOST_ISSUES) {
        issues.push(whole(format!("There are {more} more problems.")));
    }
    issues
}

/// An issue of the arguments as a whole.
pub fn whole(message: String) -> Issue {
    Issue { path: String::new(), message: cut(&message, LONGEST_MESSAGE) }
}

fn issue(parameters: &Parameters, arguments: &Value, problem: &SchemaProblem) -> Issue {
    let segments = problem.segments();
    let path = steps(arguments, &segments);
    // The keys inside a secret argument are secret too, so the path stops at the argument.
    if let [PathStep::Key(argument), _, ..] = path[..]
        && parameters.hides_keys_in(argument)
    {
        let message = format!("{} does not fit its schema.", name(&path[..1]));
        return Issue { path: pointer(&segments[..1]), message };
    }
    let (name, found) = (name(&path), arguments.pointer(&problem.path).unwrap_or(&Value::Null));
    let message = match &problem.violation {
        Violation::Missing => format!("{name} is required."),
        Violation::Fixed => format!("{name} cannot be set. Leave it out."),
        Violation::Unknown => unknown(parameters, &name, &path),
        Violation::Other(demand) => format!("{name} {demand}."),
        Violation::Mismatch { types, values } => {
            let is_secret =
                segments.first().is_some_and(|argument| parameters.hides_value_of(argument));
            let options = values.iter().filter_map(Value::as_str);
            let hint = match found.as_str() {
                Some(sent) if !is_secret => suggest::did_you_mean(sent, options),
                _ => String::new(),
            };
            let instead = if values.is_empty() {
                format!(", not {}", kind(found, types))
            } else {
                String::new()
            };
            format!("{name} must be {}{instead}.{hint}", wanted(types, values))
        }
    };
    Issue { path: pointer(&segments), message: cut(&message, LONGEST_MESSAGE) }
}

/// The message for a key that the schema does not have.
fn unknown(parameters: &Parameters, name: &str, path: &[PathStep]) -> String {
    let Some((PathStep::Key(key), parent)) = path.split_last() else { return String::new() };
    let noun = if parent.is_empty() { "argument" } else { "field" };
    let is_fixed = |name: &str| parent.is_empty() && parameters.fixed.contains_key(name);
    let mut known = IndexSet::<&str>::from_iter(parameters.graph().names_at(parent));
    known.retain(|name| name != key && !is_fixed(name));
    let hint = match suggest::best(key, known.iter().copied()) {
        Some(best) => format!("Did you mean '{best}'?"),
        None if known.is_empty() => "Leave it out.".to_owned(),
        None => format!(
            "Known {noun}s: {}.",
            listed(known.iter().map(|name| format!("'{name}'")).collect(), ", ")
        ),
    };
    format!("Unknown {noun} {name}. {hint}")
}

fn wanted(types: &[JsonType], values: &[Value]) -> String {
    let mut types = types.to_vec();
    types.sort_by_key(|kind| *kind == JsonType::Null);
    let values = values.iter().map(|value| cut(&value.to_string(), LONGEST_KEY));
    let all: Vec<_> =
        values.chain(types.into_iter().map(|kind| article(kind).to_owned())).collect();
    if all.is_empty() { "left out".into() } else { listed(all, " or ") }
}

fn listed(mut items: Vec<String>, before_last: &str) -> String {
    if items.len() > MOST_LISTED {
        let more = items.drain(MOST_LISTED - 1..).count();
        items.push(format!("{more} others"));
    }
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{}{before_last}{last}", rest.join(", ")),
        _ => items.concat(),
    }
}

fn article(kind: JsonType) -> &'static str {
    match kind {
        JsonType::Null => "null",
        JsonType::Boolean => "a boolean",
        JsonType::Integer => "an integer",
        JsonType::Number => "a number",
        JsonType::String => "a string",
        JsonType::Array => "an array",
        JsonType::Object => "an object",
    }
}

/// Names the type of `found`, for a message that says which types were `wanted`.
pub fn kind(found: &Value, wanted: &[JsonType]) -> &'static str {
    match found {
        Value::Number(_) if wanted.contains(&JsonType::Integer) => "a number with a fraction",
        Value::Number(_) => article(JsonType::Number),
        other => article(JsonType::from(other)),
    }
}

/// The name of a value in a message, as in `'items[0].price'`.
fn name(path: &[PathStep]) -> String {
    if path.is_empty() {
        return "The arguments".into();
    }
    let steps = path.iter().enumerate().map(|(place, step)| match step {
        PathStep::Index(index) => format!("[{index}]"),
        PathStep::Key(key) => {
            let key = cut(key, LONGEST_KEY).replace(char::is_control, "\u{fffd}");
            if place == 0 { key } else { format!(".{key}") }
        }
    });
    format!("'{}'", cut(&steps.collect::<String>(), LONGEST_MESSAGE / 2))
}

fn pointer(segments: &[String]) -> String {
    segments
        .iter()
        .fold(String::new(), |parent, key| child_pointer(&parent, &cut(key, LONGEST_MESSAGE)))
}

fn cut(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
