//! Writes that wait for their turn, and committing many of them as one.

use std::path::Path;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::fault::{Fault, PATIENCE};
use super::journal::{Journal, Transaction};
use crate::store::model::error::Result;
use crate::store::model::record::Record;
use crate::store::queue::{BATCH_BYTES, BATCH_JOBS, JobQueue, QueuedJob};

trait Work: Send {
    /// May be called again after a rollback.
    fn run(&mut self, transaction: &mut Transaction) -> Result<(), Fault>;
    fn finish(self: Box<Self>, journal: &mut Journal, committed: Result<()>);
}

pub struct Job {
    work: Box<dyn Work>,
    bytes: usize,
    deadline: Instant,
}

pub type Reply<T> = oneshot::Receiver<Result<T>>;

impl Job {
    pub fn append(record: Record) -> (Self, Reply<()>) {
        let (reply, receiver) = oneshot::channel();
        let bytes = record.bytes();
        (Self::of(Append { record, entry: None, reply }, bytes), receiver)
    }

    /// `bytes` is about how much it writes.
    pub fn change<T, F>(bytes: usize, change: F) -> (Self, Reply<T>)
    where
        T: Send + 'static,
        F: FnMut(&mut Transaction) -> Result<T, Fault> + Send + 'static,
    {
        let (reply, receiver) = oneshot::channel();
        (Self::of(Change { change, result: None, reply }, bytes), receiver)
    }

    fn of(work: impl Work + 'static, bytes: usize) -> Self {
        Self { work: Box::new(work), bytes, deadline: Instant::now() + PATIENCE }
    }
}

struct Append {
    record: Record,
    entry: Option<i64>,
    reply: oneshot::Sender<Result<()>>,
}

impl Work for Append {
    fn run(&mut self, transaction: &mut Transaction) -> Result<(), Fault> {
        self.entry = Some(transaction.append(&self.record)?);
        Ok(())
    }

    fn finish(self: Box<Self>, journal: &mut Journal, committed: Result<()>) {
        journal.release(&self.record, self.entry.filter(|_| committed.is_ok()));
        let _ = self.reply.send(committed);
    }
}

struct Change<T, F> {
    change: F,
    result: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnMut(&mut Transaction) -> Result<T, Fault> + Send> Work for Change<T, F> {
    fn run(&mut self, transaction: &mut Transaction) -> Result<(), Fault> {
        self.result = Some((self.change)(transaction)?);
        Ok(())
    }

    fn finish(self: Box<Self>, _: &mut Journal, committed: Result<()>) {
        let Self { result, reply, .. } = *self;
        let _ = reply.send(committed.map(|()| result.expect("what is committed has run")));
    }
}

impl QueuedJob for Job {
    fn bytes(&self) -> usize {
        self.bytes
    }
}

pub type Queue = JobQueue<Job>;

impl Queue {
    /// How long the oldest job has waited.
    pub fn delay(&self) -> Duration {
        let left = |job: &Job| job.deadline.saturating_duration_since(Instant::now());
        self.iter().next().map_or(Duration::ZERO, |job| PATIENCE.saturating_sub(left(job)))
    }

    pub fn take_batch(&mut self) -> Batch {
        let mut batch = Batch { jobs: Vec::new(), bytes: 0 };
        while batch.jobs.len() < BATCH_JOBS
            && batch.bytes < BATCH_BYTES
            && let Some(job) = self.pop()
        {
            batch.bytes += job.bytes;
            batch.jobs.push(job);
        }
        batch
    }

    /// Fails the jobs that have waited long enough, or all of them.
    pub fn give_up(&mut self, all: bool, journal: &mut Journal, folder: Option<&Path>) {
        let now = Instant::now();
        while self.iter().next().is_some_and(|job| all || job.deadline <= now)
            && let Some(job) = self.pop()
        {
            job.work.finish(journal, Err(Fault::Locked.explain(folder)));
        }
    }
}

pub struct Batch {
    pub jobs: Vec<Job>,
    pub bytes: usize,
}

impl Batch {
    /// Commits and answers the jobs. Gives back those that another process's lock holds up.
    pub fn commit(mut self, journal: &mut Journal, folder: Option<&Path>) -> Option<Self> {
        if self.jobs.is_empty() {
            return None;
        }
        let committed = match self.run(journal) {
            Err(Fault::Locked) => return Some(self),
            // The fault may be one job's alone.
            Err(_) if self.jobs.len() > 1 => return self.commit_singly(journal, folder),
            result => result.map_err(|fault| fault.explain(folder)),
        };
        for job in self.jobs {
            job.work.finish(journal, committed.clone());
        }
        None
    }

    fn run(&mut self, journal: &mut Journal) -> Result<(), Fault> {
        let mut transaction = journal.begin()?;
        self.jobs.iter_mut().try_for_each(|job| job.work.run(&mut transaction))?;
        transaction.commit()
    }

    fn commit_singly(self, journal: &mut Journal, folder: Option<&Path>) -> Option<Self> {
        let mut jobs = self.jobs.into_iter();
        let mut held_up = jobs
            .by_ref()
            .find_map(|job| Self { bytes: job.bytes, jobs: vec![job] }.commit(journal, folder))?;
        for job in jobs {
            held_up.bytes += job.bytes;
            held_up.jobs.push(job);
        }
        Some(held_up)
    }
}
