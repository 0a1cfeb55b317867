//! The error that the store gives its callers, with a message that a user can act on.

use crate::protocol::{self, ErrorKind};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    kind: ErrorKind,
    message: String,
    is_outage: bool,
}

impl StoreError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), is_outage: false }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::StoreFailed, message)
    }

    /// The database cannot be reached, and may come back.
    pub fn outage(message: impl Into<String>) -> Self {
        Self { is_outage: true, ..Self::failed(message) }
    }

    pub fn closed() -> Self {
        Self::failed("The store is closed, because the sidecar is ending.")
    }

    pub fn overloaded() -> Self {
        let message = "Too much is waiting to be written to the ledger. Try again shortly.";
        Self::new(ErrorKind::Overloaded, message)
    }

    pub fn is_outage(&self) -> bool {
        self.is_outage
    }
}

impl From<StoreError> for protocol::Error {
    fn from(error: StoreError) -> Self {
        let mut converted = error.kind.error(error.message);
        converted.data.is_outage = error.is_outage;
        converted
    }
}
