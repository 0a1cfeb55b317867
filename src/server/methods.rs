//! Every method that a host may send, one a line.

use std::sync::Arc;

use super::connection::Connection;
use super::table::Table;
use super::{discover, editor, handlers};
use crate::protocol::{CancelRequest, Exit, Initialized, Progress, Subscribe};

pub fn table(connection: &Arc<Connection>) -> Table {
    let mut table = Table::default();
    editor::add_methods(&mut table, connection);
    table
        .with(connection)
        .request(handlers::shutdown)
        .request(|_, params, _| discover::discover(params))
        .request(handlers::list)
        .request(handlers::call)
        .request(handlers::resume)
        .request(handlers::register)
        .request(handlers::unregister)
        .request(handlers::register_hooks)
        .request(handlers::respond)
        .request(handlers::list_approvals)
        .request(handlers::query_ledger)
        .request(handlers::load_agents)
        .notification(|_, Initialized {}| {})
        .notification(|connection, Exit {}| connection.exit.cancel())
        .notification(|connection, CancelRequest { id }| connection.requests.cancel(&id))
        .notification(|connection, wanted: Subscribe| {
            connection.sidecar.launcher.telemetry.subscribe(&connection.peer, wanted)
        })
        .notification(|connection, report: Progress| connection.host_tools.progress(report));
    table
}
