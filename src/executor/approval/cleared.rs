//! The result of the approval stage. Nothing else can make a call that may run.

use crate::executor::judge::Passed;
use crate::executor::once::AskedAbout;
use crate::executor::quotas::RatePermit;
use crate::executor::settle::Settled;
use crate::executor::spending::Spending;
use crate::protocol::ApprovalRequest;
use crate::rules::Cost;

/// A call that needs no approval, or has claimed one. It cannot be copied, and running uses it up.
pub struct Cleared {
    passed: Box<Passed>,
    basis: Basis,
    spending: Spending,
}

/// Why a call may run.
pub(super) enum Basis {
    NobodyAsked,
    Approved {
        /// The start under `max_calls_per_minute` that was reserved before the approver was asked.
        permit: Option<RatePermit>,
        asked: Box<AskedAbout>,
    },
}

impl Basis {
    pub fn approved(
        request: &ApprovalRequest,
        settled: &Settled,
        permit: Option<RatePermit>,
    ) -> Self {
        let earlier_id = request.earlier.as_ref().map(|earlier| earlier.invocation_id.clone());
        let asked = AskedAbout { settled: settled.clone(), at: request.requested_at.0, earlier_id };
        Self::Approved { permit, asked: Box::new(asked) }
    }
}

impl Cleared {
    pub(super) fn new(passed: Box<Passed>, basis: Basis, spending: Spending) -> Self {
        Self { passed, basis, spending }
    }

    pub fn settled(&self) -> &Settled {
        &self.passed.settled
    }

    pub fn costs(&self) -> &[Cost] {
        &self.passed.ruling.costs
    }

    pub fn spending(&self) -> &Spending {
        &self.spending
    }

    pub fn was_approved(&self) -> bool {
        self.asked().is_some()
    }

    pub fn asked(&self) -> Option<&AskedAbout> {
        match &self.basis {
            Basis::Approved { asked, .. } => Some(asked),
            Basis::NobodyAsked => None,
        }
    }

    pub fn take_permit(&mut self) -> Option<RatePermit> {
        match &mut self.basis {
            Basis::Approved { permit, .. } => permit.take(),
            Basis::NobodyAsked => None,
        }
    }
}
