//! Making a change within a transaction.

use super::error::SqliteError;
use super::liveness::Liveness;
use super::write_connection::Transaction;
use super::{approvals, budgets, call_keys, conversations, notices, prune, runs, sign_in, values};
use crate::store::model::change::{Applied, Change};
use crate::store::model::clock::{self, Micros};
use crate::store::model::record::Record;

/// Makes `change`, and appends `record` unless the change is refused.
pub fn apply(
    transaction: &mut Transaction,
    change: &Change,
    record: Option<&Record>,
    liveness: &mut Liveness,
) -> Result<Applied, SqliteError> {
    let sql = transaction.sql;
    let session_id = transaction.session_id;
    let applied = match change {
        Change::AddApproval { row, most_live } => approvals::admit(sql, row, *most_live)?,
        Change::SetApproval { id, from, to, must_be_unexpired } => {
            let expires_after = if *must_be_unexpired { clock::now() } else { Micros::MIN };
            approvals::set(sql, id, from, to, expires_after)?
        }
        Change::MarkHeardUpTo { number } => Ok(approvals::mark_heard_up_to(sql, *number)?),
        Change::MarkHeard { approval } => Ok(approvals::mark_heard(sql, approval)?),
        Change::TakeNotice { notice, lasts, most_tries } => {
            notices::take(sql, notice, *lasts, *most_tries)?
        }
        Change::DelayNotice { notice, wait } => Ok(notices::delay(sql, notice, *wait)?),
        Change::AddLink { link, most_links } => sign_in::add_sign_in_link(sql, link, *most_links)?,
        Change::AddSession { session, link, most_sessions } => {
            sign_in::add_browser_session(sql, session, link, *most_sessions)?
        }
        Change::EndSession { digest } => Ok(sign_in::end_browser_session(sql, digest)?),
        Change::Revoke { name } => sign_in::revoke(sql, name)?,
        Change::SetUiAddress { url, is_public } => Ok(sign_in::set_address(sql, url, *is_public)?),
        Change::Cache { key, result, ttl, most_entries, most_bytes } => {
            Ok(values::cache(sql, key, result, *ttl, *most_entries, *most_bytes)?)
        }
        Change::KeepResult { invocation, result, most_bytes } => {
            Ok(values::keep_result(sql, invocation, result, *most_bytes)?)
        }
        Change::Count { key, max, most_counts } => values::count(sql, key, *max, *most_counts)?,
        Change::Uncount { key } => Ok(values::uncount(sql, key)?),
        Change::TakeKeys(claim) => call_keys::take(sql, claim)?,
        Change::ReleaseKeys { keys, invocation } => Ok(call_keys::release(sql, keys, invocation)?),
        Change::AddConversation { name, bytes, most_bytes } => {
            conversations::add(sql, name, *bytes, *most_bytes, liveness)?
        }
        Change::HoldConversation(hold) => conversations::hold(sql, hold, session_id, liveness)?,
        Change::AddStep { hold, sealed, most_bytes } => {
            conversations::add_step(sql, hold, session_id, sealed, *most_bytes, liveness)?
        }
        Change::ReleaseConversation { hold, waits_for } => {
            Ok(conversations::release(sql, hold, waits_for.as_deref())?)
        }
        Change::Spend { returned, charges } => budgets::spend(sql, returned, charges)?,
        Change::Prune(plan) => prune::carry_out(sql, plan)?,
        Change::RemoveUnused { before } => Ok(remove_unused(sql, *before, liveness)?),
    };
    if applied.is_ok()
        && let Some(record) = record
    {
        let entry = transaction.append(record)?;
        if let Change::AddApproval { row, .. } = change {
            approvals::insert(sql, entry, row)?;
        }
    }
    Ok(applied)
}

fn remove_unused(
    sql: &rusqlite::Connection,
    before: Micros,
    liveness: &mut Liveness,
) -> Result<(), SqliteError> {
    while conversations::remove_oldest_idle(sql, before, liveness)? {}
    values::remove_expired(sql)?;
    budgets::remove_expired(sql, u32::MAX)?;
    prune::remove_labels_of_pruned_blocks(sql)?;
    runs::remove_ended(sql, before)
}
