//! Taking an approver's edit through the stages that the call itself has passed.

use super::refusals::{check_may_edit, check_size};
use crate::executor::compare::is_same;
use crate::executor::entry::Entry;
use crate::executor::hooks::RegisteredHooks;
use crate::executor::invocation::Invocation;
use crate::executor::screen::{self, Screened};
use crate::executor::settle::Settled;
use crate::executor::shortfall::Shortfall;
use crate::executor::spending::{Purpose, Spending};
use crate::json::{Document, Node};
use crate::protocol::{Error, Json};
use crate::rules::Cost;
use crate::store::{Event, Store};
use crate::tools::{Guard, invalid_argument};

/// A call that somebody is asked about.
pub struct Review<'a> {
    pub invocation: &'a Invocation,
    pub hooks: &'a RegisteredHooks,
    pub store: &'a Store,
    pub spending: &'a Spending,
    pub asked: &'a Settled,
    /// What it costs unedited.
    pub costs: &'a [Cost],
    /// Its values as the approver was shown them.
    pub shown: &'a Json,
    pub most_bytes: usize,
}

/// An edit that has passed.
pub struct Edit {
    screened: Screened,
    /// What the tool would get, masked. `None` if a hook has answered in its place.
    pub shown: Option<Json>,
    /// They belong in the ledger only if this edit is the one that runs.
    events: Vec<Event>,
}

impl Edit {
    /// This is the edit that runs.
    pub fn record_in(mut self, entry: &mut Entry) -> Screened {
        entry.events().append(&mut self.events);
        self.screened
    }
}

impl Review<'_> {
    /// `None` if there is no edit, or it changes nothing.
    pub async fn check(
        &self,
        edit: Option<&Json>,
        by: Option<&str>,
    ) -> Result<Option<Edit>, Error> {
        let Some(edit) = edit else { return Ok(None) };
        Box::pin(self.screen(edit, by)).await.map_err(|error| self.invocation.mask_error(error))
    }

    /// Reserves what the call costs with this edit, unless a budget has no room.
    pub async fn reserve(&self, edit: Option<&Edit>) -> Result<Option<Shortfall>, Error> {
        let costs = match edit.map(|edit| &edit.screened) {
            None => self.costs,
            Some(Screened::Passed(passed)) => &passed.ruling.costs,
            Some(Screened::Answered(_)) => &[],
        };
        self.spending.reserve(self.invocation, costs, Purpose::Running).await
    }

    async fn screen(&self, edit: &Json, by: Option<&str>) -> Result<Option<Edit>, Error> {
        let invocation = self.invocation;
        check_size(invocation.name(), edit.text().len(), self.most_bytes)?;
        let edit = invocation.with_guard(edit, Guard::read_edit).await?;
        let edited = self.asked.edit(invocation, self.shown, &edit).await?;
        if is_same(edited.seen(), self.asked.seen()).await {
            return Ok(None);
        }
        let mut events = Vec::new();
        let screened =
            screen::screen(invocation, self.hooks, self.store, edited, &mut events).await?;
        let Screened::Passed(passed) = &screened else {
            return Ok(Some(Edit { screened, shown: None, events }));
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
        Ok(Some(Edit { screened, shown, events }))
    }

    /// What runs must be what the approver saw or wrote. So a hook may put back what an edit left
    /// out, and change nothing else.
    async fn refuse_unseen_rewrite(
        &self,
        written: Json,
        edited: &Settled,
        rewritten: &Settled,
    ) -> Result<(), Error> {
        let (asked, edited) = (self.asked.seen().clone(), edited.seen().clone());
        let find = move |_: &Guard, rewritten: &Json| {
            let documents =
                [&written, &asked, &edited, rewritten].map(|json| Document::parse(json.text()));
            first_unseen_change(documents.each_ref().map(Document::root))
        };
        match self.invocation.with_guard(rewritten.seen(), find).await {
            None => Ok(()),
            Some(name) => {
                let problem =
                    "would be changed by a hook, so what ran would not be what was approved";
                Err(invalid_argument(self.invocation.name(), &name, problem))
            }
        }
    }
}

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
