//! Paused conversations: who is resuming each, and the steps that it has taken since its pause.
//! The store does not look inside a step.

use super::handle::Store;
use super::model::change::{Applied, Change, Hold, Refusal, bound};
use super::model::error::Result;

/// What a conversation counts for without its steps, so that their number has a bound too.
const LEAST_BYTES: i64 = 512;

impl Store {
    /// Adds a conversation, unless it is there.
    pub async fn add_conversation(&self, name: &str) -> Result<Applied> {
        let (name, most_bytes) = (name.to_owned(), bound(self.handle().limits.conversation_bytes));
        let add = Change::AddConversation { name, bytes: LEAST_BYTES, most_bytes };
        self.database().apply(add, None).await
    }

    /// Takes the conversation, unless a live sidecar holds it for another, and gives its steps.
    pub async fn hold_conversation(&self, hold: &Hold) -> Result<Result<Vec<Vec<u8>>, Refusal>> {
        match self.database().apply(Change::HoldConversation(hold.clone()), None).await? {
            Ok(()) => self.database().conversation_steps(&hold.name).await.map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// A holder whose sidecar has died may go on from a new one, unless another has taken over.
    pub async fn add_step(&self, hold: &Hold, sealed: Vec<u8>) -> Result<Applied> {
        let most_bytes = bound(self.handle().limits.conversation_bytes);
        self.database()
            .apply(Change::AddStep { hold: hold.clone(), sealed, most_bytes }, None)
            .await
    }

    /// Does nothing if `hold` does not hold it. `waits_for` replaces the requests that it waits for.
    pub async fn release_conversation(
        &self,
        hold: &Hold,
        waits_for: Option<Vec<String>>,
    ) -> Result<()> {
        let release = Change::ReleaseConversation { hold: hold.clone(), waits_for };
        self.database().apply(release, None).await.map(drop)
    }
}
