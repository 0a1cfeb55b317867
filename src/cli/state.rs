//! Opening the state for a command that only looks at it.

use super::outcome::Failure;
use super::output;
use crate::config::Config;
use crate::store::{Location, Store};

pub fn nothing_recorded(state: &Location) -> String {
    format!(
        "Nothing has been recorded in {state}. If your sidecar keeps its state elsewhere, pass \
         --state."
    )
}

pub async fn existing(state: &Location) -> Result<Store, Failure> {
    Store::inspect(state).await?.ok_or_else(|| Failure::usage(nothing_recorded(state)))
}

/// A look at the ledger makes no folder and no table.
pub async fn existing_or_empty(state: &Location) -> Result<Store, Failure> {
    if let Some(store) = Store::inspect(state).await? {
        return Ok(store);
    }
    output::note(nothing_recorded(state));
    Ok(Store::open(&Location::Memory, &Config::default()).await?)
}
