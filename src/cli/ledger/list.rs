//! `sidecall ledger list`: the latest calls, and those that follow.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use super::filter;
use super::wording::style_of;
use crate::cli::outcome::{Failure, Outcome};
use crate::cli::output;
use crate::cli::output::DIM;
use crate::cli::state::{existing, existing_or_empty, place};
use crate::cli::terminal::{self, clipped, padded};
use crate::protocol::{Json, LedgerEntry, LedgerQueryResult};
use crate::store::{Filter, Order, StateDir, Store, Story};

const POLL: Duration = Duration::from_millis(200);

/// The longest outcome's name: `invalid_arguments`.
const WIDEST_OUTCOME: usize = 17;

#[derive(Default, PartialEq, clap::Args)]
#[group(id = "listing")]
pub struct Args {
    /// How many calls [default: 20, or 100 with --json]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Go on from the `nextCursor` of an earlier --json
    #[arg(long, conflicts_with = "follow")]
    cursor: Option<i64>,
    /// Go on to print each call as it arrives, and again when its outcome changes
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    filter: filter::Args,
}

pub async fn run(args: Args, state: &StateDir, json: bool) -> Outcome {
    let usual = if json && !args.follow { 100 } else { 20 };
    let (filter, limit) = (Filter::from(args.filter), args.limit.map_or(usual, NonZeroUsize::get));
    if args.follow {
        return follow(state, &filter, limit, json).await;
    }
    let store = existing_or_empty(state)?;
    let (stories, next) = latest(&store, &filter, args.cursor, limit).await?;
    if json {
        let entries = stories.into_iter().map(|story| story.entry).collect();
        output::json(&LedgerQueryResult { entries, next_cursor: next.map(|n| n.to_string()) });
    } else if !stories.is_empty() {
        let table = Table::fitting(&stories, 0, 0);
        table.header();
        for story in stories.iter().rev() {
            table.row(&story.entry);
        }
        if next.is_some() {
            output::note(format!("These are the latest {limit}. --limit shows more."));
        }
    } else if store.state_dir() == state {
        output::note("No calls match.");
    }
    Ok(ExitCode::SUCCESS)
}

/// Newest first, and where older ones go on.
async fn latest(
    store: &Store,
    filter: &Filter,
    mut next: Option<i64>,
    limit: usize,
) -> Result<(Vec<Story>, Option<i64>), Failure> {
    let mut stories = Vec::new();
    loop {
        let left = limit - stories.len();
        let page = store.page(filter.clone(), Order::NewestFirst, next, left).await?;
        stories.extend(page.stories);
        next = page.next;
        if next.is_none() || stories.len() == limit {
            return Ok((stories, next));
        }
    }
}

async fn follow(state: &StateDir, filter: &Filter, limit: usize, json: bool) -> Outcome {
    let waited = !state.has_store()?;
    if waited && state.folder().is_some() {
        output::note(format!("Waiting for the first call in {}.", place(state)));
        while !state.has_store()? {
            tokio::time::sleep(POLL).await;
        }
    }
    let store = existing(state)?;
    let mut last = if waited { 0 } else { store.last_entry().await? };
    let (shown, _) = latest(&store, filter, Some(last), limit).await?;
    let mut follower = Follower {
        table: (!json).then(|| Table::fitting(&shown, 16, WIDEST_OUTCOME)),
        filter,
        under_way: BTreeMap::new(),
        is_read: true,
    };
    follower.table.iter().for_each(Table::header);
    // Calls too old to be shown, or with another outcome so far, may still change.
    let mut earlier = Vec::new();
    for outcome in ["running", "approval_pending"] {
        let filter = Filter { outcome: Some(outcome.to_owned()), ..filter.clone() };
        earlier.extend(latest(&store, &filter, Some(last), 10_000).await?.0);
    }
    shown.iter().rev().for_each(|story| follower.see(story));
    for story in earlier.into_iter().filter(Story::is_under_way) {
        if !shown.iter().any(|seen| seen.number == story.number) {
            follower.under_way.insert(story.number, story.entry.outcome);
        }
    }
    while follower.is_read {
        let mut changed = store.stories(follower.under_way.keys().copied().collect()).await?;
        let page =
            store.page(Filter::default(), Order::OldestFirst, Some(last + 1), usize::MAX).await?;
        last = page.stories.last().map_or(last, |story| story.number);
        let before = std::mem::take(&mut follower.under_way);
        changed.retain(|story| {
            let same = before.get(&story.number) == Some(&story.entry.outcome);
            if same {
                follower.track(story);
            }
            !same
        });
        changed.iter().chain(&page.stories).for_each(|story| follower.see(story));
        if page.next.is_none() {
            tokio::time::sleep(POLL).await;
        }
    }
    Ok(ExitCode::SUCCESS)
}

struct Follower<'a> {
    /// Without one, it prints JSON Lines.
    table: Option<Table>,
    filter: &'a Filter,
    /// The last outcome of each entry that can still change.
    under_way: BTreeMap<i64, String>,
    /// False once stdout is closed.
    is_read: bool,
}

impl Follower<'_> {
    fn see(&mut self, story: &Story) {
        self.track(story);
        self.is_read &= match &self.table {
            _ if !self.filter.matches(&story.entry) => true,
            Some(table) => table.row(&story.entry),
            None => output::line(super::export::json_line(&Json::of(&story.entry))),
        };
    }

    fn track(&mut self, story: &Story) {
        if story.is_under_way() {
            self.under_way.insert(story.number, story.entry.outcome.clone());
        }
    }
}

/// The widths of the columns that vary.
struct Table {
    tool: usize,
    outcome: usize,
    arguments: usize,
}

impl Table {
    fn fitting(stories: &[Story], tool: usize, outcome: usize) -> Self {
        let entries = || stories.iter().map(|story| &story.entry);
        let tool = entries().map(|entry| entry.tool.len()).fold(tool, usize::max).clamp(4, 32);
        let outcome = entries().map(|entry| entry.outcome.len()).fold(outcome, usize::max);
        let outcome = outcome.clamp(7, WIDEST_OUTCOME);
        let used = 19 + 8 + tool + outcome + 8 + 5 * 2;
        let columns = terminal::columns(std::io::stdout()).unwrap_or(used + 120);
        Self { tool, outcome, arguments: columns.saturating_sub(used).max(9) }
    }

    fn header(&self) {
        let Self { tool, outcome, .. } = *self;
        output::line(format!(
            "{DIM}{:19}  {:8}  {:tool$}  {:outcome$}  {:>8}  ARGUMENTS{DIM:#}",
            "RECEIVED", "ID", "TOOL", "OUTCOME", "TOOK"
        ));
    }

    fn row(&self, entry: &LedgerEntry) -> bool {
        let style = style_of(&entry.outcome);
        let took = match entry.duration_ms {
            _ if entry.cached => "cached".to_owned(),
            Some(ms @ 60_000.0..) => format!("{:.0} min", ms / 60_000.0),
            Some(ms) => terminal::span(ms / 1000.0),
            None => String::new(),
        };
        let line = format!(
            "{DIM}{}{DIM:#}  {:8}  {}  {style}{}{style:#}  {took:>8}  {}",
            terminal::local_time(entry.received_at),
            terminal::short_id(&entry.invocation_id),
            padded(&clipped(&entry.tool, self.tool), self.tool),
            padded(&clipped(&entry.outcome, self.outcome), self.outcome),
            clipped(&terminal::pairs(entry.final_arguments()), self.arguments),
        );
        output::line(line.trim_end())
    }
}
