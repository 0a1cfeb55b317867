//! One call's entry in the ledger. It is there before the tool starts, and has its outcome before
//! the call is answered.

use std::sync::Arc;
use std::time::Instant;

use super::answer;
use super::invocation::{Invocation, mask_value};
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
    /// Whether the call's outcome belongs in the ledger. Not so for a resume that claims nothing.
    is_open: bool,
    is_cache_hit: bool,
    /// The equal call whose result it is given.
    repeats: Option<String>,
    /// In a replay: what a model read of the result, which cannot be worked out from its blocks.
    recorded_text: Option<String>,
    /// What its run is to remember, from the next commit on.
    used: Option<ToolUse>,
    /// The store's, as of when others could first rely on the call being under way.
    lease_term: u64,
}

impl Entry {
    pub fn new(store: &Store, params: &CallParams) -> Self {
        let id = uuid::Uuid::now_v7().to_string();
        let entry = Self::with_ids(store, params.call_id.as_ref().unwrap_or(&id).clone(), id);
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
        (self.arguments, self.is_open) = (masked_arguments, true);
    }

    /// For an entry that has just begun with arguments that were converted from these.
    pub fn note_sent(&mut self, masked_arguments: Json) {
        if let Some(Event::Received { sent, .. }) = self.events.first_mut() {
            *sent = Some(masked_arguments);
        }
    }

    /// Masked, as they stand in the ledger.
    pub fn arguments(&self) -> &Json {
        &self.arguments
    }

    pub fn note_recorded_text(&mut self, text: Option<String>) {
        self.recorded_text = text;
    }

    /// A deferred call has claimed its approval, so its entry goes on.
    pub fn reopen(&mut self) {
        self.is_open = true;
    }

    pub fn events(&mut self) -> &mut Vec<Event> {
        &mut self.events
    }

    /// Resolves when the tool may start.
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

    /// For a call whose standing among the others is about to be checked again.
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

    /// Whether the tool ran for a call that has a result.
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
        self.is_open &= recorded.is_ok() || !was_received;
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
        let joined = match self.recorded_text.take().filter(|_| content.is_some()) {
            Some(text) => Some(text),
            None => answer::joined_text(&value, content.as_ref(), Some(&invocation.tool)).await,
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
        let duration_ms =
            self.add_outcome(outcome::OK, Some(masked_value.clone()), masked_text, None);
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
        Ok(answer::with_joined_text(result, joined, Some(&invocation.tool)).await)
    }

    /// Records an error in which secrets are masked already, and makes the answer.
    pub async fn fail(mut self, error: Error) -> Error {
        if self.is_open {
            self.add_outcome(
                error.kind().code_and_name().1,
                None,
                None,
                Some(error.without_content()),
            );
            if let Err(failure) = self.commit().await {
                return self.identify(unrecorded(failure, error.data.ran, &error.message));
            }
        }
        self.identify(error)
    }

    /// Gives the call's duration in milliseconds.
    fn add_outcome(
        &mut self,
        outcome: &str,
        value: Option<Json>,
        text: Option<Json>,
        error: Option<Json>,
    ) -> f64 {
        let duration_ms = self.received.elapsed().as_micros() as f64 / 1000.0;
        let (outcome, cached) = (outcome.to_owned(), self.is_cache_hit);
        self.events.push(Event::Finished { outcome, value, text, error, cached, duration_ms });
        duration_ms
    }

    fn identify(self, mut error: Error) -> Error {
        let kind = error.kind().code_and_name().1;
        tracing::info!(invocation = self.invocation_id, kind, "a call failed");
        (error.data.invocation_id, error.data.call_id) =
            (Some(self.invocation_id), Some(self.call_id));
        error
    }
}

async fn mask_text(secrets: Arc<Secrets>, mut text: String) -> Json {
    sys::compute(text.len(), move || {
        secrets.mask(&mut text);
        Json::of(&text)
    })
    .await
}

/// The store's `failure`, for a call that came to this `ending`.
fn unrecorded(mut failure: Error, ran: Ran, ending: &str) -> Error {
    if ran != Ran::No {
        failure.message =
            format!("{ending} That could not be recorded, so do not repeat the call. {failure}");
    }
    failure.ran(ran)
}

/// Keeps what the ledger will not hold of a result. If that fails, the call still has its answer.
/// Only the output's value is masked already.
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
