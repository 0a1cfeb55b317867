//! One request: all that somebody needs to answer it, and afterwards what became of its call.

use askama::Template;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;

use crate::executor::Briefing;
use crate::json;
use crate::protocol::{ApprovalMode, ApprovalState, Json, LedgerEntry};
use crate::report::error_message;
use crate::store::{Answer, Approval, Filter, Label, Order, outcome};
use crate::ui::arguments::{Row, rows, rows_of_edit, rows_without_schema};
use crate::ui::edit::{Field, Input};
use crate::ui::page::{Frame, Problem, Rendered, Visit, render};
use crate::ui::wording::{Badge, CallLine, Caller, in_words, outcome_badge, state_badge};
use crate::visible::describe_sandbox;

const EARLIER_CALLS: usize = 5;

#[derive(Template)]
#[template(path = "request.html")]
pub struct RequestPage {
    frame: Frame,
    pub approval: Approval,
    pub briefing: Briefing,
    /// `None` once it has been pruned.
    entry: Option<LedgerEntry>,
    /// The latest first.
    earlier_calls: Vec<CallLine>,
    pub step: Step,
    pub reason: String,
    pub reason_error: Option<&'static str>,
    /// Why what was sent was not taken.
    pub refusals: Vec<String>,
}

/// How far the visitor has got with an answer.
pub enum Step {
    Decide,
    Edit(Vec<Field>),
    EditJson(String),
    Confirm {
        rows: Vec<Row>,
        /// The edit that `rows` show, which is what the next post approves.
        edit: String,
        /// The fields as they were posted, for the way back.
        typed: Vec<(String, String)>,
    },
}

pub async fn show(visit: Visit, Path(id): Path<String>) -> Rendered {
    Ok(RequestPage::load(&visit, &id).await?.respond(StatusCode::OK))
}

impl RequestPage {
    pub async fn load(visit: &Visit, id: &str) -> Result<Self, Problem> {
        let (frame, store) = (visit.frame("/"), visit.store());
        let approval = store.look_at_request(id).await?;
        let approval = approval.ok_or_else(|| {
            Problem::not_found("No request has this address. An old one may have been removed.")
        })?;
        Ok(Self {
            frame,
            briefing: visit.app.executor.brief(&approval).await?,
            entry: store.stories(vec![approval.entry]).await?.pop().map(|story| story.entry),
            earlier_calls: earlier_calls(visit, &approval).await?,
            approval,
            step: Step::Decide,
            reason: String::new(),
            reason_error: None,
            refusals: Vec::new(),
        })
    }

    pub fn respond(&self, status: StatusCode) -> Response {
        render(status, self)
    }

    /// A digest of the request as the page shows it. An answer must come with the same.
    pub fn shown_digest(&self) -> String {
        let request = Json::of(&self.approval.request);
        json::digest(&json!([request.text(), self.approval.definition, self.approval.check.text()]))
    }

    pub fn is_open(&self) -> bool {
        self.approval.state == ApprovalState::Open
    }

    /// Why the visitor cannot answer it, though it is open.
    fn obstacle(&self) -> Option<String> {
        let request = &self.approval.request;
        if request.mode == ApprovalMode::Wait {
            return Some("It can be answered only in the program that made the call.".to_owned());
        }
        let (names, visitor) = (request.approvers.as_ref()?, &self.frame.person.name);
        let only =
            format!("Only {} may answer it. You are signed in as {visitor}.", names.join(" or "));
        (!names.contains(visitor)).then_some(only)
    }

    /// What was typed stays on the page, even if it can no longer be sent.
    fn has_form(&self) -> bool {
        let has_typed = !self.reason.is_empty() || !matches!(self.step, Step::Decide);
        has_typed || (self.is_open() && self.obstacle().is_none())
    }

    fn answer(&self) -> Answer {
        self.approval.answer.clone().unwrap_or_default()
    }

    fn title(&self) -> String {
        in_words(&self.approval.request.call.tool)
    }

    fn badge(&self) -> Badge {
        state_badge(self.approval.state)
    }

    fn caller(&self) -> Caller {
        Caller::of(&self.approval.request.call.context)
    }

    fn arguments(&self) -> Vec<Row> {
        let (asked, schema) = (&self.approval.request.call.arguments, &self.briefing.schema);
        match self.answer().arguments {
            Some(edit) => rows_of_edit(asked, &edit, schema),
            None => rows(asked, schema),
        }
    }

    fn context(&self) -> Vec<Row> {
        rows_without_schema(&Json::of(&self.approval.request.call.context))
    }

    fn sandbox(&self) -> Option<String> {
        self.approval.request.sandbox.as_ref().map(describe_sandbox)
    }

    /// The entry of a call that has been let run.
    fn run(&self) -> Option<&LedgerEntry> {
        self.entry.as_ref().filter(|_| self.approval.state == ApprovalState::Used)
    }

    /// Whether the call's outcome is still to come, of which `/changes` says nothing.
    fn is_busy(&self) -> bool {
        self.approval.state == ApprovalState::Approved
            || self.run().is_some_and(|entry| {
                entry.finished_at.is_none() && entry.outcome != outcome::UNKNOWN
            })
    }
}

/// Of the same thread or else run, and of the same user, since thread ids need not be unique.
async fn earlier_calls(visit: &Visit, approval: &Approval) -> Result<Vec<CallLine>, Problem> {
    let label = |label: Label| label.of(&approval.request.call.context);
    let thread_id = label(Label::Thread);
    let run_id = label(Label::Run).filter(|_| thread_id.is_none());
    if thread_id.is_none() && run_id.is_none() {
        return Ok(Vec::new());
    }
    let filter = Filter { thread_id, run_id, user_id: label(Label::User), ..Filter::default() };
    let start = Some(approval.entry - 1);
    let page = visit.store().page(filter, Order::NewestFirst, start, 4 * EARLIER_CALLS).await?;
    // A nested call is a tool's doing, and not the conversation's.
    let entries = page.stories.iter().map(|story| &story.entry).filter(|it| it.parent.is_none());
    let line = |entry| {
        let line = CallLine::of(entry);
        CallLine { tool: in_words(&line.tool), ..line }
    };
    Ok(entries.take(EARLIER_CALLS).map(line).collect())
}

fn has_changes(rows: &[Row]) -> bool {
    rows.iter().any(|row| row.is_changed)
}
