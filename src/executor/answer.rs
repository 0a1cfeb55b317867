//! What the model reads of a result, where that is not the value itself.

use crate::protocol::{CallResult, Json, LedgerEntry, Masked, Output};
use crate::sys;
use crate::tools::{Tool, content};

/// It names no time, so that a model reads the same however long an approval took.
const REPEAT_NOTE: &str = "This call did not run again: an equal call was made before, and this \
    is its result.";

/// Joins a server's text to its structured result, cuts that to `max_result_chars`, and says if it
/// is the result of an equal call.
pub async fn with_text(result: CallResult, tool: Option<&Tool>) -> CallResult {
    let joined = joined_text(&result.value, result.content.as_ref(), tool).await;
    with_joined_text(result, joined, tool).await
}

/// What a server's blocks and its structured result say together. `None` if the value says it all.
pub async fn joined_text(
    value: &Json,
    content: Option<&Json>,
    tool: Option<&Tool>,
) -> Option<String> {
    let is_from_server = tool.is_some_and(|tool| tool.from_server.is_some());
    let (content, value) = (content.filter(|_| is_from_server)?.clone(), value.clone());
    let size = value.text().len() + content.text().len();
    sys::compute(size, move || content::text_beside(&value, &content)).await
}

/// As [`with_text`], for a result whose [`joined_text`] is known.
pub async fn with_joined_text(
    mut result: CallResult,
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
    (result.is_cut, result.text) = sys::compute(size, move || {
        let whole = joined.clone().unwrap_or_else(|| content::text_of_value(&value));
        let cut = max.and_then(|max| cut(&whole, max));
        if is_repeat {
            (cut.is_some(), Some(format!("{REPEAT_NOTE}\n{}", cut.unwrap_or(whole))))
        } else {
            (cut.is_some(), cut.or(joined))
        }
    })
    .await;
    result
}

/// The answer to a call that has ended before, from its entry. Its secrets are masked.
pub async fn from_ledger(entry: LedgerEntry, output: Output, tool: Option<&Tool>) -> CallResult {
    let takes_secrets = tool.is_some_and(|tool| tool.guard.takes_secrets());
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
