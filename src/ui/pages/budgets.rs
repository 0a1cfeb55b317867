//! What each budget has been charged, the fullest first.

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::protocol::Time;
use crate::report::span;
use crate::rules::Amount;
use crate::store::{Account, clock};
use crate::ui::page::{Frame, Rendered, Visit, render};

/// The store gives accounts in the order of their digests, so only those of one page are sorted.
const PAGE: usize = 600;

#[derive(Deserialize)]
pub struct Cursor {
    #[serde(default)]
    after: String,
}

#[derive(Template)]
#[template(path = "budgets.html")]
struct Budgets {
    frame: Frame,
    uses: Vec<Use>,
    next: Option<String>,
}

struct Use {
    budget: String,
    per: Option<String>,
    used: Amount,
    max: Amount,
    left: Amount,
    /// Of `max`, from 0 to 1.
    share: f64,
    window: Option<String>,
    frees_at: Option<Time>,
}

pub async fn show(visit: Visit, Query(Cursor { mut after }): Query<Cursor>) -> Rendered {
    let mut page = Budgets { frame: visit.frame("/budgets"), uses: Vec::new(), next: None };
    let mut read = 0;
    loop {
        let accounts = visit.store().accounts_after(&after).await?;
        let Some(last) = accounts.last() else { break };
        if read >= PAGE {
            page.next = Some(after);
            break;
        }
        (read, after) = (read + accounts.len(), last.terms.account.clone());
        page.uses.extend(accounts.into_iter().map(Use::of).filter(|it| !it.used.is_zero()));
    }
    page.uses.sort_by(|a, b| b.share.total_cmp(&a.share).then(a.budget.cmp(&b.budget)));
    Ok(render(StatusCode::OK, &page))
}

impl Use {
    fn of(account: Account) -> Self {
        let (used, frees_at, terms) = (account.used(), account.next_frees_at(), account.terms);
        let roughly = |amount: &Amount| amount.to_string().parse().unwrap_or(f64::MAX);
        Self {
            budget: terms.budget,
            per: terms.per.map(|json| serde_json::from_str(&json).unwrap_or(json)),
            left: &terms.max - &used,
            share: (roughly(&used) / roughly(&terms.max)).min(1.0),
            used,
            max: terms.max,
            window: terms.window.map(|window| without_zero(span(window as f64 / 1e6))),
            frees_at: frees_at.map(clock::time),
        }
    }
}

/// "1 d 0 h" is "1 d".
fn without_zero(span: String) -> String {
    span.split(" 0 ").next().unwrap_or_default().to_owned()
}
