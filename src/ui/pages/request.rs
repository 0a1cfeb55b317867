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
use crate::store::{Answer, Approval, Event, Filter, Label, Order, Story, outcome};
use crate::ui::edit::{Field, Input};
use crate::ui::page::{Frame, Problem, Rendered, Visit, render};
use crate::ui::rows::{Row, rows, rows_of_edit, rows_without_schema};
use crate::ui::wording::{Badge, CallLine, Caller, in_words, only_for, outcome_badge, state_badge};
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
    /// The edit that was approved and then refused, if the request is open again for that reason.
    pub refused_edit: Option<Json>,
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
        let story = store.stories(vec![approval.entry]).await?.pop();
        Ok(Self {
            frame,
            refused_edit: story.as_ref().filter(|_| approval.is_reopened()).and_then(last_edit),
            briefing: visit.app.executor.brief(&approval).await?,
            entry: story.map(|story| story.entry),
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
        let visitor = &self.frame.person.name;
        let names = only_for(request, visitor)?;
        Some(format!("Only {names} may answer it. You are signed in as {visitor}."))
    }

    fn has_typed(&self) -> bool {
        !self.reason.is_empty() || !matches!(self.step, Step::Decide)
    }

    /// What was typed stays on the page, even if it can no longer be sent. An approved request may be
    /// opened again, so it keeps its form, hidden.
    fn has_form(&self) -> bool {
        let is_live = self.is_open() || self.approval.state == ApprovalState::Approved;
        self.has_typed() || (is_live && self.obstacle().is_none())
    }

    /// Without the part for programmers on what the tool returns.
    fn description(&self) -> &str {
        self.briefing.description.split("\nReturns:").next().unwrap_or_default().trim_end()
    }

    fn refused_changes(&self) -> Vec<Row> {
        let Some(edit) = &self.refused_edit else { return Vec::new() };
        let rows = rows_of_edit(&self.approval.request.call.arguments, edit, &self.briefing.schema);
        rows.into_iter().filter(Row::is_changed).collect()
    }

    fn answer(&self) -> Answer {
        self.approval.answer.clone().unwrap_or_default()
    }

    fn title(&self) -> String {
        in_words(&self.approval.request.call.tool)
    }

    fn badge(&self) -> Badge {
        state_badge(self.approval.state, self.run())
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
    let entries = entries.filter(|entry| Label::User.of(&entry.context) == label(Label::User));
    let line = |entry| {
        let line = CallLine::of(entry);
        CallLine { tool: in_words(&line.tool), ..line }
    };
    Ok(entries.take(EARLIER_CALLS).map(line).collect())
}

fn has_changes(rows: &[Row]) -> bool {
    rows.iter().any(Row::is_changed)
}

fn last_edit(story: &Story) -> Option<Json> {
    story.steps.iter().rev().find_map(|step| match &step.event {
        Event::Approval { state: ApprovalState::Approved, arguments, .. } => arguments.clone(),
        _ => None,
    })
}

/// A refusal of arguments begins with a line for the model, and then lists the issues.
fn without_advice(message: &str) -> &str {
    message.split_once(":\n").map_or(message, |(_, issues)| issues)
}
