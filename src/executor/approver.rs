//! How the executor asks for approval. The host, the terminal, the editor and MCP each implement
//! [`Approver`], and none of them decides whether an answer stands or must be asked for again.

use futures_util::future::BoxFuture;

use crate::protocol::{ApprovalRequest, ApprovalResolved, Error, RespondParams};

pub trait Approver: Send + Sync {
    /// A request has been opened.
    fn requested(&self, _request: &ApprovalRequest) {}

    /// The request can be answered from another process, by this command.
    fn answerable_by(&self, _command: &str) {}

    /// Asks about a held call. Dropping the future withdraws the question. By default it never
    /// resolves: the answer comes through `Executor::respond`.
    fn ask<'a>(&'a self, _question: Question<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(std::future::pending())
    }

    fn resolved(&self, _resolved: &ApprovalResolved) {}
}

/// For a process that only answers: it opens no request, so there is nobody to ask or to tell.
pub struct NoApprover;

impl Approver for NoApprover {}

pub struct Question<'a> {
    pub request: &'a ApprovalRequest,
    /// Why the last answer was refused.
    pub refusal: Option<&'a Error>,
    /// How many answers were refused.
    pub refusals: u32,
}

pub enum Reply {
    Answered(RespondParams),
    /// Nobody will answer, which cancels the call and is no denial.
    Dismissed,
}
