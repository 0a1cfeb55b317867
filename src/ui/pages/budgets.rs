//! What each budget has been charged, the fullest first.

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::protocol::Time;
use crate::report::format_duration;
use crate::rules::Amount;
use crate::store::{Account, clock};
use crate::ui::page::{PageFrame, Rendered, Visit, render};

/// About how many accounts a page has. The store gives accounts in the order of their digests, so
/// they are sorted only within a page.
const PAGE: usize = 600;

#[derive(Deserialize)]
pub struct BudgetsParams {
    #[serde(default)]
    after: String,
}

#[derive(Template)]
#[template(path = "budgets.html")]
struct BudgetsPage {
    frame: PageFrame,
    uses: Vec<AccountUsage>,
    next: Option<String>,
}

struct AccountUsage {
    budget: String,
    per: Option<String>,
    used: Amount,
    max: Amount,
    left: Amount,
    /// The share of `max` that is used, from 0 to 1.
    share: f64,
    window: Option<String>,
    frees_at: Option<Time>,
}

pub async fn show(
    visit: Visit,
    Query(BudgetsParams { mut after }): Query<BudgetsParams>,
) -> Rendered {
    let mut page = BudgetsPage { frame: visit.frame("/budgets"), uses: Vec::new(), next: None };
    let mut read = 0;
    loop {
        let accounts = visit.store().accounts_after(&after).await?;
        let Some(last) = accounts.last() else { break };
        if read >= PAGE {
            page.next = Some(after);
            break;
        }
        read += accounts.len();
        after = last.terms.account.clone();
        page.uses.extend(
            accounts.into_iter().map(AccountUsage::of).filter(|usage| !usage.used.is_zero()),
        );
    }
    page.uses.sort_by(|a, b| b.share.total_cmp(&a.share).then(a.budget.cmp(&b.budget)));
    Ok(render(StatusCode::OK, &page))
}

impl AccountUsage {
    fn of(account: Account) -> Self {
        let used = account.used();
        let frees_at = account.next_frees_at();
        let terms = account.terms;
        let roughly = |amount: &Amount| amount.to_string().parse().unwrap_or(f64::MAX);
        Self {
            budget: terms.budget,
            per: terms.per.map(|json| serde_json::from_str(&json).unwrap_or(json)),
            left: &terms.max - &used,
            share: (roughly(&used) / roughly(&terms.max)).min(1.0),
            used,
            max: terms.max,
            window: terms.window.map(|window| without_zero(format_duration(window as f64 / 1e6))),
            frees_at: frees_at.map(clock::time),
        }
    }
}

/// Shortens a duration such as "1 d 0 h" to "1 d".
fn without_zero(duration: String) -> String {
    duration.split(" 0 ").next().unwrap_or_default().to_owned()
}
