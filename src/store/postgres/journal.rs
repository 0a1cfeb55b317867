//! This session's commits: numbering them, chaining their records, and looking one up.

use std::collections::HashMap;

use serde::Serialize;

use super::connection::{Socket, get};
use super::encoding::Param;
use super::fault::Fault;
use super::format;
use super::queue::Job;
use super::rows::{self, Keys};
use crate::store::model::chain::{Session, Signer, as_bytes};
use crate::store::model::change::{Applied, Change, Refusal};
use crate::store::model::clock::Micros;
use crate::store::model::record::{FollowUp, Record, RunTool};

/// A busy session seals its chain after this many records. An idle one does with its next renewal.
const RECORDS_PER_SEAL: i64 = 1024;

/// A lease's row is kept for so long after it has expired, for a process that was only asleep.
const LEASE_MEMORY: Micros = 30 * 24 * 3600 * 1_000_000;

pub struct Journal {
    session_id: String,
    signer: Signer,
    lease: Micros,
    /// The number of the last commit whose fate is known.
    commits: i64,
    /// As of that commit. A process that records nothing has none.
    session: Option<Session>,
    sealed_records: i64,
    /// The entries that this process has opened and not ended. It is bounded by the calls in flight.
    open: HashMap<String, Spot>,
}

/// Where a call's next record goes.
#[derive(Clone, Copy, Default)]
pub struct Spot {
    /// `None` begins an entry.
    entry: Option<i64>,
    place: i64,
}

/// A commit that is ready to be sent.
pub struct Commit {
    params: [Param; 5],
    /// For each record: where it goes, and the hash of the chain after it.
    links: Vec<(Spot, Vec<u8>)>,
    sealed_records: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LeaseChange {
    Renew,
    /// The process ends.
    End,
}

/// What the database says of a commit.
pub struct Receipt {
    pub time: Micros,
    /// A code for each change, then the entry of each record. `None` if the commit was not made.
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
    keys: Keys,
    outcome: Option<&'a str>,
    tool: Option<&'a str>,
    run_id: Option<&'a str>,
    call_id: Option<&'a str>,
    invocation: &'a str,
    #[serde(serialize_with = "as_bytes")]
    hash: Vec<u8>,
    events: &'a str,
}

/// What a commit has besides records. Most have none of it.
#[derive(Serialize)]
struct Extras<'a> {
    locks: Vec<&'a str>,
    changes: Vec<&'a Change>,
    last_record_needs_last_change: bool,
    run_tools: Vec<&'a RunTool>,
    seal: Option<Session>,
    ends_lease: bool,
}

impl Journal {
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

    /// Gives the database's time.
    pub async fn take_lease(&self, socket: &Socket) -> Result<Micros, Fault> {
        let take = "WITH clock AS (SELECT sidecall.micros(clock_timestamp()) AS time),
                    forgotten AS (DELETE FROM sidecall.leases WHERE session_id IN (
                        SELECT session_id FROM sidecall.leases, clock WHERE expires_at < time - $3
                        FOR UPDATE OF leases SKIP LOCKED))
                    INSERT INTO sidecall.leases SELECT $1, sidecall.later(time, $2), 0 FROM clock
                    RETURNING (SELECT time FROM clock), sidecall.wait_for_disk()";
        let params = [
            Param::text(&self.session_id),
            Param::Integer(self.lease),
            Param::Integer(LEASE_MEMORY),
        ];
        get(&socket.query_one(take, &params).await?, "time")
    }

    pub async fn prepare(
        &mut self,
        socket: &Socket,
        jobs: &[Job],
        lease_change: LeaseChange,
        now: Micros,
    ) -> Result<Commit, Fault> {
        let records = || jobs.iter().filter_map(|job| job.record.as_ref());
        if self.session.is_none() && records().next().is_some() {
            self.session = Some(self.start_session(socket, now).await?);
        }
        let found = self.find_spots(socket, jobs).await?;
        let (mut chain, mut rows, mut links) = (self.session.clone(), Vec::new(), Vec::new());
        for record in records() {
            let Some(chain) = &mut chain else { break };
            let id = &record.invocation;
            let spot = found.get(id).or_else(|| self.open.get(id)).copied().unwrap_or_default();
            let hash = chain.extend(spot.place, record, &self.signer).to_vec();
            links.push((spot, hash.clone()));
            rows.push(row_of(record, spot, chain, hash));
        }
        let extras = Extras {
            locks: jobs.iter().flat_map(Job::locks).collect(),
            changes: jobs.iter().filter_map(|job| job.change.as_ref()).collect(),
            last_record_needs_last_change: jobs.last().is_some_and(Job::is_conditional_record),
            run_tools: records().filter_map(|record| record.run_tool.as_ref()).collect(),
            seal: self.seal_if_due(jobs.is_empty(), lease_change),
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

    /// The seal is on the chain as it was before this commit, whose last record may be refused.
    fn seal_if_due(&self, is_idle: bool, lease_change: LeaseChange) -> Option<Session> {
        let session = self.session.as_ref()?;
        let (unsealed, closed) =
            (session.records - self.sealed_records, lease_change == LeaseChange::End);
        let is_due = closed || unsealed >= RECORDS_PER_SEAL || (is_idle && unsealed > 0);
        is_due.then(|| Session { closed, ..session.clone() }.sealed(&self.signer))
    }

    /// Its number is in its seal, and must leave no hole, so this takes a transaction of its own. If
    /// the answer to that is lost, the next attempt finds the session.
    async fn start_session(&self, socket: &Socket, now: Micros) -> Result<Session, Fault> {
        let id = [Param::text(&self.session_id)];
        let start = async {
            socket.execute(format::BEGIN).await?;
            let next = "UPDATE sidecall.totals SET value = value + 1 WHERE name = 'sessions'
                        RETURNING value, sidecall.wait_for_disk()";
            let number = get(&socket.query_one(next, &[]).await?, "value")?;
            if let Some(row) =
                socket.query("SELECT * FROM sidecall.sessions WHERE id = $1", &id).await?.pop()
            {
                return socket.execute("ROLLBACK").await.and(rows::session(&row));
            }
            let session = Session::begin(number, &self.session_id, now, &self.signer);
            let add = "INSERT INTO sidecall.sessions
                       SELECT * FROM jsonb_populate_record(NULL::sidecall.sessions, $1::jsonb)";
            socket.query(add, &[Param::json(&session)]).await?;
            socket.execute("COMMIT").await.map(|()| session)
        };
        let started = start.await;
        if let Err(Fault::Refused { .. }) = started {
            socket.execute("ROLLBACK").await?;
        }
        started
    }

    /// Where the entries end that other processes may have added to: those that this one has not
    /// opened, and those whose request is changing.
    async fn find_spots(
        &self,
        socket: &Socket,
        jobs: &[Job],
    ) -> Result<HashMap<String, Spot>, Fault> {
        let must_find = |job: &Job| {
            let record = job.record.as_ref().filter(|record| !record.opens_entry())?;
            let is_answer = matches!(job.change, Some(Change::SetApproval { .. }));
            (is_answer || !self.open.contains_key(&record.invocation))
                .then(|| record.invocation.clone())
        };
        let ids: Vec<_> = jobs.iter().filter_map(must_find).collect();
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let find = "SELECT invocation, entry,
                           (SELECT max(place) + 1 FROM sidecall.records WHERE entry = first.entry) AS place
                    FROM sidecall.records first WHERE place = 0 AND invocation = ANY ($1)";
        let spot = |row| {
            Ok((
                get(row, "invocation")?,
                Spot { entry: get(row, "entry")?, place: get(row, "place")? },
            ))
        };
        socket.query(find, &[Param::texts(&ids)]).await?.iter().map(spot).collect()
    }

    pub async fn send(socket: &Socket, commit: &Commit) -> Result<Receipt, Fault> {
        let send = "SELECT sidecall.commit($1, $2, $3, $4::jsonb, $5::jsonb) AS answer";
        let answer: Vec<i64> = get(&socket.query_one(send, &commit.params).await?, "answer")?;
        let (time, answer) = answer.split_first().ok_or_else(unanswered)?;
        Ok(Receipt { time: *time, answer: Some(answer.to_vec()) })
    }

    /// Finds out whether the next commit was made, and if not, sees to it that it never is. That
    /// renews the lease too.
    pub async fn look_up(&self, socket: &Socket) -> Result<Receipt, Fault> {
        let format = socket.query_one("SELECT version::bigint FROM sidecall.format", &[]).await?;
        format::ensure_known(get(&format, "version")?)?;
        // It waits for the row's lock if the commit is still under way.
        let settle = "UPDATE sidecall.leases
                      SET answer = CASE WHEN commits = $2 THEN answer END, commits = $2,
                          expires_at = sidecall.later(sidecall.micros(clock_timestamp()), $3)
                      WHERE session_id = $1 AND commits IN ($2 - 1, $2)
                      RETURNING answer, sidecall.micros(clock_timestamp()) AS time, sidecall.wait_for_disk()";
        let params = [
            Param::text(&self.session_id),
            Param::Integer(self.commits + 1),
            Param::Integer(self.lease),
        ];
        let row = socket.query(settle, &params).await?.pop().ok_or(Fault::Displaced)?;
        Ok(Receipt { time: get(&row, "time")?, answer: get(&row, "answer")? })
    }

    /// The commit was looked up, and had not been made.
    pub fn skip(&mut self) {
        self.commits += 1;
    }

    /// Takes in the answer to a commit that was made, and gives what became of each job.
    pub fn accept(&mut self, commit: Commit, jobs: &[Job], answer: &[i64]) -> Vec<Applied> {
        self.commits += 1;
        self.sealed_records = commit.sealed_records.unwrap_or(self.sealed_records);
        let changes = jobs.iter().filter(|job| job.change.is_some()).count();
        let (codes, entries) = answer.split_at(changes.min(answer.len()));
        let (mut codes, mut added) = (codes.iter(), entries.iter().zip(commit.links));
        let mut results = Vec::new();
        for job in jobs {
            results.push(if job.change.is_some() { applied(codes.next()) } else { Ok(()) });
            if let Some(record) = &job.record
                && let Some((&entry, (spot, hash))) = added.next()
                && let Some(session) = &mut self.session
            {
                (session.records, session.head) = (session.records + 1, hash);
                if record.opens_entry() || self.open.contains_key(&record.invocation) {
                    let next = Spot { entry: Some(entry), place: spot.place + 1 };
                    self.open.insert(record.invocation.clone(), next);
                }
            }
            self.release(job);
        }
        results
    }

    /// Lets go of a call that this job ends, whether or not it could be written.
    pub fn release(&mut self, job: &Job) {
        if let Some(record) = job.record.as_ref().filter(|it| it.follow_up != FollowUp::More) {
            self.open.remove(&record.invocation);
        }
    }
}

fn row_of<'a>(record: &'a Record, spot: Spot, chain: &Session, hash: Vec<u8>) -> RecordRow<'a> {
    let (tool, call_id) = (record.tool.as_deref(), record.call_id.as_deref());
    RecordRow {
        entry: spot.entry,
        place: spot.place,
        session: chain.number,
        seq: chain.records,
        time: record.time,
        keys: Keys::of(tool, call_id, record.context.as_deref()),
        outcome: record.outcome.as_deref(),
        tool,
        run_id: record.run_id.as_deref(),
        call_id,
        invocation: &record.invocation,
        hash,
        events: &record.events,
    }
}

fn applied(code: Option<&i64>) -> Applied {
    match code {
        Some(0) => Ok(()),
        Some(1) => Err(Refusal::Unknown),
        Some(3) => Err(Refusal::Full),
        _ => Err(Refusal::Conflict),
    }
}

fn unanswered() -> Fault {
    Fault::Damaged("sidecall.commit gave no answer".to_owned())
}
