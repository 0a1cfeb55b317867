//! What can go wrong with PostgreSQL, and the message for each case, which says how to fix it.

use std::error::Error;
use std::time::Duration;

use tokio_postgres::error::SqlState;

use super::address::Address;
use crate::store::model::error::StoreError;

/// A failure of PostgreSQL or of the connection. [`Self::explain`] turns it into a [`StoreError`].
#[derive(Debug)]
pub enum PostgresError {
    /// The connection has failed, or cannot be made. A statement that was sent may have been
    /// carried out.
    Unreachable(String),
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
    /// The schema `sidecall` exists, but holds another program's tables.
    Foreign,
    Damaged(String),
    /// The store lacks a commit that it has acknowledged, so it has been restored or replaced.
    Replaced,
}

impl From<tokio_postgres::Error> for PostgresError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            let causes =
                std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
            return Self::Unreachable(
                causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
            );
        };
        let code = refusal.code().clone();
        let message = refusal.message().to_owned();
        // These codes mean a failed connection, a server that is stopping or starting, or a primary
        // that has been demoted.
        let is_unreachable = ["08", "57P"].iter().any(|class| code.code().starts_with(class))
            || [SqlState::TOO_MANY_CONNECTIONS, SqlState::READ_ONLY_SQL_TRANSACTION]
                .contains(&code);
        if is_unreachable { Self::Unreachable(message) } else { Self::Refused { code, message } }
    }
}

impl PostgresError {
    pub fn silent_for(time: Duration) -> Self {
        Self::Unreachable(format!("no answer within {} s", time.as_secs()))
    }

    /// Whether the same statement may succeed later, because it met an outage, a lock, a timeout or
    /// a lack of resources.
    pub fn is_transient(&self) -> bool {
        let Self::Refused { code, .. } = self else { return matches!(self, Self::Unreachable(_)) };
        ["40", "53", "55P03", "57", "58"].iter().any(|class| code.code().starts_with(class))
    }

    pub fn has_code(&self, wanted: &SqlState) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }

    pub fn explain(&self, address: &Address) -> StoreError {
        let trouble = match self {
            Self::Unreachable(cause) if cause.ends_with("password missing") => {
                format!("needs a password.{}", advice(&SqlState::INVALID_PASSWORD))
            }
            Self::Unreachable(cause) => {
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
            Self::Replaced => "no longer has this process's last commit. It may have been restored, \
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
