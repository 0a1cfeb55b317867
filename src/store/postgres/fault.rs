//! What can go wrong with PostgreSQL, each with its fix.

use std::error::Error;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_postgres::error::SqlState;

use super::address::Address;
use crate::store::model::error::StoreError;

#[derive(Debug)]
pub enum Fault {
    /// The connection has failed, or cannot be had. A statement that was sent may have been carried out.
    Away(String),
    /// The server has refused a statement, or this client.
    Refused {
        code: SqlState,
        message: String,
    },
    /// The settings cannot work.
    Unusable(String),
    Newer {
        format: i64,
        known: i64,
    },
    /// The schema is there, but is not one of ours.
    Foreign,
    Damaged(String),
    /// The store lacks a commit that it has acknowledged.
    Displaced,
}

/// Why the database is away, while it is. The writer finds that out, and reads then fail at once too.
#[derive(Default)]
pub struct Outage(Mutex<Option<StoreError>>);

impl Outage {
    /// False if it had begun already.
    pub fn begin(&self, error: StoreError) -> bool {
        self.0.lock().replace(error).is_none()
    }

    /// False if there was none.
    pub fn end(&self) -> bool {
        self.0.lock().take().is_some()
    }

    pub fn ensure_none(&self) -> Result<(), StoreError> {
        self.0.lock().clone().map_or(Ok(()), Err)
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            let causes =
                std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
            return Self::Away(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "));
        };
        let (code, message) = (refusal.code().clone(), refusal.message().to_owned());
        // A connection's failure, a server that stops or starts, or a primary that has been demoted.
        let is_away = ["08", "57P"].iter().any(|class| code.code().starts_with(class))
            || [SqlState::TOO_MANY_CONNECTIONS, SqlState::READ_ONLY_SQL_TRANSACTION]
                .contains(&code);
        if is_away { Self::Away(message) } else { Self::Refused { code, message } }
    }
}

impl Fault {
    pub fn silent_for(time: Duration) -> Self {
        Self::Away(format!("no answer within {} s", time.as_secs()))
    }

    /// Whether the same statement may succeed later: it met a lock, a timeout or a lack of room.
    pub fn may_pass(&self) -> bool {
        let Self::Refused { code, .. } = self else { return matches!(self, Self::Away(_)) };
        ["40", "53", "55P03", "57", "58"].iter().any(|class| code.code().starts_with(class))
    }

    pub fn has_code(&self, wanted: &SqlState) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }

    pub fn explain(&self, address: &Address) -> StoreError {
        let trouble = match self {
            Self::Away(cause) if cause.ends_with("password missing") => {
                format!("needs a password.{}", advice(&SqlState::INVALID_PASSWORD))
            }
            Self::Away(cause) => {
                return StoreError::outage(format!(
                    "The store {address} cannot be reached ({cause}). No tool starts until it can be."
                ));
            }
            Self::Refused { code, message } => format!("refused: {message}.{}", advice(code)),
            Self::Unusable(cause) => format!("cannot be used: {cause}."),
            Self::Newer { format, known } => format!(
                "has format {format}, and this sidecall knows formats up to {known}. It was left \
                 untouched. Upgrade sidecall."
            ),
            Self::Foreign => "has a schema `sidecall` with another program's tables. It was left \
                untouched. Rename that schema, or choose another database."
                .to_owned(),
            Self::Damaged(cause) => {
                format!("is corrupt ({cause}). Nothing was overwritten. Restore it from a backup.")
            }
            Self::Displaced => "no longer has this process's last commit. It may have been restored, \
                or replaced by a standby that lagged. Approvals and budgets could be used twice, so \
                calls are refused. Start sidecall again to use what is there now."
                .to_owned(),
        };
        StoreError::failed(format!("The store {address} {trouble}"))
    }
}

fn advice(code: &SqlState) -> &'static str {
    match *code {
        SqlState::INVALID_PASSWORD => {
            " Give the password in the URL, in PGPASSWORD or in ~/.pgpass."
        }
        SqlState::INVALID_CATALOG_NAME => {
            " Create the database first: sidecall makes only its schema."
        }
        SqlState::INSUFFICIENT_PRIVILEGE => {
            " The role must own the schema `sidecall`, or have the right to create it."
        }
        SqlState::DISK_FULL => " Free some space. `sidecall ledger prune` keeps the ledger small.",
        _ => "",
    }
}
