//! Charging budgets, and reading what they have been charged.

use super::handle::Store;
use super::model::budget::{Account, AccountSelection, Charge};
use super::model::change::Change;
use super::model::error::Result;

/// How many accounts [`Store::accounts_after`] reads at a time.
const ACCOUNT_BATCH: u32 = 200;

/// The charges that have been made for one call. Unless `is_spent` is set, dropping the reservation
/// gives them back, no later than with this process's next write.
pub struct Reservation {
    store: Store,
    charges: Vec<Charge>,
    pub is_spent: bool,
}

impl Reservation {
    pub fn charges(&self) -> &[Charge] {
        &self.charges
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.is_spent && !self.charges.is_empty() {
            self.store.database().apply_soon(Change::give_back(std::mem::take(&mut self.charges)));
        }
    }
}

impl Store {
    /// Makes all the charges, or none if a capped charge does not fit. `replaced` is given back in
    /// the same transaction, so that no other call can take its room.
    pub async fn reserve(
        &self,
        charges: Vec<Charge>,
        replaced: Option<Reservation>,
    ) -> Result<Option<Reservation>> {
        let returned = match replaced {
            Some(mut replaced) => std::mem::take(&mut replaced.charges),
            None => Vec::new(),
        };
        let spend = Change::Spend { returned, charges: charges.clone() };
        if self.database().apply(spend, None).await?.is_err() {
            return Ok(None);
        }
        Ok(Some(Reservation { store: self.clone(), charges, is_spent: false }))
    }

    /// The accounts with these digests. Accounts that have no charge are left out.
    pub async fn accounts(&self, digests: Vec<String>) -> Result<Vec<Account>> {
        self.database().accounts(AccountSelection::Named(digests)).await
    }

    /// The next batch of accounts after `digest`, in the order of their digests.
    pub async fn accounts_after(&self, digest: &str) -> Result<Vec<Account>> {
        let wanted = AccountSelection::After { account: digest.to_owned(), limit: ACCOUNT_BATCH };
        self.database().accounts(wanted).await
    }
}
