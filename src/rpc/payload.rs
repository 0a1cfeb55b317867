//! The params or the result of a message: its text, and reading that into a type.

use std::fmt;

use bytes::Bytes;
use serde::Deserializer;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::config::Limits;
use crate::json;
use crate::protocol::{
    AfterParams, BeforeParams, CallParams, Error, ErrorKind, ExecuteParams, Notification, Progress,
    Request, RespondParams, ResumeParams, ValidateParams,
};

/// The most bytes of a parse error. serde quotes the value that it refuses, however long that is.
const LONGEST_CAUSE: usize = 2000;

/// JSON text that shares the memory of its frame.
#[derive(Debug, Clone)]
pub struct Payload(Bytes);

impl Payload {
    /// `text` must lie within `frame`.
    pub(super) fn within(frame: &Bytes, text: &str) -> Self {
        Self(frame.slice_ref(text.as_bytes()))
    }

    pub(super) const fn of(text: &'static str) -> Self {
        Self(Bytes::from_static(text.as_bytes()))
    }

    /// Each call checks the UTF-8 again, so it takes time in proportion to [`Self::size`].
    pub fn text(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}

/// The members of a method's params or result that are never taken apart, and so may hold any
/// number of values. Each must be a `Json` in the method's type.
pub(super) fn kept_as_text(method: &str) -> &'static [&'static str] {
    match method {
        CallParams::METHOD => &["arguments", "attachment"],
        ResumeParams::METHOD => &["attachment"],
        RespondParams::METHOD | ValidateParams::METHOD | "workspace/executeCommand" => {
            &["arguments"]
        }
        ExecuteParams::METHOD => &["value", "content", "attachment"],
        BeforeParams::METHOD => &["arguments", "value"],
        AfterParams::METHOD | Progress::METHOD => &["value"],
        _ => &[],
    }
}

/// Reads a method's params. An empty array counts as an empty object.
pub fn parse_params<P: DeserializeOwned>(
    method: &str,
    params: &str,
    limits: &Limits,
) -> Result<P, Error> {
    let refuse =
        |why| ErrorKind::InvalidParams.error(format!("Invalid params for {method}: {why}."));
    let text = if params == "[]" { "{}" } else { params };
    if text.starts_with('[') {
        return Err(refuse("they must be given by name, in an object".to_owned()));
    }
    check_tree_size(text, kept_as_text(method), limits)?;
    serde_json::from_str(text).map_err(|error| {
        // Tracking the path to the error is slow, so the text is parsed again only after a failure.
        let mut input = serde_json::Deserializer::from_str(text);
        let tracked = serde_path_to_error::deserialize::<_, P>(&mut input).err();
        refuse(tracked.map_or_else(|| cause(&error), |error| cause(&error)))
    })
}

/// Reads a response's result or error.
pub(super) fn parse_answer<T: DeserializeOwned>(
    text: &str,
    kept_as_text: &[&str],
    limits: &Limits,
) -> Result<T, Error> {
    check_tree_size(text, kept_as_text, limits)?;
    serde_json::from_str(text).map_err(|error| {
        ErrorKind::InvalidRequest
            .error(format!("The answer has the wrong shape: {}.", cause(&error)))
    })
}

fn cause(error: &impl ToString) -> String {
    let mut cause = error.to_string();
    if cause.len() > LONGEST_CAUSE {
        cause.truncate(cause.floor_char_boundary(LONGEST_CAUSE));
        cause.push('…');
    }
    cause
}

/// Refuses a text with too many values to take apart, not counting the members `kept_as_text`.
pub fn check_tree_size(text: &str, kept_as_text: &[&str], limits: &Limits) -> Result<(), Error> {
    let max = limits.tree_values;
    // A value takes at least a byte, so a short text needs no counting.
    if text.len() <= max {
        return Ok(());
    }
    let mut input = serde_json::Deserializer::from_str(text);
    let count = match kept_as_text {
        [] => None,
        names => input.deserialize_map(ValuesOutside(names)).ok(),
    };
    if count.unwrap_or_else(|| json::count_values(text)) <= max {
        return Ok(());
    }
    Err(ErrorKind::limit("tree_values", max).error(format!(
        "The message has more than {max} values in parts that must be taken apart (limits.tree_values)."
    )))
}

/// Counts an object's values, where a member with one of these names counts as one.
struct ValuesOutside<'a>(&'a [&'a str]);

impl<'de> Visitor<'de> for ValuesOutside<'_> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<usize, A::Error> {
        let mut count = 1;
        while let Some((name, value)) = input.next_entry::<String, &RawValue>()? {
            count += if self.0.contains(&&*name) { 1 } else { json::count_values(value.get()) };
        }
        Ok(count)
    }
}
