//! Opening the state for a command that runs no tool.

use super::error::CliError;
use super::output::{self, YELLOW};
use crate::config::Config;
use crate::store::{KEY_VARIABLE, StateLocation, Store};

pub fn nothing_recorded(state: &StateLocation) -> String {
    format!(
        "Nothing has been recorded in {state}. If your sidecar keeps its state elsewhere, pass \
         --state."
    )
}

/// Opens the store for reading. It is an error if there is none.
pub async fn existing(state: &StateLocation) -> Result<Store, CliError> {
    Store::inspect(state).await?.ok_or_else(|| CliError::usage(nothing_recorded(state)))
}

/// Opens the store for reading. If there is none, an empty one in memory stands in, because reading
/// the ledger must not make a folder or a table.
pub async fn existing_or_empty(state: &StateLocation) -> Result<Store, CliError> {
    if let Some(store) = Store::inspect(state).await? {
        return Ok(store);
    }
    output::note(nothing_recorded(state));
    Ok(Store::open(&StateLocation::Memory, &Config::default()).await?)
}

pub async fn warn_if_key_is_missing(store: &Store) -> Result<(), CliError> {
    if store.lacks_key().await? {
        output::note(format!(
            "{YELLOW}warning:{YELLOW:#} This ledger is signed, and {KEY_VARIABLE} is not set \
             here. `sidecall ledger verify` will report what is written now as unsigned."
        ));
    }
    Ok(())
}
