//! Answering calls from a ledger export. Today's guards apply, as in any call. The record stands in
//! for the approver and for the tool, and says whether the cache or `once` gave the result.

mod approver;
mod difference;
mod file;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod matching;
mod record;
mod recording;

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use self::approver::{Dismissal, RecordedApprover, refused_answer};
use self::matching::MatchedRecord;
use self::record::{RecordedCall, within_depth};
use self::recording::RecordLookup;
pub use self::recording::Recording;
use super::approval::{Approvals, Cleared};
use super::call_key::{self, CallKey};
use super::early_end::EarlyEnd;
use super::entry::Entry;
use super::hooks::RegisteredHooks;
use super::invocation::{Invocation, Origin};
use super::judge::{self, Passed};
use super::once::Admission;
use super::quotas::Quotas;
use super::settle::{self, Settled};
use super::validate;
use crate::protocol::{ApprovalMode, ApprovalState, Error, ErrorKind, Json, Output};
use crate::rules::{Action, Cost};
use crate::store::{Store, ToolUse};
use crate::tools::{Registry, content};

const ASKS_NO_LONGER: &str = "it needed approval then, and today nobody would be asked.";

/// The stages that a replayed call shares with any other. The one that runs a tool is not among
/// them.
pub struct Replay<'a> {
    pub recording: &'a Recording,
    pub store: &'a Store,
    pub registry: &'a Registry,
    pub hooks: &'a RegisteredHooks,
    pub quotas: &'a Quotas,
    pub approvals: &'a Approvals,
}

impl Replay<'_> {
    pub async fn pipeline(
        &self,
        invocation: &mut Invocation,
        arguments: Json,
        key: Option<CallKey>,
        entry: &mut Entry,
    ) -> Result<Output, EarlyEnd> {
        let settled = self.settle(invocation, arguments, entry).await?;
        let _nested = self.quotas.slots.nest(invocation)?;
        let (passed, matched) = self.judge_and_match(invocation, settled, entry).await?;
        call_key::take(key, self.store, invocation, entry).await?;
        self.end_if_recorded_before_approval(invocation, &matched.record, &passed, entry)?;
        let cleared = self.clear(invocation, &matched, passed, entry).await?;
        Ok(self.complete(invocation, &matched, cleared, entry).await?)
    }

    async fn settle(
        &self,
        invocation: &Invocation,
        arguments: Json,
        entry: &mut Entry,
    ) -> Result<Settled, Error> {
        let settling = async {
            let checked = validate::receive(invocation, arguments, entry).await?;
            settle::settle_new(invocation, checked, self.hooks, entry).await
        };
        let error = match settling.await {
            Ok(settled) => return Ok(settled),
            Err(error) => error,
        };
        // Refused arguments may hold a secret anywhere, so the record is looked up by the masked
        // ones.
        let masked = within_depth(entry.arguments().clone());
        let found = self.recording.take(invocation, &masked, &masked).await;
        self.compare_refusal(invocation, found, &error);
        Err(error)
    }

    /// Takes the call's record, and applies today's rules and hook. If they end the call, that
    /// stands whatever was recorded, and a difference is only reported.
    async fn judge_and_match(
        &self,
        invocation: &Invocation,
        settled: Settled,
        entry: &mut Entry,
    ) -> Result<(Box<Passed>, MatchedRecord), EarlyEnd> {
        let found = self.recording.take(invocation, settled.sent(), settled.seen()).await;
        let end = match self.judge(invocation, settled, &found, entry).await {
            Ok(passed) => {
                return Ok((passed, found.map_err(|text| self.recording.mismatch(text))?));
            }
            Err(end) => end,
        };
        match &end {
            EarlyEnd::Answered(_) => self.compare_answer_by_hook(found),
            EarlyEnd::Failed(error) => self.compare_refusal(invocation, found, error),
        }
        Err(end)
    }

    /// Applies the rules and the hook, and then the checks that would otherwise come with a request
    /// or as the tool starts.
    async fn judge(
        &self,
        invocation: &Invocation,
        settled: Settled,
        found: &RecordLookup,
        entry: &mut Entry,
    ) -> Result<Box<Passed>, EarlyEnd> {
        let passed =
            judge::judge(invocation, self.hooks, self.store, settled, entry.events()).await?;
        if passed.asks(&invocation.tool) {
            invocation.refuse_hidden_arguments(passed.settled.seen()).await?;
        }
        if !found.as_ref().is_ok_and(|matched| matched.record.may_have_failed_validation()) {
            passed.settled.validate_with_owner(invocation).await?;
        }
        Ok(passed)
    }

    /// Notes a mismatch for a call that a hook has answered, unless a hook answered its record too.
    fn compare_answer_by_hook(&self, found: RecordLookup) {
        match found {
            Ok(MatchedRecord { record, .. }) if record.was_answered_by_hook() => {}
            Ok(MatchedRecord { record, .. }) => {
                self.recording.changed(&record, "a hook answers it today, and did not then.");
            }
            Err(text) => {
                self.recording.mismatch(text);
            }
        }
    }

    /// Notes a mismatch for a call that was refused, unless its record was refused in the same way.
    fn compare_refusal(&self, invocation: &Invocation, found: RecordLookup, error: &Error) {
        if error.is_cancel() {
            return;
        }
        let is_denial = matches!(error.kind(), ErrorKind::Denied { .. });
        let is_alike = |record: &RecordedCall| {
            record.outcome() == error.kind_name()
                && (!is_denial || record.stopped_by_guard().is_some())
        };
        match found {
            Ok(MatchedRecord { record, .. }) if is_alike(&record) => {}
            Ok(MatchedRecord { record, .. }) => self.note_refusal(invocation, &record, error),
            Err(text) => {
                let error = invocation.mask_error(error.clone());
                self.recording.mismatch(format!("{text}\n{error}"));
            }
        }
    }

    fn note_refusal(&self, invocation: &Invocation, record: &RecordedCall, error: &Error) {
        let error = invocation.mask_error(error.clone());
        let change =
            format!("its outcome was `{}`, and today it is this. {error}", record.outcome());
        self.recording.changed(record, &change);
    }

    /// Ends the call if the recorded one reached neither an approver, nor the cache, nor its tool.
    fn end_if_recorded_before_approval(
        &self,
        invocation: &Invocation,
        record: &RecordedCall,
        passed: &Passed,
        entry: &mut Entry,
    ) -> Result<(), EarlyEnd> {
        let changed = |change: &str| EarlyEnd::Failed(self.recording.changed(record, change));
        if let Some(cause) = record.stopped_by_guard() {
            return Err(changed(&format!("{cause} then, and today it would go on.")));
        }
        if record.approval.is_some() || record.attempts > 0 || record.cached {
            return Ok(());
        }
        if record.needed_approval() && !may_ask(invocation, record, passed) {
            return Err(changed(ASKS_NO_LONGER));
        }
        if record.exceeded_budget() && passed.ruling.costs.is_empty() {
            return Err(changed("a budget refused it then, and today none covers it."));
        }
        let recorded = self.outcome(invocation, record, entry)?;
        Err(recorded.map_or_else(EarlyEnd::Failed, EarlyEnd::Answered))
    }

    /// Asks the recorded approver, if the call needs approval today.
    async fn clear(
        &self,
        invocation: &mut Invocation,
        matched: &MatchedRecord,
        mut passed: Box<Passed>,
        entry: &mut Entry,
    ) -> Result<Cleared, EarlyEnd> {
        let record = &matched.record;
        let approver = RecordedApprover::new(record);
        invocation.origin.approver = Arc::clone(&approver) as _;
        if invocation.mode == ApprovalMode::Defer && record.was_deferred() {
            self.recording.note_deferred(&invocation.id, matched);
        } else {
            invocation.mode = ApprovalMode::Wait;
        }
        if record.approval.is_some() && may_ask(invocation, record, &passed) {
            passed.ruling.action = Action::Ask;
        }
        if record.cached {
            passed.ruling.costs.clear();
        }
        let error = match self.approvals.clear(invocation, passed, Admission::First, entry).await {
            Err(EarlyEnd::Failed(error)) => error,
            cleared => return cleared,
        };
        let is_pending = matches!(error.kind(), ErrorKind::ApprovalPending { .. });
        let error = match approver.dismissal() {
            Some(Dismissal::Mismatch(change)) => self.recording.changed(record, &change),
            Some(Dismissal::AsRecorded) => {
                self.outcome(invocation, record, entry)?.err().unwrap_or(error)
            }
            None if is_pending || error.is_cancel() => error,
            None => {
                self.note_refusal(invocation, record, &error);
                error
            }
        };
        Err(error.into())
    }

    /// Gives a deferred request its recorded answer before it is resumed, unless the host has
    /// answered it.
    pub async fn answer_deferred(&self, approval_id: &str) -> Result<(), Error> {
        let approval = self.approvals.find(approval_id).await?;
        if approval.state != ApprovalState::Open {
            return Ok(());
        }
        let invocation_id = &approval.request.call.invocation_id;
        let Some(MatchedRecord { record, .. }) = self.recording.deferred_record(invocation_id)
        else {
            return Ok(());
        };
        let Some(answer) = record.answer(approval_id) else { return Ok(()) };
        match self.approvals.respond(answer, Origin::without_caller()).await {
            // Another resume has answered the request meanwhile.
            Err(error) if matches!(error.kind(), ErrorKind::UnknownApproval { .. }) => Ok(()),
            Err(refusal) => Err(self.recording.changed(&record, &refused_answer(&refusal))),
            Ok(()) => Ok(()),
        }
    }

    /// Completes a deferred call, which has tried to claim its approval.
    pub async fn complete_resumed(
        &self,
        invocation: &Invocation,
        cleared: Result<Cleared, EarlyEnd>,
        entry: &mut Entry,
    ) -> Result<Output, EarlyEnd> {
        let Some(matched) = self.recording.deferred_record(&invocation.id) else {
            return Err(ErrorKind::InternalError
                .error("A deferred call has lost its record.")
                .into());
        };
        if let Err(EarlyEnd::Failed(error)) = &cleared
            && !error.is_cancel()
            && matched.record.used_its_tool()
        {
            self.note_refusal(invocation, &matched.record, error);
        }
        Ok(self.complete(invocation, &matched, cleared?, entry).await?)
    }

    /// Gives a cleared call the recorded outcome, in place of running its tool.
    async fn complete(
        &self,
        invocation: &Invocation,
        matched: &MatchedRecord,
        cleared: Cleared,
        entry: &mut Entry,
    ) -> Result<Output, Error> {
        let record = &*matched.record;
        self.check_as_recorded(invocation, matched, &cleared)?;
        let outcome = self.outcome(invocation, record, entry)?;
        if record.attempts > 0
            && let Err(error) = self.count_start(invocation, record, &cleared, entry).await
        {
            self.note_refusal(invocation, record, &error);
            return Err(error);
        }
        if record.has_passed_after_hook() {
            return outcome;
        }
        self.hooks.after(invocation, cleared.settled().seen(), outcome, entry).await
    }

    /// Refuses a call that the recorded result does not belong to, because its approval or its
    /// final arguments differ.
    fn check_as_recorded(
        &self,
        invocation: &Invocation,
        matched: &MatchedRecord,
        cleared: &Cleared,
    ) -> Result<(), Error> {
        let record = &*matched.record;
        let changed = |change: &str| self.recording.changed(record, change);
        let changes = matched.changes_in(cleared.settled().seen(), &invocation.secrets());
        if let Some(approval) = &record.approval {
            let has_run = approval.state == Some(ApprovalState::Used);
            if !cleared.was_approved() {
                let error = changed(ASKS_NO_LONGER);
                // If the recorded call was approved without an edit, its result still holds, and
                // only the report mentions the change.
                return if has_run && changes.is_empty() { Ok(()) } else { Err(error) };
            }
            if !has_run {
                return Err(changed("it is approved and resumed today, and never ran then."));
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        Err(changed(&format!("after its hooks and its approver, it has other arguments:{changes}")))
    }

    /// The outcome that the recorded call had. The outer error is a mismatch: the record has no
    /// outcome that fits today.
    fn outcome(
        &self,
        invocation: &Invocation,
        record: &RecordedCall,
        entry: &mut Entry,
    ) -> Result<Result<Output, Error>, Error> {
        let changed = |change: &str| self.recording.changed(record, change);
        let result = record.result().map_err(|cause| changed(&format!("{cause}.")))?;
        if let Some(first) = &record.repeats {
            if invocation.tool.once().is_none() {
                return Err(changed("`once` kept it from running then, and today it would run."));
            }
            entry.note_repeat_of(invocation, first);
        } else if record.cached {
            entry.note_cache_hit(invocation);
        }
        Ok(result.map(|value| output_of(invocation, record, value, entry)))
    }

    /// Counts the call as if its tool had started, for `max_calls`, for budgets and for rules that
    /// read `run`.
    async fn count_start(
        &self,
        invocation: &Invocation,
        record: &RecordedCall,
        cleared: &Cleared,
        entry: &mut Entry,
    ) -> Result<(), Error> {
        if record.was_charged() {
            self.quotas.count_call(invocation).await?;
            // A replay takes no time, so a window that is shorter than the recording would never
            // free up as it did then. Such budgets are not charged.
            let outlasts = |cost: &&Cost| {
                cost.budget.text.window.is_none_or(|window| window > self.recording.length)
            };
            let costs: Vec<_> = cleared.costs().iter().filter(outlasts).cloned().collect();
            if let Some(shortfall) =
                cleared.spending().reserve_for_start(invocation, &costs).await?
            {
                return Err(shortfall.deny(invocation.name(), entry.events()));
            }
            cleared.spending().spend();
        }
        entry.commit_start(invocation, 1).await?;
        for name in &record.nested_tools {
            let tags = self.registry.listed_as(name).and_then(|tool| tool.options().tags.clone());
            let used = ToolUse::new(&invocation.context, name, tags.unwrap_or_default());
            self.store.record_aged(&invocation.id, Duration::ZERO, Vec::new(), Some(used)).await?;
        }
        Ok(())
    }
}

/// A recorded value as a tool's output. The ledger has no content blocks, so an MCP server's tool
/// gets one block with the text that the model read.
fn output_of(
    invocation: &Invocation,
    record: &RecordedCall,
    value: Json,
    entry: &mut Entry,
) -> Output {
    let mut output = Output::of(value);
    if invocation.tool.from_server.is_some() && record.replaced.is_none() {
        let text = content::text_of_value(record.text.as_ref().unwrap_or(&output.value));
        output.content = Some(Json::of(&json!([{ "type": "text", "text": text }])));
        if record.text.is_some() {
            entry.note_recorded_text(text);
        }
    }
    output
}

/// Whether today's guards ask about the call, or would have asked in the state that there was at
/// the time of the record.
fn may_ask(invocation: &Invocation, record: &RecordedCall, passed: &Passed) -> bool {
    let may_be_in_doubt = invocation.tool.once().is_some() && record.follows_failure;
    passed.asks(&invocation.tool)
        || may_be_in_doubt
        || (record.exceeded_budget() && passed.has_budget_that_asks())
}
