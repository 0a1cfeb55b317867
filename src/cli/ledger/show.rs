//! `sidecall ledger show`: one call, step by step.

use std::process::ExitCode;

use serde::Serialize;

use super::style::style_of;
use crate::cli::error::{CliError, CliResult};
use crate::cli::output::{self, BOLD, DIM, OutputFormat};
use crate::cli::terminal::{self, short_id, visible};
use crate::protocol::{Json, LedgerEntry, Time};
use crate::report::{describe_event, error_details, unrecorded_status};
use crate::store::{CallHistory, Event, RecordedEvent, Store};

pub async fn run(id: &str, store: &Store, format: OutputFormat) -> CliResult {
    let history = only_match(id, store.find_by_id(id, None).await?)?;
    if format == OutputFormat::Json {
        let events = history.events.iter().map(EventJson::from).collect();
        output::json(&EntryJson { entry: &history.entry, events });
    } else {
        print_entry(&history);
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(Serialize)]
struct EntryJson<'a> {
    #[serde(flatten)]
    entry: &'a LedgerEntry,
    events: Vec<EventJson<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EventJson<'a> {
    at: Time,
    session_id: &'a str,
    #[serde(flatten)]
    event: &'a Event,
}

impl<'a> From<&'a RecordedEvent> for EventJson<'a> {
    fn from(recorded: &'a RecordedEvent) -> Self {
        Self { at: recorded.at, session_id: &recorded.session_id, event: &recorded.event }
    }
}

fn only_match(id: &str, mut found: Vec<CallHistory>) -> Result<CallHistory, CliError> {
    let id = visible(id);
    if found.len() > 1 {
        let ids: Vec<_> =
            found.iter().map(|history| short_id(&history.entry.invocation_id)).collect();
        let ids = ids.join(", ");
        return Err(CliError::usage(format!(
            "'{id}' fits several calls, such as {ids}. Name one."
        )));
    }
    let missing = format!("No call in the ledger has the id '{id}'. See `sidecall ledger list`.");
    found.pop().ok_or_else(|| CliError::usage(missing))
}

fn print_entry(CallHistory { entry, events, .. }: &CallHistory) {
    let style = style_of(&entry.outcome);
    let took =
        entry.duration_ms.map(|ms| format!(" in {}", terminal::format_duration(ms / 1000.0)));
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
    for recorded in events {
        let (verb, detail) = describe_event(&recorded.event, terminal::local_time);
        let elsewhere = if *recorded.session_id == entry.session_id {
            String::new()
        } else {
            format!("  {DIM}(process {}){DIM:#}", short_id(&recorded.session_id))
        };
        let (at, detail) = (terminal::local_time(recorded.at), visible(&detail));
        let line = format!("{DIM}{at}{DIM:#}  {BOLD}{verb:9}{BOLD:#}  {detail}{elsewhere}");
        output::line(line.trim_end());
    }
    if let Some(note) = unrecorded_status(entry, events) {
        output::line(format!("\n{note}"));
    }
    for (name, text) in error_details(entry) {
        output::line(format!("\n{DIM}{name}{DIM:#}"));
        for line in text.lines() {
            output::line(format!("{DIM}│{DIM:#} {}", visible(line)));
        }
    }
}
