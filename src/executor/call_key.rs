//! `callKey`: a caller's own name for a call, under which sending it again makes no second call.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::entry::Entry;
use super::invocation::Invocation;
use crate::protocol::{CallParams, Error, ErrorKind, Json};
use crate::store::{KeyClaim, KeyHolder, Store};
use crate::{json, sys};

pub struct CallKey {
    /// Of the key and of the call, so that a key that is used again cannot fetch another's result.
    pub digest: String,
    /// The call that was sent under it before.
    pub holder: Option<KeyHolder>,
}

impl CallKey {
    pub async fn find(
        store: &Store,
        tool: &str,
        params: &CallParams,
    ) -> Result<Option<Self>, Error> {
        let Some(key) = &params.call_key else { return Ok(None) };
        let arguments = params.arguments.clone().unwrap_or_default();
        let hash = |arguments: Json| hex::encode(Sha256::digest(arguments.text()));
        let arguments = sys::compute(arguments.text().len(), move || hash(arguments)).await;
        let user = params.context.as_ref().and_then(|context| context.get("userId"));
        let digest = json::digest(&json!(["callKey", key, tool, arguments, user]));
        let holder = store.key_holders(std::slice::from_ref(&digest), "").await?.into_iter().next();
        Ok(Some(Self { digest, holder }))
    }

    /// Takes the place of the earlier call, which did not run.
    pub async fn take(
        &self,
        store: &Store,
        invocation: &Invocation,
        entry: &mut Entry,
    ) -> Result<(), Error> {
        entry.commit().await?;
        let claim = KeyClaim {
            keys: vec![self.digest.clone()],
            invocation_id: invocation.id.clone(),
            known: Some(Vec::from_iter(self.holder.clone())),
            obsolete: self.holder.iter().map(|holder| holder.invocation_id.clone()).collect(),
            ..KeyClaim::default()
        };
        if store.take_keys(claim).await? {
            return Ok(());
        }
        Err(ErrorKind::Overloaded
            .error("Another call with this callKey has just begun. Send it again for its outcome."))
    }
}
