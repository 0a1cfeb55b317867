//! What the form of a request posts: an answer, or a step on the way to an edited one.

use axum::Form;
use axum::extract::Path;
use axum::extract::rejection::FormRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use serde_json::value::RawValue;

use super::request::{RequestPage, Step};
use crate::executor::Origin;
use crate::json;
use crate::protocol::{Decision, Error, ErrorKind, Json, RespondParams};
use crate::report::json_line;
use crate::ui::edit::{EditForm, Typed};
use crate::ui::page::{Problem, Rendered, Visit};
use crate::ui::rows::rows_of_edit;
use crate::visible::visible_json;

const LONGEST_REASON: usize = 4000;
/// Indenting multiplies the size of what is larger.
const MOST_INDENTED_BYTES: usize = 16 << 10;

struct Answering {
    visit: Visit,
    page: RequestPage,
    typed: Typed,
}

pub async fn take(
    visit: Visit,
    Path(id): Path<String>,
    form: Result<Form<Typed>, FormRejection>,
) -> Rendered {
    let Form(mut typed) = form.map_err(|rejection| {
        Problem::new(rejection.status(), "The form could not be read", rejection.body_text())
    })?;
    // A browser sends each line break as CRLF.
    typed.values_mut().for_each(|text| *text = text.replace("\r\n", "\n"));
    let mut take = |name| typed.remove(name).unwrap_or_default();
    let (action, shown, reason, edit) =
        (take("action"), take("shown"), take("reason"), take("edit"));
    let mut page = RequestPage::load(&visit, &id).await?;
    page.reason = reason.trim().to_owned();
    if shown != page.shown_digest() {
        let refusal =
            "Nothing was sent: this is not the request that your page showed. Read it again.";
        page.refusals.push(refusal.to_owned());
        return Ok(page.respond(StatusCode::CONFLICT));
    }
    let mut answering = Answering { visit, page, typed };
    match action.as_str() {
        "approve" => return answering.send(Decision::Approve, None).await,
        "deny" => return answering.send(Decision::Deny, None).await,
        "approve-edit" => {
            let edit = read_json(&edit).map_err(Problem::bad_request)?;
            answering.page.step = answering.confirmation(&edit, &edit);
            return answering.send(Decision::Approve, Some(edit)).await;
        }
        "edit" => answering.begin_editing(),
        "edit-json" => answering.page.step = answering.editing_json(),
        "review" => answering.review().await?,
        _ => return Err(Problem::bad_request("The form names no action.")),
    }
    let is_refused = !answering.page.refusals.is_empty();
    Ok(answering.page.respond(if is_refused {
        StatusCode::UNPROCESSABLE_ENTITY
    } else {
        StatusCode::OK
    }))
}

impl Answering {
    fn params(&self, decision: Decision, arguments: Option<Json>) -> RespondParams {
        RespondParams {
            approval_id: self.page.approval.request.approval_id.clone(),
            decision,
            arguments,
            reason: Some(self.page.reason.clone()).filter(|reason| !reason.is_empty()),
            by: Some(self.visit.person.name.clone()),
        }
    }

    async fn send(mut self, decision: Decision, edit: Option<Json>) -> Rendered {
        if self.page.reason.chars().count() > LONGEST_REASON {
            self.page.reason_error = Some("This is too long. Keep it to 4,000 characters.");
        } else if self.page.reason.is_empty() && decision == Decision::Deny && self.page.is_open() {
            self.page.reason_error =
                Some("Say why you deny it, so that the agent can tell its user.");
        }
        if self.page.reason_error.is_some() {
            return Ok(self.page.respond(StatusCode::UNPROCESSABLE_ENTITY));
        }
        let params = self.params(decision, edit);
        let id = params.approval_id.clone();
        let Err(error) = self.visit.app.executor.respond(params, Origin::of_outside_answer()).await
        else {
            self.visit.app.news.refresh(self.visit.store()).await?;
            return Ok(Redirect::to(&format!("/requests/{id}")).into_response());
        };
        let mut page = RequestPage::load(&self.visit, &id).await?;
        (page.step, page.reason) = (self.page.step, self.page.reason);
        page.refusals.push(refusal(error)?);
        Ok(page.respond(StatusCode::CONFLICT))
    }

    fn form(&self) -> EditForm {
        let RequestPage { approval, briefing, .. } = &self.page;
        EditForm::new(
            &approval.request.call.arguments,
            &briefing.schema,
            &briefing.fixed,
            &self.typed,
        )
    }

    /// After a refusal, it begins with what was refused, so that one slip does not cost the rest.
    fn begin_editing(&mut self) {
        let RequestPage { refused_edit, briefing, .. } = &self.page;
        if let Some(edit) = refused_edit.as_ref().filter(|_| self.typed.is_empty()) {
            let refused = EditForm::new(edit, &briefing.schema, &briefing.fixed, &self.typed);
            self.typed = self.form().typed_for(refused).unwrap_or_default();
        }
        self.page.step = self.editing(self.form());
    }

    /// Once the visitor has turned to JSON, it stays that.
    fn editing(&self, form: EditForm) -> Step {
        self.typed.get("json").cloned().map_or(Step::Edit(form.fields), Step::EditJson)
    }

    fn editing_json(&self) -> Step {
        let so_far = self.form().edit.unwrap_or(self.page.approval.request.call.arguments.clone());
        let tree = Some(so_far.text()).filter(|text| text.len() <= MOST_INDENTED_BYTES);
        let indented = tree.and_then(|text| json::parse(text).ok()).map(|tree| format!("{tree:#}"));
        Step::EditJson(visible_json(indented.as_deref().unwrap_or(so_far.text())))
    }

    /// `values` are what the edit comes to, with defaults filled in.
    fn confirmation(&self, edit: &Json, values: &Json) -> Step {
        let asked = &self.page.approval.request.call.arguments;
        Step::Confirm {
            rows: rows_of_edit(asked, values, &self.page.briefing.schema),
            edit: json_line(edit),
            typed: self.typed.clone().into_iter().collect(),
        }
    }

    /// Checks the edit as if it were sent. If it passes, the change is shown, and else the errors.
    async fn review(&mut self) -> Result<(), Problem> {
        const SEE_FIELDS: &str = "Nothing was sent. Correct what is marked below.";
        let mut form = self.form();
        let edit = match self.typed.get("json") {
            Some(text) => read_json(text),
            None => form.edit.clone().ok_or_else(|| SEE_FIELDS.to_owned()),
        };
        let refusals = match edit {
            Err(refusal) => vec![refusal],
            Ok(edit) => {
                let params = self.params(Decision::Approve, Some(edit.clone()));
                let error = match self.visit.app.executor.preview(&params).await {
                    Ok(values) => {
                        self.page.step = self.confirmation(&edit, &values);
                        return Ok(());
                    }
                    Err(error) => error,
                };
                match error.kind() {
                    ErrorKind::InvalidArguments { issues } if !self.typed.contains_key("json") => {
                        let unplaced = form.place(issues);
                        let see_fields =
                            (unplaced.len() < issues.len()).then(|| SEE_FIELDS.to_owned());
                        see_fields
                            .into_iter()
                            .chain(unplaced.iter().map(|it| it.message.clone()))
                            .collect()
                    }
                    _ => vec![refusal(error)?],
                }
            }
        };
        (self.page.step, self.page.refusals) = (self.editing(form), refusals);
        Ok(())
    }
}

/// Repeated keys are refused here, so that the change which is shown is the one that is sent.
fn read_json(text: &str) -> Result<Json, String> {
    let raw: &RawValue =
        serde_json::from_str(text).map_err(|it| format!("This is not JSON: {it}."))?;
    match json::Document::parse_strictly(raw.get()).map(|it| it.root().kind()) {
        Ok(json::Kind::Object) => Ok(raw.into()),
        Ok(_) => Err("The arguments must be a JSON object.".to_owned()),
        Err(cause) => Err(format!("The arguments cannot be read: {cause}.")),
    }
}

/// The executor's messages are written for a model. This is for the person.
fn refusal(error: Error) -> Result<String, Problem> {
    Ok(match error.kind() {
        ErrorKind::StoreFailed => return Err(error.into()),
        ErrorKind::Denied { reason } => {
            format!("Nothing was sent, because a rule is against it: {reason}")
        }
        ErrorKind::InvalidArguments { issues } => {
            let messages: Vec<_> = issues.iter().map(|issue| issue.message.as_str()).collect();
            format!("Nothing was sent: {}", messages.join("\n"))
        }
        ErrorKind::UnknownApproval { .. } | ErrorKind::ApprovalExpired => {
            "Your answer was not sent, because this request can no longer be answered here."
                .to_owned()
        }
        _ => error.message,
    })
}
