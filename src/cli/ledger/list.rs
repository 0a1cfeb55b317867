//! `sidecall ledger list`: the latest calls, and those that follow.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use super::filter;
use super::table::LedgerTable;
use crate::cli::error::{CliError, CliResult};
use crate::cli::output::{self, OutputFormat};
use crate::cli::state::{existing, existing_or_empty};
use crate::protocol::{Json, LedgerQueryResult};
use crate::report::json_line;
use crate::store::{CallHistory, Filter, Order, StateLocation, Store, StoreError};

const POLL: Duration = Duration::from_millis(200);
/// Of the calls from before `--follow` began, this many running and this many pending ones are
/// watched for their outcome.
const MOST_EARLIER_CALLS: usize = 10_000;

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

pub async fn run(args: Args, state: &StateLocation, format: OutputFormat) -> CliResult {
    let default_limit = if format == OutputFormat::Json && !args.follow { 100 } else { 20 };
    let limit = args.limit.map_or(default_limit, NonZeroUsize::get);
    if args.follow {
        return follow(state, args.filter, limit, format).await;
    }
    let store = existing_or_empty(state).await?;
    let filter = args.filter.in_store(&store);
    let (histories, next) = latest(&store, &filter, args.cursor, limit).await?;
    if format == OutputFormat::Json {
        let entries = histories.into_iter().map(|history| history.entry).collect();
        output::json(&LedgerQueryResult { entries, next_cursor: next.map(|n| n.to_string()) });
    } else if !histories.is_empty() {
        let table = LedgerTable::fitting(&histories);
        table.header();
        for history in histories.iter().rev() {
            table.row(&history.entry);
        }
        if next.is_some() {
            output::note(format!("These are the latest {limit}. --limit shows more."));
        }
    } else if store.location() == state {
        output::note("No calls match.");
    }
    Ok(ExitCode::SUCCESS)
}

/// Up to `limit` entries, newest first, and the cursor from which older ones go on.
async fn latest(
    store: &Store,
    filter: &Filter,
    mut next: Option<i64>,
    limit: usize,
) -> Result<(Vec<CallHistory>, Option<i64>), CliError> {
    let mut histories = Vec::new();
    loop {
        let left = limit - histories.len();
        let page = store.page(filter.clone(), Order::NewestFirst, next, left).await?;
        histories.extend(page.histories);
        next = page.next;
        if next.is_none() || histories.len() == limit {
            return Ok((histories, next));
        }
    }
}

async fn follow(
    state: &StateLocation,
    filter: filter::Args,
    limit: usize,
    format: OutputFormat,
) -> CliResult {
    let waited = !state.has_store().await?;
    if waited && state.is_shared() {
        output::note(format!("Waiting for the first call in {state}."));
        while !state.has_store().await? {
            tokio::time::sleep(POLL).await;
        }
    }
    let store = existing(state).await?;
    let filter = &filter.in_store(&store);
    let last = if waited { 0 } else { store.last_entry().await? };
    let (shown, _) = latest(&store, filter, Some(last), limit).await?;
    let mut follower = LedgerFollower {
        table: (format == OutputFormat::Text).then(|| LedgerTable::for_following(&shown)),
        filter,
        under_way: BTreeMap::new(),
        last,
        is_stdout_open: true,
    };
    if let Some(table) = &follower.table {
        table.header();
    }
    // Calls too old to be shown, or with another outcome so far, may still change.
    let mut earlier = Vec::new();
    for outcome in ["running", "approval_pending"] {
        let filter = Filter { outcome: Some(outcome.to_owned()), ..filter.clone() };
        let (histories, _) = latest(&store, &filter, Some(last), MOST_EARLIER_CALLS).await?;
        earlier.extend(histories);
    }
    for history in shown.iter().rev() {
        follower.track_and_print(history);
    }
    for history in &earlier {
        if !shown.iter().any(|seen| seen.number == history.number) {
            follower.track(history);
        }
    }
    while follower.is_stdout_open {
        match follower.catch_up(&store).await {
            Ok(Backlog::More) => {}
            Err(error) if !error.is_outage() => return Err(error.into()),
            Ok(Backlog::None) | Err(_) => tokio::time::sleep(POLL).await,
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether more entries are already waiting to be read.
enum Backlog {
    More,
    None,
}

/// Prints each new call, and each call again when its outcome changes.
struct LedgerFollower<'a> {
    /// With `None`, entries are printed as JSON Lines.
    table: Option<LedgerTable>,
    filter: &'a Filter,
    /// The last outcome of each entry that can still change.
    under_way: BTreeMap<i64, String>,
    /// The number up to which every entry has been seen.
    last: i64,
    is_stdout_open: bool,
}

impl LedgerFollower<'_> {
    async fn catch_up(&mut self, store: &Store) -> Result<Backlog, StoreError> {
        let changed = store.histories(self.under_way.keys().copied().collect()).await?;
        // Past this number, an entry may still commit behind one that can be read already.
        let end = store.last_entry().await?.max(self.last);
        let (all, start) = (Filter::default(), Some(self.last + 1));
        let page = store.page(all, Order::OldestFirst, start, usize::MAX).await?;
        let next = page.next.filter(|next| *next <= end);
        self.last = next.map_or(end, |next| next - 1);

        let before = std::mem::take(&mut self.under_way);
        for history in &changed {
            if before.get(&history.number) == Some(&history.entry.outcome) {
                self.track(history);
            } else {
                self.track_and_print(history);
            }
        }
        for history in page.histories.iter().filter(|history| history.number <= end) {
            self.track_and_print(history);
        }
        Ok(if next.is_some() { Backlog::More } else { Backlog::None })
    }

    fn track_and_print(&mut self, history: &CallHistory) {
        self.track(history);
        if !self.filter.matches(&history.entry) {
            return;
        }
        self.is_stdout_open &= match &self.table {
            Some(table) => table.row(&history.entry),
            None => output::line(json_line(&Json::of(&history.entry))),
        };
    }

    fn track(&mut self, history: &CallHistory) {
        if history.is_under_way() {
            self.under_way.insert(history.number, history.entry.outcome.clone());
        }
    }
}
