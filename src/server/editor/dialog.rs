//! Messages and questions for the person at the editor. Text from tools and models is shown
//! literally, with no links or hidden characters.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use gen_lsp_types::{self as lsp, Request};

use super::state::notify;
use crate::executor::{Approver, Question, Reply};
use crate::protocol::{ApprovalRequest, Decision, RespondParams};
use crate::rpc::{Peer, RequestError};
use crate::visible::{approval, visible};

/// The name under which an editor answers, unless it gives another.
pub const APPROVER: &str = "editor";
const APPROVE: &str = "Approve";
const DENY: &str = "Deny";
/// The most characters in a question. Editors cut long messages without a mark, and nobody can
/// approve what they cannot read.
const LONGEST_QUESTION: usize = 4000;
const LONGEST_MESSAGE: usize = 500;

pub fn show_message(peer: &Peer, kind: lsp::MessageType, text: &str) {
    let start = &text[..text.floor_char_boundary(LONGEST_MESSAGE)];
    let more = if start.len() < text.len() { "…" } else { "" };
    let message = without_links(&visible(start)) + more;
    notify::<lsp::ShowMessageNotification>(peer, lsp::ShowMessageParams { kind, message });
}

/// Asks in a dialog of the editor's.
pub struct DialogApprover(pub Arc<Peer>);

impl Approver for DialogApprover {
    fn ask<'a>(&'a self, question: Question<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(async move {
            ask(&self.0, question.request).await.map_or(Reply::Dismissed, Reply::Answered)
        })
    }
}

/// Shows the dialog. Anything but a click on "Approve" denies. `None` if the editor is gone.
async fn ask(peer: &Arc<Peer>, request: &ApprovalRequest) -> Option<RespondParams> {
    let answer = |decision, reason: Option<&str>| RespondParams {
        approval_id: request.approval_id.clone(),
        decision,
        arguments: None,
        reason: reason.map(str::to_owned),
        by: Some(APPROVER.to_owned()),
    };
    let deny = |reason| Some(answer(Decision::Deny, reason));
    let Some(message) = question(request) else {
        return deny(Some("the arguments are too long to show in an editor's dialog"));
    };
    let action = |title: &str| lsp::MessageActionItem { title: title.into(), ..Default::default() };
    let actions = Some(vec![action(DENY), action(APPROVE)]);
    let params =
        lsp::ShowMessageRequestParams { kind: lsp::MessageType::Warning, message, actions };
    let method = lsp::ShowMessageRequest::METHOD;
    match peer.request_method::<Option<lsp::MessageActionItem>>(method.as_str(), &params).await {
        Ok(Some(chosen)) if chosen.title == APPROVE => Some(answer(Decision::Approve, None)),
        Ok(Some(_)) => deny(None),
        Ok(None) => deny(Some("the dialog was dismissed")),
        Err(RequestError::Closed) => None,
        Err(_) => deny(Some("the editor could not ask")),
    }
}

/// The text of the dialog, or `None` if it is too long.
fn question(request: &ApprovalRequest) -> Option<String> {
    let question = without_links(&approval::text(request));
    (question.chars().count() <= LONGEST_QUESTION).then_some(question)
}

/// Some editors show `[text](target)` as a link, and hide its target. So the parenthesis is written
/// as a JSON escape.
fn without_links(text: &str) -> String {
    text.replace("](", "]\\u0028")
}
