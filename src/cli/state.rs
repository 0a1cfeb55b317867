//! Opening the state folder for a command that only looks at it.

use super::outcome::Failure;
use super::output;
use crate::config::Config;
use crate::store::{StateDir, Store};

pub fn place(state: &StateDir) -> String {
    state.folder().map_or(":memory:".to_owned(), |folder| folder.display().to_string())
}

pub fn nothing_recorded(state: &StateDir) -> String {
    format!(
        "Nothing has been recorded in {}. If your sidecar keeps its state elsewhere, pass --state.",
        place(state)
    )
}

pub fn existing(state: &StateDir) -> Result<Store, Failure> {
    Store::inspect(state)?.ok_or_else(|| Failure::usage(nothing_recorded(state)))
}

/// A look at the ledger makes no folder.
pub fn existing_or_empty(state: &StateDir) -> Result<Store, Failure> {
    if let Some(store) = Store::inspect(state)? {
        return Ok(store);
    }
    output::note(nothing_recorded(state));
    Ok(Store::open(&StateDir::Memory, &Config::default())?)
}
