//! Hearing that another process has changed a request.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::sleep;

use super::connection::PostgresConnection;

/// Waiters are woken this often in any case, because no `NOTIFY` comes through a pooler in
/// transaction mode, or while the connection is down.
const POLL: Duration = Duration::from_secs(1);

const LISTEN_TIMEOUT: Duration = Duration::from_secs(120);

/// Marks `connection.notified` whenever a request may have changed. It runs until it is dropped.
pub async fn listen(connection: Arc<PostgresConnection>) {
    tokio::join!(keep_listening(&connection), poll(&connection));
}

/// Sends `LISTEN` on each new socket that the connection makes.
async fn keep_listening(connection: &PostgresConnection) {
    let mut listening = Weak::new();
    loop {
        let listening = &mut listening;
        let renew = connection.within(LISTEN_TIMEOUT, |socket| async move {
            if !listening.ptr_eq(&Arc::downgrade(&socket)) {
                socket.execute("LISTEN sidecall").await?;
                *listening = Arc::downgrade(&socket);
                // A change from before this `LISTEN` has gone unheard.
                connection.notified.send_replace(());
            }
            Ok(())
        });
        // After a failure, the next turn tries again.
        _ = renew.await;
        sleep(POLL).await;
    }
}

async fn poll(connection: &PostgresConnection) {
    loop {
        sleep(POLL).await;
        connection.notified.send_replace(());
    }
}
