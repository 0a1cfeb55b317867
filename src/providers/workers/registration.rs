//! The answer to a worker's `tools/register`. It waits until the registry has taken the tools,
//! because only the registry knows their ids and which of them are skipped.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::protocol::{RegisterResult, Registered, RequestId, Skipped};
use crate::rpc::{Peer, response};
use crate::tools::{Offer, Registry, Runner};

/// A `tools/register` that is answered at most once.
#[derive(Default)]
pub struct OpenRegistration(Mutex<Option<(Weak<Peer>, Option<RequestId>)>>);

impl OpenRegistration {
    pub fn new(peer: &Arc<Peer>, id: Option<RequestId>) -> Self {
        Self(Mutex::new(Some((Arc::downgrade(peer), id))))
    }

    /// Sends the answer, unless the request has been answered already.
    pub fn answer(&self, result: impl FnOnce() -> RegisterResult) {
        let Some((peer, id)) = self.0.lock().take() else { return };
        if let Some(peer) = peer.upgrade() {
            peer.send(response(id.as_ref(), Ok(&result())));
        }
    }
}

/// The name and the runner of each tool that a source has offered to the registry.
#[derive(Default)]
pub struct OfferedTools(Vec<(String, Weak<dyn Runner>)>);

impl OfferedTools {
    pub fn of(offers: &[Offer]) -> Self {
        let offered = |(tool, runner): &Offer| (tool.name.clone(), Arc::downgrade(runner));
        Self(offers.iter().map(offered).collect())
    }

    /// Which of the tools the registry has taken, and why it has skipped the others.
    pub fn outcome(&self, registry: &Registry) -> RegisterResult {
        let mut result = RegisterResult::default();
        let left_out = registry.skipped();
        for (name, runner) in &self.0 {
            let holder = registry.listed_as(name);
            let name = name.clone();
            match holder.filter(|tool| Arc::downgrade(&tool.runner).ptr_eq(runner)) {
                Some(tool) => {
                    let tool_id = tool.id.clone();
                    result.registered.push(Registered { name, tool_id, name_taken: None });
                }
                None => {
                    let known = left_out.iter().find(|skipped| skipped.name == name).cloned();
                    let reason =
                        "its name is taken, or its source is no longer configured".to_owned();
                    result.skipped.push(known.unwrap_or(Skipped { name, reason }));
                }
            }
        }
        result
    }
}
