//! The executor's outcomes in MCP's terms.

use rmcp::model::{CallToolResult, ContentBlock, ErrorData, MetaObject};
use serde_json::{Value, json};

use crate::protocol::{CallResult, Error, ErrorKind, Json};
use crate::tools::media;

/// The key in a result's `_meta` that ties it to the ledger.
const META_KEY: &str = "sidecall/call";

/// A failure is a result, so that the model reads it. Only a tool that is not there is an error.
pub fn of(outcome: Result<CallResult, Error>) -> Result<CallToolResult, ErrorData> {
    let (mut result, about) = match outcome {
        Ok(result) => (
            success(&result),
            json!({"invocationId": result.invocation_id, "cached": result.cached}),
        ),
        Err(error)
            if matches!(error.kind(), ErrorKind::UnknownTool { .. } | ErrorKind::InvalidParams) =>
        {
            return Err(ErrorData::invalid_params(error.message, Some(json!(error.data))));
        }
        Err(error) => {
            (CallToolResult::error(vec![ContentBlock::text(error.message)]), json!(error.data))
        }
    };
    result.meta = Some(MetaObject([(META_KEY.to_owned(), about)].into_iter().collect()));
    Ok(result)
}

fn success(result: &CallResult) -> CallToolResult {
    let mut blocks = result.content.as_ref().map(blocks).unwrap_or_default();
    if let Some(cut) = &result.text {
        blocks.retain(|block| !matches!(block, ContentBlock::Text(_)));
        blocks.insert(0, ContentBlock::text(cut));
        return CallToolResult::success(blocks);
    }
    let value: Value = serde_json::from_str(result.value.text()).unwrap_or_default();
    if blocks.is_empty() {
        blocks.push(ContentBlock::text(value.as_str().unwrap_or(result.value.text())));
    }
    let mut success = CallToolResult::success(blocks);
    success.structured_content = (value.is_object() || value.is_array()).then_some(value);
    success
}

/// A block of a kind that MCP does not know is passed on as text, but never its base64.
fn blocks(content: &Json) -> Vec<ContentBlock> {
    let blocks: Vec<Json> = serde_json::from_str(content.text()).unwrap_or_default();
    let as_text = |block: &Json| {
        let placeholder =
            media::placeholder(&serde_json::from_str(block.text()).unwrap_or_default());
        ContentBlock::text(placeholder.as_deref().unwrap_or(block.text()))
    };
    let read = |block: &Json| serde_json::from_str(block.text()).unwrap_or_else(|_| as_text(block));
    blocks.iter().map(read).collect()
}
