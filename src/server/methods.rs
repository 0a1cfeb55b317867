//! Every method that a host may send, one a line.

use std::sync::Arc;

use super::connection::HostConnection;
use super::table::MethodTable;
use super::{discover, editor, handlers, register, reload};
use crate::protocol::{
    CancelRequest, Exit, Initialized, Notification, Progress, RegisterParams, Request, Subscribe,
};

pub fn table(connection: &Arc<HostConnection>) -> MethodTable {
    let mut table = MethodTable::new(connection.sidecar.config().limits);
    editor::add_methods(&mut table, connection);
    table
        .with(connection)
        .request(handlers::shutdown)
        .request(|_, params, _| discover::discover(params))
        .request(handlers::list)
        .request(handlers::call)
        .request(handlers::resume)
        .request_prepared(RegisterParams::METHOD, register::prepare, register::finish)
        .request(handlers::unregister)
        .request(handlers::register_hooks)
        .request(handlers::respond)
        .request(handlers::list_approvals)
        .request(handlers::watch_approvals)
        .request(handlers::hold_conversation)
        .request(handlers::append_to_conversation)
        .request(handlers::release_conversation)
        .request(handlers::query_ledger)
        .request(handlers::load_agents)
        .request(reload::on_request)
        .notification(|_, Initialized {}| {})
        .notification(|connection, Exit {}| connection.exit.cancel())
        .notification(|connection, CancelRequest { id }| connection.requests.cancel(&id))
        .notification(|connection, wanted: Subscribe| {
            connection.sidecar.launcher.telemetry.subscribe(&connection.peer, wanted)
        })
        .notification_prepared(
            Progress::METHOD,
            |connection, report| connection.host_tools.progress(report),
            |_, ()| {},
        );
    table
}
