//! A whole state on its way from one database to another.

use indexmap::IndexMap;
use serde::Serialize;

use super::chain::as_bytes;

/// By column. Both databases name their tables and columns alike.
pub type Row = IndexMap<String, Cell>;

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Cell {
    Null,
    Integer(i64),
    Text(String),
    Bytes(#[serde(serialize_with = "as_bytes")] Vec<u8>),
}

/// Where a state has been moved to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Destination {
    /// For people. It has no password.
    pub url: String,
    /// Tells one store from another, by whichever name it is reached.
    pub store_id: String,
    /// The destination has this once the move is complete.
    pub move_id: String,
}
