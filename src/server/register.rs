//! `tools/register`. Compiling many schemas takes long, so that is done on the thread that parses
//! the params.

use std::sync::Arc;

use super::connection::HostConnection;
use super::requests::OpenRequest;
use crate::protocol::{Error, RegisterParams, RegisterResult};
use crate::tools::Naming;

pub enum PreparedRegistration {
    Added(RegisterResult),
    /// The configured sources, which have the first claim to a name, are still loading.
    Waiting(RegisterParams),
}

pub fn prepare(
    connection: &HostConnection,
    params: RegisterParams,
) -> Result<PreparedRegistration, Error> {
    if connection.executor().registry().is_loading() {
        return Ok(PreparedRegistration::Waiting(params));
    }
    add(connection, params).map(PreparedRegistration::Added)
}

pub async fn finish(
    connection: Arc<HostConnection>,
    registration: PreparedRegistration,
    request: OpenRequest,
) -> Result<RegisterResult, Error> {
    let registry = connection.executor().registry();
    let added = match registration {
        PreparedRegistration::Added(added) => added,
        PreparedRegistration::Waiting(params) => {
            request.unless_cancelled(registry.loaded()).await?;
            add(&connection, params)?
        }
    };
    let ids: Vec<_> = added.registered.iter().map(|tool| tool.tool_id.clone()).collect();
    let loaded = request.unless_cancelled(registry.load(added)).await;
    if loaded.is_err() {
        registry.unregister(&ids);
    }
    loaded
}

/// The tools are added before they load, so that a call which was sent next finds them.
fn add(connection: &HostConnection, params: RegisterParams) -> Result<RegisterResult, Error> {
    let naming = match params {
        RegisterParams { listed: Some(false), .. } => Naming::Unlisted,
        RegisterParams { replace: Some(true), .. } => Naming::Replace,
        RegisterParams { unlisted_if_taken: Some(true), .. } => Naming::UnlistedIfTaken,
        _ => Naming::SkipIfTaken,
    };
    connection.executor().registry().register(connection.host_tools.offers(params.tools)?, naming)
}
