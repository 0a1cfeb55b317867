//! Reading the accounts of budgets.

use tokio_postgres::Row;

use super::encoding::Param;
use super::reader::ReadConnections;
use super::rows;
use crate::store::model::budget::{Account, AccountSelection};
use crate::store::model::error::Result;

pub async fn accounts(reader: &ReadConnections, wanted: AccountSelection) -> Result<Vec<Account>> {
    let (rest, param) = match wanted {
        AccountSelection::Named(digests) => {
            ("account = ANY ($1)".to_owned(), Param::texts(&digests))
        }
        AccountSelection::After { account, limit } => {
            (format!("account > $1 ORDER BY account LIMIT {limit}"), Param::text(&account))
        }
    };
    let select = format!(
        r#"SELECT a.account, budget, per, max::text, "window", slot, s.frees_at, amount::text
           FROM (SELECT * FROM sidecall.budget_accounts WHERE {rest}) a
           LEFT JOIN sidecall.budget_slots s ON s.account = a.account AND s.frees_at > sidecall.micros(now())
           ORDER BY a.account, s.frees_at"#
    );
    let terms_and_slot = |row: &Row| Ok((rows::terms(row)?, rows::slot(row)?));
    let mut accounts: Vec<Account> = Vec::new();
    for (terms, slot) in reader.read(&select, &[param], terms_and_slot).await? {
        match accounts.last_mut().filter(|last| last.terms.account == terms.account) {
            Some(account) => account.slots.extend(slot),
            None => accounts.push(Account { terms, slots: Vec::from_iter(slot) }),
        }
    }
    Ok(accounts)
}
