//! Paused conversations: who is resuming each, and the steps that it has taken since its pause.
//! The store does not look inside a step.

use super::handle::Store;
use super::model::change::{Applied, Change, Hold, Refusal, bound};
use super::model::error::Result;

/// The size that a conversation counts for without its steps, so that the limit on bytes also
/// bounds the number of conversations.
const EMPTY_CONVERSATION_BYTES: i64 = 512;

impl Store {
    /// Adds a conversation, unless it is there.
    pub async fn add_conversation(&self, name: &str) -> Result<Applied> {
        let most_bytes = bound(self.handle().limits.conversation_bytes);
        let add = Change::AddConversation {
            name: name.to_owned(),
            bytes: EMPTY_CONVERSATION_BYTES,
            most_bytes,
        };
        self.database().apply(add, None).await
    }

    /// Takes hold of a conversation, and gives its steps. It is refused while another holder's
    /// sidecar is alive.
    pub async fn hold_conversation(&self, hold: &Hold) -> Result<Result<Vec<Vec<u8>>, Refusal>> {
        match self.database().apply(Change::HoldConversation(hold.clone()), None).await? {
            Ok(()) => self.database().conversation_steps(&hold.name).await.map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// Adds an encrypted step. A holder whose sidecar has died may go on from a new sidecar, unless
    /// another holder has taken over.
    pub async fn add_step(&self, hold: &Hold, sealed: Vec<u8>) -> Result<Applied> {
        let most_bytes = bound(self.handle().limits.conversation_bytes);
        self.database()
            .apply(Change::AddStep { hold: hold.clone(), sealed, most_bytes }, None)
            .await
    }

    /// Lets go of a conversation, if `hold` holds it. `waits_for` replaces the list of requests
    /// that the conversation waits for.
    pub async fn release_conversation(
        &self,
        hold: &Hold,
        waits_for: Option<Vec<String>>,
    ) -> Result<()> {
        let release = Change::ReleaseConversation { hold: hold.clone(), waits_for };
        self.database().apply(release, None).await.map(drop)
    }
}
