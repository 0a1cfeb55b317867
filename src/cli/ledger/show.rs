//! `sidecall ledger show`: one call, step by step.

use std::process::ExitCode;

use serde::Serialize;
use serde_json::Value;

use super::wording::style_of;
use crate::cli::outcome::{Failure, Outcome};
use crate::cli::output;
use crate::cli::output::{BOLD, DIM};
use crate::cli::terminal::{self, one_line, short_id, spelling, visible};
use crate::protocol::{ApprovalState, Json, LedgerEntry, Time};
use crate::store::{Event, Filter, Order, Step, Store, Story};

pub async fn run(id: &str, store: &Store, json: bool) -> Outcome {
    let story = find(id, store).await?;
    if json {
        let events = story.steps.iter().map(Told::from).collect();
        output::json(&Shown { entry: &story.entry, events });
    } else {
        tell(&story);
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    entry: &'a LedgerEntry,
    events: Vec<Told<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Told<'a> {
    at: Time,
    session_id: &'a str,
    #[serde(flatten)]
    event: &'a Event,
}

impl<'a> From<&'a Step> for Told<'a> {
    fn from(step: &'a Step) -> Self {
        Self { at: step.at, session_id: &step.session_id, event: &step.event }
    }
}

async fn find(id: &str, store: &Store) -> Result<Story, Failure> {
    let search = async |filter, limit| store.page(filter, Order::NewestFirst, None, limit).await;
    let whole = |id: &str| Filter { invocation_id: Some(id.to_owned()), ..Filter::default() };
    if let Some(invocation_id) = store.invocation_of(id).await? {
        return one_of(id, search(whole(&invocation_id), 1).await?.stories);
    }
    // A short id could be both a model's call id and a chance part of an invocation's.
    let by_call = Filter { call_id: Some(id.to_owned()), ..Filter::default() };
    let by_part = Filter { id_part: Some(id.to_owned()), ..Filter::default() };
    let looks_like_ours = id.len() >= 8 && id.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
    for filter in if looks_like_ours { [by_part, by_call] } else { [by_call, by_part] } {
        let found = search(filter, 5).await?.stories;
        if !found.is_empty() {
            return one_of(id, found);
        }
    }
    one_of(id, Vec::new())
}

fn one_of(id: &str, mut found: Vec<Story>) -> Result<Story, Failure> {
    let id = visible(id);
    if found.len() > 1 {
        let ids: Vec<_> = found.iter().map(|story| short_id(&story.entry.invocation_id)).collect();
        let ids = ids.join(", ");
        return Err(Failure::usage(format!("'{id}' fits several calls, such as {ids}. Name one.")));
    }
    let missing = format!("No call in the ledger has the id '{id}'. See `sidecall ledger list`.");
    found.pop().ok_or_else(|| Failure::usage(missing))
}

fn tell(Story { entry, steps, .. }: &Story) {
    let style = style_of(&entry.outcome);
    let took = entry.duration_ms.map(|ms| format!(" in {}", terminal::span(ms / 1000.0)));
    output::line(format!(
        "{BOLD}{}{BOLD:#}  {style}{}{style:#}{}",
        visible(&entry.tool),
        visible(&entry.outcome),
        took.unwrap_or_default()
    ));
    let fact =
        |name, value: &str| output::line(format!("{DIM}{name:10}{DIM:#}  {}", visible(value)));
    fact("invocation", &entry.invocation_id);
    if entry.call_id != entry.invocation_id {
        fact("call", &entry.call_id);
    }
    if let Some(approval) = &entry.approval {
        fact("approval", &approval.approval_id);
    }
    if !entry.context.0.is_empty() {
        fact("context", &terminal::pairs(&Json::of(&entry.context)));
    }
    output::line("");
    for step in steps {
        let (verb, detail) = describe(&step.event);
        let elsewhere = match *step.session_id == entry.session_id {
            true => String::new(),
            false => format!("  {DIM}(process {}){DIM:#}", short_id(&step.session_id)),
        };
        let (at, detail) = (terminal::local_time(step.at), visible(&detail));
        let line = format!("{DIM}{at}{DIM:#}  {BOLD}{verb:9}{BOLD:#}  {detail}{elsewhere}");
        output::line(line.trim_end());
    }
    if let Some(note) = epilogue(entry, steps) {
        output::line(format!("\n{note}"));
    }
    let error = entry.error.as_ref().and_then(|error| crate::json::parse(error.text()).ok());
    for name in ["traceback", "stderr"] {
        let text = error.as_ref().and_then(|error| error["data"][name].as_str());
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            output::line(format!("\n{DIM}{name}{DIM:#}"));
            for line in text.lines() {
                output::line(format!("{DIM}│{DIM:#} {}", visible(line)));
            }
        }
    }
}

fn describe(event: &Event) -> (String, String) {
    let part = |before: &str, text: &Option<String>| {
        text.as_ref().map(|text| format!("{before}{text}")).unwrap_or_default()
    };
    let result = |value: &Option<Json>, error: &Option<Json>| {
        error.as_ref().map(message).or_else(|| value.as_ref().map(one_line))
    };
    let (verb, detail) = match event {
        Event::Received { arguments, .. } => ("received", one_line(arguments)),
        Event::Ruled { action, rule, reason } => {
            let rule = rule.as_deref().unwrap_or("default_action");
            ("ruled", format!("{}, by {rule}{}", spelling(action), part(": ", reason)))
        }
        Event::Rewritten { arguments } => {
            ("rewritten", format!("by a hook: {}", one_line(arguments)))
        }
        Event::Asked { repeats: Some(first), .. } => {
            ("asked", format!("the same as call {}, which has the answer", short_id(first)))
        }
        Event::Asked { mode, expires_at, reason, .. } => {
            let until = terminal::local_time(*expires_at);
            ("asked", format!("{}, until {until}{}", spelling(mode), part(": ", reason)))
        }
        Event::Approval { state, by, reason, arguments } => {
            let verb = match state {
                ApprovalState::Open => "reopened".to_owned(),
                ApprovalState::Used => "claimed".to_owned(),
                state => spelling(state),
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
            let instead = part(", in place of: ", &error.as_ref().map(message));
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
            ("failed", format!("attempt {attempt}: {}", message(error)))
        }
        Event::Finished { outcome, .. } if outcome == "approval_pending" => {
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

fn message(error: &Json) -> String {
    match crate::json::parse(error.text()).map(|error| error["message"].clone()) {
        Ok(Value::String(message)) => message,
        _ => one_line(error),
    }
}

/// What no event says, because nobody was there to write it.
fn epilogue(entry: &LedgerEntry, steps: &[Step]) -> Option<&'static str> {
    let state = entry.approval.as_ref().and_then(|approval| approval.state);
    let is_told =
        |step: &Step| matches!(step.event, Event::Approval { state: s, .. } if Some(s) == state);
    Some(match (entry.outcome.as_str(), state) {
        ("unknown", _) => "Its sidecar died before it had an outcome. The tool may have run.",
        (_, Some(ApprovalState::Open)) => "It waits for an answer: see `sidecall approvals`.",
        ("approval_pending", Some(ApprovalState::Approved)) => "It waits to be resumed.",
        _ if steps.iter().any(is_told) => return None,
        (_, Some(ApprovalState::Expired)) => "The request has expired.",
        (_, Some(ApprovalState::Cancelled)) => "Its sidecar died while it waited. It did not run.",
        _ => return None,
    })
}
