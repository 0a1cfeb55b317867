//! Joining a call's events into one entry.

use std::sync::Arc;

use super::approval::{is_live, lapse, name};
use super::clock::{self, Micros};
use super::event::{self, Event, outcome, outcome_in};
use crate::protocol::{
    ApprovalState, Json, LateResult, LedgerApproval, LedgerEntry, LedgerRuling, Replacement, Time,
};

/// An event, and when and by whom it was written.
#[derive(Debug, Clone)]
pub struct Step {
    pub at: Time,
    pub session_id: Arc<str>,
    pub event: Event,
}

/// An entry, and the steps that it was joined from.
#[derive(Debug, Clone)]
pub struct Story {
    /// Rises in the order in which calls were first recorded, whatever the clock does.
    pub number: i64,
    pub entry: LedgerEntry,
    pub steps: Vec<Step>,
    /// The size of what is stored.
    pub bytes: usize,
    pub records: usize,
}

impl Story {
    /// For the entry whose first record has these labels. Add all its records, then [`Self::join`].
    pub fn begin(number: i64, invocation: String, time: Micros, session_id: &str) -> Self {
        let entry = blank(invocation, clock::time(time), session_id);
        Self { number, entry, steps: Vec::new(), bytes: 0, records: 0 }
    }

    pub fn add_record(&mut self, session_id: &Arc<str>, time: Micros, events: &[u8]) {
        self.records += 1;
        self.bytes += events.len();
        let (events, delay) = event::decode(events);
        let (received, written) = (clock::time(time), clock::time(time.saturating_add(delay)));
        self.steps.extend(events.into_iter().map(|event| {
            let at = if matches!(event, Event::Received { .. }) { received } else { written };
            Step { at, session_id: Arc::clone(session_id), event }
        }));
    }

    /// Fills the entry in. `is_alive` is asked about a session only if the outcome hangs on it.
    pub fn join(&mut self, now: Micros, is_alive: impl FnMut(&str) -> bool) {
        join(&mut self.entry, &self.steps, now, is_alive);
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

impl LedgerRuling {
    /// Whether it is a budget's that had no room, and not the rules'. Only its words tell.
    pub fn is_shortfall(&self) -> bool {
        let named = self.rule.as_ref().zip(self.reason.as_ref());
        named.is_some_and(|(name, reason)| reason.contains(&format!("The budget '{name}' has ")))
    }
}

/// An entry of which nothing is known but its first record's labels.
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

fn join(
    entry: &mut LedgerEntry,
    steps: &[Step],
    now: Micros,
    mut is_alive: impl FnMut(&str) -> bool,
) {
    let mut runner = None;
    for step in steps {
        if let Event::Started { .. } | Event::Approval { state: ApprovalState::Used, .. } =
            step.event
        {
            // A resume that was refused before its claim does not end the story.
            runner = Some(&*step.session_id);
            entry.outcome.clear();
            (entry.finished_at, entry.duration_ms, entry.error) = (None, None, None);
        }
        apply(entry, step);
    }
    if let Some(approval) = &mut entry.approval
        && approval.state.is_some_and(is_live)
    {
        let lapsed = lapse(approval.mode, approval.expires_at, now, || is_alive(&entry.session_id));
        approval.state = lapsed.or(approval.state);
    }
    if entry.outcome.is_empty() {
        let asked = entry.approval.as_ref().filter(|_| runner.is_none());
        let settled = asked.and_then(|a| a.state.map_or(Some(outcome::PENDING), outcome_in));
        entry.outcome = match settled {
            Some(outcome) => outcome,
            None if is_alive(runner.unwrap_or(&entry.session_id)) => outcome::RUNNING,
            None => outcome::UNKNOWN,
        }
        .to_owned();
    }
}

fn apply(entry: &mut LedgerEntry, step: &Step) {
    match step.event.clone() {
        Event::Received { tool, call_id, arguments, sent, context, parent }
            if entry.tool.is_empty() =>
        {
            (entry.tool, entry.call_id, entry.parent) = (tool, call_id, parent);
            (entry.arguments, entry.sent_arguments, entry.context) = (arguments, sent, context);
        }
        Event::Received { .. } | Event::AttemptFailed { .. } => {}
        Event::Ruled { action, rule, reason } => {
            entry.ruling = Some(LedgerRuling { action: name(action), rule, reason });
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
            let was_open = approval.state.replace(state) == Some(ApprovalState::Open);
            match state {
                ApprovalState::Approved | ApprovalState::Denied if was_open => {
                    approval.answered_at = Some(step.at);
                    (approval.by, approval.reason, approval.arguments) = (by, reason, arguments);
                }
                // An edit that another process stored has been settled only now.
                ApprovalState::Used if arguments.is_some() => approval.arguments = arguments,
                ApprovalState::Open => {
                    (approval.answered_at, approval.by) = (None, None);
                    (approval.reason, approval.arguments) = (None, None);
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
        // The request's state says more, and another process may have moved it on already.
        Event::Finished { outcome, .. }
            if outcome == outcome::PENDING && entry.approval.is_some() => {}
        Event::Finished { outcome, value, text, error, cached, duration_ms } => {
            entry.text = text;
            (entry.outcome, entry.value, entry.error, entry.cached) =
                (outcome, value, error, cached);
            (entry.finished_at, entry.duration_ms) = (Some(step.at), Some(duration_ms));
        }
        Event::Late { value, error } => entry.late = Some(LateResult { at: step.at, value, error }),
    }
}
