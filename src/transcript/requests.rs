//! The requests that were sent: which are owed an answer, and which of those wait for the host.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

pub const APPROVAL_REQUESTED: &str = "approval/requested";
pub const APPROVAL_RESOLVED: &str = "approval/resolved";
const MCP_CANCEL: &str = "notifications/cancelled";
const CANCEL: &str = "$/cancelRequest";
/// Past this many, further approvals and requests of the server are not tracked.
const MOST_BLOCKERS: usize = 10_000;

/// The messages in a frame: all those of a batch, or else the frame itself.
pub fn parts(frame: &Value) -> &[Value] {
    frame.as_array().map_or(std::slice::from_ref(frame), Vec::as_slice)
}

/// The id of a request, as text.
pub fn request_id(message: &Value) -> Option<String> {
    let id = &message["id"];
    (message.get("method").is_some() && !id.is_null()).then(|| id.to_string())
}

/// The id of an answer, as text.
pub fn answer_id(message: &Value) -> Option<String> {
    if message.get("method").is_some() {
        return None;
    }
    message.get("id").map(Value::to_string)
}

pub fn is_cancel(message: &Value) -> bool {
    [CANCEL, MCP_CANCEL, "window/workDoneProgress/cancel"].iter().any(|it| message["method"] == *it)
}

#[derive(Default)]
pub struct RequestTracker {
    /// How many answers each id that was sent is still owed.
    owed: HashMap<String, usize>,
    /// The requests that were cancelled by MCP's notification, which a server may answer or not.
    cancelled: HashSet<String>,
    /// Whether bytes were sent that may have held requests, so that any id may be answered.
    pub has_sent_raw_bytes: bool,
    /// For each thing that the host has yet to answer, the ids of the requests that wait for it.
    blockers: HashMap<Blocker, Vec<String>>,
    /// The approval that each open `approval/respond` is about, by the request's id.
    responses: HashMap<String, Blocker>,
    /// The approvals that have been decided, and whose `approval/resolved` is yet to come.
    decided: HashSet<Blocker>,
}

/// Something that the host must answer before the server can go on.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Blocker {
    Approval(String),
    /// A request of the server, by its id.
    Question(String),
}

fn approval_in(message: &Value) -> Blocker {
    Blocker::Approval(message["params"]["approvalId"].to_string())
}

impl RequestTracker {
    pub fn note_sent(&mut self, message: &Value) {
        let params = &message["params"];
        if let Some(id) = answer_id(message) {
            self.blockers.remove(&Blocker::Question(id));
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
            // A cancelled call no longer waits for its approval.
            let id = params["id"].to_string();
            for (blocker, blocked) in &mut self.blockers {
                if matches!(blocker, Blocker::Approval(_)) {
                    blocked.retain(|other| *other != id);
                }
            }
        }
    }

    /// The error says what is wrong with an answer.
    pub fn note_received(&mut self, message: &Value) -> Result<(), &'static str> {
        let params = &message["params"];
        if message.get("method").is_none() {
            return self.note_answer(message);
        }
        if message["method"] == APPROVAL_RESOLVED {
            self.blockers.remove(&approval_in(message));
            self.decided.remove(&approval_in(message));
        } else if self.blockers.len() >= MOST_BLOCKERS {
            return Ok(());
        } else if let Some(id) = request_id(message) {
            // The request does not say which call it is for, so all are taken to wait.
            let blocked = self.unanswered().into_iter().map(String::from).collect();
            self.blockers.insert(Blocker::Question(id), blocked);
        } else if message["method"] == APPROVAL_REQUESTED {
            let blocked = (params["mode"] != "defer").then(|| params["requestId"].to_string());
            self.blockers.insert(approval_in(message), Vec::from_iter(blocked));
        }
        Ok(())
    }

    fn note_answer(&mut self, answer: &Value) -> Result<(), &'static str> {
        let id = answer_id(answer).ok_or("an answer has no id")?;
        if let Some(approval) = self.responses.remove(&id)
            && answer.get("result").is_some()
            && self.blockers.contains_key(&approval)
        {
            self.decided.insert(approval);
        }
        match self.owed.get_mut(&id) {
            Some(count @ 1..) => *count -= 1,
            _ if self.cancelled.contains(&id) => _ = self.cancelled.remove(&id),
            _ if answer["id"].is_null() || self.has_sent_raw_bytes => {}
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

    /// Whether the server will send more without the host's help, about a request whose id
    /// `counts`.
    pub fn awaits_server(&self, counts: impl Fn(&str) -> bool) -> bool {
        let is_blocked = |id: &str| self.blockers.values().flatten().any(|blocked| blocked == id);
        !self.decided.is_empty()
            || self.unanswered().into_iter().any(|id| counts(id) && !is_blocked(id))
    }
}
