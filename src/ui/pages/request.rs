//! One request: what somebody needs to answer it, and afterwards the outcome of its call.

use askama::Template;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;

use crate::executor::RequestDetails;
use crate::json;
use crate::protocol::{ApprovalMode, ApprovalState, Json, LedgerEntry};
use crate::report::error_message;
use crate::store::{Answer, Approval, CallHistory, Event, Filter, Label, Order, outcome};
use crate::ui::edit::{FormField, InputKind};
use crate::ui::page::{PageFrame, ProblemPage, Rendered, Visit, render};
use crate::ui::rows::{ValueRow, rows, rows_of_edit, rows_without_schema};
use crate::ui::wording::{
    Badge, CallLine, CallerLabels, in_words, only_for, outcome_badge, state_badge,
};
use crate::visible::describe_sandbox;

const EARLIER_CALLS: usize = 5;

#[derive(Template)]
#[template(path = "request.html")]
pub struct RequestPage {
    frame: PageFrame,
    pub approval: Approval,
    pub details: RequestDetails,
    /// The call's entry. `None` once it has been pruned.
    entry: Option<LedgerEntry>,
    /// The edit that was approved and then refused, if the request is open again for that reason.
    pub refused_edit: Option<Json>,
    /// The calls that came before this one in its thread or run, the latest first.
    earlier_calls: Vec<CallLine>,
    pub stage: FormStage,
    pub reason: String,
    pub reason_error: Option<&'static str>,
    /// Why the answer or the edit that was just posted was not accepted.
    pub refusals: Vec<String>,
}

/// How far the visitor has got with an answer.
pub enum FormStage {
    Decide,
    Edit(Vec<FormField>),
    EditJson(String),
    Confirm {
        rows: Vec<ValueRow>,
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
    pub async fn load(visit: &Visit, id: &str) -> Result<Self, ProblemPage> {
        let frame = visit.frame("/");
        let store = visit.store();
        let approval = store.inspect_request(id).await?;
        let approval = approval.ok_or_else(|| {
            ProblemPage::not_found("No request has this address. An old one may have been removed.")
        })?;
        let history = store.histories(vec![approval.entry]).await?.pop();
        let refused_edit =
            if approval.is_reopened() { history.as_ref().and_then(last_edit) } else { None };
        Ok(Self {
            frame,
            refused_edit,
            details: visit.app.executor.request_details(&approval).await?,
            entry: history.map(|history| history.entry),
            earlier_calls: earlier_calls(visit, &approval).await?,
            approval,
            stage: FormStage::Decide,
            reason: String::new(),
            reason_error: None,
            refusals: Vec::new(),
        })
    }

    pub fn respond(&self, status: StatusCode) -> Response {
        render(status, self)
    }

    /// A digest of the request as the page shows it. An answer is accepted only with the same
    /// digest.
    pub fn shown_digest(&self) -> String {
        let request = Json::of(&self.approval.request);
        json::digest(&json!([
            request.text(),
            self.approval.definition,
            self.approval.snapshot.text()
        ]))
    }

    pub fn is_open(&self) -> bool {
        self.approval.state == ApprovalState::Open
    }

    /// Why the visitor cannot answer the request, although it is open.
    fn obstacle(&self) -> Option<String> {
        let request = &self.approval.request;
        if request.mode == ApprovalMode::Wait {
            return Some("It can be answered only in the program that made the call.".to_owned());
        }
        let visitor = &self.frame.visitor.name;
        let names = only_for(request, visitor)?;
        Some(format!("Only {names} may answer it. You are signed in as {visitor}."))
    }

    fn has_typed(&self) -> bool {
        !self.reason.is_empty() || !matches!(self.stage, FormStage::Decide)
    }

    /// Whether the page has the form. What was typed stays on the page even if it can no longer be
    /// sent. An approved request may be opened again, so it keeps its form, hidden.
    fn has_form(&self) -> bool {
        let is_live = self.is_open() || self.approval.state == ApprovalState::Approved;
        self.has_typed() || (is_live && self.obstacle().is_none())
    }

    /// The tool's description, without the part that tells programmers what the tool returns.
    fn description(&self) -> &str {
        self.details.description.split("\nReturns:").next().unwrap_or_default().trim_end()
    }

    fn refused_changes(&self) -> Vec<ValueRow> {
        let Some(edit) = &self.refused_edit else { return Vec::new() };
        let rows = rows_of_edit(&self.approval.request.call.arguments, edit, &self.details.schema);
        rows.into_iter().filter(ValueRow::is_changed).collect()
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

    fn caller(&self) -> CallerLabels {
        CallerLabels::of(&self.approval.request.call.context)
    }

    fn arguments(&self) -> Vec<ValueRow> {
        let asked = &self.approval.request.call.arguments;
        let schema = &self.details.schema;
        match self.answer().arguments {
            Some(edit) => rows_of_edit(asked, &edit, schema),
            None => rows(asked, schema),
        }
    }

    fn context(&self) -> Vec<ValueRow> {
        rows_without_schema(&Json::of(&self.approval.request.call.context))
    }

    fn sandbox(&self) -> Option<String> {
        self.approval.request.sandbox.as_ref().map(describe_sandbox)
    }

    /// The call's entry, once the approval has been used.
    fn run(&self) -> Option<&LedgerEntry> {
        if self.approval.state == ApprovalState::Used { self.entry.as_ref() } else { None }
    }

    /// Whether the call's outcome is still to come. The page must then poll, because `/changes`
    /// reports only changes to requests.
    fn is_busy(&self) -> bool {
        self.approval.state == ApprovalState::Approved
            || self.run().is_some_and(|entry| {
                entry.finished_at.is_none() && entry.outcome != outcome::UNKNOWN
            })
    }
}

/// The latest calls before this request's in the same thread, or else in the same run. They must be
/// of the same user too, because different users' threads may have the same id.
async fn earlier_calls(visit: &Visit, approval: &Approval) -> Result<Vec<CallLine>, ProblemPage> {
    let label = |label: Label| label.of(&approval.request.call.context);
    let thread_id = label(Label::Thread);
    let run_id = if thread_id.is_none() { label(Label::Run) } else { None };
    if thread_id.is_none() && run_id.is_none() {
        return Ok(Vec::new());
    }
    let filter = Filter { thread_id, run_id, user_id: label(Label::User), ..Filter::default() };
    let start = Some(approval.entry - 1);
    let page = visit.store().page(filter, Order::NewestFirst, start, 4 * EARLIER_CALLS).await?;
    // Nested calls are left out, because a tool made them, and not the agent.
    let entries =
        page.histories.iter().map(|history| &history.entry).filter(|entry| entry.parent.is_none());
    let entries = entries.filter(|entry| Label::User.of(&entry.context) == label(Label::User));
    let line = |entry| {
        let line = CallLine::of(entry);
        CallLine { tool: in_words(&line.tool), ..line }
    };
    Ok(entries.take(EARLIER_CALLS).map(line).collect())
}

fn has_changes(rows: &[ValueRow]) -> bool {
    rows.iter().any(ValueRow::is_changed)
}

fn last_edit(history: &CallHistory) -> Option<Json> {
    history.events.iter().rev().find_map(|recorded| match &recorded.event {
        Event::Approval { state: ApprovalState::Approved, arguments, .. } => arguments.clone(),
        _ => None,
    })
}

/// The issues in a refusal of arguments, without the first line, which is advice for the model.
fn without_advice(message: &str) -> &str {
    message.split_once(":\n").map_or(message, |(_, issues)| issues)
}
