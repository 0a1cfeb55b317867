//! A call's events, and its error, in words.

use serde_json::Value;

use super::text::{one_line, short_id};
use crate::protocol::{ApprovalState, Json, LedgerEntry, Time};
use crate::store::{Event, RecordedEvent, outcome, wire_name};

/// An event as a verb and its details. The caller must still escape both for its terminal or page.
/// `time` formats a time.
pub fn describe_event(event: &Event, time: impl Fn(Time) -> String) -> (String, String) {
    let part = |before: &str, text: &Option<String>| {
        text.as_ref().map(|text| format!("{before}{text}")).unwrap_or_default()
    };
    let result = |value: &Option<Json>, error: &Option<Json>| {
        error.as_ref().map(error_message).or_else(|| value.as_ref().map(one_line))
    };
    let (verb, detail) = match event {
        Event::Received { arguments, .. } => ("received", one_line(arguments)),
        Event::Ruled { action, rule, reason, .. } => {
            let rule = rule.as_deref().unwrap_or("default_action");
            ("ruled", format!("{}, by {rule}{}", wire_name(action), part(": ", reason)))
        }
        Event::Rewritten { arguments } => {
            ("rewritten", format!("by a hook: {}", one_line(arguments)))
        }
        Event::Asked { repeats: Some(first), .. } => {
            ("asked", format!("the same as call {}, which has the answer", short_id(first)))
        }
        Event::Asked { mode, expires_at, reason, .. } => {
            let until = time(*expires_at);
            ("asked", format!("{}, until {until}{}", wire_name(mode), part(": ", reason)))
        }
        Event::Approval { state, by, reason, arguments } => {
            let verb = match state {
                ApprovalState::Open => "reopened".to_owned(),
                ApprovalState::Used => "claimed".to_owned(),
                state => wire_name(state),
            };
            let edit = part("with the edit ", &arguments.as_ref().map(one_line));
            let reason = reason.as_ref().map(|reason| format!("({reason})")).unwrap_or_default();
            let parts = [part("by ", by), edit, reason];
            return (
                verb,
                parts.into_iter().filter(|p| !p.is_empty()).collect::<Vec<_>>().join(" "),
            );
        }
        Event::Replaced { error } => {
            let instead = part(", in place of: ", &error.as_ref().map(error_message));
            ("replaced", format!("a hook gave the value{instead}"))
        }
        Event::Repeats { invocation_id } => {
            ("repeats", format!("call {}, and gets its result", short_id(invocation_id)))
        }
        Event::Started { attempt: ..=1 } => ("started", String::new()),
        Event::Started { attempt } => ("started", format!("attempt {attempt}")),
        Event::HostsRefused { hosts } => {
            ("refused", format!("by its sandbox: {}", hosts.join(", ")))
        }
        Event::AttemptFailed { attempt, error } => {
            ("failed", format!("attempt {attempt}: {}", error_message(error)))
        }
        Event::Finished { outcome, .. } if outcome == outcome::PENDING => {
            ("answered", outcome.clone())
        }
        Event::Finished { outcome, value, error, cached, .. } => {
            let source = if *cached { ", from the cache" } else { "" };
            ("answered", format!("{outcome}{source}{}", part(": ", &result(value, error))))
        }
        Event::Late { value, error } => ("returned", part("late: ", &result(value, error))),
    };
    (verb.to_owned(), detail)
}

/// The `message` of a stored error, or else the whole error as JSON.
pub fn error_message(error: &Json) -> String {
    match crate::json::parse(error.text()).map(|error| error["message"].clone()) {
        Ok(Value::String(message)) => message,
        _ => one_line(error),
    }
}

/// A sentence on where a call stands, if no event says so: the call still waits, or no process was
/// there to record its end.
pub fn unrecorded_status(entry: &LedgerEntry, events: &[RecordedEvent]) -> Option<&'static str> {
    let state = entry.approval.as_ref().and_then(|approval| approval.state);
    let records_state = |recorded: &RecordedEvent| matches!(recorded.event, Event::Approval { state: new, .. } if Some(new) == state);
    Some(match (entry.outcome.as_str(), state) {
        (outcome::UNKNOWN, _) => {
            "Its sidecar died before it had an outcome. The tool may have run."
        }
        (_, Some(ApprovalState::Open)) => "It waits for an answer: see `sidecall approvals`.",
        (outcome::PENDING, Some(ApprovalState::Approved)) => "It waits to be resumed.",
        _ if events.iter().any(records_state) => return None,
        (_, Some(ApprovalState::Expired)) => "The request has expired.",
        (_, Some(ApprovalState::Cancelled)) => "Its sidecar died while it waited. It did not run.",
        _ => return None,
    })
}

/// The traceback or the stderr that an error holds, each with its name.
pub fn error_details(entry: &LedgerEntry) -> Vec<(&'static str, String)> {
    let error = entry.error.as_ref().and_then(|error| crate::json::parse(error.text()).ok());
    let detail = |name| {
        let text = error.as_ref()?["data"][name].as_str().filter(|text| !text.is_empty())?;
        Some((name, text.to_owned()))
    };
    ["traceback", "stderr"].into_iter().filter_map(detail).collect()
}
