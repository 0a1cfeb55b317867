//! Approval requests. Each change of state is a compare-and-set, and is committed together with
//! its event in the ledger.

use std::collections::HashSet;

use futures_util::future::try_join_all;

use super::handle::Store;
use super::model::approval::{
    self, Answer, Approval, ApprovalRow, ApprovalSelection, FoundApproval, NewApproval, is_live,
    may_follow, wire_name,
};
use super::model::change::{Change, Refusal, StateAndAnswer, bound};
use super::model::error::{Result, StoreError};
use super::model::event::Event;
use super::model::record::Record;
use crate::protocol::{ApprovalRequest, ApprovalState, ErrorKind, Json, ListedApproval};

/// The most lapsed requests that one sweep closes.
const LAPSED_BATCH: u32 = 64;

/// How many characters from the end of an id lists show. Commands accept these for the whole id.
pub const SHORT_ID_LEN: usize = 8;

/// The most ids that are read to find the request that a short id stands for.
const SHORT_ID_CANDIDATES: u32 = 64;

/// What came of an attempt to change a request's state.
#[derive(Debug)]
pub enum StateChange {
    /// The request, in its new state.
    Made(Approval),
    /// The request was not as the caller expected, and is given unchanged.
    Refused(Approval),
    UnknownRequest,
}

/// A request as it was read, with the row that a compare-and-set compares against.
struct LoadedApproval {
    approval: Approval,
    row: ApprovalRow,
    /// The state that the request has lapsed into, if that is not stored yet.
    lapse: Option<ApprovalState>,
}

impl Store {
    /// Stores a request, or gives the live one with the same fingerprint.
    pub async fn open_approval(&self, new: NewApproval) -> Result<ListedApproval> {
        let handle = self.handle();
        let invocation = &new.request.call.invocation_id;
        let max = handle.limits.open_approvals;
        let mut has_made_room = false;
        loop {
            if let Some(Approval { request, state, .. }) = self.live_duplicate_of(&new).await? {
                self.database().append(self.asked_record(invocation, &request)).await?;
                return Ok(ListedApproval { request, state });
            }
            let row = ApprovalRow::of(&new, &handle.session_id, handle.signer.key_id().is_some());
            let add = Change::AddApproval { row: Box::new(row), most_live: bound(max) };
            let record = self.asked_record(invocation, &new.request);
            match self.database().apply(add, Some(record)).await? {
                Ok(()) => {
                    return Ok(ListedApproval { request: new.request, state: ApprovalState::Open });
                }
                Err(Refusal::Full) if has_made_room => return Err(too_many(max)),
                Err(Refusal::Full) => {
                    self.close_lapsed_approvals().await?;
                    has_made_room = true;
                }
                // Another process has just stored an equal request, which the next turn finds.
                Err(Refusal::Conflict | Refusal::Unknown) => {}
            }
        }
    }

    async fn live_duplicate_of(&self, new: &NewApproval) -> Result<Option<Approval>> {
        let Some(fingerprint) = new.fingerprint.clone() else { return Ok(None) };
        for equal in self.select(ApprovalSelection::LiveWithFingerprint(fingerprint)).await? {
            if equal.lapse.is_none() {
                return Ok(Some(equal.approval));
            }
            self.store_lapse(&equal).await?;
        }
        Ok(None)
    }

    /// A request's current state. If the request has lapsed, that is stored first.
    pub async fn approval(&self, id: &str) -> Result<Option<Approval>> {
        Ok(self.current(id).await?.map(|stored| stored.approval))
    }

    /// Reads the next `limit` requests whose entry is above `after`, oldest first, and closes those
    /// that have lapsed. Gives the rest, and the `after` of the next page if there is one.
    pub async fn live_approvals(
        &self,
        after: i64,
        limit: u32,
    ) -> Result<(Vec<Approval>, Option<i64>)> {
        let one_more =
            ApprovalSelection::LiveAfter { entry: after, limit: limit.saturating_add(1) };
        let mut found = self.select(one_more).await?;
        let mut next_after = None;
        if found.len() > limit as usize {
            found.pop();
            next_after = found.last().map(|stored| stored.row.entry);
        }
        try_join_all(found.iter().map(|stored| self.store_lapse(stored))).await?;
        let live = found.into_iter().filter(|stored| stored.lapse.is_none());
        Ok((live.map(|stored| stored.approval).collect(), next_after))
    }

    /// Closes up to `LAPSED_BATCH` requests that have expired, or whose sidecar has died.
    pub async fn close_lapsed_approvals(&self) -> Result<()> {
        let lapsed = ApprovalSelection::Lapsed { now: self.database().now(), limit: LAPSED_BATCH };
        let found = self.select(lapsed).await?;
        try_join_all(found.iter().map(|stored| self.store_lapse(stored))).await.map(drop)
    }

    /// The ids of this session's requests that are open.
    pub async fn own_open_approvals(&self) -> Result<HashSet<String>> {
        self.database().own_open_approvals().await
    }

    /// Marks a request as used, if it is approved with exactly this `edit`. The ledger notes the
    /// `settled` arguments if they differ from the edit.
    pub async fn mark_approval_used(
        &self,
        id: &str,
        edit: Option<Json>,
        settled: Option<Json>,
    ) -> Result<StateChange> {
        let edit_text = edit.as_ref().map(Json::text);
        let arguments = settled.filter(|settled| edit_text != Some(settled.text()));
        let note = Answer { arguments, ..Answer::default() };
        self.end_approval(id, edit.as_ref(), ApprovalState::Used, None, note).await
    }

    /// Makes a request open or void, if it is approved with exactly this `edit`. So a verdict on one
    /// approval cannot undo a later one.
    pub async fn retract_approval(
        &self,
        id: &str,
        edit: Option<&Json>,
        to: ApprovalState,
        answer: Option<Answer>,
    ) -> Result<StateChange> {
        let note = answer.clone().unwrap_or_default();
        self.end_approval(id, edit, to, answer, note).await
    }

    async fn end_approval(
        &self,
        id: &str,
        edit: Option<&Json>,
        to: ApprovalState,
        answer: Option<Answer>,
        note: Answer,
    ) -> Result<StateChange> {
        loop {
            let Some(stored) = self.current(id).await? else {
                return Ok(StateChange::UnknownRequest);
            };
            let stored_edit = stored.approval.answer.as_ref().and_then(|it| it.arguments.as_ref());
            let is_same_edit = stored_edit.map(Json::text) == edit.map(Json::text);
            if stored.approval.state != ApprovalState::Approved || !is_same_edit {
                return Ok(StateChange::Refused(stored.approval));
            }
            if self.compare_and_set(&stored, to, answer.as_ref(), Some(note.clone())).await? {
                let answer = answer.or(stored.approval.answer.clone());
                return Ok(StateChange::Made(Approval { state: to, answer, ..stored.approval }));
            }
        }
    }

    /// Changes a request's state, if that is `from` and `to` may follow it. Without an `answer`, the
    /// stored answer stays.
    pub async fn set_approval_state(
        &self,
        id: &str,
        from: ApprovalState,
        to: ApprovalState,
        answer: Option<Answer>,
    ) -> Result<StateChange> {
        loop {
            let Some(stored) = self.current(id).await? else {
                return Ok(StateChange::UnknownRequest);
            };
            if stored.approval.state != from || !may_follow(from, to) {
                return Ok(StateChange::Refused(stored.approval));
            }
            let note = answer.clone().unwrap_or_default();
            if self.compare_and_set(&stored, to, answer.as_ref(), Some(note)).await? {
                let answer = answer.or(stored.approval.answer.clone());
                return Ok(StateChange::Made(Approval { state: to, answer, ..stored.approval }));
            }
        }
    }

    /// Up to `limit` ids that start or end with `part`, in any state; live requests first.
    pub async fn approval_ids(&self, part: &str, limit: u32) -> Result<Vec<String>> {
        self.database().approval_ids(part, limit).await
    }

    /// The entry number of the call that made a request. `approval_id` is a whole id or a short
    /// one.
    pub(super) async fn entry_of_request(&self, approval_id: &str) -> Result<Option<i64>> {
        let mut id = approval_id.to_owned();
        if id.len() == SHORT_ID_LEN {
            let mut ids = self.approval_ids(approval_id, SHORT_ID_CANDIDATES).await?;
            ids.retain(|id| id.ends_with(approval_id));
            let Ok([only]) = <[_; 1]>::try_from(ids) else { return Ok(None) };
            id = only;
        }
        let mut found = self.database().approvals(ApprovalSelection::Id(id)).await?;
        Ok(found.pop().map(|found| found.row.entry))
    }

    /// Reads requests without writing anything. A lapsed request is given in the state that it has
    /// lapsed into.
    pub(super) async fn inspect_approvals(
        &self,
        selection: ApprovalSelection,
    ) -> Result<Vec<Approval>> {
        let with_lapse = |LoadedApproval { approval, lapse, .. }| Approval {
            state: lapse.unwrap_or(approval.state),
            ..approval
        };
        Ok(self.select(selection).await?.into_iter().map(with_lapse).collect())
    }

    async fn select(&self, selection: ApprovalSelection) -> Result<Vec<LoadedApproval>> {
        let found = self.database().approvals(selection).await?;
        let now = self.database().now();
        let mut selected = Vec::new();
        for FoundApproval { row, asker_is_dead } in found {
            let approval = row.decode().map_err(|error| self.damaged(error))?;
            let ApprovalRequest { mode, expires_at, .. } = approval.request;
            let lapse = if is_live(approval.state) {
                approval::lapse(mode, expires_at, now, || !asker_is_dead)
            } else {
                None
            };
            selected.push(LoadedApproval { approval, row, lapse });
        }
        Ok(selected)
    }

    /// Reads a request. If it has lapsed, stores that and reads it again.
    async fn current(&self, id: &str) -> Result<Option<LoadedApproval>> {
        loop {
            match self.select(ApprovalSelection::Id(id.to_owned())).await?.pop() {
                Some(stored) if stored.lapse.is_some() => self.store_lapse(&stored).await?,
                found => return Ok(found),
            }
        }
    }

    async fn store_lapse(&self, stored: &LoadedApproval) -> Result<()> {
        let Some(state) = stored.lapse else { return Ok(()) };
        // A process that lacks the key must not put an unsigned record in a signed ledger just by
        // reading a request. The record can be left out, because readers of the ledger work out
        // both kinds of lapse for themselves.
        let may_note = !stored.row.keyed || self.handle().signer.key_id().is_some();
        let note = may_note.then(Answer::default);
        self.compare_and_set(stored, state, None, note).await.map(drop)
    }

    /// Stores a request's new state, and its new `answer` if there is one. With a `note`, the
    /// change is recorded in the ledger too. False if the request has changed or expired since it
    /// was read.
    async fn compare_and_set(
        &self,
        stored: &LoadedApproval,
        state: ApprovalState,
        answer: Option<&Answer>,
        note: Option<Answer>,
    ) -> Result<bool> {
        let row = &stored.row;
        let answer = answer.map(|answer| Json::of(answer).text().to_owned());
        let change = Change::SetApproval {
            id: row.id.clone(),
            from: StateAndAnswer { state: row.state.clone(), answer: row.answer.clone() },
            to: StateAndAnswer {
                state: wire_name(&state),
                answer: answer.or_else(|| row.answer.clone()),
            },
            must_be_unexpired: stored.lapse.is_none(),
        };
        let record = note.map(|Answer { by, reason, arguments }| {
            self.record_of(&row.invocation, Event::Approval { state, by, reason, arguments })
        });
        Ok(self.database().apply(change, record).await?.is_ok())
    }

    /// The record that says that `invocation` waits for `request`, which may be another call's.
    fn asked_record(&self, invocation: &str, request: &ApprovalRequest) -> Record {
        let asker = &request.call.invocation_id;
        let event = Event::Asked {
            approval_id: request.approval_id.clone(),
            mode: request.mode,
            expires_at: request.expires_at,
            reason: request.reason.clone(),
            repeats: (asker != invocation).then(|| asker.clone()),
        };
        self.record_of(invocation, event)
    }

    fn record_of(&self, invocation: &str, event: Event) -> Record {
        let max = self.handle().limits.stored_value_bytes;
        Record::new(invocation, self.database().now(), vec![event], max)
    }
}

fn too_many(max: usize) -> StoreError {
    let message = format!(
        "{max} approval requests are open, which is the limit `open_approvals`. Some must be \
         answered or expire first."
    );
    StoreError::new(ErrorKind::limit("open_approvals", max), message)
}
