//! A call's `callKey`, which makes it safe to send the call again: the second time gives the
//! outcome of the first.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::entry::Entry;
use super::invocation::Invocation;
use crate::protocol::{CallParams, Error, ErrorKind, Json};
use crate::store::{KeyClaim, KeyHolder, Store};
use crate::{json, sys};

pub struct CallKey {
    /// A digest of the key and of the call, so that reusing a key cannot fetch the result of a
    /// different call.
    pub digest: String,
    /// The call that was sent with the same digest before.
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
}

/// Makes the call the holder of its `callKey`, if it has one. Any earlier holder did not run, and
/// is replaced.
pub async fn take(
    key: Option<CallKey>,
    store: &Store,
    invocation: &Invocation,
    entry: &mut Entry,
) -> Result<(), Error> {
    let Some(CallKey { digest, holder }) = key else { return Ok(()) };
    entry.commit().await?;
    let claim = KeyClaim {
        keys: vec![digest],
        invocation_id: invocation.id.clone(),
        obsolete: holder.iter().map(|holder| holder.invocation_id.clone()).collect(),
        known: Some(Vec::from_iter(holder)),
        ..KeyClaim::default()
    };
    if store.take_keys(claim).await? {
        return Ok(());
    }
    Err(ErrorKind::Overloaded
        .error("Another call with this callKey has just begun. Send it again for its outcome."))
}
