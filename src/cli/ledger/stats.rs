//! `sidecall ledger stats`: how each tool is doing.

use std::collections::BTreeMap;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

use super::filter;
use crate::cli::error::CliResult;
use crate::cli::output::{self, DIM, OutputFormat};
use crate::cli::terminal::{self, clipped, padded};
use crate::protocol::LedgerEntry;
use crate::report::Pages;
use crate::store::Store;
use crate::store::outcome::is_error;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolStats {
    tool: String,
    calls: u64,
    errors: u64,
    cache_hits: u64,
    p50_ms: Option<f64>,
    p95_ms: Option<f64>,
    outcomes: BTreeMap<String, u64>,
    /// The durations of the calls that ran. A refusal or a cache hit says nothing about a tool's
    /// speed.
    #[serde(skip)]
    durations: Vec<f64>,
}

impl ToolStats {
    fn add(&mut self, entry: &LedgerEntry) {
        self.calls += 1;
        self.errors += u64::from(is_error(&entry.outcome));
        self.cache_hits += u64::from(entry.cached);
        *self.outcomes.entry(entry.outcome.clone()).or_default() += 1;
        if entry.attempts > 0 {
            self.durations.extend(entry.duration_ms);
        }
    }

    /// The percentile by nearest rank, so that it is a time that some call took.
    fn percentile(&mut self, percent: usize) -> Option<f64> {
        let rank = (self.durations.len() * percent).div_ceil(100).checked_sub(1)?;
        Some(*self.durations.select_nth_unstable_by(rank, f64::total_cmp).1)
    }
}

pub async fn run(filter: filter::Args, store: &Store, format: OutputFormat) -> CliResult {
    let mut by_tool = BTreeMap::<String, ToolStats>::new();
    let mut pages = Pages::of(store, filter.in_store(store)).await?;
    while let Some(histories) = pages.next().await? {
        for history in histories {
            by_tool.entry(history.entry.tool.clone()).or_default().add(&history.entry);
        }
    }
    let finish = |(tool, mut stats): (String, ToolStats)| ToolStats {
        tool,
        p50_ms: stats.percentile(50),
        p95_ms: stats.percentile(95),
        ..stats
    };
    let mut all_stats: Vec<_> = by_tool.into_iter().map(finish).collect();
    all_stats.sort_by_key(|stats| std::cmp::Reverse(stats.calls));
    if format == OutputFormat::Json {
        output::json(&json!({ "tools": all_stats }));
    } else {
        print(&all_stats);
    }
    Ok(ExitCode::SUCCESS)
}

fn print(all_stats: &[ToolStats]) {
    let width = all_stats.iter().map(|stats| stats.tool.len()).max().unwrap_or(0).clamp(4, 40);
    output::line(format!(
        "{DIM}{:width$}  {:>8}  {:>8}  {:>10}  {:>10}  {:>10}{DIM:#}",
        "TOOL", "CALLS", "ERRORS", "P50", "P95", "CACHE HITS"
    ));
    let time =
        |ms: Option<f64>| ms.map_or("-".to_owned(), |ms| terminal::format_duration(ms / 1000.0));
    for ToolStats { tool, calls, errors, cache_hits, p50_ms, p95_ms, .. } in all_stats {
        output::line(format!(
            "{}  {calls:>8}  {errors:>8}  {:>10}  {:>10}  {cache_hits:>10}",
            padded(&clipped(tool, width), width),
            time(*p50_ms),
            time(*p95_ms),
        ));
    }
}
