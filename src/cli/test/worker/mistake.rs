//! The mistakes that the kit knows: the name, the cause and the fix of each.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::json;
use crate::protocol::{Skipped, WorkerFailed};
use crate::transcript::quote;

/// What the kit waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Awaited {
    Registration,
    AnswerTo(&'static str),
}

pub enum Mistake {
    Exited {
        status: String,
        awaited: Awaited,
    },
    DidNotLoad(WorkerFailed),
    Silent(Awaited),
    /// The message came only `delay` after the input was closed.
    Unflushed {
        awaited: Awaited,
        delay: Duration,
    },
    WrongStream,
    NoLineEnd,
    WrongLength,
    NotUtf8,
    Garbled(String),
    StrayOutput(String),
    NoVersion(Value),
    OtherRequest(String),
    RegistrationWithoutId,
    BadParams(String),
    UnknownNotification(String),
    NoTools,
    SkippedTools(Vec<Skipped>),
    IdOfOtherType {
        sent: u64,
        answered: Value,
    },
    OtherId {
        sent: u64,
        answered: Option<Value>,
    },
    AnsweredTwice(Value),
    AnsweredNoRequest(Value),
    BadError(Value),
    NoError(Awaited),
    NotImplemented(&'static str),
    NoValue(Value),
    BadResult(String),
    WrongToken(Value),
    OutlivesInput,
    OutlivesSigterm,
    OtherTools(Vec<String>),
}

/// A mistake in words, as it is reported.
#[derive(Serialize)]
pub struct Finding {
    /// A name that scripts can rely on.
    pub mistake: &'static str,
    pub message: String,
    pub fix: &'static str,
    /// The end of the worker's stderr.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stderr: String,
}

impl std::fmt::Display for Awaited {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Registration => f.write_str("tools/register"),
            Self::AnswerTo(request) => write!(f, "answer to {request}"),
        }
    }
}

fn shown(value: &Value) -> String {
    quote(&value.to_string())
}

impl Mistake {
    pub fn finding(&self, stderr: String) -> Finding {
        let (mistake, message, fix) = self.words();
        Finding { mistake, message, fix, stderr }
    }

    /// The mistake's name, its message and its fix.
    fn words(&self) -> (&'static str, String, &'static str) {
        match self {
            Self::Exited { status, awaited } => (
                "exited",
                format!("it ended ({status}) before it sent the {awaited}"),
                "Read messages of any length until the input ends. Pass over answers and \
                 notifications, which lack a method or an id, and answer a request that fails \
                 with an error.",
            ),
            Self::DidNotLoad(WorkerFailed { message, file, line, .. }) => {
                let line = line.map(|line| format!(":{line}")).unwrap_or_default();
                let place = file.as_ref().map(|file| format!("{file}{line}: ")).unwrap_or_default();
                (
                    "did_not_load",
                    format!("it sent worker/failed: {place}{message}"),
                    "Mend what it names.",
                )
            }
            Self::Silent(Awaited::Registration) => (
                "no_registration",
                "it sent no tools/register".into(),
                "The worker speaks first: write tools/register to stdout and flush it, before \
                 reading anything. If it needs longer to load, raise --timeout.",
            ),
            Self::Silent(awaited) => (
                "no_answer",
                format!("it sent no {awaited}"),
                "Answer every request, and flush the answer: with the error -32601 for a method \
                 that you do not know, and with 1006 for a tool that fails or is not there.",
            ),
            Self::Unflushed { awaited, .. } => (
                "unflushed",
                format!("its {awaited} came only when its input was closed"),
                "Flush stdout after each message, as a pipe is buffered where a terminal is not. \
                 Handle each line as it comes, and do not read to the end of the input first.",
            ),
            Self::WrongStream => (
                "wrong_stream",
                "it wrote tools/register to stderr".into(),
                "Write messages to stdout, and everything else to stderr.",
            ),
            Self::NoLineEnd => (
                "no_line_end",
                "it wrote a message with no line break after it".into(),
                "End each message with \\n.",
            ),
            Self::WrongLength => (
                "wrong_length",
                "a Content-Length is not the length of its message".into(),
                "Count the bytes of the UTF-8 text, not its characters, and write nothing between messages.",
            ),
            Self::NotUtf8 => ("encoding", "its output is not UTF-8".into(), "Write UTF-8."),
            Self::Garbled(text) => (
                "encoding",
                format!("it sent back 'é' as 'Ã©': {}", quote(text)),
                "Decode the input as UTF-8, and encode the output once.",
            ),
            Self::StrayOutput(text) => (
                "stray_output",
                format!("it wrote something to stdout that is no message: {}", quote(text)),
                "Print to stderr, also in libraries and child processes. Write each message as \
                 one JSON object on one line.",
            ),
            Self::NoVersion(message) => (
                "no_version",
                format!(r#"a message lacks "jsonrpc": "2.0": {}"#, shown(message)),
                "Put it in every message, with the version as a string.",
            ),
            Self::OtherRequest(method) => (
                "other_request",
                format!("it sent the request {}", quote(method)),
                "A worker's only request is tools/register, once. Send progress and logs with no id.",
            ),
            Self::RegistrationWithoutId => (
                "register_without_id",
                "its tools/register has no id".into(),
                r#"It is a request, so give it one, such as "id": 0."#,
            ),
            Self::BadParams(cause) => (
                "bad_params",
                // The place is one in a copy of the params, which the author has never seen.
                quote(json::without_position(cause)),
                "Spell the keys as the protocol does, in camelCase. Its openrpc.json has each of them.",
            ),
            Self::UnknownNotification(method) => (
                "unknown_notification",
                format!("it sent {}, which a sidecar drops", quote(method)),
                "A worker may send tools/register, $/progress, telemetry/log, telemetry/span and worker/failed.",
            ),
            Self::NoTools => (
                "no_tools",
                "it registers no tool".into(),
                "List them under params.tools, each with a name and an inputSchema.",
            ),
            Self::SkippedTools(tools) => {
                let each = |tool: &Skipped| format!("'{}' is skipped: {}", tool.name, tool.reason);
                (
                    "skipped_tool",
                    tools.iter().map(each).collect::<Vec<_>>().join("\n"),
                    "Give each tool a name of its own, and a JSON Schema of an object as its inputSchema.",
                )
            }
            Self::IdOfOtherType { sent, answered } => (
                "id_type",
                format!("it answered the id {sent} as {answered}"),
                "Send the id back as the JSON value that came: neither a string nor a fraction.",
            ),
            Self::OtherId { sent, answered } => {
                let answered =
                    answered.as_ref().map_or("no id".into(), |id| format!("the id {}", shown(id)));
                (
                    "wrong_id",
                    format!("it answered the id {sent} with {answered}"),
                    "Copy the id that stands beside the request's method, not one from its params.",
                )
            }
            Self::AnsweredTwice(answer) => (
                "answered_twice",
                format!("it answered a request a second time: {}", shown(answer)),
                "Send either a result or an error, once.",
            ),
            Self::AnsweredNoRequest(answer) => (
                "answered_no_request",
                format!("it answered a message that is no request: {}", shown(answer)),
                "Answer only what has both a method and an id. The answer to tools/register has \
                 no method, and a notification has no id.",
            ),
            Self::BadError(error) => (
                "bad_error",
                format!("an error has the wrong shape: {}", shown(error)),
                r#"Send {"code": 1006, "message": "the cause"}, with a whole number and a string."#,
            ),
            Self::NoError(awaited) => (
                "no_error",
                format!("its {awaited} is a result"),
                "Look at a request's method and at params.tool, and answer those that you do not \
                 know with an error.",
            ),
            Self::NotImplemented(method) => (
                "not_implemented",
                format!("it answered {method} with -32601, as a method that it does not know"),
                "Answer tools/execute, and tools/validate too if a tool validates or converts.",
            ),
            Self::NoValue(result) => (
                "no_value",
                format!("its result has no value: {}", shown(result)),
                r#"Wrap what the tool returns: "result": {"value": ...}, with null for nothing."#,
            ),
            Self::BadResult(cause) => (
                "bad_result",
                quote(cause),
                "tools/execute gives value, content? and attachment?. tools/validate gives \
                 issues, a list of {path, message}, and arguments?.",
            ),
            Self::WrongToken(token) => (
                "progress_token",
                format!("its $/progress has the token {}, and would be dropped", shown(token)),
                "Use the call's invocationId as the token, and report before you answer.",
            ),
            Self::OutlivesInput => (
                "outlives_input",
                "it went on after its input had ended".into(),
                "Exit when a read gives the end of the input, and end your threads and timers.",
            ),
            Self::OutlivesSigterm => (
                "outlives_sigterm",
                "it went on after SIGTERM, so each timeout or cancel would wait for SIGKILL".into(),
                "Leave the signal's default, or exit at the end of your handler.",
            ),
            Self::OtherTools(names) => (
                "other_tools",
                format!("a second process differs in these tools: {}", names.join(", ")),
                "Declare the same names and digests in every process.",
            ),
        }
    }
}
