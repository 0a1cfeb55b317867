//! The approver of a replay, who gives the answer that was recorded.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::record::Record;
use crate::executor::approver::{Approver, Question, Reply};
use crate::protocol::ApprovalState;

/// It takes the place of the caller's approver, so that one hears of no request.
pub struct RecordedApprover {
    record: Arc<Record>,
    dismissal: Mutex<Option<Dismissal>>,
}

/// Why it has given no yes that stands.
pub enum Dismissal {
    /// The recorded request did not let its call run either.
    AsRecorded,
    /// What is different today, as the end of a sentence.
    Mismatch(String),
}

impl RecordedApprover {
    pub fn new(record: &Arc<Record>) -> Arc<Self> {
        Arc::new(Self { record: Arc::clone(record), dismissal: Mutex::default() })
    }

    pub fn dismissal(&self) -> Option<Dismissal> {
        self.dismissal.lock().take()
    }

    fn reply(&self, Question { request, refusal, .. }: Question) -> Reply {
        let answer = self.record.answer(&request.approval_id);
        let (dismissal, answer) = match (&self.record.approval, refusal) {
            (None, _) => {
                let reason = request.reason.as_ref().map(|it| format!(" The reason: {it}"));
                let change = "it needs approval today, and nobody was asked then.";
                (Some(Dismissal::Mismatch(change.to_owned() + &reason.unwrap_or_default())), None)
            }
            (_, Some(refusal)) => (Some(Dismissal::Mismatch(refused_answer(refusal))), None),
            (Some(approval), None) => match approval.state {
                Some(ApprovalState::Used) => (None, answer),
                Some(ApprovalState::Denied) => (Some(Dismissal::AsRecorded), answer),
                _ => (Some(Dismissal::AsRecorded), None),
            },
        };
        *self.dismissal.lock() = dismissal;
        answer.map_or(Reply::Dismissed, Reply::Answered)
    }
}

pub fn refused_answer(refusal: &impl std::fmt::Display) -> String {
    format!("the answer that its approver gave is refused today. {refusal}")
}

impl Approver for RecordedApprover {
    /// The question is put again before it is known to be needed, so the reply waits to be polled.
    fn ask<'a>(&'a self, question: Question<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(async move { self.reply(question) })
    }
}
