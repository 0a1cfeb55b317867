//! A request for approval as an elicitation, and the person's reply as an answer to it.

use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::executor::{Question, Reply};
use crate::protocol::{Decision, Json, RespondParams};
use crate::visible::{approval, visible};

/// The form's field for edited arguments.
const EDIT: &str = "arguments";

/// A question that the executor waits to have answered. If this is dropped, the executor goes on
/// waiting for an answer from another process.
pub struct OpenQuestion {
    approval_id: String,
    message: String,
    reply: oneshot::Sender<Reply>,
}

impl OpenQuestion {
    pub fn new(question: &Question<'_>, reply: oneshot::Sender<Reply>) -> Self {
        let mut lines = vec![approval::text(question.request)];
        if let Some(refusal) = question.refusal {
            lines.push("The edit was refused:".into());
            lines.extend(refusal.message.lines().map(visible));
        }
        Self { approval_id: question.request.approval_id.clone(), message: lines.join("\n"), reply }
    }

    /// Whether the call no longer waits for approval, whoever has answered.
    pub fn is_withdrawn(&self) -> bool {
        self.reply.is_closed()
    }

    pub async fn withdrawn(&mut self) {
        self.reply.closed().await;
    }

    pub fn elicitation(&self) -> ElicitRequest {
        let form = ElicitationSchema::builder().optional_string_with(EDIT, |field| {
            field.title("Other arguments").description(
                "To run it differently, all of the arguments as JSON. Otherwise leave this empty.",
            )
        });
        let message = self.message.clone();
        let requested_schema = form.build_unchecked();
        ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
            meta: None,
            message,
            requested_schema,
        })
    }

    pub fn answer(self, reply: &ElicitResult, by: String) {
        let response = self.response(reply, by);
        _ = self.reply.send(response.map_or(Reply::Dismissed, Reply::Answered));
    }

    /// `None` if the dialog was dismissed.
    fn response(&self, reply: &ElicitResult, by: String) -> Option<RespondParams> {
        let edit = reply.content.as_ref().and_then(|form| form.get(EDIT));
        let edit = edit.filter(|edit| {
            !edit.is_null() && edit.as_str().is_none_or(|text| !text.trim().is_empty())
        });
        // Text that is not JSON goes on as a string, to be refused with the reason.
        let as_json = |edit: &Value| {
            edit.as_str()
                .and_then(|text| serde_json::from_str(text).ok())
                .unwrap_or_else(|| Json::of(edit))
        };
        let (decision, arguments) = match reply.action {
            ElicitationAction::Accept => (Decision::Approve, edit.map(as_json)),
            ElicitationAction::Decline => (Decision::Deny, None),
            _ => return None,
        };
        Some(RespondParams {
            approval_id: self.approval_id.clone(),
            decision,
            arguments,
            reason: None,
            by: Some(by),
        })
    }
}
