//! Small types that many messages share.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;
use serde_json::{Map, Number, Value};

/// A call's arguments by name, in the order in which they were written.
pub type Arguments = Map<String, Value>;

/// An empty object.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Empty {}

/// A request's id, or a progress token.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a number or a string")]
pub enum RequestId {
    Number(Number),
    String(String),
}

/// Who is calling, and in which run. The sidecar itself uses `runId`, `threadId`, `userId` and
/// `agent`. All keys are passed on to rules, hooks, the approver, the tool and the ledger.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Context(pub Map<String, Value>);

impl Context {
    /// The value under `key`, where null counts as absent.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }
}

/// A point in time, in the format of RFC 3339.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct Time(#[schemars(with = "String", extend("format" = "date-time"))] pub jiff::Timestamp);

/// Any JSON value, kept as its text so that it passes through exactly and is cheap to share.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(Arc<Box<RawValue>>);

impl Json {
    /// The JSON text of a value whose serialization cannot fail, such as a `Value` or a wire type.
    pub fn of(value: &impl Serialize) -> Self {
        serde_json::value::to_raw_value(value).map_or_else(|_| Self::null(), Self::from)
    }

    /// Wraps a text that is known to be JSON. Any other text becomes null.
    pub fn from_text(text: String) -> Self {
        RawValue::from_string(text).map_or_else(|_| Self::null(), Self::from)
    }

    pub fn null() -> Self {
        Self::from(RawValue::NULL)
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// Whether one is a clone of the other. This compares pointers, and reads neither text.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// For `deserialize_with` on an optional field in which `null` is a value, and not an absence.
    pub fn present<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Self>, D::Error> {
        Self::deserialize(input).map(Some)
    }
}

impl Default for Json {
    fn default() -> Self {
        Self::null()
    }
}

impl From<Box<RawValue>> for Json {
    fn from(raw: Box<RawValue>) -> Self {
        Self(Arc::new(raw))
    }
}

impl From<&RawValue> for Json {
    fn from(raw: &RawValue) -> Self {
        raw.to_owned().into()
    }
}

impl JsonSchema for Json {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({})
    }
}

/// A duration, written as seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seconds(pub Duration);

impl Seconds {
    /// A century, in seconds. Longer durations are cut to it, so that adding one to a clock cannot
    /// overflow.
    const LONGEST: f64 = 100.0 * 365.0 * 86_400.0;

    pub const fn whole(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// `None` for a negative number or NaN.
    pub fn new(seconds: f64) -> Option<Self> {
        (seconds >= 0.0).then(|| Self(Duration::from_secs_f64(seconds.min(Self::LONGEST))))
    }
}

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_nanos() {
            0 => output.serialize_u64(self.0.as_secs()),
            _ => output.serialize_f64(self.0.as_secs_f64()),
        }
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        // Through `Value`, because a plain `f64` does not survive `#[serde(flatten)]`.
        let value = Value::deserialize(input)?;
        value.as_f64().and_then(Self::new).ok_or_else(|| {
            de::Error::custom(format_args!("expected a number of seconds, 0 or more, not {value}"))
        })
    }
}

impl JsonSchema for Seconds {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Seconds".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "number", "minimum": 0 })
    }
}
