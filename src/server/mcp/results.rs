//! The executor's outcomes in MCP's terms. What may be large is written as text, around rmcp.

use rmcp::model::{CallToolResult, ContentBlock, ErrorData, MetaObject};
use serde_json::{Value, json};

use crate::config::Limits;
use crate::json::{Document, Kind};
use crate::protocol::{CallResult, Error, ErrorKind, Json, Ran};
use crate::rpc::check_tree_size;
use crate::rpc::mcp::RawMembers;
use crate::tools::media;

/// The key in a result's `_meta` that ties it to the ledger.
const META_KEY: &str = "sidecall/call";

/// What the client's revision allows as `structuredContent`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Structured {
    ObjectsOnly,
    ArraysToo,
}

/// A failure is a result, so that the model reads it. Only a tool that is not there is an error.
pub fn of(
    outcome: Result<CallResult, Error>,
    structured: Structured,
    limits: &Limits,
) -> Result<(CallToolResult, RawMembers), ErrorData> {
    let written = outcome.and_then(|result| {
        let about = json!({"invocationId": result.invocation_id, "cached": result.cached});
        Ok((success(&result, structured, limits)?, about))
    });
    let (mut result, members, about) = match written {
        Ok((members, about)) => (CallToolResult::success(Vec::new()), members, about),
        Err(error)
            if matches!(error.kind(), ErrorKind::UnknownTool { .. } | ErrorKind::InvalidParams) =>
        {
            return Err(ErrorData::invalid_params(error.message, Some(json!(error.data))));
        }
        Err(error) => {
            let content = Json::of(&[ContentBlock::text(error.message)]);
            (CallToolResult::error(Vec::new()), vec![("content", content)], json!(error.data))
        }
    };
    result.meta = Some(MetaObject([(META_KEY.to_owned(), about)].into_iter().collect()));
    Ok((result, members))
}

fn success(
    result: &CallResult,
    structured: Structured,
    limits: &Limits,
) -> Result<RawMembers, Error> {
    let mut blocks = match &result.content {
        Some(content) => blocks(content, limits)?,
        None => Vec::new(),
    };
    if let Some(cut) = &result.text {
        blocks.retain(|block| !matches!(block, ContentBlock::Text(_)));
        blocks.insert(0, ContentBlock::text(cut));
        return Ok(vec![("content", Json::of(&blocks))]);
    }
    let document = Document::parse(result.value.text());
    let value = document.root();
    let is_structured = match value.kind() {
        Kind::Object => true,
        Kind::Array => structured == Structured::ArraysToo,
        _ => false,
    };
    let is_lost = value.kind() == Kind::Array && !is_structured && !begins_with(&blocks, &document);
    if blocks.is_empty() || is_lost {
        blocks.insert(0, ContentBlock::text(value.as_str().unwrap_or(value.text().into())));
    }
    let mut members = vec![("content", Json::of(&blocks))];
    members.extend(is_structured.then(|| ("structuredContent", result.value.clone())));
    Ok(members)
}

/// Whether the first block is a text that holds this JSON.
fn begins_with(blocks: &[ContentBlock], value: &Document) -> bool {
    let first = blocks.first().and_then(ContentBlock::as_text);
    let first = first.and_then(|block| serde_json::from_str::<Json>(&block.text).ok());
    first.is_some_and(|first| Document::parse(first.text()).root().is_same_as(value.root()))
}

/// A block of a kind that MCP does not know is passed on as text, but never its base64.
fn blocks(content: &Json, limits: &Limits) -> Result<Vec<ContentBlock>, Error> {
    check_tree_size(content.text(), &[], limits).map_err(|error| {
        let message = format!("The tool ran, but its result was lost. {error} Ask for less.");
        error.kind().clone().error(message).ran(Ran::Yes)
    })?;
    let blocks: Vec<Json> = serde_json::from_str(content.text()).unwrap_or_default();
    let as_text = |block: &Json| {
        let tree: Value = serde_json::from_str(block.text()).unwrap_or_default();
        ContentBlock::text(media::placeholder(&tree).as_deref().unwrap_or(block.text()))
    };
    let read = |block: &Json| serde_json::from_str(block.text()).unwrap_or_else(|_| as_text(block));
    Ok(blocks.iter().map(read).collect())
}
