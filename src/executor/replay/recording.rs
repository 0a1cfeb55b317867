//! The records of one export, and the mismatches that a replay has found with them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

use super::file;
use super::matching::{MatchedRecord, RecordIndex, ReplayedCall, describe};
use super::record::RecordedCall;
use crate::diagnostic::Report;
use crate::executor::invocation::Invocation;
use crate::protocol::{Error, ErrorKind, Json};
use crate::sys;
use crate::visible::visible;

const MOST_TEXTS: usize = 100;

pub struct Recording {
    /// The file's name, for messages.
    name: String,
    records: Arc<RecordIndex>,
    /// The time from the first record's start to the last one's end.
    pub(super) length: Duration,
    mismatches: Mutex<ReplayFindings>,
    /// The records of the calls that were deferred, by their new invocation ids.
    deferred: Mutex<HashMap<String, MatchedRecord>>,
}

/// A call's record, or the message that it has none, which describes the nearest.
pub type RecordLookup = Result<MatchedRecord, String>;

/// What a replay found. An agent may read a call's error and go on, so a test cannot rely on the
/// calls' answers alone.
#[derive(Serialize)]
pub struct ReplayReport {
    pub mismatches: ReplayFindings,
    pub unused: ReplayFindings,
}

#[derive(Clone, Default, Serialize)]
pub struct ReplayFindings {
    pub count: usize,
    /// The messages of the first hundred findings.
    pub first: Vec<String>,
}

impl ReplayFindings {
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
        let times =
            || records.iter().flat_map(|record| [record.received_at, record.finished_at]).flatten();
        let ends = times().min().zip(times().max());
        let length = ends.map(|(first, last)| last.0.duration_since(first.0).unsigned_abs());
        Ok(Self {
            name: visible(&path.to_string_lossy()),
            length: length.unwrap_or_default(),
            records: Arc::new(RecordIndex::new(records)),
            mismatches: Mutex::default(),
            deferred: Mutex::default(),
        })
    }

    pub fn report(&self) -> ReplayReport {
        let mut unused = ReplayFindings::default();
        for record in self.records.unused() {
            let line = record.line;
            unused.add(|| format!("line {line}: {}", describe(&record.tool, record.sent())));
        }
        ReplayReport { mismatches: self.mismatches.lock().clone(), unused }
    }

    pub(super) async fn take(
        &self,
        invocation: &Invocation,
        sent: &Json,
        seen: &Json,
    ) -> RecordLookup {
        let call = ReplayedCall {
            spec: Arc::clone(&invocation.tool.spec),
            secrets: invocation.secrets(),
            sent: sent.clone(),
            seen: seen.clone(),
            is_nested: invocation.parent.is_some(),
        };
        let records = Arc::clone(&self.records);
        let bytes = records.argument_bytes(invocation.name()) + seen.text().len();
        let nearest = match sys::compute(bytes, move || records.take(&call)).await {
            Ok(matched) => return Ok(matched),
            Err(nearest) => nearest,
        };
        let call = describe(invocation.name(), &invocation.mask_arguments(sent).await);
        Err(format!("The call {call} has no record in {}. {nearest}", self.name))
    }

    pub(super) fn note_deferred(&self, invocation_id: &str, matched: &MatchedRecord) {
        self.deferred.lock().insert(invocation_id.to_owned(), matched.clone());
    }

    pub(super) fn deferred_record(&self, invocation_id: &str) -> Option<MatchedRecord> {
        self.deferred.lock().get(invocation_id).cloned()
    }

    /// Matches a call that has found no tool with a record that ended alike. The arguments are not
    /// compared, because the ledger may lack them.
    pub fn note_missing_tool(&self, name: &str, error: &Error) {
        let is_alike = |record: &RecordedCall| record.outcome() == error.kind_name();
        if self.records.take_first(name, is_alike).is_none() && !error.is_cancel() {
            self.mismatch(format!(
                "A call has found no tool, and {} has no record of that. {error}",
                self.name
            ));
        }
    }

    /// Notes a mismatch, and returns its error. The text must have its secrets masked.
    pub(super) fn mismatch(&self, text: String) -> Error {
        self.mismatches.lock().add(|| text.clone());
        ErrorKind::ReplayMismatch.error(text)
    }

    /// Like [`Self::mismatch`], for a call that has a record. `change` is the end of a sentence
    /// about the call.
    pub(super) fn changed(&self, record: &RecordedCall, change: &str) -> Error {
        let (call, name, line) = (describe(&record.tool, record.sent()), &self.name, record.line);
        self.mismatch(format!("The call {call} does not replay from {name}:{line}: {change}"))
    }
}
