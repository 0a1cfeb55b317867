//! What outlives a call: the ledger, approvals, the cache, counts, budgets and paused
//! conversations.
//!
//! [`Store`] is what the rest of sidecall uses, and has one file for each of those jobs. `Store`
//! decides what is to change. A [`database::Database`], in `sqlite` or `postgres`, makes each
//! change atomically, however many processes share the database.
//!
//! A *session* is one process's use of the store. A *record* is one row of the ledger, with some
//! events of one call. An *entry* is all the records of one call.

mod approvals;
mod budgets;
mod call_keys;
#[cfg(test)]
mod contract;
mod conversations;
mod copy;
mod counts;
mod database;
mod decisions;
mod handle;
mod inbox;
mod ledger;
mod location;
mod model;
mod notices;
mod postgres;
mod prune;
mod queue;
mod results;
mod runs;
mod sign_in;
mod sqlite;

pub use self::approvals::{SHORT_ID_LEN, StateChange};
pub use self::budgets::Reservation;
pub use self::copy::copy;
pub use self::handle::Store;
pub use self::ledger::looks_like_our_id;
pub use self::location::StateLocation;
pub use self::model::approval::{Answer, Approval, Decided, NewApproval, OpenCount, wire_name};
pub use self::model::audit::AuditReport;
pub use self::model::budget::{Account, Charge, Terms};
pub use self::model::chain::KEY_VARIABLE;
pub use self::model::change::{Hold, KeyClaim, KeyHolder, Notice, Refusal};
pub use self::model::credential::{Credential, CredentialSelection};
pub use self::model::error::StoreError;
pub use self::model::event::{Event, outcome};
pub use self::model::filter::{Filter, LedgerSearch, Order};
pub use self::model::history::{CallHistory, RecordedEvent};
pub use self::model::label::Label;
pub use self::model::{clock, cut};
pub use self::notices::NoticeClaim;
#[cfg(any(test, fuzzing))]
pub use self::postgres::fuzzing;
pub use self::prune::Pruned;
pub use self::runs::{ToolUse, key_of_run};
pub use self::sign_in::USUAL_UI_ADDRESS;
