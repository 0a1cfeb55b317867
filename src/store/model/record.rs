//! The unit in which the ledger grows: some events of one call.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::clock::{self, Micros};
use super::cut;
use super::event::{self, Event, outcome};
use super::label::Label;
use crate::protocol::Context;

/// Events of one call, ready to be stored as one row.
#[derive(Debug)]
pub struct Record {
    pub invocation: String,
    pub time: Micros,
    pub outcome: Option<String>,
    /// `tool`, `run_id`, `call_id` and `context` are set only on the record that opens an entry.
    pub tool: Option<String>,
    pub run_id: Option<String>,
    pub call_id: Option<String>,
    pub context: Option<Arc<Context>>,
    /// The events as a JSON array.
    pub events: String,
    pub follow_up: FollowUp,
    /// The use of a tool that these events amount to. It is stored in the same transaction as the
    /// record.
    pub run_tool: Option<RunTool>,
}

/// What more this process may have to write about a call, after a record.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FollowUp {
    /// The call has not ended.
    More,
    /// The call timed out or was cancelled, and a tool that could not be stopped may still return.
    MaybeLateResult,
    Nothing,
}

/// A tool that a run has used.
#[derive(Debug, Clone, Serialize)]
pub struct RunTool {
    /// The key of the run's label, or of its thread's.
    pub run: i64,
    pub tool: String,
    /// The tool's tags, as a JSON array.
    pub tags: String,
}

impl Record {
    pub fn new(invocation: &str, time: Micros, mut events: Vec<Event>, max_bytes: usize) -> Self {
        let mut record = Self {
            invocation: invocation.to_owned(),
            time,
            events: cut::encode(&mut events, max_bytes),
            outcome: events.last().and_then(Event::outcome).map(str::to_owned),
            tool: None,
            run_id: None,
            call_id: None,
            context: None,
            follow_up: FollowUp::More,
            run_tool: None,
        };
        for event in events {
            match event {
                Event::Received { tool, call_id, context, .. } => {
                    record.tool = Some(tool);
                    record.run_id = Label::Run.of(&context);
                    if call_id != invocation {
                        record.call_id = Some(call_id);
                    }
                    record.context = Some(context);
                }
                Event::Finished { outcome, .. } => {
                    let stopped = outcome == "timeout" || outcome == outcome::CANCELLED;
                    record.follow_up =
                        if stopped { FollowUp::MaybeLateResult } else { FollowUp::Nothing };
                    record.outcome = Some(outcome);
                }
                // A late result may be written before the call's end, which must then still find
                // the entry.
                Event::Late { .. } => record.follow_up = FollowUp::MaybeLateResult,
                _ => {}
            }
        }
        record
    }

    /// Dates the record that opens an entry back to when its call was received.
    pub fn received_ago(mut self, age: Duration) -> Self {
        let delay = clock::micros(age);
        if self.opens_entry() && delay > 0 {
            self.time = self.time.saturating_sub(delay);
            event::append_delay(&mut self.events, delay);
        }
        self
    }

    pub fn opens_entry(&self) -> bool {
        self.tool.is_some()
    }

    /// The record's text columns, in the order in which they are hashed.
    pub fn texts(&self) -> [Option<&[u8]>; 6] {
        let texts = [
            self.outcome.as_ref(),
            self.tool.as_ref(),
            self.run_id.as_ref(),
            self.call_id.as_ref(),
            Some(&self.invocation),
            Some(&self.events),
        ];
        texts.map(|text| text.map(String::as_bytes))
    }

    pub fn bytes(&self) -> usize {
        self.events.len()
    }
}
