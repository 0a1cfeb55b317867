//! The requests that were sent: which are owed an answer, and which of those wait for the host.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

pub const APPROVAL_REQUESTED: &str = "approval/requested";
pub const APPROVAL_RESOLVED: &str = "approval/resolved";
const MCP_CANCEL: &str = "notifications/cancelled";
const CANCEL: &str = "$/cancelRequest";
const MOST_HOLDS: usize = 10_000;

/// The messages of a frame: those of a batch, or the one.
pub fn parts(frame: &Value) -> &[Value] {
    frame.as_array().map_or(std::slice::from_ref(frame), Vec::as_slice)
}

/// The id of a request, as text.
pub fn request_id(message: &Value) -> Option<String> {
    message.get("method").and(message.get("id")).filter(|id| !id.is_null()).map(Value::to_string)
}

/// The id of an answer, as text.
pub fn answer_id(message: &Value) -> Option<String> {
    message.get("id").filter(|_| message.get("method").is_none()).map(Value::to_string)
}

pub fn is_cancel(message: &Value) -> bool {
    [CANCEL, MCP_CANCEL, "window/workDoneProgress/cancel"].iter().any(|it| message["method"] == *it)
}

#[derive(Default)]
pub struct Requests {
    /// How many answers each id that was sent is still owed.
    owed: HashMap<String, usize>,
    /// MCP lets a server answer a cancelled request or not.
    cancelled: HashSet<String>,
    /// Bytes were sent whose ids are not known.
    pub sent_blind: bool,
    /// The requests that cannot end until the host has done something.
    holds: HashMap<Hold, Vec<String>>,
    /// The approval that each open `approval/respond` is about, by the request's id.
    responses: HashMap<String, Hold>,
    /// The approvals that have been decided, and whose `approval/resolved` is yet to come.
    decided: HashSet<Hold>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Hold {
    Approval(String),
    /// A request of the server, by its id.
    Question(String),
}

fn approval_in(message: &Value) -> Hold {
    Hold::Approval(message["params"]["approvalId"].to_string())
}

impl Requests {
    pub fn note_sent(&mut self, message: &Value) {
        let params = &message["params"];
        if let Some(id) = answer_id(message) {
            self.holds.remove(&Hold::Question(id));
        } else if let Some(id) = request_id(message) {
            if message["method"] == "approval/respond" {
                self.responses.insert(id.clone(), approval_in(message));
            }
            *self.owed.entry(id).or_default() += 1;
        } else if message["method"] == MCP_CANCEL {
            let id = params["requestId"].to_string();
            if let Some(count @ 1..) = self.owed.get_mut(&id) {
                *count -= 1;
                self.cancelled.insert(id);
            }
        } else if message["method"] == CANCEL {
            let approvals = self.holds.iter_mut().filter(|it| matches!(it.0, Hold::Approval(_)));
            let id = params["id"].to_string();
            approvals.for_each(|(_, held)| held.retain(|other| *other != id));
        }
    }

    /// The error says what is wrong with an answer.
    pub fn note_received(&mut self, message: &Value) -> Result<(), &'static str> {
        let params = &message["params"];
        if message.get("method").is_none() {
            return self.note_answer(message);
        }
        if message["method"] == APPROVAL_RESOLVED {
            self.holds.remove(&approval_in(message));
            self.decided.remove(&approval_in(message));
        } else if self.holds.len() >= MOST_HOLDS {
            return Ok(());
        } else if let Some(id) = request_id(message) {
            let held = self.unanswered().into_iter().map(String::from).collect();
            self.holds.insert(Hold::Question(id), held);
        } else if message["method"] == APPROVAL_REQUESTED {
            let held = (params["mode"] != "defer").then(|| params["requestId"].to_string());
            self.holds.insert(approval_in(message), Vec::from_iter(held));
        }
        Ok(())
    }

    fn note_answer(&mut self, answer: &Value) -> Result<(), &'static str> {
        let id = answer_id(answer).ok_or("an answer has no id")?;
        if let Some(approval) = self.responses.remove(&id)
            && answer.get("result").is_some()
            && self.holds.contains_key(&approval)
        {
            self.decided.insert(approval);
        }
        match self.owed.get_mut(&id) {
            Some(count @ 1..) => *count -= 1,
            _ if self.cancelled.remove(&id) || answer["id"].is_null() || self.sent_blind => {}
            Some(_) => return Err("a request was answered a second time"),
            None => return Err("an answer has an id that no request had"),
        }
        Ok(())
    }

    /// The ids of the requests that are owed an answer.
    pub fn unanswered(&self) -> Vec<&str> {
        let owed = self.owed.iter().filter(|(_, count)| **count > 0);
        let mut ids: Vec<_> = owed.map(|(id, _)| id.as_str()).collect();
        ids.sort_unstable();
        ids
    }

    /// Whether the server has more to say about a request that `counts`, with no help from the host.
    pub fn awaits_server(&self, counts: impl Fn(&str) -> bool) -> bool {
        let is_held = |id: &str| self.holds.values().flatten().any(|held| held == id);
        !self.decided.is_empty()
            || self.unanswered().into_iter().any(|id| counts(id) && !is_held(id))
    }
}
