//! Handling what a request's form posts: an answer, or a stage on the way to an answer with edited
//! arguments.

use axum::Form;
use axum::extract::Path;
use axum::extract::rejection::FormRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use serde_json::value::RawValue;

use super::request::{FormStage, RequestPage};
use crate::executor::Origin;
use crate::json;
use crate::protocol::{Decision, Error, ErrorKind, Json, RespondParams};
use crate::report::json_line;
use crate::ui::edit::{EditForm, PostedFields};
use crate::ui::page::{ProblemPage, Rendered, Visit};
use crate::ui::rows::rows_of_edit;
use crate::visible::visible_json;

const LONGEST_REASON: usize = 4000;
/// Larger arguments are not indented for editing, because indenting can multiply their size.
const MOST_INDENTED_BYTES: usize = 16 << 10;

const SEE_FIELDS: &str = "Nothing was sent. Correct what is marked below.";

struct Answering {
    visit: Visit,
    page: RequestPage,
    typed: PostedFields,
}

pub async fn submit(
    visit: Visit,
    Path(id): Path<String>,
    form: Result<Form<PostedFields>, FormRejection>,
) -> Rendered {
    let Form(mut typed) = form.map_err(|rejection| {
        ProblemPage::new(rejection.status(), "The form could not be read", rejection.body_text())
    })?;
    // A browser sends each line break as CRLF.
    for text in typed.values_mut() {
        *text = text.replace("\r\n", "\n");
    }
    let mut take = |name| typed.remove(name).unwrap_or_default();
    let action = take("action");
    let shown = take("shown");
    let reason = take("reason");
    let edit = take("edit");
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
            let edit = read_json(&edit).map_err(ProblemPage::bad_request)?;
            answering.page.stage = answering.confirmation(&edit, &edit);
            return answering.send(Decision::Approve, Some(edit)).await;
        }
        "edit" => answering.begin_editing(),
        "edit-json" => answering.page.stage = answering.editing_json(),
        "review" => answering.review().await?,
        _ => return Err(ProblemPage::bad_request("The form names no action.")),
    }
    let is_refused = !answering.page.refusals.is_empty();
    let status = if is_refused { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK };
    Ok(answering.page.respond(status))
}

impl Answering {
    fn params(&self, decision: Decision, arguments: Option<Json>) -> RespondParams {
        RespondParams {
            approval_id: self.page.approval.request.approval_id.clone(),
            decision,
            arguments,
            reason: Some(self.page.reason.clone()).filter(|reason| !reason.is_empty()),
            by: Some(self.visit.visitor.name.clone()),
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
        let Err(error) = self.visit.app.executor.respond(params, Origin::without_caller()).await
        else {
            self.visit.app.inbox_watcher.refresh(self.visit.store()).await?;
            return Ok(Redirect::to(&format!("/requests/{id}")).into_response());
        };
        let mut page = RequestPage::load(&self.visit, &id).await?;
        page.stage = self.page.stage;
        page.reason = self.page.reason;
        page.refusals.push(refusal(error)?);
        Ok(page.respond(StatusCode::CONFLICT))
    }

    fn form(&self) -> EditForm {
        let RequestPage { approval, details, .. } = &self.page;
        EditForm::new(
            &approval.request.call.arguments,
            &details.schema,
            &details.fixed,
            &self.typed,
        )
    }

    /// After an edit was refused, the form begins with that edit, so that one mistake does not cost
    /// the other changes.
    fn begin_editing(&mut self) {
        let RequestPage { refused_edit, details, .. } = &self.page;
        if self.typed.is_empty()
            && let Some(edit) = refused_edit
        {
            let refused = EditForm::new(edit, &details.schema, &details.fixed, &self.typed);
            self.typed = self.form().typed_for(refused).unwrap_or_default();
        }
        self.page.stage = self.editing(self.form());
    }

    /// Once the visitor has switched to editing JSON, the form stays that way.
    fn editing(&self, form: EditForm) -> FormStage {
        match self.typed.get("json") {
            Some(json) => FormStage::EditJson(json.clone()),
            None => FormStage::Edit(form.fields),
        }
    }

    fn editing_json(&self) -> FormStage {
        let so_far = self.form().edit.unwrap_or(self.page.approval.request.call.arguments.clone());
        let text = so_far.text();
        if text.len() <= MOST_INDENTED_BYTES
            && let Ok(tree) = json::parse(text)
        {
            return FormStage::EditJson(visible_json(&format!("{tree:#}")));
        }
        FormStage::EditJson(visible_json(text))
    }

    /// `values` are what the edit comes to, with defaults filled in.
    fn confirmation(&self, edit: &Json, values: &Json) -> FormStage {
        let asked = &self.page.approval.request.call.arguments;
        FormStage::Confirm {
            rows: rows_of_edit(asked, values, &self.page.details.schema),
            edit: json_line(edit),
            typed: self.typed.clone().into_iter().collect(),
        }
    }

    /// Checks the edit as if it were sent. If the edit passes, the page shows what it changes.
    /// Otherwise the page shows the form again, with the errors.
    async fn review(&mut self) -> Result<(), ProblemPage> {
        let mut form = self.form();
        let edit = match self.typed.get("json") {
            Some(text) => read_json(text),
            None => form.edit.clone().ok_or_else(|| SEE_FIELDS.to_owned()),
        };
        self.page.refusals = match edit {
            Err(refusal) => vec![refusal],
            Ok(edit) => {
                let params = self.params(Decision::Approve, Some(edit.clone()));
                match self.visit.app.executor.preview(&params).await {
                    Ok(values) => {
                        self.page.stage = self.confirmation(&edit, &values);
                        return Ok(());
                    }
                    Err(error) => self.explain_in_form(error, &mut form)?,
                }
            }
        };
        self.page.stage = self.editing(form);
        Ok(())
    }

    /// Puts what `error` says about single arguments beside their fields, and gives the messages
    /// for the top of the form.
    fn explain_in_form(
        &self,
        error: Error,
        form: &mut EditForm,
    ) -> Result<Vec<String>, ProblemPage> {
        let issues = match error.kind() {
            ErrorKind::InvalidArguments { issues } if !self.typed.contains_key("json") => issues,
            _ => return Ok(vec![refusal(error)?]),
        };
        let without_field = form.attach_issues(issues);
        let mut messages = Vec::new();
        if without_field.len() < issues.len() {
            messages.push(SEE_FIELDS.to_owned());
        }
        messages.extend(without_field.iter().map(|issue| issue.message.clone()));
        Ok(messages)
    }
}

/// Repeated keys are refused here, so that the change which is shown is the one that is sent.
fn read_json(text: &str) -> Result<Json, String> {
    let raw: &RawValue =
        serde_json::from_str(text).map_err(|error| format!("This is not JSON: {error}."))?;
    match json::Document::parse_strictly(raw.get()).map(|document| document.root().kind()) {
        Ok(json::Kind::Object) => Ok(raw.into()),
        Ok(_) => Err("The arguments must be a JSON object.".to_owned()),
        Err(cause) => Err(format!("The arguments cannot be read: {cause}.")),
    }
}

/// Rewords an error for the person who answers, because the executor's messages are written for a
/// model.
fn refusal(error: Error) -> Result<String, ProblemPage> {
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
