//! The tables of budgets' accounts and slots. Amounts are decimal text, since SQLite would round them.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::fault::Fault;
use super::format;
use crate::rules::Amount;
use crate::store::model::budget::{Account, Accounts, Charge, Slot, Terms};
use crate::store::model::change::{Applied, Refusal};
use crate::store::model::clock::{self, Micros};

/// A new account removes up to this many that have freed up wholly.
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

pub fn spend(sql: &Connection, returned: &[Charge], charges: &[Charge]) -> Result<Applied, Fault> {
    returned.iter().try_for_each(|charge| give_back(sql, charge))?;
    let (now, mut totals) = (clock::now(), Vec::new());
    for charge in charges {
        let used = free_up(sql, &charge.terms.account, now)?;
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
        let amount = &in_slot(sql, charge)?.unwrap_or_default() + &charge.amount;
        sql.prepare_cached(
            "INSERT INTO budget_slots VALUES (?1,?2,?3,?4) ON CONFLICT DO UPDATE
             SET frees_at = max(frees_at, ?3), amount = ?4",
        )?
        .execute(params![account, charge.slot, frees_at, amount])?;
    }
    Ok(Ok(()))
}

fn in_slot(sql: &Connection, charge: &Charge) -> Result<Option<Amount>, Fault> {
    let mut find =
        sql.prepare_cached("SELECT amount FROM budget_slots WHERE account = ? AND slot = ?")?;
    Ok(find.query_row(params![charge.terms.account, charge.slot], |row| row.get(0)).optional()?)
}

/// Does nothing if its slot has freed up meanwhile.
fn give_back(sql: &Connection, charge: &Charge) -> Result<(), Fault> {
    let Some(held) = in_slot(sql, charge)? else { return Ok(()) };
    let (account, returned) = (&charge.terms.account, (&charge.amount).min(&held));
    if *returned == held {
        sql.prepare_cached("DELETE FROM budget_slots WHERE account = ? AND slot = ?")?
            .execute(params![account, charge.slot])?;
    } else {
        sql.prepare_cached("UPDATE budget_slots SET amount = ? WHERE account = ? AND slot = ?")?
            .execute(params![&held - returned, account, charge.slot])?;
    }
    reduce(sql, account, returned).map(drop)
}

/// Removes the slots whose time is over, and gives what is still used. `None` without an account.
fn free_up(sql: &Connection, account: &str, now: Micros) -> Result<Option<Amount>, Fault> {
    // A slot is numbered no higher than the time at which it frees up, so few are looked at.
    let mut remove = sql.prepare_cached(
        "DELETE FROM budget_slots WHERE account = ?1 AND slot <= ?2 AND frees_at <= ?2
         RETURNING amount",
    )?;
    let freed: Vec<Amount> =
        remove.query_map(params![account, now], |row| row.get(0))?.collect::<Result<_, _>>()?;
    reduce(sql, account, &freed.iter().sum())
}

/// Gives what is still used. An account of which nothing is used is removed.
fn reduce(sql: &Connection, account: &str, by: &Amount) -> Result<Option<Amount>, Fault> {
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

pub fn remove_expired(sql: &Connection, most: u32) -> Result<(), Fault> {
    sql.prepare_cached(
        "DELETE FROM budget_accounts
         WHERE account IN (SELECT account FROM budget_accounts WHERE frees_at <= ? LIMIT ?)",
    )?
    .execute(params![clock::now(), most])?;
    Ok(())
}

pub fn accounts(sql: &Connection, wanted: &Accounts) -> Result<Vec<Account>, Fault> {
    if format::of_open_store(sql)? < 2 {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    match wanted {
        Accounts::Named(digests) => {
            let mut find = sql.prepare_cached("SELECT * FROM budget_accounts WHERE account = ?")?;
            for digest in digests {
                found.extend(find.query_row([digest], terms_in).optional()?);
            }
        }
        Accounts::After { account, limit } => {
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

fn slots(sql: &Connection, account: &str) -> Result<Vec<Slot>, Fault> {
    let mut find = sql.prepare_cached(
        "SELECT slot, frees_at, amount FROM budget_slots WHERE account = ? AND frees_at > ?
         ORDER BY frees_at",
    )?;
    let found = find.query_map(params![account, clock::now()], |row| {
        Ok(Slot { slot: row.get(0)?, frees_at: row.get(1)?, amount: row.get(2)? })
    })?;
    Ok(found.collect::<Result<_, _>>()?)
}
