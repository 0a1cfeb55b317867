//! Which requests may come when, as in the Language Server Protocol.

use crate::protocol::{Error, ErrorKind, InitializeParams, Request, Shutdown};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifecycle {
    /// `initialize` is optional, so requests are served from the start.
    Fresh,
    Initialized,
    ShutDown,
}

impl Lifecycle {
    /// Refuses a request that may not come now.
    pub fn advance(&mut self, method: &str) -> Result<(), Error> {
        let refuse = |why| Err(ErrorKind::InvalidRequest.error(format!("Invalid request: {why}.")));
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
