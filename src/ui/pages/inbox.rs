//! The inbox: the requests that wait, and the requests that have been decided.

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::protocol::{ApprovalState, LedgerEntry, Time};
use crate::store::{Answer, Approval};
use crate::ui::page::{PageFrame, Rendered, Visit, render};
use crate::ui::wording::{
    Badge, CallerLabels, argument_summary, in_words, only_for, start_of_line, state_badge,
};

const PAGE: usize = 25;
const NOTE_COLUMNS: usize = 140;

#[derive(Deserialize)]
pub struct InboxParams {
    entry: Option<i64>,
    closed: Option<i64>,
}

#[derive(Template)]
#[template(path = "inbox.html")]
struct InboxPage {
    frame: PageFrame,
    shows_open: bool,
    is_first_page: bool,
    cards: Vec<RequestCard>,
    older: Option<String>,
}

struct RequestCard {
    id: String,
    tool: String,
    arguments: Vec<(String, String)>,
    /// Why approval is needed or, once the request is decided, the reason that came with the
    /// answer.
    note: Option<String>,
    made_by: CallerLabels,
    /// When the request was closed or, while it is open, when it was made.
    time: Time,
    expires_at: Time,
    badge: Badge,
    by: Option<String>,
    is_edited: bool,
    is_reopened: bool,
    /// The names of those who may answer, unless the visitor is among them.
    only_for: Option<String>,
}

pub async fn show_open(visit: Visit, Query(cursor): Query<InboxParams>) -> Rendered {
    visit.app.inbox_watcher.refresh(visit.store()).await?;
    let frame = visit.frame("/");
    let mut found = visit.store().open_requests(cursor.entry, PAGE as u32 + 1).await?;
    let older = cut_to_page(&mut found).map(|last| format!("/?entry={}", last.entry));
    found.retain(|approval| approval.state == ApprovalState::Open);
    let cards =
        found.into_iter().map(|open| RequestCard::of(open, &visit.visitor.name, None)).collect();
    let is_first_page = cursor.entry.is_none();
    Ok(render(StatusCode::OK, &InboxPage { frame, shows_open: true, is_first_page, cards, older }))
}

pub async fn show_decided(visit: Visit, Query(cursor): Query<InboxParams>) -> Rendered {
    let frame = visit.frame("/");
    let before = cursor.closed.zip(cursor.entry);
    let mut found = visit.store().closed_requests(before, PAGE as u32 + 1).await?;
    let older = cut_to_page(&mut found).and_then(|last| {
        Some(format!("/decided?closed={}&entry={}", last.closed_at?.0.as_microsecond(), last.entry))
    });
    let used =
        found.iter().filter(|closed| closed.state == ApprovalState::Used).map(|used| used.entry);
    let runs = visit.store().histories(used.collect()).await?;
    let card = |approval: Approval| {
        let run = runs.iter().find(|history| history.number == approval.entry);
        RequestCard::of(approval, &visit.visitor.name, run.map(|history| &history.entry))
    };
    let cards = found.into_iter().map(card).collect();
    let is_first_page = before.is_none();
    Ok(render(StatusCode::OK, &InboxPage { frame, shows_open: false, is_first_page, cards, older }))
}

/// Cuts `found` to one page. Gives the page's last request if more follow.
fn cut_to_page(found: &mut Vec<Approval>) -> Option<&Approval> {
    let has_more = found.len() > PAGE;
    found.truncate(PAGE);
    if has_more { found.last() } else { None }
}

impl RequestCard {
    fn of(approval: Approval, visitor: &str, run: Option<&LedgerEntry>) -> Self {
        let is_reopened = approval.is_reopened();
        let Approval { request, state, answer, closed_at, .. } = approval;
        let is_open = state == ApprovalState::Open;
        // The answer of a request that is open again was refused, and no longer counts.
        let answer = if is_open { Answer::default() } else { answer.unwrap_or_default() };
        let others = if is_open { only_for(&request, visitor) } else { None };
        let note = if is_open { request.reason } else { answer.reason };
        let short = |text: String| start_of_line(&text, NOTE_COLUMNS);
        Self {
            id: request.approval_id,
            tool: in_words(&request.call.tool),
            arguments: argument_summary(
                answer.arguments.as_ref().unwrap_or(&request.call.arguments),
            ),
            note: note.map(short),
            made_by: CallerLabels::of(&request.call.context),
            time: closed_at.unwrap_or(request.requested_at),
            expires_at: request.expires_at,
            badge: state_badge(state, run),
            by: answer.by.map(short),
            is_edited: answer.arguments.is_some(),
            is_reopened,
            only_for: others.map(short),
        }
    }
}
