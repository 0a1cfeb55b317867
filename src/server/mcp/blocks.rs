//! Content blocks for a client. For one block that it cannot read, a client refuses the whole result.

use rmcp::model::ProtocolVersion;
use serde_json::{Value, json};

use crate::tools::content;

pub fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// The block itself if the client's revision has such a one, and else a note of it.
pub fn readable(mut block: Value, version: &ProtocolVersion) -> Value {
    remove_nulls(&mut block);
    block.get_mut("resource").map(remove_nulls);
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

/// Go writes null for what is absent, and the TypeScript client takes none.
pub fn remove_nulls(object: &mut Value) {
    if let Value::Object(members) = object {
        members.retain(|_, value| !value.is_null());
    }
}

/// As leniently as a browser reads it, which is how the TypeScript client checks.
fn is_base64(data: &Value) -> bool {
    let Some(data) = data.as_str() else { return false };
    let digits = data.trim_ascii_end().trim_end_matches('=').bytes();
    let mut digits = digits.filter(|byte| !byte.is_ascii_whitespace());
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/';
    digits
        .try_fold(0, |count, byte| is_digit(byte).then_some(count + 1))
        .is_some_and(|count: usize| count % 4 != 1)
}
