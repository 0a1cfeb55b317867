//! The tables of `sidecall ui`: its credentials, and its address.

use rusqlite::{Connection, OptionalExtension, params};

use super::error::SqliteError;
use crate::store::model::change::{Applied, Refusal};
use crate::store::model::clock;
use crate::store::model::credential::{Credential, CredentialSelection};

pub fn add_sign_in_link(
    sql: &Connection,
    link: &Credential,
    most_links: i64,
) -> Result<Applied, SqliteError> {
    let remove = "DELETE FROM credentials WHERE name = ? OR expires_at <= ?";
    sql.execute(remove, params![link.name, clock::now()])?;
    let count = "SELECT count(*) FROM credentials WHERE NOT is_session";
    if sql.query_row(count, [], |row| row.get::<_, i64>(0))? >= most_links {
        return Ok(Err(Refusal::Full));
    }
    insert(sql, link).map(Ok)
}

pub fn add_browser_session(
    sql: &Connection,
    session: &Credential,
    link: &str,
    most_sessions: i64,
) -> Result<Applied, SqliteError> {
    if !sql.prepare("SELECT 1 FROM credentials WHERE digest = ?")?.exists([link])? {
        return Ok(Err(Refusal::Unknown));
    }
    sql.execute(
        "DELETE FROM credentials WHERE digest IN (
             SELECT digest FROM credentials WHERE name = ? AND is_session
             ORDER BY created_at DESC LIMIT -1 OFFSET ?)",
        params![session.name, most_sessions - 1],
    )?;
    insert(sql, session).map(Ok)
}

fn insert(sql: &Connection, credential: &Credential) -> Result<(), SqliteError> {
    let Credential { digest, name, is_session, sees_ledger, created_at, expires_at } = credential;
    let values = params![digest, name, is_session, sees_ledger, created_at, expires_at];
    Ok(sql.execute("INSERT INTO credentials VALUES (?,?,?,?,?,?)", values).map(drop)?)
}

pub fn end_browser_session(sql: &Connection, digest: &str) -> Result<(), SqliteError> {
    Ok(sql
        .execute("DELETE FROM credentials WHERE digest = ? AND is_session", [digest])
        .map(drop)?)
}

pub fn revoke(sql: &Connection, name: &str) -> Result<Applied, SqliteError> {
    let removed = sql.execute("DELETE FROM credentials WHERE name = ?", [name])?;
    Ok(if removed > 0 { Ok(()) } else { Err(Refusal::Unknown) })
}

pub fn credentials(
    sql: &Connection,
    wanted: &CredentialSelection,
) -> Result<Vec<Credential>, SqliteError> {
    let (condition, value) = match wanted {
        CredentialSelection::WithDigest(digest) => ("digest = ?", digest.as_str()),
        CredentialSelection::LinkOf(name) => ("NOT is_session AND name = ?", name.as_str()),
        CredentialSelection::Links => ("NOT is_session AND name > ? ORDER BY name", ""),
    };
    let select = format!("SELECT * FROM credentials WHERE expires_at > ? AND {condition}");
    let mut find = sql.prepare_cached(&select)?;
    let found = find.query_map(params![clock::now(), value], |row| {
        let (digest, name, is_session, sees_ledger, created_at, expires_at) = row.try_into()?;
        Ok(Credential { digest, name, is_session, sees_ledger, created_at, expires_at })
    })?;
    Ok(found.collect::<Result<_, _>>()?)
}

pub fn set_address(sql: &Connection, url: &str, is_public: bool) -> Result<(), SqliteError> {
    let set = "INSERT INTO ui_address VALUES (1, ?1, ?2)
               ON CONFLICT DO UPDATE SET url = ?1, is_public = ?2 WHERE ?2 OR NOT is_public";
    Ok(sql.execute(set, params![url, is_public]).map(drop)?)
}

pub fn url(sql: &Connection) -> Result<Option<String>, SqliteError> {
    Ok(sql.query_row("SELECT url FROM ui_address", [], |row| row.get(0)).optional()?)
}
