//! Every way in which the state can change, other than by a record being appended. A database makes
//! each change atomically, or refuses it.

use serde::Serialize;

use super::approval::ApprovalRow;
use super::budget::Charge;
use super::chain::as_bytes;
use super::clock::Micros;
use super::credential::Credential;
use super::pruning::Pruning;

/// Past this many pairs of run and tool, the count that was used longest ago is forgotten.
pub const MOST_COUNTS: i64 = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// What it is about is not there.
    Unknown,
    /// Another process has come first.
    Conflict,
    /// It would pass a bound.
    Full,
}

pub type Applied = Result<(), Refusal>;

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    /// `Conflict` if a live request has its fingerprint, and `Full` if `most_live` are live.
    AddApproval {
        row: Box<ApprovalRow>,
        most_live: i64,
    },
    /// `Conflict` unless the request is as `from` says, and, if it must be, unexpired.
    SetApproval {
        id: String,
        from: Standing,
        to: Standing,
        must_be_unexpired: bool,
    },
    MarkHeardUpTo {
        number: i64,
    },
    MarkHeard {
        approval: String,
    },
    /// Takes the next try at sending one notification, and keeps others from it for so long.
    /// `Conflict` if it is not due, and `Full` if it is settled or its request is no longer open.
    TakeNotice {
        notice: Notice,
        lasts: Micros,
        most_tries: i64,
    },
    /// Makes it due after `wait`, or settles it.
    DelayNotice {
        notice: Notice,
        wait: Option<Micros>,
    },
    /// Takes the place of all that its name had. `Full` if `most_links` others are stored.
    AddLink {
        link: Credential,
        most_links: i64,
    },
    /// `Unknown` if the link is gone. The name's oldest sessions make room.
    AddSession {
        session: Credential,
        link: String,
        most_sessions: i64,
    },
    EndSession {
        digest: String,
    },
    /// Removes the name's link and its sessions. `Unknown` if it has none.
    Revoke {
        name: String,
    },
    /// An address that is not public does not replace one that is.
    SetUiAddress {
        url: String,
        is_public: bool,
    },
    /// Expired results make room first, then the oldest.
    Cache {
        key: String,
        result: KeptResult,
        ttl: Micros,
        most_entries: i64,
        most_bytes: i64,
    },
    /// The oldest results make room, and leave their rows without a value.
    KeepResult {
        invocation: String,
        result: KeptResult,
        most_bytes: i64,
    },
    /// `Full` if the count has reached `max`.
    Count {
        key: String,
        max: u32,
        most_counts: i64,
    },
    Uncount {
        key: String,
    },
    /// `Conflict` if a call that the claimant does not know of holds one of the keys.
    TakeKeys(KeyClaim),
    ReleaseKeys {
        keys: Vec<String>,
        invocation: String,
    },
    /// Does nothing if it is there. Idle conversations make room, the oldest first; else `Full`.
    AddConversation {
        name: String,
        bytes: i64,
        most_bytes: i64,
    },
    /// `Conflict` if a live sidecar holds it for another holder.
    HoldConversation(Hold),
    /// `Conflict` unless the holder has it. Room is made as for a new conversation.
    AddStep {
        hold: Hold,
        #[serde(serialize_with = "as_bytes")]
        sealed: Vec<u8>,
        most_bytes: i64,
    },
    /// Does nothing unless the holder has it. `waits_for` replaces the requests that it waits for.
    ReleaseConversation {
        hold: Hold,
        waits_for: Option<Vec<String>>,
    },
    /// Gives `returned` back in any case. Then it makes all the charges, or none and is `Full`.
    Spend {
        returned: Vec<Charge>,
        charges: Vec<Charge>,
    },
    /// `Conflict` if the ledger is no longer as the plan found it.
    Prune(Pruning),
    /// Removes what has expired, conversations that have been idle since `before`, and what is
    /// remembered of older runs that have no entry left. `Full` if it has left some for another time.
    RemoveUnused {
        before: Micros,
    },
}

/// One request's notification to one address.
#[derive(Debug, Clone, Serialize)]
pub struct Notice {
    pub approval: String,
    /// A digest of the address.
    pub target: String,
}

/// The part of a request that changes.
#[derive(Debug, Serialize)]
pub struct Standing {
    pub state: String,
    pub answer: Option<String>,
}

/// A tool's result, as JSON.
#[derive(Debug, Default, Serialize)]
pub struct KeptResult {
    /// `None` once it has made room for newer ones.
    pub value: Option<String>,
    pub content: Option<String>,
    pub bytes: i64,
}

/// A call that has taken a key.
#[derive(Debug, Clone, Serialize)]
pub struct KeyHolder {
    /// Rises each time that the call takes a key, or another call takes the same one.
    pub place: i64,
    pub invocation_id: String,
    pub definition: String,
    pub idempotency_key: String,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct KeyClaim {
    pub keys: Vec<String>,
    /// Its entry must be in the ledger.
    pub invocation_id: String,
    pub definition: String,
    pub idempotency_key: String,
    /// For so long, the entry is not pruned.
    pub needed_for: Micros,
    /// The holders that the claimant knows of. With `None`, it takes the keys whoever holds them.
    pub known: Option<Vec<KeyHolder>>,
    /// The holders that need not be found any more.
    pub obsolete: Vec<String>,
}

/// A conversation, and one attempt to go on with it.
#[derive(Debug, Clone, Serialize)]
pub struct Hold {
    pub name: String,
    pub holder: String,
}

impl Change {
    pub fn give_back(returned: Vec<Charge>) -> Self {
        Self::Spend { returned, charges: Vec::new() }
    }

    /// What must be done all the same if this change fails.
    pub fn remainder(&self) -> Option<Self> {
        let Self::Spend { returned, charges } = self else { return None };
        (!returned.is_empty() && !charges.is_empty()).then(|| Self::give_back(returned.clone()))
    }

    /// About how much it writes.
    pub fn bytes(&self) -> usize {
        /// More than any batch takes, so that nothing waits in the same transaction.
        const CHORE: usize = 2 << 20;
        match self {
            Self::AddApproval { row, .. } => row.call.len() + row.guards.len(),
            Self::SetApproval { to, .. } => to.answer.as_ref().map_or(0, String::len),
            Self::Cache { result, .. } | Self::KeepResult { result, .. } => result.bytes as usize,
            Self::AddStep { sealed, .. } => sealed.len(),
            Self::Prune(_) | Self::RemoveUnused { .. } => CHORE,
            _ => 0,
        }
    }

    /// Whether other processes may be waiting to hear of it.
    pub fn is_news(&self) -> bool {
        match self {
            Self::AddApproval { .. } => true,
            Self::SetApproval { to, .. } => to.state != "used",
            _ => false,
        }
    }
}

/// A bound from the configuration, as databases count.
pub fn bound(limit: usize) -> i64 {
    i64::try_from(limit).unwrap_or(i64::MAX)
}
