//! Reviewing an approver's edit, by taking it through the stages that the call itself has passed.

use super::refusals::{check_may_edit, check_size};
use crate::executor::compare::is_same;
use crate::executor::early_end::EarlyEnd;
use crate::executor::entry::Entry;
use crate::executor::hooks::RegisteredHooks;
use crate::executor::invocation::Invocation;
use crate::executor::judge::{self, Passed};
use crate::executor::settle::Settled;
use crate::executor::shortfall::Shortfall;
use crate::executor::spending::{Purpose, Spending};
use crate::json::{Document, Node};
use crate::protocol::{Error, Json, Output};
use crate::rules::Cost;
use crate::store::{Event, Store};
use crate::tools::{ToolSpec, invalid_argument};

/// A call that waits for approval, with all that is needed to review an edit of it.
pub struct Review<'a> {
    pub invocation: &'a Invocation,
    pub hooks: &'a RegisteredHooks,
    pub store: &'a Store,
    pub spending: &'a Spending,
    pub asked: &'a Settled,
    /// What the call costs without an edit.
    pub costs: &'a [Cost],
    /// The call's values as the approver was shown them.
    pub shown: &'a Json,
    /// The setting `limits.approval_bytes`.
    pub most_bytes: usize,
}

/// An edit that has passed review.
pub struct ReviewedEdit {
    call: EditedCall,
    /// The values that the tool would get, masked. `None` if a hook has answered the call.
    pub shown: Option<Json>,
    /// The events of the review. They go into the ledger only if this is the edit that runs.
    events: Vec<Event>,
}

enum EditedCall {
    Passed(Box<Passed>),
    AnsweredByHook(Output),
}

impl ReviewedEdit {
    /// Makes this the edit that runs.
    pub fn record_in(mut self, entry: &mut Entry) -> Result<Box<Passed>, EarlyEnd> {
        entry.events().append(&mut self.events);
        match self.call {
            EditedCall::Passed(passed) => Ok(passed),
            EditedCall::AnsweredByHook(output) => Err(EarlyEnd::Answered(output)),
        }
    }
}

impl Review<'_> {
    /// Reviews an edit by the approver `by`. `None` if there is no edit, or it changes nothing.
    pub async fn check(
        &self,
        edit: Option<&Json>,
        by: Option<&str>,
    ) -> Result<Option<ReviewedEdit>, Error> {
        let Some(edit) = edit else { return Ok(None) };
        Box::pin(self.check_edit(edit, by)).await.map_err(|error| self.invocation.mask_error(error))
    }

    /// Reserves what the call costs with this edit, unless a budget has no room.
    pub async fn reserve(&self, edit: Option<&ReviewedEdit>) -> Result<Option<Shortfall>, Error> {
        let costs = match edit.map(|edit| &edit.call) {
            None => self.costs,
            Some(EditedCall::Passed(passed)) => &passed.ruling.costs,
            Some(EditedCall::AnsweredByHook(_)) => &[],
        };
        self.spending.reserve(self.invocation, costs, Purpose::Running).await
    }

    async fn check_edit(
        &self,
        edit: &Json,
        by: Option<&str>,
    ) -> Result<Option<ReviewedEdit>, Error> {
        let invocation = self.invocation;
        check_size(invocation.name(), edit.text().len(), self.most_bytes)?;
        let edit = invocation.with_spec(edit, ToolSpec::read_edit).await?;
        let edited = self.asked.edit(invocation, self.shown, &edit).await?;
        if is_same(edited.seen(), self.asked.seen()).await {
            return Ok(None);
        }
        let mut events = Vec::new();
        let judged = judge::judge(invocation, self.hooks, self.store, edited, &mut events).await;
        let passed = match judged {
            Ok(passed) => passed,
            Err(EarlyEnd::Answered(output)) => {
                return Ok(Some(ReviewedEdit {
                    call: EditedCall::AnsweredByHook(output),
                    shown: None,
                    events,
                }));
            }
            Err(EarlyEnd::Failed(error)) => return Err(error),
        };
        check_may_edit(&passed.ruling.approvers, by)?;
        if let Some(edited) = &passed.before_hook {
            self.refuse_unseen_rewrite(edit, edited, &passed.settled).await?;
        }
        if let Some(shortfall) = self.spending.shortfall(&passed.ruling.costs).await? {
            return Err(shortfall.error(invocation.name()));
        }
        passed.settled.validate_with_owner(invocation).await?;
        let shown = Some(invocation.mask_arguments(passed.settled.seen()).await);
        Ok(Some(ReviewedEdit { call: EditedCall::Passed(passed), shown, events }))
    }

    /// Refuses a hook's rewrite of an edit, because what runs must be what the approver saw or
    /// wrote. The hook may only put back an argument that the edit left out.
    async fn refuse_unseen_rewrite(
        &self,
        written: Json,
        edited: &Settled,
        rewritten: &Settled,
    ) -> Result<(), Error> {
        let (asked, edited) = (self.asked.seen().clone(), edited.seen().clone());
        let find = move |_: &ToolSpec, rewritten: &Json| {
            let documents =
                [&written, &asked, &edited, rewritten].map(|json| Document::parse(json.text()));
            first_unseen_change(documents.each_ref().map(Document::root))
        };
        match self.invocation.with_spec(rewritten.seen(), find).await {
            None => Ok(()),
            Some(name) => {
                let problem =
                    "would be changed by a hook, so what ran would not be what was approved";
                Err(invalid_argument(self.invocation.name(), &name, problem))
            }
        }
    }
}

/// The name of the first argument that the hook has removed, or given a value that the approver
/// never saw.
fn first_unseen_change([written, asked, edited, rewritten]: [Node; 4]) -> Option<String> {
    let names = edited.members().chain(rewritten.members()).map(|(name, _)| name);
    let [mut written, mut asked, mut edited, mut rewritten] =
        [written, asked, edited, rewritten].map(Node::lookup);
    for name in names {
        let Some(value) = rewritten.get(&name) else { return Some(name.into_owned()) };
        let is_in = |other: Option<Node>| other.is_some_and(|other| other.is_same_as(value));
        let is_put_back = written.get(&name).is_none() && is_in(asked.get(&name));
        if !is_in(edited.get(&name)) && !is_put_back {
            return Some(name.into_owned());
        }
    }
    None
}
