//! One call's entry in the ledger. The entry is committed before the tool starts, and its outcome
//! before the call is answered.

use std::sync::Arc;
use std::time::Instant;

use super::invocation::{Invocation, mask_value};
use super::result_text;
use crate::protocol::{Call, CallParams, CallResult, Context, Error, Json, Masked, Output, Ran};
use crate::store::{Event, Store, ToolUse, outcome};
use crate::sys;
use crate::tools::Secrets;

pub struct Entry {
    store: Store,
    invocation_id: String,
    call_id: String,
    parent: Option<String>,
    received: Instant,
    arguments: Json,
    /// The events that are not yet committed.
    events: Vec<Event>,
    /// Whether the call's outcome is to be recorded. It is not for a resume that has claimed no
    /// approval.
    is_open: bool,
    is_cache_hit: bool,
    /// The invocation id of the equal call whose result this one gets.
    repeats: Option<String>,
    /// In a replay: the text that the model read of the result, which cannot be worked out from its
    /// blocks.
    recorded_text: Option<String>,
    /// The use of the tool that the next commit adds to the call's run, for rules that read `run`.
    used: Option<ToolUse>,
    /// The store's lease term at the time when other sidecars could first rely on this call being
    /// under way. The tool does not start if the lease has been lost since.
    lease_term: u64,
}

impl Entry {
    pub fn new(store: &Store, params: &CallParams) -> Self {
        let id = uuid::Uuid::now_v7().to_string();
        let call_id = params.call_id.clone().unwrap_or_else(|| id.clone());
        let entry = Self::with_ids(store, call_id, id);
        Self { parent: params.parent.clone(), ..entry }
    }

    /// The entry of a call that was deferred, perhaps by another sidecar.
    pub fn continuing(store: &Store, call: &Call) -> Self {
        let entry = Self::with_ids(store, call.call_id.clone(), call.invocation_id.clone());
        Self { arguments: call.arguments.clone(), ..entry }
    }

    fn with_ids(store: &Store, call_id: String, invocation_id: String) -> Self {
        Self {
            store: store.clone(),
            invocation_id,
            call_id,
            parent: None,
            received: Instant::now(),
            arguments: Json::null(),
            events: Vec::new(),
            is_open: false,
            is_cache_hit: false,
            repeats: None,
            recorded_text: None,
            used: None,
            lease_term: store.lease_term(),
        }
    }

    pub fn invocation_id(&self) -> &str {
        &self.invocation_id
    }

    /// Begins the entry, or begins it again with the arguments as they have since been settled.
    pub fn begin(&mut self, tool: &str, masked_arguments: Json, context: &Arc<Context>) {
        self.events.clear();
        self.events.push(Event::Received {
            tool: tool.to_owned(),
            call_id: self.call_id.clone(),
            arguments: masked_arguments.clone(),
            sent: None,
            context: Arc::clone(context),
            parent: self.parent.clone(),
        });
        self.arguments = masked_arguments;
        self.is_open = true;
    }

    /// Adds the arguments as they were sent, to an entry that has just begun with converted ones.
    pub fn note_sent(&mut self, masked_arguments: Json) {
        if let Some(Event::Received { sent, .. }) = self.events.first_mut() {
            *sent = Some(masked_arguments);
        }
    }

    /// The call's arguments as the ledger has them, with secrets masked.
    pub fn arguments(&self) -> &Json {
        &self.arguments
    }

    pub fn note_recorded_text(&mut self, text: String) {
        self.recorded_text = Some(text);
    }

    /// A deferred call has claimed its approval, so its entry goes on.
    pub fn reopen(&mut self) {
        self.is_open = true;
    }

    pub fn events(&mut self) -> &mut Vec<Event> {
        &mut self.events
    }

    /// Commits the start of an attempt. The tool may start once this resolves.
    pub async fn commit_start(
        &mut self,
        invocation: &Invocation,
        attempt: u32,
    ) -> Result<(), Error> {
        self.events.push(Event::Started { attempt });
        self.note_use(invocation);
        self.commit().await?;
        Ok(self.store.ensure_lease(self.lease_term)?)
    }

    /// Lets the call start although the lease was lost until now. This is only for a call whose
    /// claims are about to be checked again.
    pub fn forget_lost_leases(&mut self) {
        self.lease_term = self.store.lease_term();
    }

    fn note_use(&mut self, invocation: &Invocation) {
        let tags = invocation.tool.options().tags.clone().unwrap_or_default();
        self.used = Some(ToolUse::new(&invocation.context, invocation.name(), tags));
    }

    pub fn note_cache_hit(&mut self, invocation: &Invocation) {
        self.note_use(invocation);
        self.is_cache_hit = true;
    }

    pub fn note_repeat_of(&mut self, invocation: &Invocation, invocation_id: &str) {
        self.note_use(invocation);
        self.events.push(Event::Repeats { invocation_id: invocation_id.to_owned() });
        self.repeats = Some(invocation_id.to_owned());
    }

    /// For a call that has a result: whether its tool ran to get it.
    pub fn ran_for_result(&self) -> Ran {
        if self.is_cache_hit || self.repeats.is_some() { Ran::No } else { Ran::Yes }
    }

    /// Resolves once the events so far are committed.
    pub async fn commit(&mut self) -> Result<(), Error> {
        let was_received = matches!(self.events.first(), Some(Event::Received { .. }));
        let (events, used) = (std::mem::take(&mut self.events), self.used.take());
        let age = self.received.elapsed();
        let recorded = self.store.record_aged(&self.invocation_id, age, events, used).await;
        // An outcome cannot be added to an entry that the ledger never got.
        if was_received && recorded.is_err() {
            self.is_open = false;
        }
        Ok(recorded?)
    }

    /// Records the outcome, and makes the answer.
    pub async fn finish(
        mut self,
        invocation: &Invocation,
        outcome: Result<Output, Error>,
    ) -> Result<CallResult, Error> {
        let Output { value, content, attachment, mcp_members } = match outcome {
            Ok(output) => output,
            Err(error) => return Err(self.fail(invocation.mask_error(error)).await),
        };
        let secrets = invocation.secrets();
        let has_secrets = !secrets.is_empty();
        let masked_value =
            mask_value(Arc::clone(&secrets), &value).await.unwrap_or_else(|| value.clone());
        let joined = match self.recorded_text.take() {
            Some(text) if content.is_some() => Some(text),
            _ => result_text::joined_text(&value, content.as_ref(), Some(&invocation.tool)).await,
        };
        let masked_text = match joined.clone() {
            Some(text) => Some(mask_text(Arc::clone(&secrets), text).await),
            None => None,
        };
        if invocation.keeps_result() {
            let (content, mcp_members) = (content.clone(), mcp_members.clone());
            let kept = Output { content, mcp_members, ..Output::of(masked_value.clone()) };
            Box::pin(keep_result(&self.store, &self.invocation_id, kept, secrets)).await;
        }
        let duration_ms = self.duration_ms();
        self.events.push(Event::Finished {
            outcome: outcome::OK.to_owned(),
            value: Some(masked_value.clone()),
            text: masked_text,
            error: None,
            cached: self.is_cache_hit,
            duration_ms,
        });
        if let Err(failure) = self.commit().await {
            let ran = self.ran_for_result();
            return Err(self.identify(unrecorded(failure, ran, "The tool ran to its end.")));
        }
        let result = CallResult {
            value,
            invocation_id: self.invocation_id,
            call_id: self.call_id,
            cached: self.is_cache_hit,
            repeats: self.repeats,
            duration_ms,
            text: None,
            is_cut: false,
            content,
            attachment,
            mcp_members,
            masked: has_secrets
                .then_some(Masked { arguments: self.arguments, value: masked_value }),
        };
        Ok(result_text::with_joined_text(result, joined, Some(&invocation.tool)).await)
    }

    /// Records an error whose secrets are masked already, and returns it with the call's ids.
    pub async fn fail(mut self, error: Error) -> Error {
        if self.is_open {
            self.events.push(Event::Finished {
                outcome: error.kind_name().to_owned(),
                value: None,
                text: None,
                error: Some(error.without_content()),
                cached: self.is_cache_hit,
                duration_ms: self.duration_ms(),
            });
            if let Err(failure) = self.commit().await {
                return self.identify(unrecorded(failure, error.data.ran, &error.message));
            }
        }
        self.identify(error)
    }

    fn duration_ms(&self) -> f64 {
        self.received.elapsed().as_micros() as f64 / 1000.0
    }

    /// Logs the call's failure, and adds its ids to the error.
    fn identify(self, error: Error) -> Error {
        tracing::info!(invocation = self.invocation_id, kind = error.kind_name(), "a call failed");
        error.for_call(self.invocation_id, self.call_id)
    }
}

async fn mask_text(secrets: Arc<Secrets>, mut text: String) -> Json {
    sys::compute(text.len(), move || {
        secrets.mask(&mut text);
        Json::of(&text)
    })
    .await
}

/// The error of a call whose outcome could not be committed. `ending` is a sentence about that
/// outcome.
fn unrecorded(mut failure: Error, ran: Ran, ending: &str) -> Error {
    if ran != Ran::No {
        failure.message =
            format!("{ending} That could not be recorded, so do not repeat the call. {failure}");
    }
    failure.ran(ran)
}

/// Stores the parts of a result that the ledger does not hold, for a call that may be asked for
/// again. The caller has masked the output's `value`, and this masks the rest. A failure is only
/// logged, so the call still gets its answer.
pub async fn keep_result(
    store: &Store,
    invocation_id: &str,
    mut output: Output,
    secrets: Arc<Secrets>,
) {
    for part in [&mut output.content, &mut output.mcp_members].into_iter().flatten() {
        if let Some(masked) = mask_value(Arc::clone(&secrets), part).await {
            *part = masked;
        }
    }
    if let Err(error) = store.keep_result(invocation_id, output).await {
        tracing::warn!("the result of {invocation_id} could not be kept whole: {error}");
    }
}
