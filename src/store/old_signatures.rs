//! The signatures that the executor and the command line still call.

use super::approvals::StateChange;
use super::handle::Store;
use super::model::approval::{Answer, Approval};
use super::model::audit::Verdict;
use super::model::error::Result;
use crate::protocol::{ApprovalState, Json};

impl Store {
    pub async fn use_approval(
        &self,
        id: &str,
        edit: Option<Json>,
        settled: Option<Json>,
    ) -> Result<Result<(), Option<Approval>>> {
        Ok(nested(self.mark_approval_used(id, edit, settled).await?).map(drop))
    }

    pub async fn transition(
        &self,
        id: &str,
        from: ApprovalState,
        to: ApprovalState,
        answer: Option<Answer>,
    ) -> Result<Result<Approval, Option<Approval>>> {
        Ok(nested(self.set_approval_state(id, from, to, answer).await?))
    }

    pub async fn verify(&self, allow_unsigned: bool) -> Result<Verdict> {
        if allow_unsigned {
            self.verify_ledger_allowing_unsigned().await
        } else {
            self.verify_ledger().await
        }
    }
}

#[expect(clippy::result_large_err, reason = "both sides hold a request")]
fn nested(change: StateChange) -> Result<Approval, Option<Approval>> {
    match change {
        StateChange::Made(approval) => Ok(approval),
        StateChange::Refused(approval) => Err(Some(approval)),
        StateChange::UnknownRequest => Err(None),
    }
}
