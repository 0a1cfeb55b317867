//! The `text` of a result: what the model reads, where that is not the value itself.

use crate::protocol::{CallResult, Json, LedgerEntry, Masked, Output};
use crate::sys;
use crate::tools::{Tool, content};

/// The note has no time in it, so that the model reads the same text however long an approval took.
const REPEAT_NOTE: &str = "This call did not run again: an equal call was made before, and this \
    is its result.";

/// Sets the result's `text`: joins an MCP server's blocks to its structured result, cuts that to
/// `max_result_chars`, and adds a note if it is the result of an equal call.
pub async fn with_text(result: CallResult, tool: Option<&Tool>) -> CallResult {
    let joined = joined_text(&result.value, result.content.as_ref(), tool).await;
    with_joined_text(result, joined, tool).await
}

/// The text of an MCP server's blocks together with its structured result. `None` if the blocks add
/// nothing.
pub async fn joined_text(
    value: &Json,
    content: Option<&Json>,
    tool: Option<&Tool>,
) -> Option<String> {
    let is_from_server = tool.is_some_and(|tool| tool.from_server.is_some());
    if !is_from_server {
        return None;
    }
    let (content, value) = (content?.clone(), value.clone());
    let size = value.text().len() + content.text().len();
    sys::compute(size, move || content::text_beside(&value, &content)).await
}

/// Like [`with_text`], for a result whose [`joined_text`] is known already.
pub async fn with_joined_text(
    result: CallResult,
    joined: Option<String>,
    tool: Option<&Tool>,
) -> CallResult {
    let max = tool.and_then(|tool| tool.options().max_result_chars);
    let is_repeat = result.repeats.is_some();
    if max.is_none() && !is_repeat {
        return CallResult { text: joined, is_cut: false, ..result };
    }
    let value = result.value.clone();
    let size = joined.as_ref().map_or(value.text().len(), String::len);
    let (text, is_cut) = sys::compute(size, move || {
        let whole = joined.clone().unwrap_or_else(|| content::text_of_value(&value));
        let cut = max.and_then(|max| cut(&whole, max));
        let is_cut = cut.is_some();
        let text = if is_repeat {
            Some(format!("{REPEAT_NOTE}\n{}", cut.unwrap_or(whole)))
        } else {
            cut.or(joined)
        };
        (text, is_cut)
    })
    .await;
    CallResult { text, is_cut, ..result }
}

/// The result of a call that has ended before, from its entry in the ledger, where secrets are
/// masked.
pub async fn from_ledger(entry: LedgerEntry, output: Output, tool: Option<&Tool>) -> CallResult {
    let takes_secrets = tool.is_some_and(|tool| tool.spec.takes_secrets());
    let result = CallResult {
        masked: takes_secrets
            .then(|| Masked { arguments: entry.arguments, value: output.value.clone() }),
        value: output.value,
        content: output.content,
        invocation_id: entry.invocation_id,
        call_id: entry.call_id,
        cached: entry.cached,
        repeats: entry.repeats,
        duration_ms: entry.duration_ms.unwrap_or_default(),
        text: None,
        is_cut: false,
        attachment: None,
        mcp_members: output.mcp_members,
    };
    with_text(result, tool).await
}

fn cut(text: &str, max: usize) -> Option<String> {
    let (end, _) = text.char_indices().nth(max)?;
    Some(format!("{}\n[cut to {max} of {} characters]", &text[..end], text.chars().count()))
}
