//! `sidecall ledger budgets`: what each budget has been charged, and what it has left.

use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::cli::error::{CliError, CliResult};
use crate::cli::output::{self, DIM, OutputFormat};
use crate::cli::terminal::{self, clipped, padded};
use crate::protocol::{Json, Time};
use crate::rules::Amount;
use crate::store::{Account, Store, clock};

const HEADINGS: [&str; 7] = ["BUDGET", "PER", "USED", "MAX", "LEFT", "WINDOW", "MORE IN"];
const WIDEST_CELL: usize = 48;

/// What one account of a budget has used and has left.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AccountBalance {
    budget: String,
    per: Option<Json>,
    used: Json,
    /// The budget's `max` when the account was last charged.
    max: Json,
    left: Json,
    /// In seconds.
    window: Option<f64>,
    /// When the next charge stops counting.
    frees_at: Option<Time>,
}

pub async fn run(store: &Store, format: OutputFormat) -> CliResult {
    let balances = all_balances(store).await?;
    if format == OutputFormat::Json {
        output::json(&json!({ "budgets": balances }));
    } else if balances.is_empty() {
        output::note("No budget has a charge that still counts.");
    } else {
        print(balances.iter().map(|it| it.cells(store)).collect());
    }
    Ok(ExitCode::SUCCESS)
}

async fn all_balances(store: &Store) -> Result<Vec<AccountBalance>, CliError> {
    let (mut balances, mut after) = (Vec::new(), String::new());
    loop {
        let accounts = store.accounts_after(&after).await?;
        let Some(last) = accounts.last() else { break };
        after.clone_from(&last.terms.account);
        balances
            .extend(accounts.into_iter().filter(|it| !it.used().is_zero()).map(AccountBalance::of));
    }
    balances.sort_by_cached_key(|it| (it.budget.clone(), it.per.as_ref().map(terminal::one_line)));
    Ok(balances)
}

impl AccountBalance {
    fn of(account: Account) -> Self {
        let number = |amount: &Amount| Json::from_text(amount.to_string());
        let (used, frees_at) = (account.used(), account.next_frees_at());
        let terms = account.terms;
        Self {
            budget: terms.budget,
            per: terms.per.map(Json::from_text),
            used: number(&used),
            max: number(&terms.max),
            left: number(&(&terms.max - &used)),
            window: terms.window.map(|window| window as f64 / 1e6),
            frees_at: frees_at.map(clock::time),
        }
    }

    fn cells(&self, store: &Store) -> [String; HEADINGS.len()] {
        let per = |per: &Json| serde_json::from_str(per.text()).unwrap_or(terminal::one_line(per));
        let wait = |at: Time| {
            terminal::format_duration(at.0.duration_since(store.now()).as_secs_f64().max(0.0))
        };
        let cells = [
            self.budget.clone(),
            self.per.as_ref().map_or("-".to_owned(), per),
            self.used.text().to_owned(),
            self.max.text().to_owned(),
            self.left.text().to_owned(),
            self.window.map_or("for ever".to_owned(), terminal::format_duration),
            self.frees_at.map_or("never".to_owned(), wait),
        ];
        cells.map(|cell| clipped(&cell, WIDEST_CELL))
    }
}

fn print(rows: Vec<[String; HEADINGS.len()]>) {
    let headings = HEADINGS.map(str::to_owned);
    let width = |column: usize| rows.iter().chain([&headings]).map(|row| row[column].width()).max();
    let widths: Vec<_> = (0..HEADINGS.len()).filter_map(width).collect();
    let line = |row: &[String]| {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, width)| padded(cell, *width)).collect();
        cells.join("  ").trim_end().to_owned()
    };
    output::line(format!("{DIM}{}{DIM:#}", line(&headings)));
    for row in &rows {
        output::line(line(row));
    }
}
