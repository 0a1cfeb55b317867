//! The records of one export, and how a replay has strayed from them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

use super::file;
use super::matching::{Records, Sought, Taken, describe};
use super::record::Record;
use crate::diagnostic::Report;
use crate::executor::earlier::is_cancel;
use crate::executor::invocation::Invocation;
use crate::protocol::{Error, ErrorKind, Json};
use crate::sys;
use crate::visible::visible;

const MOST_TEXTS: usize = 100;

pub struct Recording {
    /// The file, for messages.
    name: String,
    records: Arc<Records>,
    /// From the first record's start to the last one's end.
    pub(super) length: Duration,
    mismatches: Mutex<Findings>,
    /// The records of the calls that were deferred, by their new invocation ids.
    pub(super) deferred: Mutex<HashMap<String, Taken>>,
}

/// A call's record, or the text that tells of the nearest.
pub type Found = Result<Taken, String>;

/// An agent may read a call's error and go on, so a test needs this beside the calls' answers.
#[derive(Serialize)]
pub struct ReplayReport {
    pub mismatches: Findings,
    pub unused: Findings,
}

#[derive(Clone, Default, Serialize)]
pub struct Findings {
    pub count: usize,
    /// The texts of the first hundred.
    pub first: Vec<String>,
}

impl Findings {
    fn add(&mut self, text: impl FnOnce() -> String) {
        self.count += 1;
        if self.first.len() < MOST_TEXTS {
            self.first.push(text());
        }
    }
}

impl Recording {
    pub fn read(path: &Path) -> Result<Self, Box<Report>> {
        let records = file::read(path)?;
        let times = || records.iter().flat_map(|it| [it.received_at, it.finished_at]).flatten();
        let ends = times().min().zip(times().max());
        let length = ends.map(|(first, last)| last.0.duration_since(first.0).unsigned_abs());
        Ok(Self {
            name: visible(&path.to_string_lossy()),
            length: length.unwrap_or_default(),
            records: Arc::new(Records::new(records)),
            mismatches: Mutex::default(),
            deferred: Mutex::default(),
        })
    }

    pub fn report(&self) -> ReplayReport {
        let mut unused = Findings::default();
        for record in self.records.unused() {
            unused
                .add(|| format!("line {}: {}", record.line, describe(&record.tool, record.sent())));
        }
        ReplayReport { mismatches: self.mismatches.lock().clone(), unused }
    }

    pub(super) async fn take(&self, invocation: &Invocation, sent: &Json, seen: &Json) -> Found {
        let sought = Sought {
            guard: Arc::clone(&invocation.tool.guard),
            secrets: invocation.secrets(),
            sent: sent.clone(),
            seen: seen.clone(),
            is_nested: invocation.parent.is_some(),
        };
        let records = Arc::clone(&self.records);
        let bytes = records.argument_bytes(invocation.name()) + seen.text().len();
        let nearest = match sys::compute(bytes, move || records.take(&sought)).await {
            Ok(taken) => return Ok(taken),
            Err(nearest) => nearest,
        };
        let call = describe(invocation.name(), &invocation.mask_arguments(sent).await);
        Err(format!("The call {call} has no record in {}. {nearest}", self.name))
    }

    /// For a call that has found no tool. Its arguments do not count, since the ledger may lack them.
    pub fn note_missing_tool(&self, name: &str, error: &Error) {
        let is_alike = |record: &Record| record.outcome() == error.kind().code_and_name().1;
        if self.records.take_first(name, is_alike).is_none() && !is_cancel(error) {
            self.mismatch(format!(
                "A call has found no tool, and {} has no record of that. {error}",
                self.name
            ));
        }
    }

    /// Notes a mismatch, and gives its error. The text must have its secrets masked.
    pub(super) fn mismatch(&self, text: String) -> Error {
        self.mismatches.lock().add(|| text.clone());
        ErrorKind::ReplayMismatch.error(text)
    }

    /// The same for a call that has its record. `change` ends a sentence.
    pub(super) fn changed(&self, record: &Record, change: &str) -> Error {
        let (call, name, line) = (describe(&record.tool, record.sent()), &self.name, record.line);
        self.mismatch(format!("The call {call} does not replay from {name}:{line}: {change}"))
    }
}
