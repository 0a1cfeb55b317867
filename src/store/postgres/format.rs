//! The schema `sidecall`: its format, and creating or migrating it.

use super::connection::{Socket, get};
use super::encoding::Param;
use super::error::PostgresError;

/// The first format that PostgreSQL has held. Formats are numbered as SQLite's are.
const FIRST: i64 = 2;

/// Each migration makes the next format. A released migration never changes: a new format is one
/// more migration.
const MIGRATIONS: &[&str] = &[concat!(
    include_str!("format-2/tables.sql"),
    include_str!("format-2/commit.sql"),
    include_str!("format-2/changes.sql"),
    include_str!("format-2/approvals.sql"),
    include_str!("format-2/values.sql"),
    include_str!("format-2/call_keys.sql"),
    include_str!("format-2/conversations.sql"),
    include_str!("format-2/budgets.sql"),
    include_str!("format-2/sign_in.sql"),
    include_str!("format-2/prune.sql"),
)];

const FORMAT: i64 = FIRST + MIGRATIONS.len() as i64 - 1;

/// Begins a transaction. The timeout keeps a process that is paused in the middle from holding its
/// locks for long.
pub const BEGIN: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s'";

/// The store's format. `None` if the schema is absent or empty.
pub async fn of_store(socket: &Socket) -> Result<Option<i64>, PostgresError> {
    let tables = socket
        .query_one(
            "SELECT count(*) AS all, count(*) FILTER (WHERE relname = 'format' AND EXISTS (
                 SELECT FROM pg_attribute WHERE attrelid = pg_class.oid AND attname = 'store_id')) AS ours
             FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
             WHERE nspname = 'sidecall'",
            &[],
        )
        .await?;
    match (get::<i64>(&tables, "all")?, get::<i64>(&tables, "ours")?) {
        (0, _) => return Ok(None),
        (_, 0) => return Err(PostgresError::Foreign),
        _ => {}
    }
    let row = socket.query_one("SELECT version::bigint FROM sidecall.format", &[]).await?;
    ensure_known(get(&row, "version")?).map(Some)
}

pub fn ensure_known(format: i64) -> Result<i64, PostgresError> {
    match format {
        ..FIRST => Err(PostgresError::Foreign),
        FIRST..=FORMAT => Ok(format),
        _ => Err(PostgresError::Newer { format, known: FORMAT }),
    }
}

/// Runs all the missing migrations or none. They run only once, however many processes try. After a
/// failure the transaction is still open, so the caller must drop the socket.
pub async fn bring_up_to_date(socket: &Socket) -> Result<(), PostgresError> {
    if of_store(socket).await? == Some(FORMAT) {
        return Ok(());
    }
    socket.execute(&format!("{BEGIN}; SELECT pg_advisory_xact_lock(x'7364636c'::bigint)")).await?;
    let found = of_store(socket).await?;
    if found.is_none() {
        make_schema(socket).await?;
    }
    let done = found.map_or(0, |format| format - FIRST + 1) as usize;
    for migration in &MIGRATIONS[done..] {
        socket.execute(migration).await?;
    }
    let format = Param::Integer(FORMAT);
    let id = Param::text(&uuid::Uuid::new_v4().to_string());
    match found {
        None => socket.query("INSERT INTO sidecall.format VALUES ($1, $2)", &[format, id]).await?,
        Some(_) => socket.query("UPDATE sidecall.format SET version = $1", &[format]).await?,
    };
    socket.execute("COMMIT").await
}

/// Creates the schema, unless an administrator has created it for a role that has no right to.
async fn make_schema(socket: &Socket) -> Result<(), PostgresError> {
    let found = socket
        .query_one(
            "SELECT current_setting('server_encoding') AS encoding,
                    EXISTS (SELECT FROM pg_namespace WHERE nspname = 'sidecall') AS is_there",
            &[],
        )
        .await?;
    match get(&found, "encoding")? {
        "UTF8" if get(&found, "is_there")? => Ok(()),
        "UTF8" => socket.execute("CREATE SCHEMA sidecall").await,
        other => Err(PostgresError::Unusable(format!(
            "its encoding is {other}, which cannot hold every text. Create a database with \
             ENCODING 'UTF8'"
        ))),
    }
}
