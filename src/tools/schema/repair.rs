//! Mending the slips that lose nothing. Only a value that the validator refused is touched.

use jsonschema::JsonType;
use serde_json::Value;
use serde_json::value::RawValue;

use super::outline::{Outline, Step};
use super::problem::{Fault, Problem};
use crate::json::{self, Node};
use crate::protocol::Json;

/// Mended arguments still fit in a message that nests at most 128 deep.
const DEEPEST_VALUE: usize = 120;
/// How many times over the arguments may have been written as a JSON string.
const MOST_ENCODINGS: usize = 3;

#[derive(Debug, PartialEq)]
pub enum Mended {
    /// A string was read as the value that it spells.
    Parsed,
    /// A null was taken to mean that the field is left out.
    LeftOut,
}

pub fn mend(outline: Outline, arguments: &mut Value, problem: &Problem) -> Option<Mended> {
    let Fault::Mismatch { types, values } = &problem.fault else { return None };
    let segments = problem.segments();
    match arguments.pointer(&problem.path)? {
        Value::String(text) => {
            let meant = meant_by(text, segments.len()).ok()?;
            let fits = types.iter().any(|kind| is_of(*kind, &meant)) || values.contains(&meant);
            if !fits || meant.is_string() {
                return None;
            }
            *arguments.pointer_mut(&problem.path)? = meant;
            Some(Mended::Parsed)
        }
        Value::Null => {
            let (key, parents) = segments.split_last()?;
            // In a map of free keys, the key itself says something.
            outline.names_at(&steps(arguments, parents)).contains(&key.as_str()).then_some(())?;
            let parent = arguments.pointer_mut(problem.path.rsplit_once('/')?.0)?;
            parent.as_object_mut()?.shift_remove(key).map(|_| Mended::LeftOut)
        }
        _ => None,
    }
}

/// The arguments in a string. Hosts pass on a model's text as one, and a model may have quoted
/// that text again. After [`MOST_ENCODINGS`], what is still a string is returned as one.
pub fn decode_arguments(mut arguments: Value) -> Result<Value, String> {
    for layer in 0..MOST_ENCODINGS {
        let Value::String(text) = &arguments else { break };
        match meant_by(text.trim(), 0) {
            Ok(meant) => arguments = meant,
            Err(cause) if layer == 0 => return Err(cause),
            // The outer text was valid JSON, whose fault is that it holds a string.
            Err(_) => break,
        }
    }
    Ok(arguments)
}

/// [`decode_arguments`] from text to text. `None` unless they are JSON in a string.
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

/// A pointer's segments as steps. Only the arguments can tell an index from a key like "0".
pub fn steps<'a>(arguments: &Value, segments: &'a [String]) -> Vec<Step<'a>> {
    let mut value = arguments;
    let step = |segment: &'a String| match segment.parse() {
        Ok(index) if value.is_array() => {
            value = &value[index];
            Step::Index(index)
        }
        _ => {
            value = &value[segment];
            Step::Key(segment)
        }
    };
    segments.iter().map(step).collect()
}

fn is_of(kind: JsonType, value: &Value) -> bool {
    match value {
        Value::Null => kind == JsonType::Null,
        Value::Bool(_) => kind == JsonType::Boolean,
        // Whether it is whole is for the validator to say.
        Value::Number(_) => matches!(kind, JsonType::Integer | JsonType::Number),
        Value::String(_) => kind == JsonType::String,
        Value::Array(_) => kind == JsonType::Array,
        Value::Object(_) => kind == JsonType::Object,
    }
}
