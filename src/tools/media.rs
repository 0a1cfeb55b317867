//! Images, audio and blobs among MCP's content blocks. Their base64 is of no use to a model as
//! text, and can fill its context, so everywhere but in the block a short placeholder stands for
//! it.

use std::collections::HashMap;

use serde_json::Value;

/// Shorter base64 could also be an ordinary word, and costs nothing to leave.
const SHORTEST_REPLACED: usize = 32;
/// An MCP server chooses the media type, so a placeholder holds only this many characters of it.
const MOST_TYPE_CHARS: usize = 100;

/// The placeholders for the media in one result, by their base64.
pub struct Media<'a>(HashMap<&'a str, String>);

impl<'a> Media<'a> {
    pub fn among(blocks: &'a [Value]) -> Self {
        let found = blocks.iter().filter_map(|block| Some((base64(block)?, placeholder(block)?)));
        Self(found.filter(|(base64, _)| base64.len() >= SHORTEST_REPLACED).collect())
    }

    /// Replaces the copies of the media's base64 in a structured result, including those within a
    /// longer text such as a `data:` URL.
    pub fn replace_in(&self, value: &mut Value) {
        match value {
            _ if self.0.is_empty() => {}
            Value::String(text) => *text = self.replaced(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.replace_in(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.replace_in(field)),
            _ => {}
        }
    }

    /// The text, with a placeholder for each copy of the media's base64.
    pub fn replaced(&self, text: String) -> String {
        if self.0.is_empty() {
            return text;
        }
        // Base64 that is wrapped into lines is only recognized as a whole text.
        if let Some(placeholder) = self.0.get(text.as_str()) {
            return placeholder.clone();
        }
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '/' | '=');
        let mut replaced = String::new();
        for piece in text.split_inclusive(is_separator) {
            let word = piece.trim_end_matches(is_separator);
            replaced += self.0.get(word).map_or(word, String::as_str);
            replaced += &piece[word.len()..];
        }
        replaced
    }
}

/// The text that stands for a block with base64, such as `[image/png, 2048 bytes]`.
pub fn placeholder(block: &Value) -> Option<String> {
    let digits = base64(block)?.bytes().filter(|byte| *byte != b'=' && !byte.is_ascii_whitespace());
    let bytes = digits.count() * 3 / 4;
    let names = [&block["mimeType"], &block["resource"]["mimeType"], &block["type"]];
    let name = names.into_iter().find_map(Value::as_str).unwrap_or_default();
    Some(format!("[{name:.MOST_TYPE_CHARS$}, {bytes} bytes]"))
}

pub fn has_base64(block: &Value) -> bool {
    base64(block).is_some()
}

fn base64(block: &Value) -> Option<&str> {
    match block["type"].as_str()? {
        "image" | "audio" => block["data"].as_str(),
        "resource" => block["resource"]["blob"].as_str(),
        _ => None,
    }
}
