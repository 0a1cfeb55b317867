//! Stage 4: approval. Held and deferred calls go through one [`machine`].

mod briefing;
mod clearance;
mod decisions;
mod deferred;
mod feed;
mod held;
mod listing;
mod machine;
mod preview;
mod refusals;
mod reloaded;
mod request;
mod review;
mod snapshot;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub use self::briefing::Briefing;
use self::clearance::Basis;
pub use self::clearance::{Clearance, Cleared};
use self::deferred::Deferred;
use self::held::HeldCalls;
use self::machine::{Claim, Machine};
use self::refusals::{check_approver, check_may_answer, check_size, pending, too_late};
pub use self::refusals::{refusal, refusal_in};
use self::reloaded::Reloads;
pub use self::request::NEEDS_APPROVAL;
use self::review::Review;
use self::snapshot::Snapshot;
use super::cache::Cache;
use super::entry::Entry;
use super::errors::sentences;
use super::hooks::RegisteredHooks;
use super::invocation::{Invocation, Origin};
use super::once::{IN_DOUBT, Once};
use super::quotas::Quotas;
use super::screen::{self, Passed, Screened};
use super::settle::Settled;
use super::spending::{Purpose, Spending};
use crate::config::Limits;
use crate::notifications::Notifier;
use crate::protocol::{
    ApprovalListParams, ApprovalListResult, ApprovalMode, ApprovalOutcome, ApprovalRequest,
    ApprovalResolved, ApprovalState, Decision, Error, ErrorKind, Json, ListedApproval,
    RespondParams, ResumeParams, UnknownApprovalCause, WatchParams,
};
use crate::rules::{Action, Cost};
use crate::store::{Answer, Approval, Decided, NewApproval, Store};
use crate::tools::{Registry, Tool};

pub struct Approvals {
    limits: Limits,
    registry: Arc<Registry>,
    store: Store,
    hooks: Arc<RegisteredHooks>,
    quotas: Arc<Quotas>,
    once: Once,
    machine: Machine,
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
        let machine = Machine::new(store.clone(), Arc::clone(registry));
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

    /// Asks for approval if the call needs it.
    pub async fn clear(
        &self,
        invocation: &Invocation,
        passed: Box<Passed>,
        entry: &mut Entry,
    ) -> Result<Clearance, Error> {
        let spending = Spending::new(&self.store, Vec::new());
        let must_ask = passed.asks(&invocation.tool)
            || (passed.ruling.costs.iter().any(|cost| cost.budget.text.action == Action::Ask)
                && Box::pin(self.budget_asks(invocation, &passed, &spending, entry)).await?);
        if !must_ask {
            return Ok(Clearance::of(Screened::Passed(passed), Basis::NobodyAsked, spending));
        }
        let reason = reason_to_ask(&passed);
        // Boxed, so that the many calls that ask nobody do not carry its state.
        Box::pin(self.ask(invocation, passed, reason, entry)).await
    }

    /// Reserves what the call costs, unless a budget has no room.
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
    pub async fn clear_in_doubt(
        &self,
        invocation: &Invocation,
        passed: Box<Passed>,
        entry: &mut Entry,
    ) -> Result<Clearance, Error> {
        let reason = match reason_to_ask(&passed) {
            Some(reason) => format!("{IN_DOUBT} {reason}"),
            None => IN_DOUBT.to_owned(),
        };
        let asked = Box::pin(self.ask(invocation, passed, Some(reason), entry)).await;
        asked.map_err(|error| match (error.kind(), invocation.mode) {
            // Where somebody was asked, the refusal of the request says this.
            (ErrorKind::Denied { .. }, ApprovalMode::Deny) => error.adding(IN_DOUBT),
            _ => error,
        })
    }

    async fn ask(
        &self,
        invocation: &Invocation,
        passed: Box<Passed>,
        reason: Option<String>,
        entry: &mut Entry,
    ) -> Result<Clearance, Error> {
        let mut costs = passed.ruling.costs.clone();
        if !costs.is_empty() && self.is_cached(invocation, &passed.settled).await {
            costs.clear();
        }
        let (mut new, spending) =
            self.prepare_request(invocation, &passed, reason, &costs, entry).await?;
        // Only now, so that arguments which are too large for an approver are not digested first.
        new.request.earlier = self.once.latest_run(invocation, &passed.settled).await?;
        let is_deferred = invocation.mode == ApprovalMode::Defer;
        // A deferred call reserves its start when it is resumed.
        let will_run = self.check_will_run(invocation, &passed.settled).await?;
        let permit = (will_run && !is_deferred)
            .then(|| self.quotas.rates.reserve(&invocation.tool))
            .transpose()?;
        passed.settled.validate_with_owner(invocation).await?;
        invocation.unless_cancelled()?;
        entry.commit().await?;

        if is_deferred {
            let id = new.request.approval_id.clone();
            let ListedApproval { request: open, state } = self.machine.open(new).await?;
            if open.approval_id == id {
                self.announce(invocation, &open);
            }
            return Err(pending(&open, state));
        }
        let shown = new.request.call.arguments.clone();
        let basis = Basis::approved(&new.request, &passed.settled, permit);
        let review = self.review(invocation, &spending, &passed.settled, &costs, &shown);
        let announce = |open: &_| self.announce(invocation, open);
        let reloads = Reloads::new(&self.registry, &passed.ruling, entry.events());
        let screened = match self.held.hold(&review, new, reloads, announce).await? {
            Some(edit) => edit.record_in(entry),
            None => Screened::Passed(passed),
        };
        // Its request was live to the end, and `once` looks again. Only a `callKey` is taken once.
        if invocation.call_key.is_none() {
            entry.forget_lost_leases();
        }
        Ok(Clearance::of(screened, basis, spending))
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
            self.notifier.tell_of(request);
        }
    }

    /// A held call keeps its room in the budgets from here on.
    async fn prepare_request(
        &self,
        invocation: &Invocation,
        passed: &Passed,
        reason: Option<String>,
        costs: &[Cost],
        entry: &mut Entry,
    ) -> Result<(NewApproval, Spending), Error> {
        let (config, mut spending) =
            (&self.registry.config(), Spending::new(&self.store, Vec::new()));
        let is_held = matches!(invocation.mode, ApprovalMode::Wait | ApprovalMode::External);
        let wait = is_held.then(|| request::life(invocation.mode, config));
        let of_budgets = spending.prepare_to_ask(invocation, costs, wait, entry.events()).await?;
        let reason = Some(sentences(reason.into_iter().chain(of_budgets.clone())));
        let (reason, waived) = (reason.filter(|reason| !reason.is_empty()), spending.waived());
        match request::prepare(invocation, passed, reason, costs, waived, config, &self.store).await
        {
            Ok(new) => Ok((new, spending)),
            Err(error) => Err(of_budgets.iter().fold(error, |error, reason| error.adding(reason))),
        }
    }

    /// False if the cache will answer the call, which no quota refuses. Otherwise this refuses a
    /// call that has used up `max_calls`.
    async fn check_will_run(
        &self,
        invocation: &Invocation,
        settled: &Settled,
    ) -> Result<bool, Error> {
        if self.is_cached(invocation, settled).await {
            return Ok(false);
        }
        self.quotas.check_calls_left(invocation).await.map(|()| true)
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
        let (Self { hooks, store, .. }, most_bytes) = (self, self.limits.approval_bytes);
        Review { invocation, hooks, store, spending, asked, costs, shown, most_bytes }
    }

    pub async fn find(&self, approval_id: &str) -> Result<Approval, Error> {
        self.machine.find(approval_id).await
    }

    pub async fn overrule(&self, approval_id: &str, reason: String) -> Result<Approval, Error> {
        self.machine.overrule(approval_id, reason).await
    }

    /// Refuses a request that is not deferred, approved, and for a tool that is here unchanged. That
    /// is the `given` one, or else the one that is listed under its name.
    pub async fn resumable(
        &self,
        approval: Approval,
        given: Option<Arc<Tool>>,
    ) -> Result<Deferred, Error> {
        let request = &approval.request;
        if request.mode != ApprovalMode::Defer {
            return Err(ErrorKind::InvalidParams.error(format!(
                "The approval request {} was not deferred, so there is nothing to resume.",
                request.approval_id
            )));
        }
        let tool = given.map_or_else(|| self.registry.named(&request.call.tool), Ok);
        if let (Ok(tool), ApprovalState::Open | ApprovalState::Approved) = (&tool, approval.state) {
            self.machine.ensure_unchanged(&approval, tool).await?;
        }
        if approval.state != ApprovalState::Approved {
            return Err(refusal(&approval));
        }
        Deferred::new(approval, tool?)
    }

    /// Whatever refuses the call before the claim leaves its approval to be used later.
    pub async fn resume(
        &self,
        invocation: &Invocation,
        deferred: Deferred,
        entry: &mut Entry,
    ) -> Result<Clearance, Error> {
        let asked = deferred.asked(invocation, &self.machine).await?;
        let before_hook = deferred.before_hook(invocation, &self.machine).await?;
        let will_run = self.check_will_run(invocation, &asked).await?;
        let permit = will_run.then(|| self.quotas.rates.reserve(&invocation.tool)).transpose()?;
        let (approval, spending) = (deferred.approval(), deferred.spending(&self.store)?);
        let mut costs = Vec::new();
        if will_run && invocation.tool.guard.rules.has_budgets() {
            costs = screen::ruling_on(invocation, &self.store, &asked).await?.costs;
        }
        let shown = &approval.request.call.arguments;
        let review = self.review(invocation, &spending, &asked, &costs, shown);
        let edit = match self.machine.claim(approval.clone(), &review, None).await? {
            Claim::Run(edit) => edit,
            Claim::Reopened(error) | Claim::Closed(error) => return Err(error),
        };
        entry.reopen();
        let basis = Basis::approved(&approval.request, &asked, permit);
        let screened = match edit {
            Some(edit) => edit.record_in(entry),
            None => {
                deferred::screen_again(
                    invocation,
                    &self.hooks,
                    &self.store,
                    asked,
                    before_hook,
                    entry.events(),
                )
                .await?
            }
        };
        if let Screened::Passed(passed) = &screened {
            let by = approval.answer.as_ref().and_then(|answer| answer.by.as_deref());
            check_approver(&passed.ruling.approvers, by, "approve it under today's rules")?;
        }
        Ok(Clearance::of(screened, basis, spending))
    }

    pub async fn brief(&self, approval: &Approval) -> Result<Briefing, Error> {
        briefing::brief(approval, &self.store, &self.limits).await
    }

    /// Fails as [`Self::respond`] would, and stores no answer. Gives the values that would run.
    pub async fn preview(&self, params: &RespondParams) -> Result<Json, Error> {
        let approval = self.machine.find(&params.approval_id).await?;
        self.check_answer(approval.clone(), params, &Origin::of_outside_answer()).await?;
        let Some(edit) = &params.arguments else { return Ok(approval.request.call.arguments) };
        preview::values_of_edit(&approval, edit, &self.limits)
    }

    pub async fn list(&self, params: &ApprovalListParams) -> Result<ApprovalListResult, Error> {
        listing::list(&self.store, &self.registry, params).await
    }

    /// Resolves once there are decisions, with the cursor that follows them. It may be dropped.
    pub async fn decisions(&self, params: &WatchParams) -> Result<(Vec<Decided>, String), Error> {
        decisions::next(&self.store, params).await
    }

    pub async fn respond(&self, params: RespondParams, origin: Origin) -> Result<(), Error> {
        if let Some(answered) = self.held.deliver(&params).await {
            return answered;
        }
        let approval = self.machine.find(&params.approval_id).await?;
        self.check_answer(approval, &params, &origin).await?;
        let RespondParams { approval_id, decision, arguments, reason, by } = params;
        let (outcome, arguments) = match decision {
            Decision::Deny => (ApprovalOutcome::Denied, None),
            Decision::Approve => (ApprovalOutcome::Approved, arguments),
        };
        let answered =
            self.machine.answer(&approval_id, decision, Answer { by, reason, arguments }).await?;
        answered.map_err(|current| too_late(&approval_id, Some(&current)))?;
        origin.approver.resolved(&ApprovalResolved { approval_id, outcome });
        Ok(())
    }

    /// Makes every check of an answer that can be made here, and does not give it. Whoever runs the
    /// call makes them again.
    async fn check_answer(
        &self,
        approval: Approval,
        params: &RespondParams,
        origin: &Origin,
    ) -> Result<(), Error> {
        let RespondParams { approval_id, decision, arguments, by, .. } = params;
        if approval.state != ApprovalState::Open {
            return Err(too_late(approval_id, Some(&approval)));
        }
        if approval.request.mode == ApprovalMode::Wait {
            return Err(ErrorKind::UnknownApproval { why: UnknownApprovalCause::NeverIssued }.error(format!(
                "The approval request {approval_id} can be answered only by the host that made the call."
            )));
        }
        check_may_answer(&approval.request, by.as_deref())?;
        match decision {
            Decision::Deny => Ok(()),
            Decision::Approve => {
                self.check_yes(approval, arguments.as_ref(), by.as_deref(), origin).await
            }
        }
    }

    async fn check_yes(
        &self,
        approval: Approval,
        edit: Option<&Json>,
        by: Option<&str>,
        origin: &Origin,
    ) -> Result<(), Error> {
        self.registry.loaded().await;
        let (name, limits) = (&approval.request.call.tool, &self.limits);
        let is_deferred = approval.request.mode == ApprovalMode::Defer;
        let tool = self.registry.listed_as(name).filter(|_| is_deferred);
        if let Some(tool) = &tool {
            self.machine.ensure_unchanged(&approval, tool).await?;
        }
        let Some(edit) = edit else { return Ok(()) };
        check_size(name, edit.text().len(), limits.approval_bytes)?;
        Snapshot::read(&approval)?.check_edit(&approval, edit, by, &self.store, limits).await?;
        let Some(tool) = tool else { return Ok(()) };
        let deferred = Deferred::new(approval, tool)?;
        let trial = deferred.invocation(ResumeParams::default(), origin.clone());
        let asked =
            deferred.asked(&trial, &self.machine).await.map_err(|error| trial.mask_error(error))?;
        let (spending, shown) = (
            Spending::new(&self.store, deferred.waived()),
            &deferred.approval().request.call.arguments,
        );
        self.review(&trial, &spending, &asked, &[], shown).check(Some(edit), by).await.map(drop)
    }
}

fn reason_to_ask(passed: &Passed) -> Option<String> {
    passed.ruling.reason.clone().filter(|_| passed.ruling.action == Action::Ask)
}
