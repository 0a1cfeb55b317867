//! Content blocks for a client. A client refuses a whole result for one block that it cannot read.

use rmcp::model::ProtocolVersion;
use serde_json::{Value, json};

use crate::tools::content;

pub fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// The block itself if the client's revision can read it, and otherwise a text block that describes
/// it.
pub fn readable(mut block: Value, version: &ProtocolVersion) -> Value {
    remove_nulls(&mut block);
    if let Some(resource) = block.get_mut("resource") {
        remove_nulls(resource);
    }
    let is_media = || block["mimeType"].is_string() && is_base64(&block["data"]);
    let resource = &block["resource"];
    let is_readable = match block["type"].as_str().unwrap_or_default() {
        "text" => block["text"].is_string(),
        "image" => is_media(),
        "audio" => is_media() && *version >= ProtocolVersion::V_2025_03_26,
        "resource" => {
            resource["uri"].is_string()
                && (resource["text"].is_string() || is_base64(&resource["blob"]))
        }
        "resource_link" => {
            block["uri"].is_string()
                && block["name"].is_string()
                && *version >= ProtocolVersion::V_2025_06_18
        }
        _ => false,
    };
    if is_readable { block } else { text(&content::text_of(&block)) }
}

/// Servers in Go write null for what is absent, and the TypeScript client refuses null.
pub fn remove_nulls(object: &mut Value) {
    if let Value::Object(members) = object {
        members.retain(|_, value| !value.is_null());
    }
}

/// Checks as leniently as a browser decodes, which is how the TypeScript client checks.
fn is_base64(data: &Value) -> bool {
    let Some(data) = data.as_str() else { return false };
    let mut count = 0_usize;
    for byte in data.trim_ascii_end().trim_end_matches('=').bytes() {
        if byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/' {
            count += 1;
        } else if !byte.is_ascii_whitespace() {
            return false;
        }
    }
    count % 4 != 1
}
