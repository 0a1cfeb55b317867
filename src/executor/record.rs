//! Stage 6: the ledger. A call is in it before it starts, and its outcome before it is answered.

use super::Executor;
use super::invocation::Invocation;
use crate::protocol::{CallResult, Error, ErrorKind, Json, Output, Ran};
use crate::store::Event;
use crate::tools::Secrets;

/// A model reads the message, and pays for every character.
const MESSAGE_CHARS: usize = 4_000;
const TRACEBACK_CHARS: usize = 16_000;

impl Executor {
    /// Resolves once the events so far are committed.
    pub(super) async fn flush(&self, invocation: &mut Invocation) -> Result<(), Error> {
        let events = std::mem::take(&mut invocation.journal);
        self.store.record_aged(&invocation.id, invocation.began.elapsed(), events).await?;
        invocation.recorded = true;
        Ok(())
    }

    pub(super) async fn finish(
        &self,
        mut invocation: Invocation,
        outcome: Result<Output, Error>,
    ) -> Result<CallResult, Error> {
        let mut outcome = outcome.map_err(|error| tidy(&invocation.secrets, error));
        let duration_ms = invocation.began.elapsed().as_micros() as f64 / 1000.0;
        // Otherwise there is no story to end: the params were wrong, or the ledger is out of reach.
        if invocation.recorded || !invocation.journal.is_empty() {
            let (name, value, error) = match &outcome {
                Ok(output) => ("ok", Some(invocation.secrets.mask_json(&output.value)), None),
                Err(error) => (error.kind().code_and_name().1, None, Some(Json::of(error))),
            };
            let cached = invocation.cached;
            invocation.journal.push(Event::Finished {
                outcome: name.to_owned(),
                value,
                error,
                cached,
                duration_ms,
            });
            if let Err(failure) = self.flush(&mut invocation).await {
                outcome = Err(unrecorded(failure, &outcome, cached));
            }
        }

        let Invocation { id, call_id, cached, max_result_chars, .. } = invocation;
        match outcome {
            Ok(Output { value, content, attachment }) => {
                let text = max_result_chars.and_then(|max| cut_result(&value, max));
                Ok(CallResult {
                    value,
                    invocation_id: id,
                    call_id,
                    cached,
                    duration_ms,
                    text,
                    content,
                    attachment,
                    masked: None,
                })
            }
            Err(mut error) => {
                tracing::info!(
                    invocation = id,
                    kind = error.kind().code_and_name().1,
                    "a call failed"
                );
                (error.data.invocation_id, error.data.call_id) = (Some(id), Some(call_id));
                Err(error)
            }
        }
    }
}

fn unrecorded(mut failure: Error, outcome: &Result<Output, Error>, cached: bool) -> Error {
    failure.data.ran = match outcome {
        Ok(_) if cached => Ran::No,
        Ok(_) => Ran::Yes,
        Err(error) => error.data.ran,
    };
    if failure.data.ran != Ran::No {
        let ending =
            outcome.as_ref().err().map_or("The tool ran to its end.", |error| &error.message);
        failure.message =
            format!("{ending} That could not be recorded, so do not repeat the call. {failure}");
    }
    failure
}

/// Makes an error fit to be shown and stored. It is masked first, so that no cut splits a secret.
pub(super) fn tidy(secrets: &Secrets, mut error: Error) -> Error {
    secrets.mask_error(&mut error);
    cut_middle(&mut error.message, MESSAGE_CHARS);
    if let ErrorKind::ToolFailed { traceback: Some(traceback), .. } = &mut error.data.kind {
        cut_middle(traceback, TRACEBACK_CHARS);
    }
    error
}

/// Leaves at most `max` characters, a mark among them.
fn cut_middle(text: &mut String, max: usize) {
    const MARK_ROOM: usize = 50;
    let length = text.chars().count();
    if length > max {
        let kept = (max - MARK_ROOM) / 2;
        let offset = |chars| text.char_indices().nth(chars).map_or(text.len(), |(at, _)| at);
        let middle = offset(kept)..offset(length - kept);
        text.replace_range(middle, &format!(" [{} characters left out] ", length - 2 * kept));
    }
}

/// What the model reads of a result that is longer than `max` characters.
fn cut_result(value: &Json, max: usize) -> Option<String> {
    let text =
        serde_json::from_str::<String>(value.text()).unwrap_or_else(|_| value.text().to_owned());
    let (end, _) = text.char_indices().nth(max)?;
    Some(format!("{}\n[cut to {max} of {} characters]", &text[..end], text.chars().count()))
}
