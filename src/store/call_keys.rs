//! Finding the earlier calls that a new call repeats. A key leads to entries of the ledger, and is
//! removed when they are pruned.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::handle::Store;
use super::model::change::{Change, KeyClaim, KeyHolder};
use super::model::error::Result;

impl Store {
    /// The calls, other than `asker`, that hold any of the keys, newest first.
    pub async fn key_holders(&self, keys: &[String], asker: &str) -> Result<Vec<KeyHolder>> {
        let mut holders = self.database().key_holders(keys).await?;
        holders.sort_by_key(|holder| Reverse(holder.place));
        let mut seen = HashSet::from([asker.to_owned()]);
        holders.retain(|holder| seen.insert(holder.invocation_id.clone()));
        Ok(holders)
    }

    /// Makes the claiming call a holder of its keys. False, with nothing changed, if another call
    /// has taken one of the keys meanwhile.
    pub async fn take_keys(&self, claim: KeyClaim) -> Result<bool> {
        Ok(self.database().apply(Change::TakeKeys(claim), None).await?.is_ok())
    }

    pub async fn release_keys(&self, keys: &[String], invocation_id: &str) -> Result<()> {
        let change =
            Change::ReleaseKeys { keys: keys.to_vec(), invocation: invocation_id.to_owned() };
        self.database().apply(change, None).await.map(drop)
    }
}
