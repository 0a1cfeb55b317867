//! Opening the database: its settings, its format, and the migrations from older formats.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::error::{LOCK_TIMEOUT, SqliteError};
use super::folder::{FILE, WAL_FILE};
use crate::config::Durability;

/// Migration `n` turns format `n` into `n + 1`, and an empty file has format 0. A released
/// migration never changes: a new format is one more migration.
const MIGRATIONS: &[&str] = &[include_str!("format-1.sql"), include_str!("format-2.sql")];

const FORMAT: i64 = MIGRATIONS.len() as i64;

/// "sdcl", for the field of SQLite's header that says which program a file belongs to.
const APPLICATION_ID: i64 = 0x7364_636c;

const CACHED_STATEMENTS: usize = 96;

/// On macOS, `fsync` leaves the data in the drive's cache, which may write it in any order. A power
/// cut during a WAL checkpoint could then corrupt the database, whatever the durability. These
/// pragmas make SQLite sync with `F_FULLFSYNC` instead, and do nothing on other systems.
///
/// The pragmas add no sync: `synchronous` alone says when to sync, so a `normal` commit still has
/// none. Connections that read need them too, because those checkpoint in the background, after
/// `VACUUM`, and when they are the last to close.
const SYNC_THROUGH_DRIVE_CACHE: &str = "PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON";

const FLAGS: OpenFlags = OpenFlags::SQLITE_OPEN_READ_WRITE.union(OpenFlags::SQLITE_OPEN_NO_MUTEX);

pub fn open_in_memory() -> Result<Connection, SqliteError> {
    let mut sql = Connection::open_in_memory()?;
    sql.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    migrate(&mut sql, MIGRATIONS)?;
    Ok(sql)
}

/// Opens the connection that writes. Once it is open, it never waits for a lock and never
/// checkpoints the WAL by itself.
pub fn open_to_write(folder: &Path, durability: Durability) -> Result<Connection, SqliteError> {
    let (mut sql, format) = open_checked(folder)?;
    if sql.is_readonly("main")? {
        return Err(SqliteError::ReadOnly);
    }
    if format == 0 && durability == Durability::Normal {
        // An empty store has nothing to lose, and each sync would add to the start-up time.
        sql.execute_batch("PRAGMA synchronous = OFF")?;
    }
    // SQLite does not wait for the lock that this switch needs.
    retry_while_locked(|| Ok(sql.execute_batch("PRAGMA journal_mode = WAL")?))?;
    if format < FORMAT {
        migrate(&mut sql, MIGRATIONS)?;
    }
    let synchronous = match durability {
        Durability::Normal => "PRAGMA synchronous = NORMAL",
        Durability::Full => "PRAGMA synchronous = FULL",
    };
    sql.execute_batch(synchronous)?;
    sql.execute_batch("PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 33554432")?;
    // Right after the switch to WAL mode, the WAL's file does not exist until something is read.
    ensure_current(&sql)?;
    sql.busy_timeout(Duration::ZERO)?;
    Ok(sql)
}

/// Opens a connection for queries and maintenance, which may wait for locks. It migrates nothing,
/// so that reading the ledger works on a read-only disk and locks out no older sidecar. Every
/// format has the same ledger.
pub fn open_to_read(folder: &Path) -> Result<Connection, SqliteError> {
    let (sql, format) = match open_checked(folder) {
        Err(SqliteError::ReadOnly | SqliteError::Sql(_)) if !has_wal(folder) => {
            open_immutable(folder)?
        }
        opened => opened?,
    };
    // With format 0, the store's first sidecar is still creating it, or died while it did.
    if format == 0 { open_in_memory() } else { Ok(sql) }
}

fn has_wal(folder: &Path) -> bool {
    folder.join(WAL_FILE).metadata().is_ok_and(|wal| wal.len() > 0)
}

/// Opens the database's file, and gives its format. Every connection that can write starts here.
fn open_checked(folder: &Path) -> Result<(Connection, i64), SqliteError> {
    let sql = Connection::open_with_flags(folder.join(FILE), FLAGS)?;
    sql.execute_batch(SYNC_THROUGH_DRIVE_CACHE)?;
    sql.busy_timeout(LOCK_TIMEOUT)?;
    sql.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // Closing would copy the WAL into a file that may turn out not to be ours to change.
    sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_wal(folder))?;
    let format = format_of(&sql, FORMAT)?;
    sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok((sql, format))
}

/// Opens a store that no process has open, where SQLite cannot create its shared files: on a
/// read-only or full disk.
fn open_immutable(folder: &Path) -> Result<(Connection, i64), SqliteError> {
    let url = url::Url::from_file_path(folder.join(FILE)).map_err(|()| SqliteError::ReadOnly)?;
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let sql = Connection::open_with_flags(format!("{url}?immutable=1"), flags)?;
    let format = format_of(&sql, FORMAT)?;
    Ok((sql, format))
}

fn format_of(sql: &Connection, newest: i64) -> Result<i64, SqliteError> {
    // One statement reads all three values, so that they come from the same moment.
    let found = sql.query_row(
        "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)),
    )?;
    match found {
        (0, 0, false) => Ok(0),
        (APPLICATION_ID, format, _) if format > newest => {
            Err(SqliteError::Newer { format, known: newest })
        }
        (APPLICATION_ID, format @ 1.., _) => Ok(format),
        _ => Err(SqliteError::Foreign),
    }
}

/// Fails if a newer sidecall has migrated the store since this process opened it.
pub fn ensure_current(sql: &Connection) -> Result<(), SqliteError> {
    match of_open_store(sql)? {
        ..=FORMAT => Ok(()),
        format => Err(SqliteError::Newer { format, known: FORMAT }),
    }
}

/// The format of an open store. A store that was opened only for reading may have an older format.
pub fn of_open_store(sql: &Connection) -> Result<i64, SqliteError> {
    Ok(sql.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?)
}

/// Runs all the missing migrations or none. They run only once, however many processes try.
fn migrate(sql: &mut Connection, migrations: &[&str]) -> Result<(), SqliteError> {
    let newest = migrations.len() as i64;
    let transaction = sql.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let format = format_of(&transaction, newest)?;
    if format < newest {
        for migration in &migrations[format as usize..] {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", newest)?;
    }
    Ok(transaction.commit()?)
}

/// Tries again while another process holds the lock.
pub fn retry_while_locked<T>(
    mut attempt: impl FnMut() -> Result<T, SqliteError>,
) -> Result<T, SqliteError> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(SqliteError::Locked) if start.elapsed() < LOCK_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(1));
            }
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_connection_syncs_through_the_drives_cache() {
        const NORMAL: i64 = 1;
        const FULL: i64 = 2;
        let settings_of = |sql: Connection| {
            ["synchronous", "fullfsync", "checkpoint_fullfsync"]
                .map(|name| sql.pragma_query_value(None, name, |row| row.get::<_, i64>(0)).unwrap())
        };
        for (durability, synchronous) in [(Durability::Normal, NORMAL), (Durability::Full, FULL)] {
            let folder = tempfile::tempdir().unwrap();
            let folder = folder.path();
            crate::store::sqlite::folder::create(folder).unwrap();
            for store in ["new", "existing"] {
                let writer = open_to_write(folder, durability).unwrap();
                assert_eq!(settings_of(writer), [synchronous, 1, 1], "{store} store");
            }
            assert_eq!(settings_of(open_to_read(folder).unwrap()), [FULL, 1, 1]);
        }
    }

    #[test]
    fn a_migration_keeps_the_rows_and_a_failed_one_changes_nothing() {
        let mut sql = open_in_memory().unwrap();
        sql.execute("INSERT INTO counts VALUES ('run', 3)", []).unwrap();
        let next = "ALTER TABLE counts ADD COLUMN note TEXT DEFAULT 'old'";

        assert!(migrate(&mut sql, &[MIGRATIONS, &[next, "not SQL"]].concat()).is_err());
        assert!(ensure_current(&sql).is_ok());

        migrate(&mut sql, &[MIGRATIONS, &[next]].concat()).unwrap();
        let row: String =
            sql.query_row("SELECT calls || note FROM counts", [], |row| row.get(0)).unwrap();
        assert_eq!(row, "3old");
        assert!(matches!(ensure_current(&sql), Err(SqliteError::Newer { .. })));
    }
}
