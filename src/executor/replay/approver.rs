//! The approver of a replay, which gives the answer that was recorded.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::record::RecordedCall;
use crate::executor::approver::{Approver, Question, Reply};
use crate::protocol::ApprovalState;

/// Replaces the caller's approver, which therefore hears of no request during a replay.
pub struct RecordedApprover {
    record: Arc<RecordedCall>,
    dismissal: Mutex<Option<Dismissal>>,
}

/// Why the recorded approver has not approved the call.
pub enum Dismissal {
    /// The recorded request did not let its call run either.
    AsRecorded,
    /// What is different today, as the end of a sentence about the call.
    Mismatch(String),
}

impl RecordedApprover {
    pub fn new(record: &Arc<RecordedCall>) -> Arc<Self> {
        Arc::new(Self { record: Arc::clone(record), dismissal: Mutex::default() })
    }

    pub fn dismissal(&self) -> Option<Dismissal> {
        self.dismissal.lock().take()
    }

    fn reply(&self, Question { request, refusal, .. }: Question) -> Reply {
        let Some(approval) = &self.record.approval else {
            let mut change = "it needs approval today, and nobody was asked then.".to_owned();
            if let Some(reason) = &request.reason {
                change += &format!(" The reason: {reason}");
            }
            return self.dismiss(Dismissal::Mismatch(change));
        };
        if let Some(refusal) = refusal {
            return self.dismiss(Dismissal::Mismatch(refused_answer(refusal)));
        }
        let dismissal = match approval.state {
            Some(ApprovalState::Used) => None,
            Some(ApprovalState::Denied) => Some(Dismissal::AsRecorded),
            _ => return self.dismiss(Dismissal::AsRecorded),
        };
        *self.dismissal.lock() = dismissal;
        self.record.answer(&request.approval_id).map_or(Reply::Dismissed, Reply::Answered)
    }

    fn dismiss(&self, dismissal: Dismissal) -> Reply {
        *self.dismissal.lock() = Some(dismissal);
        Reply::Dismissed
    }
}

pub fn refused_answer(refusal: &impl std::fmt::Display) -> String {
    format!("the answer that its approver gave is refused today. {refusal}")
}

impl Approver for RecordedApprover {
    /// The reply is made only when the future is polled, because a held call creates its next
    /// question before it knows that it needs one.
    fn ask<'a>(&'a self, question: Question<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(async move { self.reply(question) })
    }
}
