//! Checking every chain, seal and checkpoint.

use std::collections::BTreeMap;

use serde::Serialize;

use super::chain::{Checkpoint, KEY_VARIABLE, Link, Session, Signer};

/// No more are listed; the rest are only counted.
const MAX_PROBLEMS: usize = 100;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub ok: bool,
    /// Whether it was checked with a key.
    pub keyed: bool,
    pub sessions: u64,
    /// Running or killed: records since their last seal could be cut off unnoticed.
    pub open_sessions: u64,
    pub unsigned_sessions: u64,
    pub records: u64,
    pub checkpoints: u64,
    pub problem_count: u64,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invocation_id: Option<String>,
}

/// Give it the checkpoints and sessions, then each record, ordered by session and `seq`.
pub struct Audit {
    signer: Signer,
    allow_unsigned: bool,
    verdict: Verdict,
    walks: BTreeMap<i64, Walk>,
}

/// How far the walk along one session's chain has got.
struct Walk {
    session: Session,
    /// `None` without the session's key: then only the numbering can be checked.
    signer: Option<Signer>,
    /// Those still ahead, the nearest last.
    checkpoints: Vec<Checkpoint>,
    seq: i64,
    head: Vec<u8>,
}

impl Audit {
    pub fn new(signer: Signer, allow_unsigned: bool) -> Self {
        let verdict = Verdict { keyed: signer.key_id().is_some(), ..Verdict::default() };
        Self { signer, allow_unsigned, verdict, walks: BTreeMap::new() }
    }

    pub fn begin(&mut self, checkpoints: Vec<Checkpoint>, sessions: Vec<Session>) {
        let by_session = self.checkpoints(checkpoints);
        self.sessions(sessions, by_session);
    }

    pub fn finish(mut self) -> Verdict {
        std::mem::take(&mut self.walks).into_values().for_each(|walk| self.end(walk));
        self.verdict.ok = self.verdict.problem_count == 0;
        self.verdict
    }

    pub fn problem(&mut self, message: String, invocation_id: Option<String>) {
        self.verdict.problem_count += 1;
        if self.verdict.problems.len() < MAX_PROBLEMS {
            self.verdict.problems.push(Problem { message, invocation_id });
        }
    }

    fn signer_of(&mut self, what: &str, key_id: Option<&str>) -> Option<Signer> {
        let signer = self.signer.matching(key_id);
        let trouble = match (key_id, self.verdict.keyed) {
            (None, true) if !self.allow_unsigned => "was written without the key".to_owned(),
            (Some(_), false) => format!("is signed: set {KEY_VARIABLE} to check it"),
            (Some(_), true) if signer.is_none() => "is signed with another key".to_owned(),
            _ => return signer,
        };
        self.problem(format!("{what} {trouble}"), None);
        signer
    }

    /// By session, the last one first.
    fn checkpoints(&mut self, mut all: Vec<Checkpoint>) -> BTreeMap<i64, Vec<Checkpoint>> {
        all.sort_by_key(|checkpoint| std::cmp::Reverse(checkpoint.first));
        let mut by_session = BTreeMap::<_, Vec<_>>::new();
        for checkpoint in all {
            let Checkpoint { session, first, last, .. } = checkpoint;
            let what = match session {
                Checkpoint::OF_SESSIONS => {
                    format!("the checkpoint for {}", stretch("session", first, last))
                }
                _ => format!(
                    "session {session}: the checkpoint for {}",
                    stretch("record", first, last)
                ),
            };
            let signer = self.signer_of(&what, checkpoint.key_id.as_deref());
            if signer.is_some_and(|signer| checkpoint.seal != checkpoint.expected_seal(&signer)) {
                self.problem(format!("{what} was changed"), None);
            }
            self.verdict.checkpoints += 1;
            by_session.entry(session).or_default().push(checkpoint);
        }
        by_session
    }

    fn sessions(&mut self, all: Vec<Session>, mut checkpoints: BTreeMap<i64, Vec<Checkpoint>>) {
        let pruned = checkpoints.remove(&Checkpoint::OF_SESSIONS).unwrap_or_default();
        let mut numbers: Vec<_> = pruned.iter().map(|c| (c.first, c.last)).collect();
        for session in all {
            let (number, what) = (session.number, format!("session {}", session.number));
            let signer = self.signer_of(&what, session.key_id.as_deref());
            if signer.as_ref().is_some_and(|signer| session.seal != session.expected_seal(signer)) {
                self.problem(format!("{what}: its seal was changed"), None);
            }
            let checkpoints = checkpoints.remove(&number).unwrap_or_default();
            if session.key_id.is_some() && checkpoints.iter().any(|c| c.key_id.is_none()) {
                self.problem(format!("{what} is signed, but was pruned without the key"), None);
            }
            self.verdict.sessions += 1;
            self.verdict.open_sessions += u64::from(!session.closed);
            self.verdict.unsigned_sessions += u64::from(session.key_id.is_none());
            numbers.push((number, number));
            let head = signer.as_ref().map(|s| session.origin(s).to_vec()).unwrap_or_default();
            self.walks.insert(number, Walk { session, signer, checkpoints, seq: 0, head });
        }
        numbers.sort_unstable();
        let mut seen = 0;
        for (first, last) in numbers {
            if first.saturating_sub(1) > seen {
                self.problem(missing("session", seen + 1, first - 1), None);
            }
            seen = last.max(seen);
        }
        for number in checkpoints.keys() {
            self.problem(format!("session {number} is missing, but has a checkpoint"), None);
        }
    }

    pub fn record(&mut self, link: &Link, hash: &[u8]) {
        let Link { session, seq, texts: [.., invocation, _], .. } = *link;
        self.verdict.records += 1;
        let trouble = match self.walks.remove(&session) {
            None => Some("belongs to a session that is missing"),
            Some(mut walk) => {
                let trouble = self.check_link(&mut walk, link, hash);
                self.walks.insert(session, walk);
                trouble
            }
        };
        if let Some(trouble) = trouble {
            let invocation = invocation.map(|id| String::from_utf8_lossy(id).into_owned());
            self.problem(format!("session {session}: record {seq} {trouble}"), invocation);
        }
    }

    fn check_link(&mut self, walk: &mut Walk, link: &Link, hash: &[u8]) -> Option<&'static str> {
        let follows = self.advance(walk, link.seq.saturating_sub(1));
        if link.seq <= walk.seq {
            return Some("is there twice, or was moved");
        }
        let trouble = if walk.session.closed && link.seq > walk.session.records {
            Some("was added after the session had ended")
        } else {
            let signer = walk.signer.as_ref().filter(|_| follows);
            let changed = signer.is_some_and(|signer| hash != link.hash(&walk.head, signer));
            changed.then_some("was changed or moved")
        };
        self.step(walk, link.seq, hash);
        trouble
    }

    /// Walks over checkpoints up to record `to`. False if that record is missing.
    fn advance(&mut self, walk: &mut Walk, to: i64) -> bool {
        while let Some(checkpoint) = walk.checkpoints.pop_if(|next| next.first <= to) {
            self.expect(walk, checkpoint.first.saturating_sub(1));
            self.step(walk, checkpoint.last, &checkpoint.head);
        }
        self.expect(walk, to)
    }

    fn expect(&mut self, walk: &Walk, seq: i64) -> bool {
        if walk.seq < seq {
            let missing = missing("record", walk.seq + 1, seq);
            self.problem(format!("session {}: {missing}", walk.session.number), None);
        }
        walk.seq >= seq
    }

    fn step(&mut self, walk: &mut Walk, seq: i64, hash: &[u8]) {
        walk.seq = seq;
        hash.clone_into(&mut walk.head);
        if seq == walk.session.records && hash != walk.session.head {
            let number = walk.session.number;
            self.problem(format!("session {number}: record {seq} is not the one sealed"), None);
        }
    }

    fn end(&mut self, mut walk: Walk) {
        let furthest = walk.checkpoints.first().map_or(0, |checkpoint| checkpoint.last);
        let end = furthest.max(walk.session.records);
        self.advance(&mut walk, end);
    }
}

fn stretch(noun: &str, first: i64, last: i64) -> String {
    if first == last { format!("{noun} {first}") } else { format!("{noun}s {first} to {last}") }
}

fn missing(noun: &str, first: i64, last: i64) -> String {
    format!("{} {} missing", stretch(noun, first, last), if first == last { "is" } else { "are" })
}
