//! How the executor asks for approval. The host, the terminal, the editor and MCP each implement
//! [`Approver`]. They only pass questions and answers on, and the executor decides whether an
//! answer stands.

use futures_util::future::BoxFuture;

use crate::protocol::{ApprovalRequest, ApprovalResolved, Error, RespondParams};

pub trait Approver: Send + Sync {
    /// Is told that a request has been opened.
    fn requested(&self, _request: &ApprovalRequest) {}

    /// Is told the command with which another process can answer the request.
    fn answerable_by(&self, _command: &str) {}

    /// Asks about a held call. Dropping the future withdraws the question. By default it never
    /// resolves: the answer comes through `Executor::respond`.
    fn ask<'a>(&'a self, _question: Question<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(std::future::pending())
    }

    /// Is told that a request is no longer open.
    fn resolved(&self, _resolved: &ApprovalResolved) {}
}

/// The approver of a process that only answers the requests of others, and opens none itself.
pub struct NoApprover;

impl Approver for NoApprover {}

pub struct Question<'a> {
    pub request: &'a ApprovalRequest,
    /// Why the last answer was refused.
    pub refusal: Option<&'a Error>,
    /// How many answers have been refused so far.
    pub refusals: u32,
}

pub enum Reply {
    Answered(RespondParams),
    /// Nobody will answer. This cancels the call, and does not count as a denial.
    Dismissed,
}
