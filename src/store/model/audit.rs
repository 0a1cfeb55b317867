//! Checking that the ledger is as it was written: every chain, seal and checkpoint.

use std::collections::BTreeMap;

use serde::Serialize;

use super::chain::{Checkpoint, HashedRecord, KEY_VARIABLE, SessionChain, Signer};

/// Problems beyond this many are counted, but not listed.
const MAX_PROBLEMS: usize = 100;

/// What `sidecall ledger verify` found.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditReport {
    pub ok: bool,
    /// Whether the ledger was checked with a key.
    pub keyed: bool,
    pub sessions: u64,
    /// Sessions that are running or were killed. The records since their last seal could be cut off
    /// unnoticed.
    pub open_sessions: u64,
    pub unsigned_sessions: u64,
    pub records: u64,
    pub checkpoints: u64,
    pub problem_count: u64,
    pub problems: Vec<AuditProblem>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditProblem {
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invocation_id: Option<String>,
}

/// What an audit with a key makes of records that were written without one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnsignedRecords {
    AreProblems,
    AreAllowed,
}

/// One check of the whole ledger. Call [`Self::begin`], then [`Self::check_record`] for each record
/// in the order of session and `seq`, and then [`Self::finish`].
pub struct Audit {
    signer: Signer,
    unsigned: UnsignedRecords,
    report: AuditReport,
    walks: BTreeMap<i64, ChainWalk>,
}

/// How far one session's chain has been checked.
struct ChainWalk {
    session: SessionChain,
    /// `None` if this process lacks the session's key. Only the numbering can be checked then.
    signer: Option<Signer>,
    /// The checkpoints that have not been reached yet, the nearest last.
    checkpoints: Vec<Checkpoint>,
    /// The last record that was checked, whose hash is `head`.
    seq: i64,
    head: Vec<u8>,
}

impl Audit {
    pub fn new(signer: Signer, unsigned: UnsignedRecords) -> Self {
        let report = AuditReport { keyed: signer.key_id().is_some(), ..AuditReport::default() };
        Self { signer, unsigned, report, walks: BTreeMap::new() }
    }

    pub fn begin(&mut self, checkpoints: Vec<Checkpoint>, sessions: Vec<SessionChain>) {
        let by_session = self.check_checkpoints(checkpoints);
        self.check_sessions(sessions, by_session);
    }

    pub fn finish(mut self) -> AuditReport {
        for walk in std::mem::take(&mut self.walks).into_values() {
            self.check_end(walk);
        }
        self.report.ok = self.report.problem_count == 0;
        self.report
    }

    pub fn problem(&mut self, message: String, invocation_id: Option<String>) {
        self.report.problem_count += 1;
        if self.report.problems.len() < MAX_PROBLEMS {
            self.report.problems.push(AuditProblem { message, invocation_id });
        }
    }

    /// The signer that can check `what`, which was written under `key_id`. A key that is missing or
    /// wrong is reported as a problem.
    fn signer_of(&mut self, what: &str, key_id: Option<&str>) -> Option<Signer> {
        let signer = self.signer.matching(key_id);
        let trouble = match (key_id, self.signer.key_id()) {
            (None, Some(_)) if self.unsigned == UnsignedRecords::AreProblems => {
                "was written without the key".to_owned()
            }
            (Some(_), None) => format!("is signed: set {KEY_VARIABLE} to check it"),
            (Some(_), Some(_)) if signer.is_none() => "is signed with another key".to_owned(),
            _ => return signer,
        };
        self.problem(format!("{what} {trouble}"), None);
        signer
    }

    /// Checks each checkpoint's seal. Gives the checkpoints by session, each list in falling order.
    fn check_checkpoints(&mut self, mut all: Vec<Checkpoint>) -> BTreeMap<i64, Vec<Checkpoint>> {
        all.sort_by_key(|checkpoint| std::cmp::Reverse(checkpoint.first));
        let mut by_session = BTreeMap::<_, Vec<_>>::new();
        for checkpoint in all {
            let Checkpoint { session, first, last, .. } = checkpoint;
            let what = match session {
                Checkpoint::OF_SESSIONS => {
                    format!("the checkpoint for {}", range_in_words("session", first, last))
                }
                _ => format!(
                    "session {session}: the checkpoint for {}",
                    range_in_words("record", first, last)
                ),
            };
            let signer = self.signer_of(&what, checkpoint.key_id.as_deref());
            if signer.is_some_and(|signer| checkpoint.seal != checkpoint.expected_seal(&signer)) {
                self.problem(format!("{what} was changed"), None);
            }
            self.report.checkpoints += 1;
            by_session.entry(session).or_default().push(checkpoint);
        }
        by_session
    }

    fn check_sessions(
        &mut self,
        all: Vec<SessionChain>,
        mut checkpoints: BTreeMap<i64, Vec<Checkpoint>>,
    ) {
        let pruned = checkpoints.remove(&Checkpoint::OF_SESSIONS).unwrap_or_default();
        let mut numbers: Vec<_> = pruned.iter().map(|c| (c.first, c.last)).collect();
        for session in all {
            let number = session.number;
            let what = format!("session {number}");
            let signer = self.signer_of(&what, session.key_id.as_deref());
            if signer.as_ref().is_some_and(|signer| session.seal != session.expected_seal(signer)) {
                self.problem(format!("{what}: its seal was changed"), None);
            }
            let checkpoints = checkpoints.remove(&number).unwrap_or_default();
            if session.key_id.is_some() && checkpoints.iter().any(|c| c.key_id.is_none()) {
                self.problem(format!("{what} is signed, but was pruned without the key"), None);
            }
            self.report.sessions += 1;
            self.report.open_sessions += u64::from(!session.closed);
            self.report.unsigned_sessions += u64::from(session.key_id.is_none());
            numbers.push((number, number));
            let head = signer.as_ref().map(|s| session.origin(s).to_vec()).unwrap_or_default();
            self.walks.insert(number, ChainWalk { session, signer, checkpoints, seq: 0, head });
        }
        self.check_session_numbers(numbers);
        for number in checkpoints.keys() {
            self.problem(format!("session {number} is missing, but has a checkpoint"), None);
        }
    }

    /// Sessions are numbered from 1 without holes, so a hole among the `ranges` is a removed session.
    fn check_session_numbers(&mut self, mut ranges: Vec<(i64, i64)>) {
        ranges.sort_unstable();
        let mut highest = 0;
        for (first, last) in ranges {
            if first.saturating_sub(1) > highest {
                self.problem(missing("session", highest + 1, first - 1), None);
            }
            highest = last.max(highest);
        }
    }

    pub fn check_record(&mut self, record: &HashedRecord, hash: &[u8]) {
        let HashedRecord { session, seq, texts: [.., invocation, _], .. } = *record;
        self.report.records += 1;
        let trouble = match self.walks.remove(&session) {
            None => Some("belongs to a session that is missing"),
            Some(mut walk) => {
                let trouble = self.check_hash(&mut walk, record, hash);
                self.walks.insert(session, walk);
                trouble
            }
        };
        if let Some(trouble) = trouble {
            let invocation = invocation.map(|id| String::from_utf8_lossy(id).into_owned());
            self.problem(format!("session {session}: record {seq} {trouble}"), invocation);
        }
    }

    /// Moves the walk past one record, and says what is wrong with that record.
    fn check_hash(
        &mut self,
        walk: &mut ChainWalk,
        record: &HashedRecord,
        hash: &[u8],
    ) -> Option<&'static str> {
        let has_predecessor = self.advance(walk, record.seq.saturating_sub(1));
        if record.seq <= walk.seq {
            return Some("is there twice, or was moved");
        }
        let trouble = if walk.session.closed && record.seq > walk.session.records {
            Some("was added after the session had ended")
        } else if has_predecessor
            && let Some(signer) = &walk.signer
            && hash != record.hash(&walk.head, signer)
        {
            Some("was changed or moved")
        } else {
            None
        };
        self.move_to(walk, record.seq, hash);
        trouble
    }

    /// Moves the walk over checkpoints, up to record `to`. False if that record is missing.
    fn advance(&mut self, walk: &mut ChainWalk, to: i64) -> bool {
        while let Some(checkpoint) = walk.checkpoints.pop_if(|next| next.first <= to) {
            self.expect_reached(walk, checkpoint.first.saturating_sub(1));
            self.move_to(walk, checkpoint.last, &checkpoint.head);
        }
        self.expect_reached(walk, to)
    }

    /// Reports the records up to `seq` that the walk has not seen. False if there are any.
    fn expect_reached(&mut self, walk: &ChainWalk, seq: i64) -> bool {
        if walk.seq < seq {
            let missing = missing("record", walk.seq + 1, seq);
            self.problem(format!("session {}: {missing}", walk.session.number), None);
        }
        walk.seq >= seq
    }

    fn move_to(&mut self, walk: &mut ChainWalk, seq: i64, hash: &[u8]) {
        walk.seq = seq;
        hash.clone_into(&mut walk.head);
        if seq == walk.session.records && hash != walk.session.head {
            let number = walk.session.number;
            self.problem(format!("session {number}: record {seq} is not the one sealed"), None);
        }
    }

    fn check_end(&mut self, mut walk: ChainWalk) {
        let furthest = walk.checkpoints.first().map_or(0, |checkpoint| checkpoint.last);
        let end = furthest.max(walk.session.records);
        self.advance(&mut walk, end);
    }
}

fn range_in_words(noun: &str, first: i64, last: i64) -> String {
    if first == last { format!("{noun} {first}") } else { format!("{noun}s {first} to {last}") }
}

fn missing(noun: &str, first: i64, last: i64) -> String {
    format!(
        "{} {} missing",
        range_in_words(noun, first, last),
        if first == last { "is" } else { "are" }
    )
}
