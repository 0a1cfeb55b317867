//! One connection to PostgreSQL, made when it is needed and again after it has failed.
//!
//! No statement is prepared by name, and nothing is set for longer than a transaction, so the
//! connection works through a pooler in transaction mode.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::timeout;
use tokio_postgres::types::FromSql;
use tokio_postgres::{AsyncMessage, Client, Config, Row};
use tokio_util::task::AbortOnDropHandle;

use super::address::Address;
use super::encoding::Param;
use super::error::PostgresError;
use crate::sys;

/// How long closing waits for the connection to end in order.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);

pub struct PostgresConnection {
    pub address: Arc<Address>,
    current: Mutex<Option<Arc<Socket>>>,
    /// Marked as changed whenever a `NOTIFY` arrives.
    pub notified: watch::Sender<()>,
}

/// One established connection. All the statements of a transaction must go to the same socket.
pub struct Socket {
    client: Client,
    task: AbortOnDropHandle<()>,
}

/// Sets which server is tried first next time, when it is dropped. A caller that times out drops the
/// attempt to connect, and the next caller must not begin with the same silent server.
struct NextServer<'a> {
    first_server: &'a AtomicUsize,
    index: usize,
}

impl Drop for NextServer<'_> {
    fn drop(&mut self) {
        self.first_server.store(self.index, Ordering::Relaxed);
    }
}

impl PostgresConnection {
    pub fn new(address: &Arc<Address>) -> Self {
        Self {
            address: Arc::clone(address),
            current: Mutex::default(),
            notified: watch::Sender::default(),
        }
    }

    pub async fn socket(&self) -> Result<Arc<Socket>, PostgresError> {
        let mut current = self.current.lock().await;
        if let Some(socket) = current.as_ref().filter(|socket| !socket.client.is_closed()) {
            return Ok(Arc::clone(socket));
        }
        *current = None;
        let socket = Arc::new(self.connect().await?);
        *current = Some(Arc::clone(&socket));
        Ok(socket)
    }

    /// Tries each server in turn. As in libpq, a server that refuses this client ends the search.
    async fn connect(&self) -> Result<Socket, PostgresError> {
        let Address { servers, first_server, .. } = &*self.address;
        let first = first_server.load(Ordering::Relaxed);
        let mut error = None;
        for index in (first..servers.len()).chain(0..first) {
            let mut next_time = NextServer { first_server, index: (index + 1) % servers.len() };
            match self.connect_to(&servers[index]).await {
                Err(unreachable @ PostgresError::Unreachable(_)) => error = Some(unreachable),
                answered => {
                    next_time.index = index;
                    return answered;
                }
            }
        }
        Err(error.unwrap_or_else(|| PostgresError::Unusable("it names no host".to_owned())))
    }

    async fn connect_to(&self, server: &Config) -> Result<Socket, PostgresError> {
        let tls = self.address.tls.connector().map_err(PostgresError::Unusable)?;
        // tokio-postgres applies `connect_timeout` only to the TCP connection, and not to the
        // handshake.
        let time_limit = server.get_connect_timeout().copied().unwrap_or_default();
        let connected = timeout(time_limit, server.connect(tls)).await;
        let (client, mut connection) =
            connected.map_err(|_| PostgresError::silent_for(time_limit))??;
        let notified = self.notified.clone();
        let task = sys::spawn_task(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notification(_) = message {
                    notified.send_replace(());
                }
            }
        });
        Ok(Socket { client, task: AbortOnDropHandle::new(task) })
    }

    /// Does `work` on the socket. If the work leaves the socket in doubt, or takes longer than
    /// `time_limit`, the next use gets a new socket.
    pub async fn within<T, Work>(
        &self,
        time_limit: Duration,
        work: impl FnOnce(Arc<Socket>) -> Work,
    ) -> Result<T, PostgresError>
    where
        Work: Future<Output = Result<T, PostgresError>>,
    {
        let mut used = None;
        let attempt = async {
            let socket = used.insert(self.socket().await?);
            work(Arc::clone(socket)).await
        };
        let done = timeout(time_limit, attempt)
            .await
            .unwrap_or_else(|_| Err(PostgresError::silent_for(time_limit)));
        if let (Err(PostgresError::Unreachable(_)), Some(socket)) = (&done, used) {
            self.discard(&socket);
        }
        done
    }

    pub async fn query(
        &self,
        time_limit: Duration,
        statement: &str,
        params: &[Param],
    ) -> Result<Vec<Row>, PostgresError> {
        self.within(time_limit, |socket| async move { socket.query(statement, params).await }).await
    }

    /// Closes the socket, which rolls back a transaction that is open on it.
    fn discard(&self, socket: &Arc<Socket>) {
        socket.task.abort();
        // If the lock is held, its holder has found the socket closed, and is making a new one.
        if let Ok(mut current) = self.current.try_lock() {
            current.take_if(|current| Arc::ptr_eq(current, socket));
        }
    }

    /// Ends the connection in order, so that the server logs no broken one.
    pub async fn close(&self) {
        let current = self.current.try_lock().ok().and_then(|mut current| current.take());
        if let Some(Socket { client, task }) = current.and_then(Arc::into_inner) {
            drop(client);
            _ = timeout(CLOSE_TIMEOUT, task).await;
        }
    }
}

impl Socket {
    pub async fn query(
        &self,
        statement: &str,
        params: &[Param],
    ) -> Result<Vec<Row>, PostgresError> {
        let typed: Vec<_> = params.iter().map(Param::typed).collect();
        Ok(self.client.query_typed(statement, &typed).await?)
    }

    /// Runs a statement that must give one row.
    pub async fn query_one(&self, statement: &str, params: &[Param]) -> Result<Row, PostgresError> {
        let row = self.query(statement, params).await?.pop();
        row.ok_or_else(|| PostgresError::Damaged("a row that must be there is missing".to_owned()))
    }

    pub async fn execute(&self, statements: &str) -> Result<(), PostgresError> {
        Ok(self.client.batch_execute(statements).await?)
    }
}

/// A column by its name.
pub fn get<'a, T: FromSql<'a>>(row: &'a Row, column: &str) -> Result<T, PostgresError> {
    row.try_get(column)
        .map_err(|_| PostgresError::Damaged(format!("the column {column} cannot be read")))
}
