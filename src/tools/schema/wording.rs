//! Problems as sentences for the model that has to do better: short, bounded, and naming the
//! argument and the fix. No sentence quotes a value.

use std::collections::HashSet;

use jsonschema::JsonType;
use serde_json::Value;

use super::ToolSchema;
use super::outline::Step;
use super::problem::{Fault, Problem};
use super::repair::steps;
use crate::protocol::Issue;
use crate::suggest;

pub const MOST_ISSUES: usize = 50;
const MOST_LISTED: usize = 20;
const LONGEST_KEY: usize = 64;
const LONGEST_MESSAGE: usize = 600;

pub fn issues(schema: &ToolSchema, arguments: &Value, mut problems: Vec<Problem>) -> Vec<Issue> {
    // A misspelt name comes first, as it explains the one that is missing.
    problems.sort_by_key(|problem| !matches!(problem.fault, Fault::Unknown | Fault::Fixed));
    let (mut issues, mut seen) = (Vec::new(), HashSet::new());
    for problem in problems.iter().take(MOST_ISSUES) {
        let issue = issue(schema, arguments, problem);
        if seen.insert(issue.message.clone()) {
            issues.push(issue);
        }
    }
    if let more @ 1.. = problems.len().saturating_sub(MOST_ISSUES) {
        issues.push(whole(format!("There are {more} more problems.")));
    }
    issues
}

pub fn whole(message: String) -> Issue {
    Issue { path: String::new(), message: cut(&message, LONGEST_MESSAGE) }
}

fn issue(schema: &ToolSchema, arguments: &Value, problem: &Problem) -> Issue {
    let segments = problem.segments();
    let path = steps(arguments, &segments);
    // The keys inside a value are a part of it.
    if let [Step::Key(argument), _, ..] = path[..]
        && schema.hides_keys_in(argument)
    {
        let message = format!("{} does not fit its schema.", name(&path[..1]));
        return Issue { path: pointer(&segments[..1]), message };
    }
    let (name, found) = (name(&path), arguments.pointer(&problem.path).unwrap_or(&Value::Null));
    let message = match &problem.fault {
        Fault::Missing => format!("{name} is required."),
        Fault::Fixed => format!("{name} cannot be set. Leave it out."),
        Fault::Unknown => unknown(schema, &name, &path),
        Fault::Other(demand) => format!("{name} {demand}."),
        Fault::Mismatch { types, values } => {
            let is_secret =
                segments.first().is_some_and(|argument| schema.hides_value_of(argument));
            let slip = found.as_str().filter(|_| !is_secret);
            let options = values.iter().filter_map(Value::as_str);
            let hint = slip.map(|slip| suggest::did_you_mean(slip, options)).unwrap_or_default();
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

fn unknown(schema: &ToolSchema, name: &str, path: &[Step]) -> String {
    let Some((Step::Key(key), parent)) = path.split_last() else { return String::new() };
    let noun = if parent.is_empty() { "argument" } else { "field" };
    let mut seen = HashSet::from([*key]);
    let mut known = schema.outline().names_at(parent);
    known.retain(|known| {
        seen.insert(known) && !(parent.is_empty() && schema.fixed.contains_key(*known))
    });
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

pub fn kind(found: &Value, wanted: &[JsonType]) -> &'static str {
    match found {
        Value::Number(_) if wanted.contains(&JsonType::Integer) => "a number with a fraction",
        Value::Number(_) => article(JsonType::Number),
        other => article(JsonType::from(other)),
    }
}

/// As in `'items[0].price'`.
fn name(path: &[Step]) -> String {
    if path.is_empty() {
        return "The arguments".into();
    }
    let steps = path.iter().enumerate().map(|(place, step)| match step {
        Step::Index(index) => format!("[{index}]"),
        Step::Key(key) => {
            let key = cut(key, LONGEST_KEY).replace(char::is_control, "\u{fffd}");
            if place == 0 { key } else { format!(".{key}") }
        }
    });
    format!("'{}'", cut(&steps.collect::<String>(), LONGEST_MESSAGE / 2))
}

fn pointer(segments: &[String]) -> String {
    let step = |at: String, key: &String| {
        Problem::at_key(&at, &cut(key, LONGEST_MESSAGE), Fault::Unknown).path
    };
    segments.iter().fold(String::new(), step)
}

fn cut(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
