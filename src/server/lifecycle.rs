//! Which requests may come when, as in the Language Server Protocol.

use crate::protocol::{Error, InitializeParams, Request, Shutdown};
use crate::rpc::invalid_request;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifecycle {
    /// `initialize` is optional, so requests are served from the start.
    Fresh,
    Initialized,
    ShutDown,
}

impl Lifecycle {
    /// Takes a request into account, or refuses it if it may not come now.
    pub fn advance(&mut self, method: &str) -> Result<(), Error> {
        let refuse = |why| Err(invalid_request(why));
        *self = match (*self, method) {
            (Self::ShutDown, _) => return refuse("the sidecar is shutting down"),
            (Self::Initialized, InitializeParams::METHOD) => {
                return refuse("initialize may be sent once");
            }
            (_, InitializeParams::METHOD) => Self::Initialized,
            (_, Shutdown::METHOD) => Self::ShutDown,
            (same, _) => same,
        };
        Ok(())
    }
}
