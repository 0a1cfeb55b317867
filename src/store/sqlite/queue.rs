//! Writes that wait for their turn, and committing many of them in one transaction.

use std::path::Path;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::changes;
use super::error::{LOCK_TIMEOUT, SqliteError};
use super::liveness::Liveness;
use super::write_connection::{Transaction, WriteConnection};
use crate::store::model::change::{Applied, Change};
use crate::store::model::error::Result;
use crate::store::model::record::Record;
use crate::store::queue::{BATCH_BYTES, BATCH_WRITES, PendingWrite, WriteQueue};

pub enum WriteOperation {
    Append(Record),
    /// The record is appended only if the change is made.
    Apply {
        change: Box<Change>,
        record: Option<Record>,
        liveness: Liveness,
    },
    CloseSession,
}

pub struct SqliteWrite {
    operation: WriteOperation,
    /// When the write fails, if another process still holds the lock.
    deadline: Instant,
    /// What the latest run gave. It counts only once its transaction has committed.
    applied: Applied,
    /// The entry that the latest run of an `Append` added to.
    entry: Option<i64>,
    reply: oneshot::Sender<Result<Applied>>,
}

impl SqliteWrite {
    /// A write, and the channel on which it is answered.
    pub fn new(operation: WriteOperation) -> (Self, oneshot::Receiver<Result<Applied>>) {
        let (reply, receiver) = oneshot::channel();
        let deadline = Instant::now() + LOCK_TIMEOUT;
        (Self { operation, deadline, applied: Ok(()), entry: None, reply }, receiver)
    }

    /// May be called again after a rollback.
    fn run(&mut self, transaction: &mut Transaction) -> Result<(), SqliteError> {
        match &self.operation {
            WriteOperation::Append(record) => self.entry = Some(transaction.append(record)?),
            WriteOperation::Apply { change, record, liveness } => {
                // Each run asks afresh which sessions are alive.
                let liveness = &mut liveness.clone();
                self.applied = changes::apply(transaction, change, record.as_ref(), liveness)?;
            }
            WriteOperation::CloseSession => transaction.close_session()?,
        }
        Ok(())
    }

    fn answer(self, write_connection: &mut WriteConnection, committed: Result<()>) {
        if let WriteOperation::Append(record) = &self.operation {
            let entry = if committed.is_ok() { self.entry } else { None };
            write_connection.release(record, entry);
        }
        let _ = self.reply.send(committed.map(|()| self.applied));
    }
}

impl PendingWrite for SqliteWrite {
    fn bytes(&self) -> usize {
        match &self.operation {
            WriteOperation::Append(record) => record.bytes(),
            WriteOperation::Apply { change, record, .. } => {
                change.bytes() + record.as_ref().map_or(0, Record::bytes)
            }
            WriteOperation::CloseSession => 0,
        }
    }
}

pub type SqliteQueue = WriteQueue<SqliteWrite>;

impl SqliteQueue {
    /// How long the oldest write has waited.
    pub fn delay(&self) -> Duration {
        let Some(oldest) = self.iter().next() else { return Duration::ZERO };
        LOCK_TIMEOUT.saturating_sub(oldest.deadline.saturating_duration_since(Instant::now()))
    }

    /// Takes the writes for the next transaction, and gives about how many bytes they write.
    pub fn take_batch(&mut self) -> (Vec<SqliteWrite>, usize) {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while batch.len() < BATCH_WRITES
            && bytes < BATCH_BYTES
            && let Some(write) = self.pop()
        {
            bytes += write.bytes();
            batch.push(write);
        }
        (batch, bytes)
    }

    /// Fails the writes that are overdue at `time`, because the store stayed locked.
    pub fn fail_overdue(
        &mut self,
        time: Instant,
        write_connection: &mut WriteConnection,
        folder: Option<&Path>,
    ) {
        while self.iter().next().is_some_and(|write| write.deadline <= time)
            && let Some(write) = self.pop()
        {
            write.answer(write_connection, Err(SqliteError::Locked.explain(folder)));
        }
    }
}

/// Commits and answers the writes. Gives back those that another process's lock holds up.
pub fn commit(
    mut batch: Vec<SqliteWrite>,
    write_connection: &mut WriteConnection,
    folder: Option<&Path>,
) -> Vec<SqliteWrite> {
    if batch.is_empty() {
        return batch;
    }
    let committed = match run_in_one_transaction(&mut batch, write_connection) {
        Err(SqliteError::Locked) => return batch,
        // A single write may be the cause, and it must not take the others with it.
        Err(_) if batch.len() > 1 => return commit_singly(batch, write_connection, folder),
        result => result.map_err(|error| error.explain(folder)),
    };
    for write in batch {
        write.answer(write_connection, committed.clone());
    }
    Vec::new()
}

fn run_in_one_transaction(
    batch: &mut [SqliteWrite],
    write_connection: &mut WriteConnection,
) -> Result<(), SqliteError> {
    let mut transaction = write_connection.begin()?;
    for write in batch {
        write.run(&mut transaction)?;
    }
    transaction.commit()
}

fn commit_singly(
    batch: Vec<SqliteWrite>,
    write_connection: &mut WriteConnection,
    folder: Option<&Path>,
) -> Vec<SqliteWrite> {
    let mut held_up = Vec::new();
    for write in batch {
        // Once one write is held up, the later ones wait too, to stay in order.
        if held_up.is_empty() {
            held_up = commit(vec![write], write_connection, folder);
        } else {
            held_up.push(write);
        }
    }
    held_up
}
