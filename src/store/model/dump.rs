//! The rows that `sidecall ledger copy` carries from SQLite to PostgreSQL.

use indexmap::IndexMap;
use serde::Serialize;

use super::chain::as_bytes;

/// A row's values by column name. Both databases name their tables and columns alike.
pub type DumpRow = IndexMap<String, DumpValue>;

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum DumpValue {
    Null,
    Integer(i64),
    Text(String),
    Bytes(#[serde(serialize_with = "as_bytes")] Vec<u8>),
}

/// Where a state has been moved to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Destination {
    /// The URL as messages show it, without its password.
    pub url: String,
    /// Identifies the store, whichever URL it is reached by.
    pub store_id: String,
    /// Identifies the move. The destination stores it when the move commits.
    pub move_id: String,
}
