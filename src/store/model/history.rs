//! A call's history: the events of its records, and the entry that they add up to.

use std::sync::Arc;

use super::approval::{is_live, lapse, wire_name};
use super::clock::{self, Micros};
use super::event::{self, Event, outcome, outcome_in};
use crate::protocol::{
    ApprovalState, Json, LateResult, LedgerApproval, LedgerEntry, LedgerRuling, Replacement, Time,
};

/// An event, with its time and the session that wrote it.
#[derive(Debug, Clone)]
pub struct RecordedEvent {
    pub at: Time,
    pub session_id: Arc<str>,
    pub event: Event,
}

/// One call as the ledger has it: its entry, and the events that the entry was worked out from.
#[derive(Debug, Clone)]
pub struct CallHistory {
    /// Rises in the order in which calls were first recorded, whatever the clock does.
    pub number: i64,
    pub entry: LedgerEntry,
    pub events: Vec<RecordedEvent>,
    /// The stored size of the events.
    pub bytes: usize,
    /// How many records the events came from.
    pub records: usize,
}

impl CallHistory {
    /// An empty history, from the columns of an entry's first record. Add every record, and then
    /// call [`Self::fill_entry`].
    pub fn begin(number: i64, invocation: String, time: Micros, session_id: &str) -> Self {
        let entry = blank(invocation, clock::time(time), session_id);
        Self { number, entry, events: Vec::new(), bytes: 0, records: 0 }
    }

    pub fn add_record(&mut self, session_id: &Arc<str>, time: Micros, events: &[u8]) {
        self.records += 1;
        self.bytes += events.len();
        let (events, delay) = event::decode(events);
        let received = clock::time(time);
        let written = clock::time(time.saturating_add(delay));
        for event in events {
            let at = if matches!(event, Event::Received { .. }) { received } else { written };
            self.events.push(RecordedEvent { at, session_id: Arc::clone(session_id), event });
        }
    }

    /// Works out the entry from the events. `is_alive` is asked about a session only if the outcome
    /// depends on the answer.
    pub fn fill_entry(&mut self, now: Micros, mut is_alive: impl FnMut(&str) -> bool) {
        let entry = &mut self.entry;
        let mut runner = None;
        for recorded in &self.events {
            if let Event::Started { .. } | Event::Approval { state: ApprovalState::Used, .. } =
                recorded.event
            {
                runner = Some(&*recorded.session_id);
                // An earlier resume may have been refused, which did not end the call for good.
                entry.outcome.clear();
                entry.finished_at = None;
                entry.duration_ms = None;
                entry.error = None;
            }
            apply(entry, recorded);
        }
        if let Some(approval) = &mut entry.approval
            && approval.state.is_some_and(is_live)
        {
            let asker_is_alive = || is_alive(&entry.session_id);
            if let Some(lapsed) = lapse(approval.mode, approval.expires_at, now, asker_is_alive) {
                approval.state = Some(lapsed);
            }
        }
        if entry.outcome.is_empty() {
            entry.outcome = unrecorded_outcome(entry, runner, is_alive).to_owned();
        }
    }

    /// Whether the call has yet to run, or to end.
    pub fn is_under_way(&self) -> bool {
        let state = self.entry.approval.as_ref().and_then(|approval| approval.state);
        self.entry.outcome == outcome::RUNNING || state.is_some_and(is_live)
    }
}

impl LedgerEntry {
    /// The arguments after a hook's rewrite and the approver's edit.
    pub fn final_arguments(&self) -> &Json {
        let edit = self.approval.as_ref().and_then(|approval| approval.arguments.as_ref());
        edit.or(self.rewritten_arguments.as_ref()).unwrap_or(&self.arguments)
    }
}

/// An entry that has only what the columns of its first record say.
fn blank(invocation_id: String, received_at: Time, session_id: &str) -> LedgerEntry {
    LedgerEntry {
        call_id: invocation_id.clone(),
        invocation_id,
        tool: String::new(),
        arguments: Json::null(),
        sent_arguments: None,
        context: Arc::default(),
        parent: None,
        outcome: String::new(),
        session_id: session_id.to_owned(),
        received_at,
        finished_at: None,
        duration_ms: None,
        attempts: 0,
        cached: false,
        repeats: None,
        ruling: None,
        replaced: None,
        rewritten_arguments: None,
        approval: None,
        value: None,
        text: None,
        error: None,
        refused_hosts: None,
        late: None,
    }
}

/// The outcome of a call that has no `Finished` event. `runner` is the session that last started
/// the call or used its approval.
fn unrecorded_outcome(
    entry: &LedgerEntry,
    runner: Option<&str>,
    mut is_alive: impl FnMut(&str) -> bool,
) -> &'static str {
    if runner.is_none()
        && let Some(approval) = &entry.approval
    {
        // A call that shares another call's request has no state of its own.
        let Some(state) = approval.state else { return outcome::PENDING };
        if let Some(outcome) = outcome_in(state) {
            return outcome;
        }
    }
    if is_alive(runner.unwrap_or(&entry.session_id)) { outcome::RUNNING } else { outcome::UNKNOWN }
}

fn apply(entry: &mut LedgerEntry, recorded: &RecordedEvent) {
    match recorded.event.clone() {
        Event::Received { tool, call_id, arguments, sent, context, parent }
            if entry.tool.is_empty() =>
        {
            entry.tool = tool;
            entry.call_id = call_id;
            entry.parent = parent;
            entry.arguments = arguments;
            entry.sent_arguments = sent;
            entry.context = context;
        }
        Event::Received { .. } | Event::AttemptFailed { .. } => {}
        Event::Ruled { action, rule, reason, over_budget } => {
            entry.ruling =
                Some(LedgerRuling { action: wire_name(&action), rule, reason, over_budget });
        }
        Event::Replaced { error } => entry.replaced = Some(Replacement { error }),
        Event::Rewritten { arguments } => entry.rewritten_arguments = Some(arguments),
        Event::Asked { approval_id, mode, expires_at, repeats, .. } => {
            entry.approval = Some(LedgerApproval {
                approval_id,
                mode,
                state: repeats.is_none().then_some(ApprovalState::Open),
                repeats,
                expires_at,
                answered_at: None,
                by: None,
                reason: None,
                arguments: None,
            });
        }
        Event::Approval { state, by, reason, arguments } => {
            let Some(approval) = &mut entry.approval else { return };
            let was_open = approval.state == Some(ApprovalState::Open);
            approval.state = Some(state);
            match state {
                ApprovalState::Approved | ApprovalState::Denied if was_open => {
                    approval.answered_at = Some(recorded.at);
                    approval.by = by;
                    approval.reason = reason;
                    approval.arguments = arguments;
                }
                // An edit that another process stored has been settled only now.
                ApprovalState::Used if arguments.is_some() => approval.arguments = arguments,
                ApprovalState::Open => {
                    approval.answered_at = None;
                    approval.by = None;
                    approval.reason = None;
                    approval.arguments = None;
                }
                _ => {}
            }
        }
        Event::Repeats { invocation_id } => entry.repeats = Some(invocation_id),
        Event::Started { .. } => entry.attempts += 1,
        Event::HostsRefused { hosts } => {
            let refused = entry.refused_hosts.get_or_insert_default();
            refused.retain(|host| !hosts.contains(host));
            refused.extend(hosts);
        }
        // The request's state says more than `approval_pending` does, and another process may have
        // changed that state already.
        Event::Finished { outcome, .. }
            if outcome == outcome::PENDING && entry.approval.is_some() => {}
        Event::Finished { outcome, value, text, error, cached, duration_ms } => {
            entry.outcome = outcome;
            entry.value = value;
            entry.text = text;
            entry.error = error;
            entry.cached = cached;
            entry.finished_at = Some(recorded.at);
            entry.duration_ms = Some(duration_ms);
        }
        Event::Late { value, error } => {
            entry.late = Some(LateResult { at: recorded.at, value, error })
        }
    }
}
