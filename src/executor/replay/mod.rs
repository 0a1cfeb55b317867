//! Answering calls from a ledger export. The guards are today's, as in any call. The record stands
//! in for the approver and for the tool, and says whether the cache or `once` gave the result.

mod approver;
mod difference;
mod file;
mod matching;
mod record;
mod recording;

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use self::approver::{Dismissal, RecordedApprover, refused_answer};
use self::matching::Taken;
use self::record::{Record, within_depth};
use self::recording::Found;
pub use self::recording::Recording;
use super::approval::{Approvals, Clearance, Cleared};
use super::call_key::CallKey;
use super::earlier::is_cancel;
use super::entry::Entry;
use super::hooks::RegisteredHooks;
use super::invocation::{Invocation, Origin};
use super::quotas::Quotas;
use super::screen::{self, Passed, Screened};
use super::settle::{self, Audience, Settled};
use super::validate;
use crate::protocol::{ApprovalMode, ApprovalState, Error, ErrorKind, Json, Output};
use crate::rules::{Action, Cost};
use crate::store::{Store, ToolUse};
use crate::tools::{Guard, Registry, content};

const ASKS_NO_LONGER: &str = "it needed approval then, and today nobody would be asked.";

/// The stages that a replayed call shares with any other. Running is not among them.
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
    ) -> Result<Output, Error> {
        let settled = self.settle(invocation, arguments, entry).await?;
        let _nested = self.quotas.slots.nest(invocation)?;
        let found = self.recording.take(invocation, settled.sent(), settled.seen()).await;
        let passed = match self.screen(invocation, settled, &found, entry).await {
            Ok(Screened::Passed(passed)) => passed,
            Ok(Screened::Answered(output)) => return Ok(self.answered(found, output)),
            Err(error) => return Err(self.refused(invocation, found, error)),
        };
        let taken = found.map_err(|text| self.recording.mismatch(text))?;
        if let Some(key) = key {
            key.take(self.store, invocation, entry).await?;
        }
        if let Some(output) = self.end_before_approval(invocation, &taken.record, &passed, entry)? {
            return Ok(output);
        }
        let clearance = self.clear(invocation, &taken, passed, entry).await?;
        self.carry_out(invocation, &taken, clearance, entry).await
    }

    async fn settle(
        &self,
        invocation: &Invocation,
        arguments: Json,
        entry: &mut Entry,
    ) -> Result<Settled, Error> {
        let audience = Audience::of(&invocation.tool, || self.hooks.cover(invocation.name()));
        let settling = async {
            let checked = validate::receive(invocation, arguments, entry).await?;
            settle::settle_new(invocation, checked, audience, entry).await
        };
        let error = match settling.await {
            Ok(settled) => return Ok(settled),
            Err(error) => error,
        };
        // A secret may stand anywhere in arguments that are refused, and the entry has them masked.
        let masked = within_depth(entry.arguments().clone());
        let found = self.recording.take(invocation, &masked, &masked).await;
        Err(self.refused(invocation, found, error))
    }

    /// Rules and hooks, and then the checks that would otherwise come as the tool starts.
    async fn screen(
        &self,
        invocation: &Invocation,
        settled: Settled,
        found: &Found,
        entry: &mut Entry,
    ) -> Result<Screened, Error> {
        let screened =
            screen::screen(invocation, self.hooks, self.store, settled, entry.events()).await?;
        let Screened::Passed(passed) = &screened else { return Ok(screened) };
        if passed.asks(&invocation.tool) {
            let secrets = invocation.secrets();
            let check = move |guard: &Guard, seen: &Json| guard.refuse_hidden(seen, &secrets);
            invocation.with_guard(passed.settled.seen(), check).await?;
        }
        if !found.as_ref().is_ok_and(|taken| taken.record.may_have_failed_validation()) {
            passed.settled.validate_with_owner(invocation).await?;
        }
        Ok(screened)
    }

    /// A hook's answer stands, whatever was recorded.
    fn answered(&self, found: Found, output: Output) -> Output {
        match found {
            Ok(Taken { record, .. }) if record.was_answered_by_hook() => {}
            Ok(Taken { record, .. }) => {
                let change = "a hook answers it today, and did not then.";
                _ = self.recording.changed(&record, change);
            }
            Err(text) => _ = self.recording.mismatch(text),
        }
        output
    }

    /// A guard's refusal stands, and is a mismatch unless the record was refused alike.
    fn refused(&self, invocation: &Invocation, found: Found, error: Error) -> Error {
        let kind = error.kind().code_and_name().1;
        let is_alike = |record: &Record| {
            record.outcome() == kind && (record.stopped_by_guard().is_some() || kind != "denied")
        };
        match found {
            _ if is_cancel(&error) => {}
            Ok(Taken { record, .. }) if is_alike(&record) => {}
            Ok(Taken { record, .. }) => self.note_refusal(invocation, &record, &error),
            Err(text) => {
                let error = invocation.mask_error(error.clone());
                self.recording.mismatch(format!("{text}\n{error}"));
            }
        }
        error
    }

    fn note_refusal(&self, invocation: &Invocation, record: &Record, error: &Error) {
        let error = invocation.mask_error(error.clone());
        let change =
            format!("its outcome was `{}`, and today it is this. {error}", record.outcome());
        _ = self.recording.changed(record, &change);
    }

    /// For a record that came neither to an approver, nor to the cache or its tool. `None` for any
    /// other.
    fn end_before_approval(
        &self,
        invocation: &Invocation,
        record: &Record,
        passed: &Passed,
        entry: &mut Entry,
    ) -> Result<Option<Output>, Error> {
        let changed = |change: &str| self.recording.changed(record, change);
        if let Some(cause) = record.stopped_by_guard() {
            return Err(changed(&format!("{cause} then, and today it would go on.")));
        }
        if record.approval.is_some() || record.attempts > 0 || record.cached {
            return Ok(None);
        }
        if record.needed_approval() && !may_ask(invocation, record, passed) {
            return Err(changed(ASKS_NO_LONGER));
        }
        if record.ran_short() && passed.ruling.costs.is_empty() {
            return Err(changed("a budget refused it then, and today none covers it."));
        }
        self.outcome(invocation, record, entry)?.map(Some)
    }

    /// Puts the call to its recorded approver, if it needs approval today.
    async fn clear(
        &self,
        invocation: &mut Invocation,
        taken: &Taken,
        mut passed: Box<Passed>,
        entry: &mut Entry,
    ) -> Result<Clearance, Error> {
        let (record, approver) = (&taken.record, RecordedApprover::new(&taken.record));
        invocation.origin.approver = Arc::clone(&approver) as _;
        if invocation.mode == ApprovalMode::Defer && record.was_deferred() {
            self.recording.deferred.lock().insert(invocation.id.clone(), taken.clone());
        } else {
            invocation.mode = ApprovalMode::Wait;
        }
        if record.approval.is_some() && may_ask(invocation, record, &passed) {
            passed.ruling.action = Action::Ask;
        }
        if record.cached {
            passed.ruling.costs.clear();
        }
        let error = match self.approvals.clear(invocation, passed, entry).await {
            Ok(clearance) => return Ok(clearance),
            Err(error) => error,
        };
        let is_pending = matches!(error.kind(), ErrorKind::ApprovalPending { .. });
        Err(match approver.dismissal() {
            Some(Dismissal::Mismatch(change)) => self.recording.changed(record, &change),
            Some(Dismissal::AsRecorded) => {
                self.outcome(invocation, record, entry)?.err().unwrap_or(error)
            }
            None if is_pending || is_cancel(&error) => error,
            None => {
                self.note_refusal(invocation, record, &error);
                error
            }
        })
    }

    /// Before a deferred call is resumed: gives its request the recorded answer, unless the host has
    /// given one.
    pub async fn answer_deferred(&self, approval_id: &str) -> Result<(), Error> {
        let approval = self.approvals.find(approval_id).await?;
        let taken =
            self.recording.deferred.lock().get(&approval.request.call.invocation_id).cloned();
        let Some(Taken { record, .. }) = taken.filter(|_| approval.state == ApprovalState::Open)
        else {
            return Ok(());
        };
        let Some(answer) = record.answer(approval_id) else { return Ok(()) };
        match self.approvals.respond(answer, Origin::of_outside_answer()).await {
            // Another resume has given it meanwhile.
            Err(error) if matches!(error.kind(), ErrorKind::UnknownApproval { .. }) => Ok(()),
            Err(refusal) => Err(self.recording.changed(&record, &refused_answer(&refusal))),
            Ok(()) => Ok(()),
        }
    }

    /// For a deferred call that has tried to claim its approval.
    pub async fn carry_out_resumed(
        &self,
        invocation: &Invocation,
        clearance: Result<Clearance, Error>,
        entry: &mut Entry,
    ) -> Result<Output, Error> {
        let Some(taken) = self.recording.deferred.lock().get(&invocation.id).cloned() else {
            return Err(ErrorKind::InternalError.error("A deferred call has lost its record."));
        };
        match clearance {
            Ok(clearance) => self.carry_out(invocation, &taken, clearance, entry).await,
            Err(error) => {
                if !is_cancel(&error) && taken.record.used_its_tool() {
                    self.note_refusal(invocation, &taken.record, &error);
                }
                Err(error)
            }
        }
    }

    async fn carry_out(
        &self,
        invocation: &Invocation,
        taken: &Taken,
        clearance: Clearance,
        entry: &mut Entry,
    ) -> Result<Output, Error> {
        let (cleared, record) = match clearance {
            Clearance::Run(cleared) => (cleared, &*taken.record),
            Clearance::Answered(output) => return Ok(output),
        };
        self.check_as_recorded(invocation, taken, &cleared)?;
        let outcome = self.outcome(invocation, record, entry)?;
        if record.attempts > 0 {
            let started = self.start(invocation, record, &cleared, entry).await;
            started.inspect_err(|error| self.note_refusal(invocation, record, error))?;
        }
        if record.has_passed_after_hook() {
            return outcome;
        }
        self.hooks.after(invocation, cleared.settled().seen(), outcome, entry).await
    }

    /// Refuses a call to which the record's result does not belong.
    fn check_as_recorded(
        &self,
        invocation: &Invocation,
        taken: &Taken,
        cleared: &Cleared,
    ) -> Result<(), Error> {
        let record = &*taken.record;
        let changed = |change: &str| self.recording.changed(record, change);
        let changes = taken.changes_in(cleared.settled().seen(), &invocation.secrets());
        if let Some(approval) = &record.approval {
            let has_run = approval.state == Some(ApprovalState::Used);
            if !cleared.was_approved() {
                let error = changed(ASKS_NO_LONGER);
                // After a plain yes the result still holds, and only the report tells of the change.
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

    /// What the call was answered then. The outer error is a mismatch.
    fn outcome(
        &self,
        invocation: &Invocation,
        record: &Record,
        entry: &mut Entry,
    ) -> Result<Result<Output, Error>, Error> {
        let changed = |change: &str| self.recording.changed(record, change);
        let result = record.result().map_err(|lack| changed(&format!("{lack}.")))?;
        if let Some(first) = &record.repeats {
            if invocation.tool.once().is_none() {
                return Err(changed("`once` kept it from running then, and today it would run."));
            }
            entry.note_repeat_of(invocation, first);
        } else if record.cached {
            entry.note_cache_hit(invocation);
        }
        Ok(result.map(|value| {
            let mut output = Output::of(value);
            if invocation.tool.from_server.is_some() && record.replaced.is_none() {
                let text = content::text_of_value(record.text.as_ref().unwrap_or(&output.value));
                output.content = Some(Json::of(&json!([{ "type": "text", "text": text }])));
                entry.note_recorded_text(record.text.as_ref().map(|_| text));
            }
            output
        }))
    }

    /// Counts the call as if its tool had started, for `max_calls`, budgets and rules that remember.
    async fn start(
        &self,
        invocation: &Invocation,
        record: &Record,
        cleared: &Cleared,
        entry: &mut Entry,
    ) -> Result<(), Error> {
        if record.was_charged() {
            self.quotas.count_call(invocation).await?;
            // A replay takes no time, so in a shorter window its charges would never free up.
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

/// Whether today's guards ask about the call, or could have in the state that there was then.
fn may_ask(invocation: &Invocation, record: &Record, passed: &Passed) -> bool {
    let is_asking = |cost: &Cost| cost.budget.text.action == Action::Ask;
    let may_be_in_doubt = invocation.tool.once().is_some() && record.follows_failure;
    passed.asks(&invocation.tool)
        || may_be_in_doubt
        || (record.ran_short() && passed.ruling.costs.iter().any(is_asking))
}
