//! What a sandbox grants.

use std::borrow::Cow;
use std::num::NonZeroU32;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

/// What a sandboxed process may do. It may always read the system's files, its interpreter's files
/// and its own code, and write to a temporary folder of its own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Sandbox {
    /// The files and folders that the process may read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<String>,
    /// The files and folders that the process may read and change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub write: Vec<String>,
    #[serde(skip_serializing_if = "Network::is_off")]
    pub network: Network,
    /// The names of the environment variables that the process is given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
    /// The most memory that all processes in the sandbox may use together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// The most processes in the sandbox at once, counting the first. Threads do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processes: Option<NonZeroU32>,
    /// The largest size of a file that the process writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_size: Option<Size>,
}

/// The network access of a sandbox: `false` for none, `true` for all, or a list of hosts such as
/// `api.example.com:443` and `*.example.com`. Listed hosts are reached through a proxy.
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
