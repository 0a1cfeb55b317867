//! Writes that wait for their turn, and which of them one commit can take.

use std::collections::HashSet;

use tokio::sync::oneshot;

use crate::protocol::{self, Json};
use crate::store::model::change::{Applied, Change};
use crate::store::model::clock::Micros;
use crate::store::model::error::{Result, StoreError};
use crate::store::model::event::{Event, outcome};
use crate::store::model::record::{FollowUp, Record};
use crate::store::queue::{BATCH_BYTES, BATCH_WRITES, PendingWrite, WriteQueue};

/// The most advisory locks that one commit takes. The server has room for about 64 locks for each
/// connection.
const BATCH_LOCKS: usize = 48;

pub struct PostgresWrite {
    pub change: Option<Change>,
    /// If there is a change too, the record is appended only if the change is made.
    pub record: Option<Record>,
    reply: Option<oneshot::Sender<Result<Applied>>>,
    /// Whether the caller has been told that the write failed. It may yet turn out to have been
    /// committed.
    is_abandoned: bool,
    /// How many commits with this write in them have failed.
    pub failures: u32,
    /// Set once a commit with this write in it has been refused. Another write may have been the
    /// cause, so this one is tried again in a commit of its own.
    pub goes_alone: bool,
}

impl PostgresWrite {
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

    /// Whether the write stays queued during an outage. That is so if it records how a call ended,
    /// or releases something that others wait for.
    pub fn outlasts_outage(&self) -> bool {
        match (&self.change, &self.record) {
            (None, Some(record)) => !record.opens_entry() && record.follow_up != FollowUp::More,
            (Some(Change::Spend { charges, .. }), _) => charges.is_empty(),
            (Some(Change::Uncount { .. } | Change::KeepResult { .. }), _) => true,
            (Some(Change::ReleaseConversation { .. } | Change::DelayNotice { .. }), _) => true,
            _ => false,
        }
    }

    /// Whether the write has the outcome of a call, other than a call that the store itself
    /// refused.
    pub fn has_call_outcome(&self) -> bool {
        let outcome = self.record.as_ref().and_then(|record| record.outcome.as_deref());
        self.outlasts_outage() && outcome.is_some_and(|outcome| outcome != outcome::STORE_FAILED)
    }

    /// The part of this write that must still be made, now that the whole will never be committed.
    pub fn remainder(&self) -> Option<Self> {
        let remainder = self.change.as_ref()?.remainder()?;
        Some(Self::new(Some(remainder), None))
    }

    /// The write that undoes this one, for when it was committed after its caller had given up.
    pub fn compensation(self, now: Micros) -> Option<Self> {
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

    /// The record that ends a call which was refused. Without this record, the call would seem to
    /// run for as long as this process does.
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

    /// The names of the advisory locks that the change needs.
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

impl PendingWrite for PostgresWrite {
    fn bytes(&self) -> usize {
        self.change.as_ref().map_or(0, Change::bytes)
            + self.record.as_ref().map_or(0, Record::bytes)
    }
}

pub type PostgresQueue = WriteQueue<PostgresWrite>;

impl PostgresQueue {
    /// Takes the writes for the next commit. A batch has at most one record of each call, because
    /// the call's entry may have no number yet. A record that may be refused ends the batch,
    /// because the next record's hash depends on whether it is.
    pub fn take_batch(&mut self) -> Vec<PostgresWrite> {
        let length = self.batch_length();
        std::iter::from_fn(|| self.pop()).take(length).collect()
    }

    fn batch_length(&self) -> usize {
        let mut length = 0;
        let mut bytes = 0;
        let mut calls = HashSet::new();
        let mut locks = HashSet::new();
        for write in self.iter().take(BATCH_WRITES) {
            bytes += write.bytes();
            locks.extend(write.locks());
            let repeats_call = match &write.record {
                Some(record) => !calls.insert(&record.invocation),
                None => false,
            };
            let fits = bytes <= BATCH_BYTES && locks.len() <= BATCH_LOCKS;
            if length > 0 && (write.goes_alone || repeats_call || !fits) {
                break;
            }
            length += 1;
            if write.goes_alone || write.is_conditional_record() {
                break;
            }
        }
        length
    }

    /// Fails every queued write that does not outlast an outage.
    pub fn keep_what_outlasts_outage(&mut self, error: &StoreError) {
        let mut kept = Vec::new();
        while let Some(mut write) = self.pop() {
            if write.outlasts_outage() {
                kept.push(write);
            } else {
                write.abandon(error);
                kept.extend(write.remainder());
            }
        }
        self.put_back(kept);
    }
}
