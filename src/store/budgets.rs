//! Charging budgets, and reading what they have been charged.

use super::handle::Store;
use super::model::budget::{Account, Accounts, Charge};
use super::model::change::Change;
use super::model::error::Result;

/// So many accounts are read at a time.
const ACCOUNT_BATCH: u32 = 200;

/// Charges for a tool's run. Unless they are spent, dropping it gives them back, no later than with
/// this process's next write.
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
    /// Makes all the charges, or none if a capped one does not fit. `replaced` is given back in the
    /// same step, so that nobody else can take its room.
    pub async fn reserve(
        &self,
        charges: Vec<Charge>,
        mut replaced: Option<Reservation>,
    ) -> Result<Option<Reservation>> {
        let returned = replaced.as_mut().map(|it| std::mem::take(&mut it.charges));
        let spend =
            Change::Spend { returned: returned.unwrap_or_default(), charges: charges.clone() };
        let applied = self.database().apply(spend, None).await?;
        Ok(applied.is_ok().then(|| Reservation { store: self.clone(), charges, is_spent: false }))
    }

    /// Those that have been charged nothing are left out.
    pub async fn accounts(&self, digests: Vec<String>) -> Result<Vec<Account>> {
        self.database().accounts(Accounts::Named(digests)).await
    }

    /// The next few of all the accounts, in the order of their digests.
    pub async fn accounts_after(&self, digest: &str) -> Result<Vec<Account>> {
        let wanted = Accounts::After { account: digest.to_owned(), limit: ACCOUNT_BATCH };
        self.database().accounts(wanted).await
    }
}
