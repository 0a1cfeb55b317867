//! Every way in which the state can change, other than by a record being appended. A database makes
//! each change atomically, or refuses it.
//!
//! PostgreSQL's functions read these types as JSON, so their variants and fields are a stored
//! format.

use serde::Serialize;

use super::approval::ApprovalRow;
use super::budget::Charge;
use super::chain::as_bytes;
use super::clock::Micros;
use super::credential::Credential;
use super::pruning::PruningPlan;

/// The most pairs of run and tool that are counted for `max_calls`. Beyond that, the count that was
/// used longest ago is forgotten.
pub const MOST_COUNTS: i64 = 100_000;

/// Why a database did not make a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// The row that the change refers to does not exist.
    Unknown,
    /// Another process has changed the row first.
    Conflict,
    /// The change would exceed a bound.
    Full,
}

/// Whether a change was made. A refusal is an ordinary answer, and not a failure of the store.
pub type Applied = Result<(), Refusal>;

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    /// Stores a request. `Conflict` if a live request has the same fingerprint, and `Full` if
    /// `most_live` requests are live.
    AddApproval {
        row: Box<ApprovalRow>,
        most_live: i64,
    },
    /// Sets a request's state and answer. `Conflict` if the request is not as `from` says, or has
    /// expired though it `must_be_unexpired`.
    SetApproval {
        id: String,
        from: StateAndAnswer,
        to: StateAndAnswer,
        must_be_unexpired: bool,
    },
    /// Notes that a host has been told of every decision up to this one.
    MarkHeardUpTo {
        number: i64,
    },
    /// Notes that a host has been told of the decision on one request.
    MarkHeard {
        approval: String,
    },
    /// Claims the next try at sending a notification, and keeps other processes from trying for as
    /// long as `lasts`. `Conflict` if no try is due, and `Full` if the notification is finished or
    /// its request is no longer open.
    TakeNotice {
        notice: Notice,
        lasts: Micros,
        most_tries: i64,
    },
    /// Makes a notification's next try due after `wait`. Without `wait`, the notification is
    /// finished.
    DelayNotice {
        notice: Notice,
        wait: Option<Micros>,
    },
    /// Stores a sign-in link, and removes the earlier link and the browser sessions of the same
    /// name. `Full` if `most_links` other links are stored.
    AddLink {
        link: Credential,
        most_links: i64,
    },
    /// Stores a browser session, and ends the name's oldest ones beyond `most_sessions`. `Unknown`
    /// if the link is gone.
    AddSession {
        session: Credential,
        link: String,
        most_sessions: i64,
    },
    EndSession {
        digest: String,
    },
    /// Removes a name's sign-in link and browser sessions. `Unknown` if the name has none.
    Revoke {
        name: String,
    },
    /// Stores where `sidecall ui` is reached. A local address does not replace a public one.
    SetUiAddress {
        url: String,
        is_public: bool,
    },
    /// Caches a result. To make room, expired results are removed first, and then the oldest.
    Cache {
        key: String,
        result: KeptResult,
        ttl: Micros,
        most_entries: i64,
        most_bytes: i64,
    },
    /// Keeps a call's whole result. To make room, the oldest results lose their value and keep
    /// their row.
    KeepResult {
        invocation: String,
        result: KeptResult,
        most_bytes: i64,
    },
    /// Counts a call for `max_calls`. `Full` if the count has reached `max`.
    Count {
        key: String,
        max: u32,
        most_counts: i64,
    },
    Uncount {
        key: String,
    },
    /// Makes a call a holder of some keys. `Conflict` if one of the keys has a holder that the
    /// claim does not list as known.
    TakeKeys(KeyClaim),
    ReleaseKeys {
        keys: Vec<String>,
        invocation: String,
    },
    /// Adds a conversation, unless it exists. To make room, idle conversations are removed, the
    /// oldest first. `Full` if that is not enough.
    AddConversation {
        name: String,
        bytes: i64,
        most_bytes: i64,
    },
    /// Gives a conversation to a holder. `Conflict` if another holder has it and that holder's
    /// sidecar is alive.
    HoldConversation(Hold),
    /// Adds a step to a conversation, and makes room as `AddConversation` does. `Conflict` unless
    /// `hold` holds the conversation.
    AddStep {
        hold: Hold,
        #[serde(serialize_with = "as_bytes")]
        sealed: Vec<u8>,
        most_bytes: i64,
    },
    /// Lets go of a conversation, if `hold` holds it. `waits_for` replaces the list of requests
    /// that the conversation waits for.
    ReleaseConversation {
        hold: Hold,
        waits_for: Option<Vec<String>>,
    },
    /// Gives `returned` back in any case. Then makes all the `charges`, or makes none and is
    /// `Full`.
    Spend {
        returned: Vec<Charge>,
        charges: Vec<Charge>,
    },
    /// Carries out a plan for pruning. `Conflict` if the ledger has changed since the plan was
    /// made.
    Prune(PruningPlan),
    /// Removes expired cache entries and accounts, conversations that have been idle since
    /// `before`, and the tools of older runs that have no entry left. `Full` means that more may be
    /// left, and that the change should be made again.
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
pub struct StateAndAnswer {
    pub state: String,
    pub answer: Option<String>,
}

/// A tool's result, as JSON.
#[derive(Debug, Default, Serialize)]
pub struct KeptResult {
    /// `None` once the value has been dropped to make room for newer results.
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

/// A call's claim to the keys by which later calls find it.
#[derive(Debug, Clone, Default, Serialize)]
pub struct KeyClaim {
    pub keys: Vec<String>,
    /// The claiming call, which must have an entry in the ledger already.
    pub invocation_id: String,
    pub definition: String,
    pub idempotency_key: String,
    /// How long pruning must keep the call's entry.
    pub needed_for: Micros,
    /// The holders that the claiming call has seen. With `None`, the keys are taken whoever holds
    /// them.
    pub known: Option<Vec<KeyHolder>>,
    /// The invocations that lose these keys, because no later call needs to find them.
    pub obsolete: Vec<String>,
}

/// A conversation's name, and the id of one attempt to resume it.
#[derive(Debug, Clone, Serialize)]
pub struct Hold {
    pub name: String,
    pub holder: String,
}

impl Change {
    pub fn give_back(returned: Vec<Charge>) -> Self {
        Self::Spend { returned, charges: Vec::new() }
    }

    /// The part of this change that must still be made if the whole fails: giving charges back.
    pub fn remainder(&self) -> Option<Self> {
        match self {
            Self::Spend { returned, charges } if !returned.is_empty() && !charges.is_empty() => {
                Some(Self::give_back(returned.clone()))
            }
            _ => None,
        }
    }

    /// About how many bytes the change writes, which decides how it is batched.
    pub fn bytes(&self) -> usize {
        /// More than a batch may hold, so that no later write joins the same slow transaction.
        const SLOW_CHANGE: usize = 2 << 20;
        match self {
            Self::AddApproval { row, .. } => row.call.len() + row.guards.len(),
            Self::SetApproval { to, .. } => to.answer.as_ref().map_or(0, String::len),
            Self::Cache { result, .. } | Self::KeepResult { result, .. } => result.bytes as usize,
            Self::AddStep { sealed, .. } => sealed.len(),
            Self::Prune(_) | Self::RemoveUnused { .. } => SLOW_CHANGE,
            _ => 0,
        }
    }

    /// Whether the change opens or answers a request, which other processes may be waiting for.
    pub fn is_news(&self) -> bool {
        match self {
            Self::AddApproval { .. } => true,
            Self::SetApproval { to, .. } => to.state != "used",
            _ => false,
        }
    }
}

/// A limit from the configuration, as the integer that databases take.
pub fn bound(limit: usize) -> i64 {
    i64::try_from(limit).unwrap_or(i64::MAX)
}
