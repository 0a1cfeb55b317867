//! Writes that wait for their turn, and which of them one commit can take.

use std::collections::HashSet;

use tokio::sync::oneshot;

use crate::protocol::{self, Json};
use crate::store::model::change::{Applied, Change};
use crate::store::model::clock::Micros;
use crate::store::model::error::{Result, StoreError};
use crate::store::model::event::{Event, outcome};
use crate::store::model::record::{FollowUp, Record};
use crate::store::queue::{BATCH_BYTES, BATCH_JOBS, JobQueue, QueuedJob};

/// The server's table of locks has room for about 64 a connection.
const BATCH_LOCKS: usize = 48;

pub struct Job {
    pub change: Option<Change>,
    /// With a change, it is appended only if that is made.
    pub record: Option<Record>,
    reply: Option<oneshot::Sender<Result<Applied>>>,
    /// Its caller has been told that it failed, though it may yet turn out to have been committed.
    is_abandoned: bool,
    /// The commits that it was in, and that were not made.
    pub failures: u32,
    /// One of those was refused, which may be another job's fault.
    pub goes_alone: bool,
}

impl Job {
    pub fn new(change: Option<Change>, record: Option<Record>) -> Self {
        Self { change, record, reply: None, is_abandoned: false, failures: 0, goes_alone: false }
    }

    pub fn reply(&mut self) -> oneshot::Receiver<Result<Applied>> {
        let (sender, receiver) = oneshot::channel();
        self.reply = Some(sender);
        receiver
    }

    pub fn answer(&mut self, answer: Result<Applied>) {
        match (self.reply.take(), answer) {
            (Some(reply), answer) => _ = reply.send(answer),
            (None, Err(error)) if !self.is_abandoned => tracing::warn!("a write was lost: {error}"),
            (None, _) => {}
        }
    }

    pub fn abandon(&mut self, error: &StoreError) {
        self.answer(Err(error.clone()));
        self.is_abandoned = true;
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned
    }

    /// Whether it is kept while the database is away: it tells how something ended, or lets go of
    /// what others wait for.
    pub fn outlasts_outage(&self) -> bool {
        match (&self.change, &self.record) {
            (None, Some(record)) => !record.opens_entry() && record.follow_up != FollowUp::More,
            (Some(Change::Spend { charges, .. }), _) => charges.is_empty(),
            (Some(Change::Uncount { .. } | Change::KeepResult { .. }), _) => true,
            (Some(Change::ReleaseConversation { .. } | Change::DelayNotice { .. }), _) => true,
            _ => false,
        }
    }

    /// Whether it has the outcome of a call that the store did not refuse.
    pub fn is_worth_waiting_for(&self) -> bool {
        let outcome = self.record.as_ref().and_then(|record| record.outcome.as_deref());
        self.outlasts_outage() && outcome.is_some_and(|outcome| outcome != outcome::STORE_FAILED)
    }

    /// What must still be done of this job, now that it will never be committed.
    pub fn remainder(&self) -> Option<Self> {
        Some(Self::new(Some(self.change.as_ref()?.remainder()?), None))
    }

    /// What undoes this job, now that it was committed after its caller had given up.
    pub fn undoing(self, now: Micros) -> Option<Self> {
        let undo = |change| Some(Self::new(Some(change), None));
        match (self.change, self.record) {
            (Some(Change::Count { key, .. }), _) => undo(Change::Uncount { key }),
            (Some(Change::Spend { charges, .. }), _) => undo(Change::give_back(charges)),
            (Some(Change::HoldConversation(hold)), _) => {
                undo(Change::ReleaseConversation { hold, waits_for: None })
            }
            (Some(Change::SetApproval { to, .. }), Some(record)) if to.state == "used" => {
                Some(Self::refusal_of(&record, now))
            }
            (None, Some(record)) if record.opens_entry() && record.follow_up == FollowUp::More => {
                Some(Self::refusal_of(&record, now))
            }
            _ => None,
        }
    }

    /// Without it, the call would seem to run for as long as this process does.
    fn refusal_of(record: &Record, now: Micros) -> Self {
        let message =
            "The call was refused, because the store did not answer. The tool did not run.";
        let error = Some(Json::of(&protocol::Error::from(StoreError::failed(message))));
        let outcome = outcome::STORE_FAILED.to_owned();
        let end = Event::Finished {
            outcome,
            value: None,
            text: None,
            error,
            cached: false,
            duration_ms: 0.0,
        };
        Self::new(None, Some(Record::new(&record.invocation, now, vec![end], usize::MAX)))
    }

    /// The names of the locks that it is made under.
    pub fn locks(&self) -> Vec<&str> {
        let Some(change) = &self.change else { return Vec::new() };
        match change {
            Change::AddApproval { .. } | Change::SetApproval { .. } => vec!["approvals"],
            Change::MarkHeardUpTo { .. } | Change::MarkHeard { .. } => vec!["approvals"],
            Change::TakeNotice { notice, .. } | Change::DelayNotice { notice, .. } => {
                vec![&notice.approval]
            }
            Change::AddLink { .. } | Change::AddSession { .. } => vec!["ui"],
            Change::EndSession { .. } | Change::Revoke { .. } | Change::SetUiAddress { .. } => {
                vec!["ui"]
            }
            Change::Cache { .. } => vec!["cache"],
            Change::KeepResult { .. } | Change::Prune(_) => vec!["results"],
            Change::Count { .. } | Change::Uncount { .. } => vec!["counts"],
            Change::TakeKeys(claim) => claim.keys.iter().map(String::as_str).collect(),
            Change::ReleaseKeys { keys, .. } => keys.iter().map(String::as_str).collect(),
            Change::AddConversation { .. } | Change::HoldConversation(_) => vec!["conversations"],
            Change::AddStep { .. } | Change::ReleaseConversation { .. } => vec!["conversations"],
            Change::Spend { returned, charges } => {
                returned.iter().chain(charges).map(|charge| charge.terms.account.as_str()).collect()
            }
            Change::RemoveUnused { .. } => vec!["cache", "conversations"],
        }
    }

    pub fn is_conditional_record(&self) -> bool {
        self.change.is_some() && self.record.is_some()
    }
}

impl QueuedJob for Job {
    fn bytes(&self) -> usize {
        self.change.as_ref().map_or(0, Change::bytes)
            + self.record.as_ref().map_or(0, Record::bytes)
    }
}

pub type Queue = JobQueue<Job>;

impl Queue {
    /// A batch has one record of a call at most, since the first may have no number yet. A record that
    /// may be refused ends it, since the next one's hash would depend on that.
    pub fn take_batch(&mut self) -> Vec<Job> {
        let (mut taken, mut bytes) = (0, 0);
        let (mut calls, mut locks) = (HashSet::new(), HashSet::new());
        for job in self.iter().take(BATCH_JOBS) {
            locks.extend(job.locks());
            let is_new_call = job.record.as_ref().is_none_or(|it| calls.insert(&it.invocation));
            let fits = bytes + job.bytes() <= BATCH_BYTES && locks.len() <= BATCH_LOCKS;
            if taken > 0 && (job.goes_alone || !is_new_call || !fits) {
                break;
            }
            (taken, bytes) = (taken + 1, bytes + job.bytes());
            if job.goes_alone || job.is_conditional_record() {
                break;
            }
        }
        std::iter::from_fn(|| self.pop()).take(taken).collect()
    }

    /// Fails every other job.
    pub fn keep_what_outlasts_outage(&mut self, error: &StoreError) {
        let mut kept = Vec::new();
        while let Some(mut job) = self.pop() {
            if job.outlasts_outage() {
                kept.push(job);
            } else {
                job.abandon(error);
                kept.extend(job.remainder());
            }
        }
        self.put_back(kept);
    }
}
