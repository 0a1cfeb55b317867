//! What the ledger says about a call. This is a stored format: add to it, and change nothing.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use serde_json::value::RawValue;

use super::clock::Micros;
use crate::json;
use crate::protocol::{ApprovalMode, ApprovalState, Context, Json, Time};
use crate::rules::Action;

/// The outcomes that the store itself gives a meaning to.
pub mod outcome {
    pub const OK: &str = "ok";
    pub const RUNNING: &str = "running";
    pub const UNKNOWN: &str = "unknown";
    pub const PENDING: &str = "approval_pending";
    pub const EXPIRED: &str = "approval_expired";
    pub const CANCELLED: &str = "cancelled";
    pub const STORE_FAILED: &str = "store_failed";

    pub fn is_error(outcome: &str) -> bool {
        !matches!(outcome, OK | RUNNING | PENDING)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    Received {
        tool: String,
        call_id: String,
        arguments: Json,
        /// The arguments before the tool's owner converted them, if the conversion changed them.
        #[serde(skip_serializing_if = "Option::is_none")]
        sent: Option<Json>,
        #[serde(deserialize_with = "context")]
        context: Arc<Context>,
        #[serde(skip_serializing_if = "Option::is_none")]
        parent: Option<String>,
    },
    Ruled {
        action: Action,
        #[serde(skip_serializing_if = "Option::is_none")]
        rule: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// Whether `rule` names a budget that had no room, and not a rule.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        over_budget: bool,
    },
    /// A hook changed the arguments.
    Rewritten {
        arguments: Json,
    },
    /// A hook gave the result, in place of the tool's own or of its error.
    Replaced {
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Json>,
    },
    /// An approval request was made. The store writes this event, together with the request.
    Asked {
        approval_id: String,
        mode: ApprovalMode,
        expires_at: Time,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// The invocation that had already made an equal request.
        #[serde(skip_serializing_if = "Option::is_none")]
        repeats: Option<String>,
    },
    /// The request changed its state. The store writes this event, together with the change.
    Approval {
        state: ApprovalState,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        arguments: Option<Json>,
    },
    /// The call gets the result of an equal earlier call, and does not run.
    Repeats {
        invocation_id: String,
    },
    Started {
        attempt: u32,
    },
    /// The tool's sandbox refused connections to these hosts during one attempt.
    HostsRefused {
        hosts: Vec<String>,
    },
    AttemptFailed {
        attempt: u32,
        error: Json,
    },
    Finished {
        /// `ok`, or an error's kind.
        outcome: String,
        #[serde(default, deserialize_with = "Json::present")]
        #[serde(skip_serializing_if = "Option::is_none")]
        value: Option<Json>,
        /// What an MCP server's blocks and the value say together, if the value does not say it all.
        #[serde(skip_serializing_if = "Option::is_none")]
        text: Option<Json>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Json>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        cached: bool,
        duration_ms: f64,
    },
    /// A tool that could not be stopped has returned.
    Late {
        #[serde(default, deserialize_with = "Json::present")]
        #[serde(skip_serializing_if = "Option::is_none")]
        value: Option<Json>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Json>,
    },
}

impl Event {
    /// The size of the event's arguments or result before they are cut, which may be far more than
    /// the ledger keeps.
    pub fn value_bytes(&self) -> usize {
        match self {
            Self::Received { tool, call_id, arguments, sent, context, .. } => {
                tool.len()
                    + call_id.len()
                    + arguments.text().len()
                    + sent.as_ref().map_or(0, |sent| sent.text().len())
                    + json::size_of_object(&context.0)
            }
            Self::Finished { value: Some(value), text: Some(text), .. } => {
                value.text().len() + text.text().len()
            }
            Self::Rewritten { arguments: value }
            | Self::Finished { value: Some(value), .. }
            | Self::Late { value: Some(value), .. } => value.text().len(),
            _ => 0,
        }
    }

    /// The outcome that the call has if this event is its last. `None` if the call is under way.
    pub(super) fn outcome(&self) -> Option<&str> {
        match self {
            Self::Finished { outcome, .. } => Some(outcome),
            Self::Asked { .. } => Some(outcome::PENDING),
            Self::Approval { state, .. } => outcome_in(*state),
            _ => None,
        }
    }
}

/// The outcome of a call that has got no further than a request in this state.
pub fn outcome_in(state: ApprovalState) -> Option<&'static str> {
    match state {
        ApprovalState::Open | ApprovalState::Approved => Some(outcome::PENDING),
        ApprovalState::Used => None,
        ApprovalState::Denied => Some("denied"),
        ApprovalState::Expired => Some(outcome::EXPIRED),
        ApprovalState::Cancelled => Some(outcome::CANCELLED),
        ApprovalState::Void => Some("unknown_approval"),
    }
}

/// The start of a pseudo-event that ends the `events` of a backdated record. Such a record's time
/// is when its call was received, and the delay is the microseconds from then to its other events.
/// Release 1 skips the pseudo-event, as it does any unknown event.
const DELAY: &str = r#",{"delay":"#;

pub fn append_delay(events: &mut String, delay: Micros) {
    events.pop();
    events.extend([DELAY, &delay.to_string(), "}]"]);
}

/// A record's events without the delay, and the delay.
fn split_delay(events: &[u8]) -> Option<(Vec<u8>, Micros)> {
    let rest = events.strip_suffix(b"}]")?;
    let (rest, digits) = rest.split_at(rest.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
    let delay = str::from_utf8(digits).ok()?.parse().ok()?;
    Some(([rest.strip_suffix(DELAY.as_bytes())?, b"]"].concat(), delay))
}

/// Deserializes a context on its own, so that the JSON around it does not count against the limit
/// on its depth.
pub fn context<'de, D: Deserializer<'de>>(input: D) -> Result<Arc<Context>, D::Error> {
    match json::parse(Json::deserialize(input)?.text()).map_err(de::Error::custom)? {
        Value::Object(fields) => Ok(Arc::new(Context(fields))),
        _ => Err(de::Error::custom("a context is an object")),
    }
}

/// A record's events, and its delay. Events that cannot be read, such as those of a later version,
/// are left out: one damaged record is for `verify` to report, and must not hide the rest.
pub fn decode(stored: &[u8]) -> (Vec<Event>, Micros) {
    match split_delay(stored) {
        Some((events, delay)) => (readable_events(&events), delay),
        None => (readable_events(stored), 0),
    }
}

fn readable_events(array: &[u8]) -> Vec<Event> {
    if let Ok(events) = serde_json::from_slice(array) {
        return events;
    }
    let items: Vec<&RawValue> = serde_json::from_slice(array).unwrap_or_default();
    items.iter().filter_map(|item| serde_json::from_str(item.get()).ok()).collect()
}

/// The call's context, if these events open an entry and the context is not empty.
pub fn context_in(events: &[u8]) -> Option<Arc<Context>> {
    memchr::memmem::find(events, br#""context":{""#)?;
    decode(events).0.into_iter().find_map(|event| match event {
        Event::Received { context, .. } => Some(context),
        _ => None,
    })
}
