//! Turning a server's answer to a call into an outcome. A large structured result passes through as
//! text.

use rmcp::model::ErrorData;
use serde_json::Value;

use crate::config::Limits;
use crate::json::{Document, Kind, Node};
use crate::protocol::{Error, ErrorKind, Json, Output, Ran};
use crate::providers::errors::result_lost;
use crate::rpc::check_tree_size;
use crate::rpc::mcp::{RawMembers, UNREADABLE};
use crate::sys;
use crate::tools::media::{self, Media};
use crate::tools::{content, tool_failed};

const STRUCTURED: &str = "structuredContent";

/// The outcome of a call whose server has answered with `result`, which must be JSON.
pub async fn read(tool: &str, result: String, limits: Limits) -> Result<Output, Error> {
    let tool = tool.to_owned();
    sys::compute(result.len(), move || {
        check_tree_size(&result, &[STRUCTURED], &limits)
            .map_err(|it| result_lost(&tool, it.kind(), &it.message))?;
        outcome(&tool, Document::parse(&result).root(), &limits)
    })
    .await
}

/// The value is the structured result if there is one, and else the text of the blocks. Base64 data
/// stays in `content`, and out of the value.
fn outcome(tool: &str, result: Node, limits: &Limits) -> Result<Output, Error> {
    let content_node =
        result.get("content").filter(|it| matches!(it.kind(), Kind::Array | Kind::Null));
    let listed = content_node.map(Node::to_value).unwrap_or_default();
    let blocks = listed.as_array().map_or(&[][..], Vec::as_slice);
    let content = (!blocks.is_empty()).then(|| Json::of(&blocks));
    let structured = result.get(STRUCTURED).filter(|it| it.kind() != Kind::Null);
    let is_container = structured.is_some_and(|it| matches!(it.kind(), Kind::Object | Kind::Array));
    // `sidecall mcp` rebuilds the structured result from the value. So it need not be kept twice,
    // unless the value lacks media or belongs to an error.
    let is_in_value = is_container && !has_media(blocks) && !has_failed(result);
    let members = other_members(result, |name| name == STRUCTURED && is_in_value);
    let value = match structured {
        Some(structured) => without_media(structured, blocks, limits)
            .map_err(|error| result_lost(tool, error.kind(), &error.message))?,
        None if content_node.is_some() || has_failed(result) => Json::of(&content::text(blocks)),
        None => {
            return Err(tool_failed(
                tool,
                "InvalidResult",
                "its result has no list of 'content'",
                None,
            ));
        }
    };
    let mcp_members = (!members.is_empty()).then(|| Json::of(&members));
    if !has_failed(result) {
        return Ok(Output { content, mcp_members, ..Output::of(value) });
    }
    let joined = content.as_ref().and_then(|content| content::text_beside(&value, content));
    let mut error = tool_failed(
        tool,
        "ToolError",
        &joined.unwrap_or_else(|| content::text_of_value(&value)),
        None,
    );
    error.data.content = content;
    error.data.mcp_members = mcp_members;
    Err(error)
}

fn has_failed(result: Node) -> bool {
    result.get("isError").and_then(Node::as_bool) == Some(true)
}

fn has_media(blocks: &[Value]) -> bool {
    blocks.iter().any(media::has_base64)
}

/// The members of a result that the outcome has no field for, and that `sidecall mcp` passes on.
fn other_members(result: Node, is_in_value: impl Fn(&str) -> bool) -> RawMembers {
    let is_other =
        |name: &str| !matches!(name, "content" | "isError" | "resultType") && !is_in_value(name);
    let members =
        result.members().filter(|(name, value)| is_other(name) && value.kind() != Kind::Null);
    members
        .map(|(name, value)| (name.into_owned(), Json::from_text(value.text().to_owned())))
        .collect()
}

fn without_media(structured: Node, blocks: &[Value], limits: &Limits) -> Result<Json, Error> {
    if has_media(blocks) {
        check_tree_size(structured.text(), &[], limits)?;
    } else if sys::is_large(structured.text().len()) {
        return Ok(serde_json::from_str(structured.text()).unwrap_or_default());
    }
    let mut value = structured.to_value();
    Media::among(blocks).replace_in(&mut value);
    Ok(Json::of(&value))
}

/// The error of a call that was answered with a JSON-RPC error, or whose answer could not be read.
pub fn error_of_answer(tool: &str, error: &ErrorData) -> Error {
    match (error.code, &error.data) {
        (UNREADABLE, Some(data)) if data["kind"] == "limit" => {
            let limit = data["limit"].as_str().unwrap_or_default().into();
            let max = data["max"].as_u64().unwrap_or_default();
            result_lost(tool, &ErrorKind::Limit { limit, max }, &error.message)
        }
        _ => {
            let mut failure = tool_failed(tool, "McpError", &error.message, None).ran(Ran::Unknown);
            failure.data.server_error = Some(Json::of(error));
            failure
        }
    }
}
