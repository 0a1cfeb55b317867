//! The writes that wait for a database, and the bounds on them.

use std::collections::VecDeque;

use super::model::error::{Result, StoreError};

/// A write is refused as `overloaded` while this many writes, or `MAX_BYTES` of them, are waiting.
const MAX_WRITES: usize = 100_000;
const MAX_BYTES: usize = 256 << 20;

/// One transaction holds at most this many writes and about `BATCH_BYTES`, so that other processes
/// get the lock often.
pub const BATCH_WRITES: usize = 512;
pub const BATCH_BYTES: usize = 1 << 20;

pub trait PendingWrite {
    /// About how many bytes are written. The number must not change while the write is queued.
    fn bytes(&self) -> usize;
}

/// Writes in the order in which they are to be committed. Each database decides which of them make
/// a batch.
pub struct WriteQueue<J> {
    writes: VecDeque<J>,
    bytes: usize,
}

impl<J> Default for WriteQueue<J> {
    fn default() -> Self {
        Self { writes: VecDeque::new(), bytes: 0 }
    }
}

impl<J: PendingWrite> WriteQueue<J> {
    pub fn push(&mut self, write: J) -> Result<()> {
        if self.writes.len() >= MAX_WRITES || self.bytes >= MAX_BYTES {
            return Err(StoreError::overloaded());
        }
        self.bytes += write.bytes();
        self.writes.push_back(write);
        Ok(())
    }

    pub fn pop(&mut self) -> Option<J> {
        let write = self.writes.pop_front()?;
        self.bytes -= write.bytes();
        Some(write)
    }

    /// Puts writes at the front of the queue, in their order. The bounds do not apply to them.
    pub fn put_back(&mut self, writes: Vec<J>) {
        for write in writes.into_iter().rev() {
            self.bytes += write.bytes();
            self.writes.push_front(write);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &J> {
        self.writes.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    pub fn len(&self) -> usize {
        self.writes.len()
    }

    pub fn fits_one_batch(&self) -> bool {
        self.writes.len() <= BATCH_WRITES && self.bytes <= BATCH_BYTES
    }
}
