//! The tables of budgets' accounts and slots. Amounts are decimal text, since SQLite would round them.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::error::SqliteError;
use super::format;
use crate::rules::Amount;
use crate::store::model::budget::{Account, AccountSelection, BudgetSlot, Charge, Terms};
use crate::store::model::change::{Applied, Refusal};
use crate::store::model::clock::{self, Micros};

/// Each new account removes up to this many expired accounts, which keeps the table from growing.
const SWEPT_PER_ACCOUNT: u32 = 16;

impl ToSql for Amount {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        self.to_string().into_sql(parameter)
    }
}

impl FromSql for Amount {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        Self::parse(value.as_str()?).ok_or(FromSqlError::InvalidType)
    }
}

pub fn spend(
    sql: &Connection,
    returned: &[Charge],
    charges: &[Charge],
) -> Result<Applied, SqliteError> {
    for charge in returned {
        give_back(sql, charge)?;
    }
    let now = clock::now();
    let mut totals = Vec::new();
    for charge in charges {
        let used = remove_expired_slots(sql, &charge.terms.account, now)?;
        if used.is_none() {
            remove_expired(sql, SWEPT_PER_ACCOUNT)?;
        }
        let total = &used.unwrap_or_default() + &charge.amount;
        if charge.is_capped && total > charge.terms.max {
            return Ok(Err(Refusal::Full));
        }
        totals.push(total);
    }
    for (charge, total) in charges.iter().zip(totals) {
        let Terms { account, budget, per, max, window } = &charge.terms;
        let frees_at = charge.frees_at(now);
        sql.prepare_cached(
            "INSERT INTO budget_accounts VALUES (?1,?2,?3,?4,?5,?6,?7) ON CONFLICT DO UPDATE
             SET budget = ?2, per = ?3, max = ?4, window = ?5, used = ?6, frees_at = max(frees_at, ?7)",
        )?
        .execute(params![account, budget, per, max, window, total, frees_at])?;
        let amount = &amount_in_slot(sql, charge)?.unwrap_or_default() + &charge.amount;
        sql.prepare_cached(
            "INSERT INTO budget_slots VALUES (?1,?2,?3,?4) ON CONFLICT DO UPDATE
             SET frees_at = max(frees_at, ?3), amount = ?4",
        )?
        .execute(params![account, charge.slot, frees_at, amount])?;
    }
    Ok(Ok(()))
}

fn amount_in_slot(sql: &Connection, charge: &Charge) -> Result<Option<Amount>, SqliteError> {
    let mut find =
        sql.prepare_cached("SELECT amount FROM budget_slots WHERE account = ? AND slot = ?")?;
    Ok(find.query_row(params![charge.terms.account, charge.slot], |row| row.get(0)).optional()?)
}

/// Takes a charge out of its slot and its account. Does nothing if the slot has expired meanwhile.
fn give_back(sql: &Connection, charge: &Charge) -> Result<(), SqliteError> {
    let Some(held) = amount_in_slot(sql, charge)? else { return Ok(()) };
    let account = &charge.terms.account;
    let returned = (&charge.amount).min(&held);
    if *returned == held {
        sql.prepare_cached("DELETE FROM budget_slots WHERE account = ? AND slot = ?")?
            .execute(params![account, charge.slot])?;
    } else {
        sql.prepare_cached("UPDATE budget_slots SET amount = ? WHERE account = ? AND slot = ?")?
            .execute(params![&held - returned, account, charge.slot])?;
    }
    reduce(sql, account, returned).map(drop)
}

/// Removes an account's expired slots, and gives the amount still in use. `None` if there is no
/// such account.
fn remove_expired_slots(
    sql: &Connection,
    account: &str,
    now: Micros,
) -> Result<Option<Amount>, SqliteError> {
    // A slot's number is never above its expiry time, so the condition on `slot` lets the index
    // skip most rows.
    let mut remove = sql.prepare_cached(
        "DELETE FROM budget_slots WHERE account = ?1 AND slot <= ?2 AND frees_at <= ?2
         RETURNING amount",
    )?;
    let freed: Vec<Amount> =
        remove.query_map(params![account, now], |row| row.get(0))?.collect::<Result<_, _>>()?;
    reduce(sql, account, &freed.iter().sum())
}

/// Lowers an account's total, and gives the amount still in use. An account that reaches 0 is
/// removed.
fn reduce(sql: &Connection, account: &str, by: &Amount) -> Result<Option<Amount>, SqliteError> {
    let mut find = sql.prepare_cached("SELECT used FROM budget_accounts WHERE account = ?")?;
    let used: Option<Amount> = find.query_row([account], |row| row.get(0)).optional()?;
    let Some(left) = used.map(|used| &used - by) else { return Ok(None) };
    if left.is_zero() {
        sql.prepare_cached("DELETE FROM budget_accounts WHERE account = ?")?.execute([account])?;
    } else if !by.is_zero() {
        sql.prepare_cached("UPDATE budget_accounts SET used = ? WHERE account = ?")?
            .execute(params![left, account])?;
    }
    Ok(Some(left))
}

pub fn remove_expired(sql: &Connection, most: u32) -> Result<(), SqliteError> {
    sql.prepare_cached(
        "DELETE FROM budget_accounts
         WHERE account IN (SELECT account FROM budget_accounts WHERE frees_at <= ? LIMIT ?)",
    )?
    .execute(params![clock::now(), most])?;
    Ok(())
}

pub fn accounts(sql: &Connection, wanted: &AccountSelection) -> Result<Vec<Account>, SqliteError> {
    if format::of_open_store(sql)? < 2 {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    match wanted {
        AccountSelection::Named(digests) => {
            let mut find = sql.prepare_cached("SELECT * FROM budget_accounts WHERE account = ?")?;
            for digest in digests {
                found.extend(find.query_row([digest], terms_in).optional()?);
            }
        }
        AccountSelection::After { account, limit } => {
            let mut find = sql.prepare_cached(
                "SELECT * FROM budget_accounts WHERE account > ? ORDER BY account LIMIT ?",
            )?;
            found = find.query_map(params![account, limit], terms_in)?.collect::<Result<_, _>>()?;
        }
    }
    found
        .into_iter()
        .map(|terms| Ok(Account { slots: slots(sql, &terms.account)?, terms }))
        .collect()
}

fn terms_in(row: &Row) -> rusqlite::Result<Terms> {
    Ok(Terms {
        account: row.get("account")?,
        budget: row.get("budget")?,
        per: row.get("per")?,
        max: row.get("max")?,
        window: row.get("window")?,
    })
}

fn slots(sql: &Connection, account: &str) -> Result<Vec<BudgetSlot>, SqliteError> {
    let mut find = sql.prepare_cached(
        "SELECT slot, frees_at, amount FROM budget_slots WHERE account = ? AND frees_at > ?
         ORDER BY frees_at",
    )?;
    let found = find.query_map(params![account, clock::now()], |row| {
        Ok(BudgetSlot { slot: row.get(0)?, frees_at: row.get(1)?, amount: row.get(2)? })
    })?;
    Ok(found.collect::<Result<_, _>>()?)
}
