//! Repairing the mistakes in arguments that can be repaired without losing anything, such as `"3"`
//! for 3. Only a value that the validator has refused is changed.

use jsonschema::JsonType;
use serde_json::Value;
use serde_json::value::RawValue;

use super::graph::{PathStep, SchemaGraph};
use super::problem::{SchemaProblem, Violation};
use crate::json::{self, Node};
use crate::protocol::Json;

/// A bound on nesting, so that repaired arguments still fit in a message that nests at most 128
/// deep.
const DEEPEST_VALUE: usize = 120;
/// How many times over the arguments may have been written as a JSON string.
const MOST_ENCODINGS: usize = 3;

#[derive(Debug, PartialEq)]
pub enum Repair {
    /// A string was read as the value that it spells.
    Parsed,
    /// A null was removed, as if the field had been left out.
    NullRemoved,
}

/// Repairs `problem` in the arguments, if it can be repaired.
pub fn apply(graph: SchemaGraph, arguments: &mut Value, problem: &SchemaProblem) -> Option<Repair> {
    let Violation::Mismatch { types, values } = &problem.violation else { return None };
    let segments = problem.segments();
    match arguments.pointer(&problem.path)? {
        Value::String(text) => {
            let meant = meant_by(text, segments.len()).ok()?;
            let fits = types.iter().any(|kind| is_of(*kind, &meant)) || values.contains(&meant);
            if !fits || meant.is_string() {
                return None;
            }
            *arguments.pointer_mut(&problem.path)? = meant;
            Some(Repair::Parsed)
        }
        Value::Null => {
            let (key, parents) = segments.split_last()?;
            // Only a declared property is removed. In a map with free keys, the key itself is data.
            if !graph.names_at(&steps(arguments, parents)).contains(&key.as_str()) {
                return None;
            }
            let parent = arguments.pointer_mut(problem.path.rsplit_once('/')?.0)?;
            parent.as_object_mut()?.shift_remove(key)?;
            Some(Repair::NullRemoved)
        }
        _ => None,
    }
}

/// Parses arguments that were sent as a string. Hosts pass on a model's text that way, and the
/// model may have quoted it again. What is still a string after [`MOST_ENCODINGS`] rounds is
/// returned as one.
pub fn decode_arguments(mut arguments: Value) -> Result<Value, String> {
    for layer in 0..MOST_ENCODINGS {
        let Value::String(text) = &arguments else { break };
        match meant_by(text.trim(), 0) {
            Ok(meant) => arguments = meant,
            Err(cause) if layer == 0 => return Err(cause),
            // The outer text was valid JSON, so the better message is that it holds a string.
            Err(_) => break,
        }
    }
    Ok(arguments)
}

/// Like [`decode_arguments`], but from text to text. `None` unless the arguments are JSON in a
/// string.
pub fn decode_text(arguments: &Json) -> Option<Json> {
    let mut decoded: Option<Json> = None;
    for _ in 0..MOST_ENCODINGS {
        let Some(text) = Node::scalar(decoded.as_ref().unwrap_or(arguments).text()).as_str() else {
            break;
        };
        if json::nests_deeper_than(DEEPEST_VALUE, &text) {
            break;
        }
        let Ok(meant) = RawValue::from_string(text.into_owned()) else { break };
        decoded = Some(meant.into());
    }
    decoded
}

/// The value in a string that stands `depth` deep in the arguments: JSON, or a Python constant.
fn meant_by(text: &str, depth: usize) -> Result<Value, String> {
    match text.trim() {
        _ if text.is_empty() => Ok(Value::Null),
        "None" => Ok(Value::Null),
        "True" => Ok(Value::Bool(true)),
        "False" => Ok(Value::Bool(false)),
        _ => parse(text, depth),
    }
}

fn parse(text: &str, depth: usize) -> Result<Value, String> {
    if json::nests_deeper_than(DEEPEST_VALUE.saturating_sub(depth), text) {
        return Err("it nests too deep".into());
    }
    json::parse(text).map_err(|error| error.to_string())
}

/// A pointer's segments as steps. This needs the arguments, to tell an index from a key like "0".
pub fn steps<'a>(arguments: &Value, segments: &'a [String]) -> Vec<PathStep<'a>> {
    let mut value = arguments;
    let mut steps = Vec::new();
    for segment in segments {
        match segment.parse() {
            Ok(index) if value.is_array() => {
                value = &value[index];
                steps.push(PathStep::Index(index));
            }
            _ => {
                value = &value[segment];
                steps.push(PathStep::Key(segment));
            }
        }
    }
    steps
}

fn is_of(kind: JsonType, value: &Value) -> bool {
    match value {
        Value::Null => kind == JsonType::Null,
        Value::Bool(_) => kind == JsonType::Boolean,
        // The validator checks afterwards whether the number is whole.
        Value::Number(_) => matches!(kind, JsonType::Integer | JsonType::Number),
        Value::String(_) => kind == JsonType::String,
        Value::Array(_) => kind == JsonType::Array,
        Value::Object(_) => kind == JsonType::Object,
    }
}
