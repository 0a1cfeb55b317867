//! Opening the state for a command that runs no tool.

use super::outcome::Failure;
use super::output::{self, YELLOW};
use crate::config::Config;
use crate::store::{KEY_VARIABLE, Location, Store};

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

pub async fn warn_if_key_is_missing(store: &Store) -> Result<(), Failure> {
    if store.lacks_key().await? {
        output::note(format!(
            "{YELLOW}warning:{YELLOW:#} This ledger is signed, and {KEY_VARIABLE} is not set \
             here. `sidecall ledger verify` will report what is written now as unsigned."
        ));
    }
    Ok(())
}
