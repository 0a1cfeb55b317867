//! `sidecall check --against-ledger`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::Serialize;

use crate::cli::error::CliError;
use crate::cli::ledger::filter;
use crate::cli::output::{self, BOLD, DIM, OutputFormat, counted};
use crate::cli::terminal::{self, clipped, visible};
use crate::executor::{Reevaluation, Rulings, SkipReason};
use crate::protocol::{Json, LedgerEntry, LedgerRuling, Time};
use crate::report::{Pages, json_line};
use crate::sidecar::Sidecar;
use crate::store::{Filter, Store};

const MOST_UNLOADED_NAMES: usize = 20;
const ARGUMENT_COLUMNS: usize = 160;
/// The JSON is written in pieces, as the changes are found.
const START_OF_JSON: &str = r#"{"changes":["#;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    judged: u64,
    would_change: u64,
    not_judged: BTreeMap<SkipReason, u64>,
    /// The first few tools of recorded calls that today's configuration does not load.
    tools_not_loaded: BTreeSet<String>,
}

/// A recorded call on which today's rules give another action.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChangedRuling<'a> {
    invocation_id: &'a str,
    call_id: &'a str,
    received_at: Time,
    tool: &'a str,
    arguments: &'a Json,
    then: &'a LedgerRuling,
    today: &'a LedgerRuling,
}

/// Prints each change as it is found, since there may be as many as there are calls.
pub async fn run(
    sidecar: &Sidecar,
    store: &Store,
    filter: filter::Args,
    format: OutputFormat,
) -> Result<Totals, CliError> {
    let registry = sidecar.executor.registry();
    registry.loaded().await;
    if let Some(failure) = registry.failures().into_iter().next() {
        return Err(CliError::setup(failure));
    }
    let (mut reevaluation, filter) = (Reevaluation::new(registry.clone()), filter.in_store(store));
    // A rule that reads `run` needs every earlier call, also those that the filter leaves out.
    let read = if reevaluation.reads_runs() { Filter::default() } else { filter.clone() };
    let (mut pages, mut totals) = (Pages::of(store, read).await?, Totals::default());
    while let Some(histories) = pages.next().await? {
        for history in &histories {
            if filter.matches(&history.entry) {
                let rulings = reevaluation.judge(history).await;
                let was_ruled = !matches!(rulings, Err(SkipReason::NeverRuled));
                if was_ruled && registry.listed_as(&history.entry.tool).is_none() {
                    totals.note_unloaded(&history.entry.tool);
                }
                totals.add(&history.entry, rulings, format);
            }
            reevaluation.remember(history);
        }
    }
    totals.print(format);
    Ok(totals)
}

impl Totals {
    pub fn has_changes(&self) -> bool {
        self.would_change > 0
    }

    /// Whether a call that had a verdict could not be given one.
    pub fn has_gaps(&self) -> bool {
        self.not_judged.keys().any(|skip_reason| *skip_reason != SkipReason::NeverRuled)
    }

    fn note_unloaded(&mut self, tool: &str) {
        if self.tools_not_loaded.len() < MOST_UNLOADED_NAMES {
            self.tools_not_loaded.insert(tool.to_owned());
        }
    }

    fn add(
        &mut self,
        entry: &LedgerEntry,
        rulings: Result<Rulings, SkipReason>,
        format: OutputFormat,
    ) {
        let Rulings { then, today } = match rulings {
            Ok(rulings) => rulings,
            Err(skip_reason) => {
                *self.not_judged.entry(skip_reason).or_default() += 1;
                return;
            }
        };
        self.judged += 1;
        if then.action == today.action {
            return;
        }
        let LedgerEntry { invocation_id, call_id, tool, arguments, .. } = entry;
        let received_at = entry.received_at;
        let change = ChangedRuling {
            invocation_id,
            call_id,
            received_at,
            tool,
            arguments,
            then: &then,
            today: &today,
        };
        match format {
            OutputFormat::Text => change.print(),
            OutputFormat::Json => {
                let lead = if self.has_changes() { "," } else { START_OF_JSON };
                _ = write!(io::stdout(), "{lead}{}", json_line(&Json::of(&change)));
            }
        }
        self.would_change += 1;
    }

    fn print(&self, format: OutputFormat) {
        if format == OutputFormat::Json {
            let lead = if self.has_changes() { "" } else { START_OF_JSON };
            _ = writeln!(io::stdout(), r#"{lead}],"totals":{}}}"#, Json::of(self).text());
            return;
        }
        if !self.tools_not_loaded.is_empty() {
            let names: Vec<_> = self.tools_not_loaded.iter().map(|it| clipped(it, 60)).collect();
            output::line(format_args!(
                "note: These tools are not loaded, so the rules saw their arguments as they were \
                 recorded: {}. Name their files with --tools.\n",
                names.join(", ")
            ));
        }
        let not_judged: u64 = self.not_judged.values().sum();
        output::line(format_args!(
            "Tried the rules on {}: {} would change, and {not_judged} could not be judged.",
            counted(self.judged + not_judged, "recorded call"),
            self.would_change
        ));
        for (skip_reason, calls) in &self.not_judged {
            output::line(format_args!("  {calls}: {}", skip_reason.explanation()));
        }
    }
}

impl ChangedRuling<'_> {
    fn print(&self) {
        output::line(format_args!(
            "{DIM}{}{DIM:#}  {}  {BOLD}{}{BOLD:#}  {}\n  was {}\n  now {}\n",
            terminal::local_time(self.received_at),
            terminal::short_id(self.invocation_id),
            visible(self.tool),
            clipped(&terminal::pairs(self.arguments), ARGUMENT_COLUMNS),
            in_words(self.then),
            in_words(self.today),
        ));
    }
}

fn in_words(LedgerRuling { action, rule, reason, .. }: &LedgerRuling) -> String {
    let rule = rule.as_deref().unwrap_or("default_action");
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    visible(&format!("{action}, by {rule}{reason}"))
}
