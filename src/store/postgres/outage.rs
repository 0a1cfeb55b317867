//! Whether the database is out of reach. The writer finds that out, and reads then fail at once too.

use parking_lot::Mutex;

use crate::store::model::error::{Result, StoreError};

/// Holds the cause for as long as an outage lasts.
#[derive(Default)]
pub struct Outage(Mutex<Option<StoreError>>);

impl Outage {
    /// False if the outage had begun already.
    pub fn begin(&self, cause: StoreError) -> bool {
        self.0.lock().replace(cause).is_none()
    }

    /// False if there was no outage.
    pub fn end(&self) -> bool {
        self.0.lock().take().is_some()
    }

    pub fn ensure_none(&self) -> Result<()> {
        match &*self.0.lock() {
            Some(cause) => Err(cause.clone()),
            None => Ok(()),
        }
    }
}
