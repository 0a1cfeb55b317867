//! What a sandbox grants.

use std::borrow::Cow;
use std::num::NonZeroU32;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

/// What a sandboxed process may do, beyond reading the system's files, its interpreter's and its
/// own code, and writing to a temporary folder of its own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Sandbox {
    /// Files and folders that it may read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<String>,
    /// Files and folders that it may read and change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub write: Vec<String>,
    #[serde(skip_serializing_if = "Network::is_off")]
    pub network: Network,
    /// The names of the variables that it is given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
    /// The memory of all its processes together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// How many processes it may have at once, the first included. Threads do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processes: Option<NonZeroU32>,
    /// How large a file that it writes may become.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_size: Option<Size>,
}

/// False for no network, true for all of it, or hosts such as `api.example.com:443` and
/// `*.example.com`, which are reached through a proxy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "true, false or a list of hosts")]
pub enum Network {
    All(bool),
    Hosts(Vec<String>),
}

impl Network {
    fn is_off(&self) -> bool {
        *self == Self::All(false)
    }
}

impl Default for Network {
    fn default() -> Self {
        Self::All(false)
    }
}

/// A number of bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Size(pub u64);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let written = Value::deserialize(input)?;
        let bytes = match &written {
            Value::String(text) => text.parse::<bytesize::ByteSize>().ok().map(|size| size.0),
            number => number.as_u64(),
        };
        bytes.filter(|bytes| *bytes > 0).map(Self).ok_or_else(|| {
            de::Error::custom(format_args!("{written} is not a size above 0, such as \"512MiB\""))
        })
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A number of bytes, or a text with a unit, such as `512MiB` or `2GB`.",
            "type": ["string", "integer"],
            "minimum": 1,
        })
    }
}
