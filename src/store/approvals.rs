//! Approval requests. Each change of state is a compare-and-set, and is committed together with
//! its event in the ledger.

use std::collections::HashSet;

use futures_util::future::try_join_all;

use super::handle::Store;
use super::model::approval::{
    self, Answer, Approval, ApprovalRow, FoundApproval, NewApproval, Selection, is_live,
    may_follow, name,
};
use super::model::change::{Change, Refusal, Standing, bound};
use super::model::error::{Result, StoreError};
use super::model::event::Event;
use super::model::record::Record;
use crate::protocol::{ApprovalRequest, ApprovalState, ErrorKind, Json, ListedApproval};

/// So many lapsed requests are closed at a time.
const LAPSED_BATCH: u32 = 64;

/// How many characters from the end of an id lists show.
const SHORT_ID: usize = 8;

/// A request as it was read.
struct Stored {
    approval: Approval,
    row: ApprovalRow,
    /// The state that it has fallen into, which is not stored yet.
    lapse: Option<ApprovalState>,
}

impl Store {
    /// Stores a request, or gives the live one with the same fingerprint.
    pub async fn open_approval(&self, new: NewApproval) -> Result<ListedApproval> {
        let (handle, invocation) = (self.handle(), &new.request.call.invocation_id);
        let (max, mut has_made_room) = (handle.limits.open_approvals, false);
        loop {
            if let Some(Approval { request, state, .. }) = self.live_equal(&new).await? {
                self.database().append(self.asked(invocation, &request)).await?;
                return Ok(ListedApproval { request, state });
            }
            let row = ApprovalRow::of(&new, &handle.session_id, handle.signer.key_id().is_some());
            let add = Change::AddApproval { row: Box::new(row), most_live: bound(max) };
            match self.database().apply(add, Some(self.asked(invocation, &new.request))).await? {
                Ok(()) => {
                    return Ok(ListedApproval { request: new.request, state: ApprovalState::Open });
                }
                Err(Refusal::Full) if has_made_room => return Err(too_many(max)),
                Err(Refusal::Full) => {
                    self.close_lapsed_approvals().await?;
                    has_made_room = true;
                }
                Err(Refusal::Conflict | Refusal::Unknown) => {}
            }
        }
    }

    async fn live_equal(&self, new: &NewApproval) -> Result<Option<Approval>> {
        let Some(fingerprint) = new.fingerprint.clone() else { return Ok(None) };
        for equal in self.select(Selection::LiveWithFingerprint(fingerprint)).await? {
            if equal.lapse.is_none() {
                return Ok(Some(equal.approval));
            }
            self.store_lapse(&equal).await?;
        }
        Ok(None)
    }

    /// A request as it stands, after storing what time or a sidecar's death has decided.
    pub async fn approval(&self, id: &str) -> Result<Option<Approval>> {
        Ok(self.current(id).await?.map(|stored| stored.approval))
    }

    /// The live requests among the `limit` that follow the place `after`, oldest first, likewise.
    /// With them comes the place of the last, unless no more follow.
    pub async fn live_approvals(
        &self,
        after: i64,
        limit: u32,
    ) -> Result<(Vec<Approval>, Option<i64>)> {
        let one_more = Selection::LiveAfter { entry: after, limit: limit.saturating_add(1) };
        let (mut found, mut last) = (self.select(one_more).await?, None);
        if found.len() > limit as usize {
            found.pop();
            last = found.last().map(|stored| stored.row.entry);
        }
        try_join_all(found.iter().map(|stored| self.store_lapse(stored))).await?;
        let live = found.into_iter().filter(|stored| stored.lapse.is_none());
        Ok((live.map(|stored| stored.approval).collect(), last))
    }

    /// Stores what time or a sidecar's death has decided, for some of the requests.
    pub async fn close_lapsed_approvals(&self) -> Result<()> {
        let lapsed = Selection::Lapsed { now: self.database().now(), limit: LAPSED_BATCH };
        let found = self.select(lapsed).await?;
        try_join_all(found.iter().map(|stored| self.store_lapse(stored))).await.map(drop)
    }

    /// The ids of this session's requests that are open.
    pub async fn own_open_approvals(&self) -> Result<HashSet<String>> {
        self.database().own_open_approvals().await
    }

    /// Uses a request up if it is approved with just this `edit`, and else gives it as it is. The
    /// ledger notes what the edit was `settled` to.
    pub async fn use_approval(
        &self,
        id: &str,
        edit: Option<Json>,
        settled: Option<Json>,
    ) -> Result<Result<(), Option<Approval>>> {
        let edit = edit.as_ref().map(Json::text);
        let arguments = settled.filter(|settled| edit != Some(settled.text()));
        loop {
            let Some(stored) = self.current(id).await? else { return Ok(Err(None)) };
            let answer = stored.approval.answer.as_ref();
            let stored_edit = answer.and_then(|answer| answer.arguments.as_ref()).map(Json::text);
            if stored.approval.state != ApprovalState::Approved || stored_edit != edit {
                return Ok(Err(Some(stored.approval)));
            }
            let note = Answer { arguments: arguments.clone(), ..Answer::default() };
            if self.set(&stored, ApprovalState::Used, None, Some(note)).await? {
                return Ok(Ok(()));
            }
        }
    }

    /// Moves a request on if it is in the state `from`, and else gives it as it is (`None`: never
    /// issued). Nothing leaves a final state. Without an `answer`, the stored one stays.
    pub async fn transition(
        &self,
        id: &str,
        from: ApprovalState,
        to: ApprovalState,
        answer: Option<Answer>,
    ) -> Result<Result<Approval, Option<Approval>>> {
        loop {
            let Some(stored) = self.current(id).await? else { return Ok(Err(None)) };
            if stored.approval.state != from || !may_follow(from, to) {
                return Ok(Err(Some(stored.approval)));
            }
            let note = answer.clone().unwrap_or_default();
            if self.set(&stored, to, answer.as_ref(), Some(note)).await? {
                let answer = answer.or(stored.approval.answer.clone());
                return Ok(Ok(Approval { state: to, answer, ..stored.approval }));
            }
        }
    }

    /// Up to `limit` ids that start or end with `part`, in any state; live requests first.
    pub async fn approval_ids(&self, part: &str, limit: u32) -> Result<Vec<String>> {
        self.database().approval_ids(part, limit).await
    }

    /// The entry of the call that made a request, by the request's whole id or the end that lists show.
    pub(super) async fn entry_of_request(&self, approval_id: &str) -> Result<Option<i64>> {
        let mut id = approval_id.to_owned();
        if id.len() == SHORT_ID {
            let mut ids = self.approval_ids(approval_id, LAPSED_BATCH).await?;
            ids.retain(|id| id.ends_with(approval_id));
            let Ok([only]) = <[_; 1]>::try_from(ids) else { return Ok(None) };
            id = only;
        }
        let mut found = self.database().approvals(Selection::Id(id)).await?;
        Ok(found.pop().map(|found| found.row.entry))
    }

    /// Requests as they stand. What time or a sidecar's death has decided is worked out, and not stored.
    pub(super) async fn look_at(&self, selection: Selection) -> Result<Vec<Approval>> {
        let as_it_stands = |Stored { approval, lapse, .. }| Approval {
            state: lapse.unwrap_or(approval.state),
            ..approval
        };
        Ok(self.select(selection).await?.into_iter().map(as_it_stands).collect())
    }

    async fn select(&self, selection: Selection) -> Result<Vec<Stored>> {
        let found = self.database().approvals(selection).await?;
        let now = self.database().now();
        let read = |FoundApproval { row, asker_is_dead }| {
            let approval = row.decode().map_err(|error| self.damaged(error))?;
            let ApprovalRequest { mode, expires_at, .. } = approval.request;
            let lapse = approval::lapse(mode, expires_at, now, || !asker_is_dead);
            Ok(Stored { lapse: lapse.filter(|_| is_live(approval.state)), approval, row })
        };
        found.into_iter().map(read).collect()
    }

    /// A request that has not lapsed, or whose lapse is stored.
    async fn current(&self, id: &str) -> Result<Option<Stored>> {
        loop {
            match self.select(Selection::Id(id.to_owned())).await?.pop() {
                Some(stored) if stored.lapse.is_some() => self.store_lapse(&stored).await?,
                found => return Ok(found),
            }
        }
    }

    async fn store_lapse(&self, stored: &Stored) -> Result<()> {
        let Some(state) = stored.lapse else { return Ok(()) };
        // A mere look without the key must not put an unsigned record in a signed ledger.
        // Readers work out both kinds of lapse for themselves.
        let may_note = !stored.row.keyed || self.handle().signer.key_id().is_some();
        self.set(stored, state, None, may_note.then(Answer::default)).await.map(drop)
    }

    /// False if the request has changed, or expired, since it was read. `note` is for the ledger.
    async fn set(
        &self,
        stored: &Stored,
        state: ApprovalState,
        answer: Option<&Answer>,
        note: Option<Answer>,
    ) -> Result<bool> {
        let row = &stored.row;
        let answer = answer.map(|answer| Json::of(answer).text().to_owned());
        let change = Change::SetApproval {
            id: row.id.clone(),
            from: Standing { state: row.state.clone(), answer: row.answer.clone() },
            to: Standing { state: name(state), answer: answer.or_else(|| row.answer.clone()) },
            must_be_unexpired: stored.lapse.is_none(),
        };
        let record = note.map(|Answer { by, reason, arguments }| {
            self.record_of(&row.invocation, Event::Approval { state, by, reason, arguments })
        });
        Ok(self.database().apply(change, record).await?.is_ok())
    }

    fn asked(&self, invocation: &str, request: &ApprovalRequest) -> Record {
        let event = Event::Asked {
            approval_id: request.approval_id.clone(),
            mode: request.mode,
            expires_at: request.expires_at,
            reason: request.reason.clone(),
            repeats: Some(request.call.invocation_id.clone()).filter(|first| first != invocation),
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
