//! The requests that wait, and those that have been decided.

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::protocol::{ApprovalState, LedgerEntry, Time};
use crate::store::Approval;
use crate::ui::page::{Frame, Rendered, Visit, render};
use crate::ui::wording::{Badge, Caller, clipped, gist, in_words, only_for, state_badge};

const PAGE: usize = 25;
const NOTE_COLUMNS: usize = 140;

#[derive(Deserialize)]
pub struct Cursor {
    entry: Option<i64>,
    closed: Option<i64>,
}

#[derive(Template)]
#[template(path = "inbox.html")]
struct Inbox {
    frame: Frame,
    shows_open: bool,
    is_first_page: bool,
    cards: Vec<Card>,
    older: Option<String>,
}

struct Card {
    id: String,
    tool: String,
    arguments: Vec<(String, String)>,
    /// Why it is asked, or the reason that came with the answer.
    note: Option<String>,
    made_by: Caller,
    /// When it was asked, or else decided.
    time: Time,
    expires_at: Time,
    badge: Badge,
    by: Option<String>,
    is_edited: bool,
    is_reopened: bool,
    /// Those who may answer, unless the visitor is among them.
    only_for: Option<String>,
}

pub async fn show_open(visit: Visit, Query(cursor): Query<Cursor>) -> Rendered {
    visit.app.news.refresh(visit.store()).await?;
    let frame = visit.frame("/");
    let mut found = visit.store().open_requests(cursor.entry, PAGE as u32 + 1).await?;
    let older = last_if_more(&mut found).map(|last| format!("/?entry={}", last.entry));
    found.retain(|approval| approval.state == ApprovalState::Open);
    let cards = found.into_iter().map(|it| Card::of(it, &visit.person.name, None)).collect();
    let is_first_page = cursor.entry.is_none();
    Ok(render(StatusCode::OK, &Inbox { frame, shows_open: true, is_first_page, cards, older }))
}

pub async fn show_decided(visit: Visit, Query(cursor): Query<Cursor>) -> Rendered {
    let (frame, before) = (visit.frame("/"), cursor.closed.zip(cursor.entry));
    let mut found = visit.store().closed_requests(before, PAGE as u32 + 1).await?;
    let older = last_if_more(&mut found).and_then(|last| {
        Some(format!("/decided?closed={}&entry={}", last.closed_at?.0.as_microsecond(), last.entry))
    });
    let used = found.iter().filter(|it| it.state == ApprovalState::Used).map(|it| it.entry);
    let runs = visit.store().stories(used.collect()).await?;
    let card = |approval: Approval| {
        let run = runs.iter().find(|story| story.number == approval.entry);
        Card::of(approval, &visit.person.name, run.map(|story| &story.entry))
    };
    let cards = found.into_iter().map(card).collect();
    let is_first_page = before.is_none();
    Ok(render(StatusCode::OK, &Inbox { frame, shows_open: false, is_first_page, cards, older }))
}

/// Cuts `found` to a page, and gives its last if more follow.
fn last_if_more(found: &mut Vec<Approval>) -> Option<&Approval> {
    let has_more = found.len() > PAGE;
    found.truncate(PAGE);
    found.last().filter(|_| has_more)
}

impl Card {
    fn of(approval: Approval, visitor: &str, run: Option<&LedgerEntry>) -> Self {
        let is_reopened = approval.is_reopened();
        let Approval { request, state, answer, closed_at, .. } = approval;
        let is_open = state == ApprovalState::Open;
        let answer = answer.filter(|_| !is_open).unwrap_or_default();
        let others = only_for(&request, visitor).filter(|_| is_open);
        let short = |text: String| clipped(&text, NOTE_COLUMNS);
        Self {
            id: request.approval_id,
            tool: in_words(&request.call.tool),
            arguments: gist(answer.arguments.as_ref().unwrap_or(&request.call.arguments)),
            note: if is_open { request.reason } else { answer.reason }.map(short),
            made_by: Caller::of(&request.call.context),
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
