//! Reloading the configuration for a host, which asks by `config/reload` or by SIGHUP.

use std::sync::Arc;

use tokio::signal::unix::Signal;

use super::connection::{HostConnection, Reloading};
use super::requests::OpenRequest;
use crate::protocol::{Error, ErrorKind, ReloadParams, ReloadResult};
use crate::sidecar::Sidecar;
use crate::visible::visible;

pub async fn on_request(
    connection: Arc<HostConnection>,
    _: ReloadParams,
    request: OpenRequest,
) -> Result<ReloadResult, Error> {
    if connection.reloading == Reloading::Never {
        return Err(ErrorKind::InvalidRequest.error(
            "This sidecar keeps the configuration that it began with. Start it with --reload to \
             allow config/reload.",
        ));
    }
    request.unless_cancelled(connection.sidecar.reload()).await?
}

/// Reloads at each SIGHUP. A signal cannot be answered, so the outcome is logged.
pub async fn on_signals(sidecar: Arc<Sidecar>, mut hangups: Signal) {
    while hangups.recv().await.is_some() {
        let warnings = match sidecar.reload().await {
            Ok(reloaded) => {
                restart_warning(&reloaded).into_iter().chain(reloaded.warnings).collect()
            }
            Err(error) => vec![refusal(&error)],
        };
        for line in warnings.iter().flat_map(|text| text.lines()) {
            tracing::warn!("{}", visible(line));
        }
    }
}

pub fn refusal(error: &Error) -> String {
    format!("The configuration stays as it was. {}", error.message)
}

pub fn restart_warning(reloaded: &ReloadResult) -> Option<String> {
    let keys = reloaded.needs_restart.join(", ");
    (!keys.is_empty())
        .then(|| format!("The configuration was reloaded, but these need a restart: {keys}."))
}
