//! `tools/register`. Compiling many schemas takes long, so that is done as the params are read.

use std::sync::Arc;

use super::connection::Connection;
use super::requests::OpenRequest;
use crate::protocol::{Error, RegisterParams, RegisterResult};
use crate::tools::Naming;

pub enum Registration {
    Added(RegisterResult),
    /// The configured sources, which have the first claim to a name, are still loading.
    Waiting(RegisterParams),
}

pub fn prepare(connection: &Connection, params: RegisterParams) -> Result<Registration, Error> {
    if connection.executor().registry().is_loading() {
        return Ok(Registration::Waiting(params));
    }
    add(connection, params).map(Registration::Added)
}

pub async fn finish(
    connection: Arc<Connection>,
    registration: Registration,
    request: OpenRequest,
) -> Result<RegisterResult, Error> {
    let registry = connection.executor().registry();
    let added = match registration {
        Registration::Added(added) => added,
        Registration::Waiting(params) => {
            request.unless_cancelled(registry.loaded()).await?;
            add(&connection, params)?
        }
    };
    let ids: Vec<_> = added.registered.iter().map(|tool| tool.tool_id.clone()).collect();
    request.unless_cancelled(registry.load(added)).await.inspect_err(|_| registry.unregister(&ids))
}

/// The tools are added before they load, so that a call which was sent next finds them.
fn add(connection: &Connection, params: RegisterParams) -> Result<RegisterResult, Error> {
    let naming = match params {
        RegisterParams { listed: Some(false), .. } => Naming::Unlisted,
        RegisterParams { replace: Some(true), .. } => Naming::Replace,
        RegisterParams { unlisted_if_taken: Some(true), .. } => Naming::UnlistedIfTaken,
        _ => Naming::SkipIfTaken,
    };
    connection.executor().registry().register(connection.host_tools.offers(params.tools)?, naming)
}
