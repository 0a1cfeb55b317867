//! Hearing that another process has changed a request.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::sleep;

use super::connection::Connection;

/// No notification comes through a pooler in transaction mode, or while the connection is down. So
/// those who wait are woken this often anyway.
const POLL: Duration = Duration::from_secs(1);

const PATIENCE: Duration = Duration::from_secs(120);

/// Marks `connection.notified` whenever there may be news.
pub async fn listen(connection: Arc<Connection>) {
    let keep_listening = async {
        let mut listening = Weak::new();
        loop {
            let listening = &mut listening;
            let renew = connection.within(PATIENCE, |socket| async move {
                if listening.ptr_eq(&Arc::downgrade(&socket)) {
                    return Ok(false);
                }
                socket.execute("LISTEN sidecall").await?;
                *listening = Arc::downgrade(&socket);
                Ok(true)
            });
            // What was changed before it began to listen has not been heard of.
            if let Ok(true) = renew.await {
                connection.notified.send_replace(());
            }
            sleep(POLL).await;
        }
    };
    let poll = async {
        loop {
            sleep(POLL).await;
            connection.notified.send_replace(());
        }
    };
    tokio::join!(keep_listening, poll);
}
