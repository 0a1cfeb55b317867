//! The ledger as a list.

use std::time::{Duration, Instant};

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;

use super::filters::{ANY_ERROR, FilterParams, PageStart};
use crate::report::OUTCOMES;
use crate::store::{Filter, LedgerSearch, Order, looks_like_our_id};
use crate::ui::page::{PageFrame, ProblemPage, Rendered, Visit, render};
use crate::ui::wording::{CallLine, outcome_badge};

const PAGE: usize = 50;
/// No index covers a search for text. A page therefore searches only for this long, and the next
/// page goes on from there.
const SEARCH_TIME: Duration = Duration::from_millis(100);

#[derive(Template)]
#[template(path = "calls.html")]
struct LedgerPage {
    frame: PageFrame,
    filters: FilterParams,
    refusal: Option<String>,
    calls: Vec<CallLine>,
    next: Option<i64>,
    is_first_page: bool,
}

pub async fn show(
    visit: Visit,
    Query(filters): Query<FilterParams>,
    Query(start): Query<PageStart>,
) -> Rendered {
    let frame = visit.frame("/ledger");
    let filter = filters.in_store(visit.store());
    let is_first_page = start.from.is_none();
    let mut page =
        LedgerPage { frame, filters, refusal: None, calls: Vec::new(), next: None, is_first_page };
    match filter {
        Ok(filter) => page.search(&visit, filter, start.from).await?,
        Err(refusal) => page.refusal = Some(refusal),
    }
    let status = if page.refusal.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    Ok(render(status, &page))
}

impl LedgerPage {
    async fn search(
        &mut self,
        visit: &Visit,
        filter: Filter,
        start: Option<i64>,
    ) -> Result<(), ProblemPage> {
        let deadline = Some(Instant::now() + SEARCH_TIME);
        let is_only_text = FilterParams { q: String::new(), ..self.filters.clone() }.is_empty();
        let mut histories = Vec::new();
        if is_only_text
            && start.is_none()
            && let Some(id) = &filter.text
            && looks_like_our_id(id)
        {
            histories = visit.store().find_by_id(id, deadline).await?;
        }
        if histories.is_empty() {
            let search =
                LedgerSearch { filter, order: Order::NewestFirst, start, limit: PAGE, deadline };
            let page = visit.store().search(search).await?;
            histories = page.histories;
            self.next = page.next;
        }
        self.calls = histories.iter().map(|history| CallLine::of(&history.entry)).collect();
        Ok(())
    }

    /// Whether the search ran out of time before the page was full.
    fn is_unfinished(&self) -> bool {
        self.next.is_some() && self.calls.len() < PAGE
    }

    fn outcomes() -> impl Iterator<Item = (&'static str, String)> {
        let first = [("", "Any".to_owned()), (ANY_ERROR, "Any error".to_owned())];
        first.into_iter().chain(OUTCOMES.map(|outcome| (outcome, outcome_badge(outcome).text)))
    }

    /// Whether one of the filters under "More filters" is set.
    fn has_rare_filter(&self) -> bool {
        let FilterParams { tool, user, agent, run, thread, since, before, .. } = &self.filters;
        [tool, user, agent, run, thread, since, before].iter().any(|value| !value.is_empty())
    }
}
