//! The writes that wait for a database, and the bounds on them.

use std::collections::VecDeque;

use super::model::error::{Result, StoreError};

const MAX_JOBS: usize = 100_000;
const MAX_BYTES: usize = 256 << 20;

/// One transaction takes no more, so that locks change hands often.
pub const BATCH_JOBS: usize = 512;
pub const BATCH_BYTES: usize = 1 << 20;

pub trait QueuedJob {
    /// About how much it writes. It must not change while the job waits.
    fn bytes(&self) -> usize;
}

/// Jobs in the order in which they are committed. Each database says which make a batch.
pub struct JobQueue<J> {
    jobs: VecDeque<J>,
    bytes: usize,
}

impl<J> Default for JobQueue<J> {
    fn default() -> Self {
        Self { jobs: VecDeque::new(), bytes: 0 }
    }
}

impl<J: QueuedJob> JobQueue<J> {
    pub fn push(&mut self, job: J) -> Result<()> {
        if self.jobs.len() >= MAX_JOBS || self.bytes >= MAX_BYTES {
            return Err(StoreError::overloaded());
        }
        self.bytes += job.bytes();
        self.jobs.push_back(job);
        Ok(())
    }

    pub fn pop(&mut self) -> Option<J> {
        self.jobs.pop_front().inspect(|job| self.bytes -= job.bytes())
    }

    /// These go first, in their order, and are never refused.
    pub fn put_back(&mut self, jobs: Vec<J>) {
        for job in jobs.into_iter().rev() {
            self.bytes += job.bytes();
            self.jobs.push_front(job);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &J> {
        self.jobs.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    pub fn fits_one_batch(&self) -> bool {
        self.jobs.len() <= BATCH_JOBS && self.bytes <= BATCH_BYTES
    }
}
