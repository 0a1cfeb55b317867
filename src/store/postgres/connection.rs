//! One connection, made when it is needed and again after it has failed.
//!
//! No statement is prepared by name, and nothing is set for longer than a transaction, so it works
//! through a pooler in transaction mode.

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
use super::fault::Fault;

/// How long the server has to say goodbye to.
const LAST_WAIT: Duration = Duration::from_millis(100);

pub struct Connection {
    pub address: Arc<Address>,
    current: Mutex<Option<Arc<Socket>>>,
    /// It is marked at each notification that arrives.
    pub notified: watch::Sender<()>,
}

/// A connection for as long as it lasts. The statements of a transaction must all go to one.
pub struct Socket {
    client: Client,
    task: AbortOnDropHandle<()>,
}

/// A caller may lose patience with a silent server, and the next one must not begin with that again.
struct StoreOnDrop<'a>(&'a AtomicUsize, usize);

impl Drop for StoreOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(self.1, Ordering::Relaxed);
    }
}

impl Connection {
    pub fn new(address: &Arc<Address>) -> Self {
        let (address, notified) = (Arc::clone(address), watch::Sender::default());
        Self { address, current: Mutex::default(), notified }
    }

    pub async fn socket(&self) -> Result<Arc<Socket>, Fault> {
        let mut current = self.current.lock().await;
        if let Some(socket) = current.as_ref().filter(|socket| !socket.client.is_closed()) {
            return Ok(Arc::clone(socket));
        }
        *current = None;
        Ok(Arc::clone(current.insert(Arc::new(self.connect().await?))))
    }

    /// As in libpq, a server that refuses this client ends the search.
    async fn connect(&self) -> Result<Socket, Fault> {
        let Address { servers, first_server, .. } = &*self.address;
        let (first, mut fault) = (first_server.load(Ordering::Relaxed), None);
        for index in (first..servers.len()).chain(0..first) {
            let mut next_time = StoreOnDrop(first_server, (index + 1) % servers.len());
            match self.connect_to(&servers[index]).await {
                Err(away @ Fault::Away(_)) => fault = Some(away),
                answered => {
                    next_time.1 = index;
                    return answered;
                }
            }
        }
        Err(fault.unwrap_or_else(|| Fault::Unusable("it names no host".to_owned())))
    }

    async fn connect_to(&self, server: &Config) -> Result<Socket, Fault> {
        let tls = self.address.tls.connector().map_err(Fault::Unusable)?;
        // The library's own timeout ends before the handshake.
        let patience = server.get_connect_timeout().copied().unwrap_or_default();
        let connected = timeout(patience, server.connect(tls)).await;
        let (client, mut connection) = connected.map_err(|_| Fault::silent_for(patience))??;
        let notified = self.notified.clone();
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notification(_) = message {
                    notified.send_replace(());
                }
            }
        });
        Ok(Socket { client, task: AbortOnDropHandle::new(task) })
    }

    /// Does `work` on the socket. If that fails in a way that leaves the socket in doubt, or takes
    /// longer than `patience`, the next use gets a new one.
    pub async fn within<T, Work>(
        &self,
        patience: Duration,
        work: impl FnOnce(Arc<Socket>) -> Work,
    ) -> Result<T, Fault>
    where
        Work: Future<Output = Result<T, Fault>>,
    {
        let mut used = None;
        let attempt = async {
            let socket = used.insert(self.socket().await?);
            work(Arc::clone(socket)).await
        };
        let done =
            timeout(patience, attempt).await.unwrap_or_else(|_| Err(Fault::silent_for(patience)));
        if let (Err(Fault::Away(_)), Some(socket)) = (&done, used) {
            self.discard(&socket);
        }
        done
    }

    pub async fn query(
        &self,
        patience: Duration,
        statement: &str,
        params: &[Param],
    ) -> Result<Vec<Row>, Fault> {
        self.within(patience, |socket| async move { socket.query(statement, params).await }).await
    }

    /// Closes the socket, which rolls back a transaction that is open on it.
    pub fn discard(&self, socket: &Arc<Socket>) {
        socket.task.abort();
        // Whoever holds the lock has found the socket closed, and is making a new one.
        if let Ok(mut current) = self.current.try_lock() {
            current.take_if(|current| Arc::ptr_eq(current, socket));
        }
    }

    /// Ends the connection in order, so that the server logs no broken one.
    pub async fn close(&self) {
        let current = self.current.try_lock().ok().and_then(|mut current| current.take());
        if let Some(Socket { client, task }) = current.and_then(Arc::into_inner) {
            drop(client);
            _ = timeout(LAST_WAIT, task).await;
        }
    }
}

impl Socket {
    pub async fn query(&self, statement: &str, params: &[Param]) -> Result<Vec<Row>, Fault> {
        let typed: Vec<_> = params.iter().map(Param::typed).collect();
        Ok(self.client.query_typed(statement, &typed).await?)
    }

    /// For a statement that gives one row.
    pub async fn query_one(&self, statement: &str, params: &[Param]) -> Result<Row, Fault> {
        only(self.query(statement, params).await?)
    }

    pub async fn execute(&self, statements: &str) -> Result<(), Fault> {
        Ok(self.client.batch_execute(statements).await?)
    }
}

pub fn only(mut rows: Vec<Row>) -> Result<Row, Fault> {
    rows.pop().ok_or_else(|| Fault::Damaged("a row that must be there is missing".to_owned()))
}

/// A column by its name.
pub fn get<'a, T: FromSql<'a>>(row: &'a Row, column: &str) -> Result<T, Fault> {
    row.try_get(column).map_err(|_| Fault::Damaged(format!("the column {column} cannot be read")))
}
