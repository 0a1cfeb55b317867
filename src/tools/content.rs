//! MCP's content blocks as the text that a model reads.

use serde_json::Value;

use super::media::{self, Media};
use crate::json::{Document, Kind, Node};
use crate::protocol::Json;

/// The text of all blocks. A block without text, such as an image, gets a short note.
pub fn text(blocks: &[Value]) -> String {
    let texts: Vec<_> = blocks.iter().map(text_of).collect();
    Media::among(blocks).replaced(texts.join("\n"))
}

pub fn text_of(block: &Value) -> String {
    if let Some(placeholder) = media::placeholder(block) {
        return placeholder;
    }
    let resource = &block["resource"];
    match (block["type"].as_str(), block["text"].as_str(), resource["text"].as_str()) {
        (_, Some(text), _) => text.to_owned(),
        (_, _, Some(text)) => match resource["uri"].as_str() {
            Some(uri) => format!("[resource {uri}]\n{text}"),
            None => text.to_owned(),
        },
        (Some("resource_link"), ..) => {
            let facts = ["name", "mimeType", "description"].map(|key| block[key].as_str());
            let facts: String =
                facts.into_iter().flatten().map(|fact| format!(", {fact}")).collect();
            format!("[link {}{facts}]", block["uri"].as_str().unwrap_or_default())
        }
        (kind, ..) => {
            format!("[{:.100} content, which cannot be shown]", kind.unwrap_or("unknown"))
        }
    }
}

/// The contents of a string, or the JSON text of any other value.
pub fn text_of_value(value: &Json) -> String {
    serde_json::from_str(value.text()).unwrap_or_else(|_| value.text().to_owned())
}

/// The text that a model reads of a structured result and its content blocks. Servers mostly put
/// the same data in both, and it is then given only once. `None` if the blocks add nothing to the
/// value.
pub fn text_beside(value: &Json, content: &Json) -> Option<String> {
    let blocks: Vec<Value> = serde_json::from_str(content.text()).ok()?;
    let (text, document) = (text(&blocks), Document::parse(value.text()));
    let value = document.root();
    if text.is_empty() || is_text_of(&text, value) {
        return None;
    }
    let is_repeated = only_member(value)
        .is_some_and(|inner| is_text_of(&text, inner) || is_one_block_each(inner, &blocks));
    Some(if is_repeated { text } else { format!("{text}\n{}", value.text()) })
}

/// MCP's SDKs wrap a result that is not an object in one, as in `{"result": 5}`.
fn only_member(value: Node) -> Option<Node> {
    if value.len() != 1 {
        return None;
    }
    value.members().next().map(|(_, inner)| inner)
}

/// Whether `text` is the string `value`, or is `value` written as JSON.
pub fn is_text_of(text: &str, value: Node) -> bool {
    if value.kind() == Kind::String {
        return value.as_str().is_some_and(|string| string == text);
    }
    serde_json::from_str::<Json>(text).is_ok_and(|json| {
        Document::parse_strictly(json.text()).is_ok_and(|read| read.root().is_same_as(value))
    })
}

/// Whether each item of `list` repeats the block at the same index.
fn is_one_block_each(list: Node, blocks: &[Value]) -> bool {
    // The item may be a copy of the block, in which a placeholder stands for the base64.
    let is_copy = |item: Node, block: &Value| {
        let mut copy = block.clone();
        Media::among(std::slice::from_ref(block)).replace_in(&mut copy);
        item.is_same_as(Document::parse(Json::of(&copy).text()).root())
    };
    let is_repeat =
        |(item, block): (Node, &Value)| is_text_of(&text_of(block), item) || is_copy(item, block);
    list.kind() == Kind::Array
        && list.len() == blocks.len()
        && list.items().zip(blocks).all(is_repeat)
}
