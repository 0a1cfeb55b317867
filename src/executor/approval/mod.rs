//! Stage 5: approval. This file decides whether to ask, and asks. [`answering`] takes answers, and
//! [`resuming`] clears deferred calls. All go through the one state machine in [`machine`].

mod answering;
mod cleared;
mod decisions;
mod deferred;
mod details;
mod feed;
mod held;
mod listing;
mod machine;
mod preview;
mod refusals;
mod reloaded;
mod request;
mod resuming;
mod review;
mod snapshot;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use self::cleared::Basis;
pub use self::cleared::Cleared;
pub use self::details::RequestDetails;
use self::held::HeldCalls;
use self::machine::StateMachine;
use self::refusals::pending;
pub use self::refusals::{refusal, refusal_in};
use self::reloaded::Reloads;
pub use self::request::NEEDS_APPROVAL;
use self::review::Review;
use super::cache::Cache;
use super::early_end::EarlyEnd;
use super::entry::Entry;
use super::errors::sentences;
use super::hooks::RegisteredHooks;
use super::invocation::Invocation;
use super::judge::Passed;
use super::once::{Admission, IN_DOUBT, Once};
use super::quotas::Quotas;
use super::settle::Settled;
use super::spending::{Purpose, Spending};
use crate::config::Limits;
use crate::notifications::Notifier;
use crate::protocol::{
    ApprovalListParams, ApprovalListResult, ApprovalMode, ApprovalRequest, Error, ErrorKind, Json,
    ListedApproval, WatchParams,
};
use crate::rules::{Action, Cost};
use crate::store::{Approval, Decided, NewApproval, Store};
use crate::tools::Registry;

pub struct Approvals {
    limits: Limits,
    registry: Arc<Registry>,
    store: Store,
    hooks: Arc<RegisteredHooks>,
    quotas: Arc<Quotas>,
    once: Once,
    machine: StateMachine,
    held: HeldCalls,
    pub notifier: Notifier,
}

impl Approvals {
    pub fn new(
        registry: &Arc<Registry>,
        store: &Store,
        hooks: &Arc<RegisteredHooks>,
        quotas: &Arc<Quotas>,
        host_leaving: &CancellationToken,
    ) -> Self {
        let machine = StateMachine::new(store.clone(), Arc::clone(registry));
        let config = registry.config();
        Self {
            limits: config.limits,
            registry: Arc::clone(registry),
            store: store.clone(),
            hooks: Arc::clone(hooks),
            quotas: Arc::clone(quotas),
            once: Once::new(store.clone(), host_leaving.clone()),
            held: HeldCalls::new(machine.clone(), store.clone(), host_leaving.clone()),
            machine,
            notifier: Notifier::new(&config.notify, store),
        }
    }

    /// Asks for approval if the tool, a rule, a budget or `once` wants that.
    pub async fn clear(
        &self,
        invocation: &Invocation,
        passed: Box<Passed>,
        admission: Admission,
        entry: &mut Entry,
    ) -> Result<Cleared, EarlyEnd> {
        // The rare steps are boxed, so that the many calls that ask nobody do not carry their
        // state.
        if let Admission::InDoubt(_) = admission {
            return Box::pin(self.ask_in_doubt(invocation, passed, entry)).await;
        }
        let spending = Spending::new(&self.store, Vec::new());
        let mut must_ask = passed.asks(&invocation.tool);
        if !must_ask && passed.has_budget_that_asks() {
            must_ask = Box::pin(self.budget_asks(invocation, &passed, &spending, entry)).await?;
        }
        if !must_ask {
            return Ok(Cleared::new(passed, Basis::NobodyAsked, spending));
        }
        let reason = reason_to_ask(&passed);
        Box::pin(self.ask(invocation, passed, reason, entry)).await
    }

    /// Whether a budget has no room for the call and asks about it. If all have room, this reserves
    /// the call's costs.
    async fn budget_asks(
        &self,
        invocation: &Invocation,
        passed: &Passed,
        spending: &Spending,
        entry: &mut Entry,
    ) -> Result<bool, Error> {
        if !self.check_will_run(invocation, &passed.settled).await? {
            return Ok(false);
        }
        match spending.reserve(invocation, &passed.ruling.costs, Purpose::Running).await? {
            None => Ok(false),
            Some(shortfall) if shortfall.action() == Action::Ask => Ok(true),
            Some(shortfall) => Err(shortfall.deny(invocation.name(), entry.events())),
        }
    }

    /// Asks about a call that may have run already, whether or not it needs approval otherwise.
    async fn ask_in_doubt(
        &self,
        invocation: &Invocation,
        passed: Box<Passed>,
        entry: &mut Entry,
    ) -> Result<Cleared, EarlyEnd> {
        let reason = match reason_to_ask(&passed) {
            Some(reason) => format!("{IN_DOUBT} {reason}"),
            None => IN_DOUBT.to_owned(),
        };
        match self.ask(invocation, passed, Some(reason), entry).await {
            // In the other modes somebody was asked, and a denial of the request has this sentence.
            Err(EarlyEnd::Failed(error))
                if invocation.mode == ApprovalMode::Deny
                    && matches!(error.kind(), ErrorKind::Denied { .. }) =>
            {
                Err(error.adding(IN_DOUBT).into())
            }
            asked => asked,
        }
    }

    /// Opens a request. A deferred call ends here, and any other is held until its request is
    /// answered.
    async fn ask(
        &self,
        invocation: &Invocation,
        passed: Box<Passed>,
        reason: Option<String>,
        entry: &mut Entry,
    ) -> Result<Cleared, EarlyEnd> {
        let mut costs = passed.ruling.costs.clone();
        if !costs.is_empty() && self.is_cached(invocation, &passed.settled).await {
            costs.clear();
        }
        let (mut new, spending) =
            self.prepare_request(invocation, &passed, reason, &costs, entry).await?;
        // This comes after the request's size is checked, so that arguments which are too large are
        // not digested in vain.
        new.request.earlier = self.once.latest_run(invocation, &passed.settled).await?;
        let is_deferred = invocation.mode == ApprovalMode::Defer;
        let will_run = self.check_will_run(invocation, &passed.settled).await?;
        // A deferred call reserves its start only when it is resumed.
        let mut permit = None;
        if will_run && !is_deferred {
            permit = Some(self.quotas.rates.reserve(&invocation.tool)?);
        }
        passed.settled.validate_with_owner(invocation).await?;
        invocation.check_not_cancelled()?;
        entry.commit().await?;

        if is_deferred {
            let id = new.request.approval_id.clone();
            let ListedApproval { request: open, state } = self.machine.open(new).await?;
            // An equal call may have opened the request already, and has then announced it.
            if open.approval_id == id {
                self.announce(invocation, &open);
            }
            return Err(pending(&open, state).into());
        }
        let shown = new.request.call.arguments.clone();
        let basis = Basis::approved(&new.request, &passed.settled, permit);
        let review = self.review(invocation, &spending, &passed.settled, &costs, &shown);
        let announce = |open: &_| self.announce(invocation, open);
        let reloads = Reloads::new(&self.registry, &passed.ruling, entry.events());
        let edit = self.held.hold(&review, new, reloads, announce).await?;
        // A lease that was lost during the wait does no harm: the request stayed live, and `once`
        // takes its keys again. A `callKey` is not taken again, so there the loss still counts.
        if invocation.call_key.is_none() {
            entry.forget_lost_leases();
        }
        let passed = match edit {
            Some(edit) => edit.record_in(entry)?,
            None => passed,
        };
        Ok(Cleared::new(passed, basis, spending))
    }

    /// Tells the caller's approver, the log and `[[notify]]` that a request is open.
    fn announce(&self, invocation: &Invocation, request: &ApprovalRequest) {
        invocation.origin.approver.requested(request);
        if request.mode != ApprovalMode::Wait && self.store.location().is_shared() {
            let (tool, id) = (&request.call.tool, &request.approval_id);
            let state = self.store.location().to_string().replace('\'', r"'\''");
            let command = format!("sidecall approvals approve {id} --state '{state}'");
            tracing::warn!("'{tool}' waits for: {command}");
            invocation.origin.approver.answerable_by(&command);
            self.notifier.notify(request);
        }
    }

    /// Makes the request, with what the budgets have to say in its reason. A held call keeps its
    /// room in the budgets from here on.
    async fn prepare_request(
        &self,
        invocation: &Invocation,
        passed: &Passed,
        reason: Option<String>,
        costs: &[Cost],
        entry: &mut Entry,
    ) -> Result<(NewApproval, Spending), Error> {
        let config = &self.registry.config();
        let mut spending = Spending::new(&self.store, Vec::new());
        let wait = match invocation.mode {
            ApprovalMode::Wait | ApprovalMode::External => {
                Some(request::lifetime(invocation.mode, config))
            }
            ApprovalMode::Defer | ApprovalMode::Deny => None,
        };
        let budget_reasons =
            spending.prepare_to_ask(invocation, costs, wait, entry.events()).await?;
        let reason = sentences(reason.into_iter().chain(budget_reasons.clone()));
        let reason = if reason.is_empty() { None } else { Some(reason) };
        let waived = spending.waived();
        match request::prepare(invocation, passed, reason, costs, waived, config, &self.store).await
        {
            Ok(new) => Ok((new, spending)),
            Err(error) => {
                Err(budget_reasons.iter().fold(error, |error, reason| error.adding(reason)))
            }
        }
    }

    /// Whether the tool will run, and not the cache answer. If it will, this fails for a call that
    /// has used up `max_calls`.
    async fn check_will_run(
        &self,
        invocation: &Invocation,
        settled: &Settled,
    ) -> Result<bool, Error> {
        if self.is_cached(invocation, settled).await {
            return Ok(false);
        }
        self.quotas.check_calls_left(invocation).await?;
        Ok(true)
    }

    async fn is_cached(&self, invocation: &Invocation, settled: &Settled) -> bool {
        let cache = Cache::new(self.store.clone());
        cache.get(cache.key(invocation, settled).await.as_ref()).await.is_some()
    }

    fn review<'a>(
        &'a self,
        invocation: &'a Invocation,
        spending: &'a Spending,
        asked: &'a Settled,
        costs: &'a [Cost],
        shown: &'a Json,
    ) -> Review<'a> {
        let Self { hooks, store, .. } = self;
        let most_bytes = self.limits.approval_bytes;
        Review { invocation, hooks, store, spending, asked, costs, shown, most_bytes }
    }

    pub async fn find(&self, approval_id: &str) -> Result<Approval, Error> {
        self.machine.find(approval_id).await
    }

    pub async fn overrule(&self, approval_id: &str, reason: String) -> Result<Approval, Error> {
        self.machine.overrule(approval_id, reason).await
    }

    pub async fn request_details(&self, approval: &Approval) -> Result<RequestDetails, Error> {
        details::read(approval, &self.store, &self.limits).await
    }

    pub async fn list(&self, params: &ApprovalListParams) -> Result<ApprovalListResult, Error> {
        listing::list(&self.store, &self.registry, params).await
    }

    /// Resolves once there are decisions, with the cursor that follows them. The future is safe to
    /// drop.
    pub async fn decisions(&self, params: &WatchParams) -> Result<(Vec<Decided>, String), Error> {
        decisions::next(&self.store, params).await
    }
}

fn reason_to_ask(passed: &Passed) -> Option<String> {
    match passed.ruling.action {
        Action::Ask => passed.ruling.reason.clone(),
        Action::Allow | Action::Deny => None,
    }
}
