//! `sidecall ledger show`: one call, step by step.

use std::process::ExitCode;

use serde::Serialize;

use super::style::style_of;
use crate::cli::error::{CliError, CliResult};
use crate::cli::output::{self, BOLD, DIM, OutputFormat};
use crate::cli::terminal::{self, short_id, visible};
use crate::protocol::{Json, LedgerEntry, Time};
use crate::report::{describe, epilogue, error_details};
use crate::store::{Event, Step, Store, Story};

pub async fn run(id: &str, store: &Store, format: OutputFormat) -> CliResult {
    let story = only_match(id, store.find_by_id(id, None).await?)?;
    if format == OutputFormat::Json {
        let events = story.steps.iter().map(EventJson::from).collect();
        output::json(&EntryJson { entry: &story.entry, events });
    } else {
        print_entry(&story);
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

impl<'a> From<&'a Step> for EventJson<'a> {
    fn from(step: &'a Step) -> Self {
        Self { at: step.at, session_id: &step.session_id, event: &step.event }
    }
}

fn only_match(id: &str, mut found: Vec<Story>) -> Result<Story, CliError> {
    let id = visible(id);
    if found.len() > 1 {
        let ids: Vec<_> = found.iter().map(|story| short_id(&story.entry.invocation_id)).collect();
        let ids = ids.join(", ");
        return Err(CliError::usage(format!(
            "'{id}' fits several calls, such as {ids}. Name one."
        )));
    }
    let missing = format!("No call in the ledger has the id '{id}'. See `sidecall ledger list`.");
    found.pop().ok_or_else(|| CliError::usage(missing))
}

fn print_entry(Story { entry, steps, .. }: &Story) {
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
        let (verb, detail) = describe(&step.event, terminal::local_time);
        let elsewhere = if *step.session_id == entry.session_id {
            String::new()
        } else {
            format!("  {DIM}(process {}){DIM:#}", short_id(&step.session_id))
        };
        let (at, detail) = (terminal::local_time(step.at), visible(&detail));
        let line = format!("{DIM}{at}{DIM:#}  {BOLD}{verb:9}{BOLD:#}  {detail}{elsewhere}");
        output::line(line.trim_end());
    }
    if let Some(note) = epilogue(entry, steps) {
        output::line(format!("\n{note}"));
    }
    for (name, text) in error_details(entry) {
        output::line(format!("\n{DIM}{name}{DIM:#}"));
        for line in text.lines() {
            output::line(format!("{DIM}│{DIM:#} {}", visible(line)));
        }
    }
}
