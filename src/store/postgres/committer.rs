//! Building and sending this session's commits: numbering them, chaining their records, and looking
//! up a commit whose answer was lost.

use std::collections::HashMap;

use serde::Serialize;

use super::connection::{Socket, get};
use super::encoding::Param;
use super::error::PostgresError;
use super::format;
use super::queue::PostgresWrite;
use super::rows::{self, LabelKeys};
use crate::store::model::chain::{SessionChain, Signer, as_bytes};
use crate::store::model::change::{Applied, Change, Refusal};
use crate::store::model::clock::Micros;
use crate::store::model::record::{FollowUp, Record, RunTool};

/// A busy session seals its chain after this many records. An idle session seals it when it next
/// renews its lease.
const RECORDS_PER_SEAL: i64 = 1024;

/// A lease's row is kept for this long after it has expired, because its process may only be
/// asleep.
const EXPIRED_LEASE_KEPT_FOR: Micros = 30 * 24 * 3600 * 1_000_000;

/// Turns batches of writes into calls of `sidecall.commit`, and keeps what the next call depends
/// on.
pub struct Committer {
    session_id: String,
    signer: Signer,
    lease: Micros,
    /// The number of the last commit that is known to have been made, or not made.
    commits: i64,
    /// This session's chain, as of the last commit. `None` until the process has a record to write.
    session: Option<SessionChain>,
    sealed_records: i64,
    /// Where the next record goes, for each call that this process has opened and not ended.
    /// Bounded by the calls in flight.
    open: HashMap<String, RecordPosition>,
}

/// Where a call's next record goes.
#[derive(Clone, Copy, Default)]
struct RecordPosition {
    /// `None` begins a new entry.
    entry: Option<i64>,
    place: i64,
}

/// A commit that is ready to be sent.
pub struct Commit {
    params: [Param; 5],
    /// For each record: where it goes, and the hash of the chain after it.
    links: Vec<(RecordPosition, Vec<u8>)>,
    sealed_records: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LeaseChange {
    Renew,
    /// The process is ending, and gives its lease up.
    End,
}

/// What the database says of a commit.
pub struct Receipt {
    pub time: Micros,
    /// A code for each change, and then the entry number of each record. `None` if the commit was
    /// not made.
    pub answer: Option<Vec<i64>>,
}

#[derive(Serialize)]
struct RecordRow<'a> {
    entry: Option<i64>,
    place: i64,
    session: i64,
    seq: i64,
    time: Micros,
    #[serde(flatten)]
    keys: LabelKeys,
    outcome: Option<&'a str>,
    tool: Option<&'a str>,
    run_id: Option<&'a str>,
    call_id: Option<&'a str>,
    invocation: &'a str,
    #[serde(serialize_with = "as_bytes")]
    hash: Vec<u8>,
    events: &'a str,
}

/// Whatever a commit has besides records. Most commits have none of this.
#[derive(Serialize)]
struct Extras<'a> {
    locks: Vec<&'a str>,
    changes: Vec<&'a Change>,
    last_record_needs_last_change: bool,
    run_tools: Vec<&'a RunTool>,
    seal: Option<SessionChain>,
    ends_lease: bool,
}

impl Committer {
    pub fn new(session_id: &str, signer: &Signer, lease: Micros) -> Self {
        Self {
            session_id: session_id.to_owned(),
            signer: signer.clone(),
            lease,
            commits: 0,
            session: None,
            sealed_records: 0,
            open: HashMap::new(),
        }
    }

    /// Takes this session's lease, and gives the database's time.
    pub async fn take_lease(&self, socket: &Socket) -> Result<Micros, PostgresError> {
        let take = "WITH clock AS (SELECT sidecall.micros(clock_timestamp()) AS time),
                    forgotten AS (DELETE FROM sidecall.leases WHERE session_id IN (
                        SELECT session_id FROM sidecall.leases, clock WHERE expires_at < time - $3
                        FOR UPDATE OF leases SKIP LOCKED))
                    INSERT INTO sidecall.leases SELECT $1, sidecall.later(time, $2), 0 FROM clock
                    RETURNING (SELECT time FROM clock), sidecall.wait_for_disk()";
        let params = [
            Param::text(&self.session_id),
            Param::Integer(self.lease),
            Param::Integer(EXPIRED_LEASE_KEPT_FOR),
        ];
        get(&socket.query_one(take, &params).await?, "time")
    }

    /// Builds the next commit. The chain is not extended for good until [`Self::accept`].
    pub async fn prepare(
        &mut self,
        socket: &Socket,
        writes: &[PostgresWrite],
        lease_change: LeaseChange,
        now: Micros,
    ) -> Result<Commit, PostgresError> {
        let records = || writes.iter().filter_map(|write| write.record.as_ref());
        if self.session.is_none() && records().next().is_some() {
            self.session = Some(self.start_session(socket, now).await?);
        }
        let found = self.find_positions(socket, writes).await?;
        let mut chain = self.session.clone();
        let mut rows = Vec::new();
        let mut links = Vec::new();
        for record in records() {
            let Some(chain) = &mut chain else { break };
            let id = &record.invocation;
            let position = found.get(id).or_else(|| self.open.get(id)).copied().unwrap_or_default();
            let hash = chain.extend(position.place, record, &self.signer).to_vec();
            links.push((position, hash.clone()));
            rows.push(row_of(record, position, chain, hash));
        }
        let extras = Extras {
            locks: writes.iter().flat_map(PostgresWrite::locks).collect(),
            changes: writes.iter().filter_map(|write| write.change.as_ref()).collect(),
            last_record_needs_last_change: writes
                .last()
                .is_some_and(PostgresWrite::is_conditional_record),
            run_tools: records().filter_map(|record| record.run_tool.as_ref()).collect(),
            seal: self.seal_if_due(writes, lease_change),
            ends_lease: lease_change == LeaseChange::End,
        };
        let is_plain = extras.changes.is_empty()
            && extras.run_tools.is_empty()
            && extras.seal.is_none()
            && !extras.ends_lease;
        let params = [
            Param::text(&self.session_id),
            Param::Integer(self.commits + 1),
            Param::Integer(self.lease),
            Param::json(&rows),
            if is_plain { Param::Text(None) } else { Param::json(&extras) },
        ];
        Ok(Commit { params, links, sealed_records: extras.seal.map(|seal| seal.records) })
    }

    /// The seal covers the chain as it was before this commit, because the commit's last record may
    /// be refused.
    fn seal_if_due(
        &self,
        writes: &[PostgresWrite],
        lease_change: LeaseChange,
    ) -> Option<SessionChain> {
        let session = self.session.as_ref()?;
        let unsealed = session.records - self.sealed_records;
        let closed = lease_change == LeaseChange::End;
        let is_due = closed || unsealed >= RECORDS_PER_SEAL || (writes.is_empty() && unsealed > 0);
        is_due.then(|| SessionChain { closed, ..session.clone() }.sealed(&self.signer))
    }

    /// Adds this session's row. The session's number is part of its hashes, and the numbers must
    /// have no holes, so this takes a transaction of its own. If the answer is lost, the next
    /// attempt finds the row.
    async fn start_session(
        &self,
        socket: &Socket,
        now: Micros,
    ) -> Result<SessionChain, PostgresError> {
        let id = [Param::text(&self.session_id)];
        let start = async {
            socket.execute(format::BEGIN).await?;
            let next = "UPDATE sidecall.totals SET value = value + 1 WHERE name = 'sessions'
                        RETURNING value, sidecall.wait_for_disk()";
            let number = get(&socket.query_one(next, &[]).await?, "value")?;
            if let Some(row) =
                socket.query("SELECT * FROM sidecall.sessions WHERE id = $1", &id).await?.pop()
            {
                socket.execute("ROLLBACK").await?;
                return rows::session(&row);
            }
            let session = SessionChain::begin(number, &self.session_id, now, &self.signer);
            let add = "INSERT INTO sidecall.sessions
                       SELECT * FROM jsonb_populate_record(NULL::sidecall.sessions, $1::jsonb)";
            socket.query(add, &[Param::json(&session)]).await?;
            socket.execute("COMMIT").await?;
            Ok(session)
        };
        let started = start.await;
        if let Err(PostgresError::Refused { .. }) = started {
            socket.execute("ROLLBACK").await?;
        }
        started
    }

    /// Asks the database where the next record goes, for the entries that other processes may have
    /// added to: those that this process has not opened, and those whose request is changing.
    async fn find_positions(
        &self,
        socket: &Socket,
        writes: &[PostgresWrite],
    ) -> Result<HashMap<String, RecordPosition>, PostgresError> {
        let mut ids = Vec::new();
        for write in writes {
            let Some(record) = &write.record else { continue };
            let is_answer = matches!(write.change, Some(Change::SetApproval { .. }));
            if !record.opens_entry() && (is_answer || !self.open.contains_key(&record.invocation)) {
                ids.push(record.invocation.clone());
            }
        }
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let find = "SELECT invocation, entry,
                           (SELECT max(place) + 1 FROM sidecall.records WHERE entry = first.entry) AS place
                    FROM sidecall.records first WHERE place = 0 AND invocation = ANY ($1)";
        let position = |row| {
            Ok((
                get(row, "invocation")?,
                RecordPosition { entry: get(row, "entry")?, place: get(row, "place")? },
            ))
        };
        socket.query(find, &[Param::texts(&ids)]).await?.iter().map(position).collect()
    }

    pub async fn send(socket: &Socket, commit: &Commit) -> Result<Receipt, PostgresError> {
        let send = "SELECT sidecall.commit($1, $2, $3, $4::jsonb, $5::jsonb) AS answer";
        let answer: Vec<i64> = get(&socket.query_one(send, &commit.params).await?, "answer")?;
        let (time, answer) = answer.split_first().ok_or_else(unanswered)?;
        Ok(Receipt { time: *time, answer: Some(answer.to_vec()) })
    }

    /// Finds out whether the commit that failed was made after all. If it was not, this keeps it
    /// from being made later. Either way the lease is renewed.
    pub async fn look_up(&self, socket: &Socket) -> Result<Receipt, PostgresError> {
        let format = socket.query_one("SELECT version::bigint FROM sidecall.format", &[]).await?;
        format::ensure_known(get(&format, "version")?)?;
        // If the commit is still under way, this statement waits for its lock on the row.
        let look_up = "UPDATE sidecall.leases
                      SET answer = CASE WHEN commits = $2 THEN answer END, commits = $2,
                          expires_at = sidecall.later(sidecall.micros(clock_timestamp()), $3)
                      WHERE session_id = $1 AND commits IN ($2 - 1, $2)
                      RETURNING answer, sidecall.micros(clock_timestamp()) AS time, sidecall.wait_for_disk()";
        let params = [
            Param::text(&self.session_id),
            Param::Integer(self.commits + 1),
            Param::Integer(self.lease),
        ];
        let row = socket.query(look_up, &params).await?.pop().ok_or(PostgresError::Replaced)?;
        Ok(Receipt { time: get(&row, "time")?, answer: get(&row, "answer")? })
    }

    /// Moves past a commit that was looked up and had not been made.
    pub fn skip(&mut self) {
        self.commits += 1;
    }

    /// Takes in the answer to a commit that was made, and gives the result of each write.
    pub fn accept(
        &mut self,
        commit: Commit,
        writes: &[PostgresWrite],
        answer: &[i64],
    ) -> Vec<Applied> {
        self.commits += 1;
        self.sealed_records = commit.sealed_records.unwrap_or(self.sealed_records);
        let changes = writes.iter().filter(|write| write.change.is_some()).count();
        let (codes, entries) = answer.split_at(changes.min(answer.len()));
        let mut codes = codes.iter();
        let mut added = entries.iter().zip(commit.links);
        let mut results = Vec::new();
        for write in writes {
            let result = if write.change.is_some() { applied(codes.next()) } else { Ok(()) };
            results.push(result);
            if let Some(record) = &write.record
                && let Some((&entry, (position, hash))) = added.next()
                && let Some(session) = &mut self.session
            {
                session.records += 1;
                session.head = hash;
                if record.opens_entry() || self.open.contains_key(&record.invocation) {
                    let next = RecordPosition { entry: Some(entry), place: position.place + 1 };
                    self.open.insert(record.invocation.clone(), next);
                }
            }
            self.release(write);
        }
        results
    }

    /// Forgets a call's entry if this write ends the call, whether or not the write was made.
    pub fn release(&mut self, write: &PostgresWrite) {
        if let Some(record) = &write.record
            && record.follow_up != FollowUp::More
        {
            self.open.remove(&record.invocation);
        }
    }
}

fn row_of<'a>(
    record: &'a Record,
    position: RecordPosition,
    chain: &SessionChain,
    hash: Vec<u8>,
) -> RecordRow<'a> {
    let tool = record.tool.as_deref();
    let call_id = record.call_id.as_deref();
    RecordRow {
        entry: position.entry,
        place: position.place,
        session: chain.number,
        seq: chain.records,
        time: record.time,
        keys: LabelKeys::of(tool, call_id, record.context.as_deref()),
        outcome: record.outcome.as_deref(),
        tool,
        run_id: record.run_id.as_deref(),
        call_id,
        invocation: &record.invocation,
        hash,
        events: &record.events,
    }
}

/// Reads one of the codes that `changes.sql` lists.
fn applied(code: Option<&i64>) -> Applied {
    match code {
        Some(0) => Ok(()),
        Some(1) => Err(Refusal::Unknown),
        Some(3) => Err(Refusal::Full),
        _ => Err(Refusal::Conflict),
    }
}

fn unanswered() -> PostgresError {
    PostgresError::Damaged("sidecall.commit gave no answer".to_owned())
}
