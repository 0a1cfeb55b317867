//! The ledger as a list.

use std::time::{Duration, Instant};

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;

use super::filters::{ANY_ERROR, Filters, Start};
use crate::report::OUTCOMES;
use crate::store::{Filter, Order, Search, looks_like_our_id};
use crate::ui::page::{Frame, Problem, Rendered, Visit, render};
use crate::ui::wording::{CallLine, outcome_badge};

const PAGE: usize = 50;
/// No index holds every word. So a page searches for this long, and the next goes on from there.
const SEARCH_TIME: Duration = Duration::from_millis(100);

#[derive(Template)]
#[template(path = "calls.html")]
struct Calls {
    frame: Frame,
    filters: Filters,
    refusal: Option<String>,
    calls: Vec<CallLine>,
    next: Option<i64>,
    is_first_page: bool,
}

pub async fn show(
    visit: Visit,
    Query(filters): Query<Filters>,
    Query(start): Query<Start>,
) -> Rendered {
    let (frame, filter) = (visit.frame("/ledger"), filters.in_store(visit.store()));
    let is_first_page = start.from.is_none();
    let mut page =
        Calls { frame, filters, refusal: None, calls: Vec::new(), next: None, is_first_page };
    match filter {
        Ok(filter) => page.search(&visit, filter, start.from).await?,
        Err(refusal) => page.refusal = Some(refusal),
    }
    Ok(render(if page.refusal.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK }, &page))
}

impl Calls {
    async fn search(
        &mut self,
        visit: &Visit,
        filter: Filter,
        start: Option<i64>,
    ) -> Result<(), Problem> {
        let deadline = Some(Instant::now() + SEARCH_TIME);
        let is_only_text = Filters { q: String::new(), ..self.filters.clone() }.is_empty();
        let id = filter.text.as_deref().filter(|text| looks_like_our_id(text));
        let mut stories = Vec::new();
        if let Some(id) = id.filter(|_| is_only_text && start.is_none()) {
            stories = visit.store().find_by_id(id, deadline).await?;
        }
        if stories.is_empty() {
            let search = Search { filter, order: Order::NewestFirst, start, limit: PAGE, deadline };
            let page = visit.store().search(search).await?;
            (stories, self.next) = (page.stories, page.next);
        }
        self.calls = stories.iter().map(|story| CallLine::of(&story.entry)).collect();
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

    fn has_rare_filter(&self) -> bool {
        let Filters { tool, user, agent, run, thread, since, before, .. } = &self.filters;
        [tool, user, agent, run, thread, since, before].iter().any(|it| !it.is_empty())
    }
}
