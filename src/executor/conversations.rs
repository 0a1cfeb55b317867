//! Storing the steps of paused conversations, and letting one host at a time continue each.
//!
//! A step holds a model's text, in which no secret is masked. So it is encrypted with the
//! conversation's id, which only the host has.

use chacha20poly1305::aead::Aead;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit, Nonce};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::backoff::Backoff;
use crate::protocol::{AppendParams, Error, ErrorKind, HoldParams, HoldResult, ReleaseParams};
use crate::store::{Hold, Refusal, Store};
use crate::sys;

const NONCE_BYTES: usize = 12;
const LONGEST_HOLDER: usize = 256;

pub struct Conversations {
    store: Store,
    most_bytes: usize,
    host_leaving: CancellationToken,
}

impl Conversations {
    pub fn new(store: Store, most_bytes: usize, host_leaving: CancellationToken) -> Self {
        Self { store, most_bytes, host_leaving }
    }

    pub async fn hold(
        &self,
        params: HoldParams,
        cancel: &CancellationToken,
    ) -> Result<HoldResult, Error> {
        let hold = hold_of(&params.conversation_id, params.holder)?;
        if params.create == Some(true) {
            self.store.add_conversation(&hold.name).await?.map_err(|why| self.refusal(why))?;
        }
        let mut backoff = Backoff::new(cancel, &self.host_leaving);
        let encrypted = loop {
            match self.store.hold_conversation(&hold).await? {
                Err(Refusal::Conflict) => backoff.pause().await?,
                held => break held.map_err(|why| self.refusal(why))?,
            }
        };
        let cipher = cipher_of(&params.conversation_id);
        let bytes = encrypted.iter().map(Vec::len).sum();
        let decrypt_all =
            move || encrypted.iter().map(|step| decrypt(&cipher, step)).collect::<Option<_>>();
        let steps = sys::compute(bytes, decrypt_all).await.ok_or_else(|| {
            ErrorKind::StoreFailed.error("A stored step of this conversation is damaged.")
        })?;
        Ok(HoldResult { steps })
    }

    pub async fn append(&self, params: AppendParams) -> Result<(), Error> {
        let AppendParams { conversation_id, holder, step } = params;
        let hold = hold_of(&conversation_id, holder)?;
        let cipher = cipher_of(&conversation_id);
        let encrypted = sys::compute(step.len(), move || encrypt(&cipher, &step)).await;
        // Encrypting fails only for a text that is too long.
        let encrypted = encrypted.ok_or_else(|| self.refusal(Refusal::Full))?;
        self.store.add_step(&hold, encrypted).await?.map_err(|why| self.refusal(why))
    }

    pub async fn release(&self, params: ReleaseParams) -> Result<(), Error> {
        let hold = hold_of(&params.conversation_id, params.holder)?;
        Ok(self.store.release_conversation(&hold, params.waits_for).await?)
    }

    fn refusal(&self, why: Refusal) -> Error {
        match why {
            Refusal::Unknown => {
                let place = self.store.location();
                ErrorKind::UnknownConversation.error(format!(
                    "This paused run is not known in the state {place}. Check its id, and that it \
                     paused on this state. If so, it has been pruned."
                ))
            }
            Refusal::Conflict => ErrorKind::InvalidRequest
                .error("This holder does not have the conversation. Another has taken it over."),
            Refusal::Full => {
                ErrorKind::limit("conversation_bytes", self.most_bytes).error(format!(
                    "Conversations that are not over take up {} bytes (limits.conversation_bytes). \
                     Raise the limit, or resume some of them.",
                    self.most_bytes
                ))
            }
        }
    }
}

fn hold_of(conversation_id: &str, holder: String) -> Result<Hold, Error> {
    if holder.len() > LONGEST_HOLDER {
        let message = format!("Invalid params: 'holder' takes at most {LONGEST_HOLDER} bytes.");
        return Err(ErrorKind::InvalidParams.error(message));
    }
    Ok(Hold { name: hex::encode(derived("name", conversation_id)), holder })
}

fn cipher_of(conversation_id: &str) -> ChaCha20Poly1305 {
    ChaCha20Poly1305::new(&derived("key", conversation_id).into())
}

/// Derives a conversation's stored name or its key from its id. This is part of the store's format.
fn derived(purpose: &str, conversation_id: &str) -> [u8; 32] {
    Sha256::digest(format!("sidecall conversation {purpose}\n{conversation_id}")).into()
}

fn encrypt(cipher: &ChaCha20Poly1305, step: &str) -> Option<Vec<u8>> {
    let random = uuid::Uuid::new_v4().into_bytes();
    let nonce = &random[..NONCE_BYTES];
    let encrypted = cipher.encrypt(&Nonce::try_from(nonce).ok()?, step.as_bytes()).ok()?;
    Some([nonce, &encrypted].concat())
}

fn decrypt(cipher: &ChaCha20Poly1305, stored: &[u8]) -> Option<String> {
    let (nonce, encrypted) = stored.split_at_checked(NONCE_BYTES)?;
    String::from_utf8(cipher.decrypt(&Nonce::try_from(nonce).ok()?, encrypted).ok()?).ok()
}
