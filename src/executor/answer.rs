//! What the model reads of a result, where that is not the value itself.

use crate::protocol::{CallResult, Json, LedgerEntry, Masked, Output};
use crate::sys;
use crate::tools::Tool;

/// It names no time, so that a model reads the same however long an approval took.
const REPEAT_NOTE: &str = "This call did not run again: an equal call was made before, and this \
    is its result.";

/// Cuts a result to `max_result_chars`, and says if it is that of an equal call.
pub async fn with_text(mut result: CallResult, tool: Option<&Tool>) -> CallResult {
    let max = tool.and_then(|tool| tool.options().max_result_chars);
    if max.is_some() || result.repeats.is_some() {
        let (value, is_repeat) = (result.value.clone(), result.repeats.is_some());
        result.text = sys::compute(value.text().len(), move || {
            let whole = text_of(&value);
            let cut = max.and_then(|max| cut(&whole, max));
            if is_repeat { Some(format!("{REPEAT_NOTE}\n{}", cut.unwrap_or(whole))) } else { cut }
        })
        .await;
    }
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
        attachment: None,
    };
    with_text(result, tool).await
}

fn text_of(value: &Json) -> String {
    serde_json::from_str(value.text()).unwrap_or_else(|_| value.text().to_owned())
}

fn cut(text: &str, max: usize) -> Option<String> {
    let (end, _) = text.char_indices().nth(max)?;
    Some(format!("{}\n[cut to {max} of {} characters]", &text[..end], text.chars().count()))
}
