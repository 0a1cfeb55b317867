//! What a server has answered to a call. A large structured result passes through as text.

use rmcp::model::ErrorData;
use serde_json::Value;

use crate::config::Limits;
use crate::json::{Document, Kind, Node};
use crate::protocol::{Error, ErrorKind, Json, Output, Ran};
use crate::rpc::check_tree_size;
use crate::rpc::mcp::UNREADABLE;
use crate::sys;
use crate::tools::media::{self, Media};
use crate::tools::tool_failed;

const STRUCTURED: &str = "structuredContent";

pub enum CallAnswer {
    Outcome(Result<Output, Error>),
    /// The server wants the same call again, with this `requestState`.
    AskAgain(Value),
    NeedsInput,
}

impl CallAnswer {
    /// `result` must be JSON.
    pub async fn read(tool: &str, result: String, limits: Limits) -> Self {
        let tool = tool.to_owned();
        sys::compute(result.len(), move || {
            if let Err(error) = check_tree_size(&result, &[STRUCTURED], &limits) {
                return Self::Outcome(Err(lost(&tool, error.kind(), &error.message)));
            }
            let document = Document::parse(&result);
            let result = document.root();
            if result
                .get("resultType")
                .and_then(Node::as_str)
                .is_none_or(|kind| kind != "input_required")
            {
                return Self::Outcome(outcome(&tool, result, &limits));
            }
            match result.get("inputRequests") {
                Some(asked) if asked.members().next().is_some() => Self::NeedsInput,
                _ => Self::AskAgain(
                    result.get("requestState").map(Node::to_value).unwrap_or_default(),
                ),
            }
        })
        .await
    }
}

/// The value is the structured result if there is one, else the text. Only `content` has base64.
fn outcome(tool: &str, result: Node, limits: &Limits) -> Result<Output, Error> {
    let content = result.get("content").map(Node::to_value).unwrap_or_default();
    let blocks = content.as_array().map_or(&[][..], Vec::as_slice);
    let failed = result.get("isError").and_then(Node::as_bool) == Some(true);
    let value = match result.get(STRUCTURED) {
        _ if failed => {
            return Err(tool_failed(
                tool,
                "ToolError",
                text(blocks).as_str().unwrap_or_default(),
                None,
            ));
        }
        Some(structured) if structured.kind() != Kind::Null => {
            without_media(structured, blocks, limits)
                .map_err(|error| lost(tool, error.kind(), &error.message))?
        }
        _ if content.is_array() => Json::of(&text(blocks)),
        _ => return Err(tool_failed(tool, "InvalidResult", "its result has no 'content'", None)),
    };
    let content = (!blocks.is_empty()).then(|| Json::of(&blocks));
    Ok(Output { content, ..Output::of(value) })
}

fn text(blocks: &[Value]) -> Value {
    let text_of = |block: &Value| {
        media::placeholder(block).or_else(|| block["text"].as_str().map(String::from))
    };
    let mut text = blocks.iter().filter_map(text_of).collect::<Vec<_>>().join("\n").into();
    Media::among(blocks).replace_in(&mut text);
    text
}

fn without_media(structured: Node, blocks: &[Value], limits: &Limits) -> Result<Json, Error> {
    let has_media = blocks.iter().any(|block| media::placeholder(block).is_some());
    if has_media {
        check_tree_size(structured.text(), &[], limits)?;
    } else if sys::is_large(structured.text().len()) {
        return Ok(serde_json::from_str(structured.text()).unwrap_or_default());
    }
    let mut value = structured.to_value();
    Media::among(blocks).replace_in(&mut value);
    Ok(Json::of(&value))
}

/// The error of a call that was answered with a JSON-RPC error, or whose answer could not be read.
pub fn refusal(tool: &str, error: &ErrorData) -> Error {
    match (error.code, &error.data) {
        (UNREADABLE, Some(data)) if data["kind"] == "limit" => {
            let limit = data["limit"].as_str().unwrap_or_default().into();
            let max = data["max"].as_u64().unwrap_or_default();
            lost(tool, &ErrorKind::Limit { limit, max }, &error.message)
        }
        _ => tool_failed(tool, "McpError", &error.message, None).ran(Ran::Unknown),
    }
}

fn lost(tool: &str, limit: &ErrorKind, cause: &str) -> Error {
    let message = format!("Tool '{tool}' ran, but its result was lost. {cause} Ask for less.");
    limit.clone().error(message).ran(Ran::Yes)
}
