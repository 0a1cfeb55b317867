//! The counts behind `max_calls`.

use super::handle::Store;
use super::model::change::{Change, MOST_COUNTS};
use super::model::error::Result;

impl Store {
    pub async fn calls_made(&self, key: &str) -> Result<u32> {
        self.database().count(key).await
    }

    /// Counts one more call. False, with nothing counted, if `max` had been reached.
    pub async fn count_call(&self, key: &str, max: u32) -> Result<bool> {
        let count = Change::Count { key: key.to_owned(), max, most_counts: MOST_COUNTS };
        Ok(self.database().apply(count, None).await?.is_ok())
    }

    /// Takes back a count without waiting. The change is committed no later than this process's
    /// next write.
    pub fn uncount_call(&self, key: String) {
        self.database().apply_soon(Change::Uncount { key });
    }
}
