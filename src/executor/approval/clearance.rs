//! What the approval stage hands on. Nothing else can make a call that may run.

use crate::executor::once::Asked;
use crate::executor::quotas::RatePermit;
use crate::executor::screen::{Passed, Screened};
use crate::executor::settle::Settled;
use crate::executor::spending::Spending;
use crate::protocol::{ApprovalRequest, Output};
use crate::rules::Cost;

pub enum Clearance {
    Run(Cleared),
    /// A hook gave the result, so there is nothing to run.
    Answered(Output),
}

/// A call that needs no approval, or has claimed one. It cannot be copied, and running uses it up.
pub struct Cleared {
    passed: Box<Passed>,
    basis: Basis,
    spending: Spending,
}

pub(super) enum Basis {
    NobodyAsked,
    Approved {
        /// The start that was reserved before anybody was asked.
        permit: Option<RatePermit>,
        asked: Box<Asked>,
    },
}

impl Basis {
    pub fn approved(
        request: &ApprovalRequest,
        settled: &Settled,
        permit: Option<RatePermit>,
    ) -> Self {
        let earlier_id = request.earlier.as_ref().map(|earlier| earlier.invocation_id.clone());
        let asked = Asked { settled: settled.clone(), at: request.requested_at.0, earlier_id };
        Self::Approved { permit, asked: Box::new(asked) }
    }
}

impl Cleared {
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

    pub fn asked(&self) -> Option<&Asked> {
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

impl Clearance {
    pub(super) fn of(screened: Screened, basis: Basis, spending: Spending) -> Self {
        match screened {
            Screened::Passed(passed) => Self::Run(Cleared { passed, basis, spending }),
            Screened::Answered(output) => Self::Answered(output),
        }
    }
}
