//! The requests that the kit sends, and what their answers must be.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::connection::{KitConnection, WorkerAnswer};
use super::declared::CheckedDeclarations;
use super::mistake::{Awaited, Mistake};
use crate::json;
use crate::protocol::{Call, Error, ExecuteParams, Json, Request, ValidateParams, ValidateResult};
use crate::tools::Tool;
use crate::transcript::quote;

const UNKNOWN_METHOD: &str = "sidecall/noSuchMethod";
const UNKNOWN_TOOL: &str = "sidecall_no_such_tool";
const METHOD_NOT_FOUND: i64 = -32601;
/// A large request is longer than a pipe's buffer, and than the longest line that Go's scanner
/// takes by default.
const LARGE_BYTES: usize = 256 << 10;

/// A request for a method that does not exist. It names no tool and has no arguments, so it shows
/// how a worker reads and answers without running anything.
#[derive(Clone, Copy)]
pub enum Probe {
    Plain,
    AfterNotification,
    TwoAtOnce,
    Large,
    BeyondAscii,
}

impl Probe {
    pub const ALL: [Self; 5] =
        [Self::Plain, Self::AfterNotification, Self::TwoAtOnce, Self::Large, Self::BeyondAscii];

    /// The name of its check, and what a message calls the request.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Plain => ("answers an unknown method", "a request for an unknown method"),
            Self::AfterNotification => {
                ("passes over a notification", "a request that follows an unknown notification")
            }
            Self::TwoAtOnce => ("reads two requests at once", "one of two requests in one write"),
            Self::Large => ("reads a large request", "a request of 256 KiB"),
            Self::BeyondAscii => ("reads and writes UTF-8", "a request with text beyond ASCII"),
        }
    }

    pub async fn send(
        self,
        connection: &mut KitConnection<'_>,
        wait: Duration,
    ) -> Result<(), Mistake> {
        let (mut method, mut params, mut count) = (UNKNOWN_METHOD.to_owned(), json!({}), 1);
        match self {
            Self::Plain => {}
            Self::AfterNotification => connection.queue_notification("sidecall/noSuchNotification"),
            Self::TwoAtOnce => count = 2,
            Self::Large => params = json!({ "padding": "x".repeat(LARGE_BYTES) }),
            // In the method, because most workers quote that in their error.
            Self::BeyondAscii => method += "-é\u{2028}✓😀",
        }
        for _ in 0..count {
            connection.queue_request(&method, params.clone());
        }
        let awaited = Awaited::AnswerTo(self.words().1);
        for _ in 0..count {
            match connection.answer(awaited, wait).await? {
                Ok(_) => return Err(Mistake::NoError(awaited)),
                Err(error) if error.message.contains("Ã©") => {
                    return Err(Mistake::Garbled(error.message));
                }
                Err(_) => {}
            }
        }
        Ok(())
    }
}

/// A call that the worker's author has asked for.
#[derive(Clone)]
pub struct NamedCall {
    pub tool: String,
    arguments: Json,
}

impl FromStr for NamedCall {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (tool, arguments) = text.find('{').map_or((text, "{}"), |at| text.split_at(at));
        let arguments = json::parse(arguments)
            .map_err(|error| format!("the arguments are not JSON: {error}"))?;
        match tool.trim() {
            "" => Err(r#"expected a tool's name and its arguments: 'add {"a": 1}'"#.to_owned()),
            tool => Ok(Self { tool: tool.to_owned(), arguments: Json::of(&arguments) }),
        }
    }
}

/// A named call whose arguments fit its tool's schema, as all do that a sidecar sends.
pub struct CheckedCall {
    tool: Arc<Tool>,
    arguments: Json,
}

impl NamedCall {
    pub fn check(&self, declared: &CheckedDeclarations) -> Result<CheckedCall, Error> {
        let tool = declared.registry.named(&self.tool)?;
        Ok(CheckedCall { arguments: tool.spec.check(&self.arguments)?, tool })
    }
}

impl CheckedCall {
    /// Makes the call, and describes its outcome. A tool's error is not a mistake of the worker.
    pub async fn send(
        &self,
        connection: &mut KitConnection<'_>,
        wait: Duration,
    ) -> Result<String, Mistake> {
        let call = call_of(self.tool.name(), &self.tool.id, self.arguments.clone());
        if self.tool.validates {
            let params = ValidateParams { call: &call, convert: self.tool.converts, pickle: None };
            let result = match ask(connection, ValidateParams::METHOD, json!(params), wait).await? {
                Ok(result) => result,
                Err(error) => return Ok(format!("refused: {}", quote(&error.message))),
            };
            let validated: ValidateResult =
                serde_json::from_str(&result.to_string()).map_err(|_| {
                    Mistake::BadResult(format!(
                        "its answer to tools/validate has the wrong shape: {result}"
                    ))
                })?;
            if let Some(issue) = validated.issues.first() {
                return Ok(format!("refused: {}", quote(&issue.message)));
            }
        }
        connection.progress_token = Some(call.invocation_id.clone());
        let answer = ask(connection, ExecuteParams::METHOD, execute_params(&call), wait).await?;
        connection.progress_token = None;
        match answer {
            Ok(result) => Ok(format!("returned {}", quote(&value_of(&result)?.to_string()))),
            Err(error) => Ok(format!("failed with {}: {}", error.code, quote(&error.message))),
        }
    }
}

pub async fn call_unknown_tool(
    connection: &mut KitConnection<'_>,
    wait: Duration,
) -> Result<(), Mistake> {
    let call = call_of(UNKNOWN_TOOL, UNKNOWN_TOOL, Json::of(&json!({})));
    connection.progress_token = Some(call.invocation_id.clone());
    connection.queue_request(ExecuteParams::METHOD, execute_params(&call));
    let awaited = Awaited::AnswerTo("a call of an unknown tool");
    match connection.answer(awaited, wait).await? {
        Ok(_) => Err(Mistake::NoError(awaited)),
        Err(_) => Ok(()),
    }
}

/// Sends one request for a method that every worker must know, and waits for its answer.
async fn ask(
    connection: &mut KitConnection<'_>,
    method: &'static str,
    params: Value,
    wait: Duration,
) -> Result<WorkerAnswer, Mistake> {
    connection.queue_request(method, params);
    match connection.answer(Awaited::AnswerTo(method), wait).await? {
        Err(error) if error.code == METHOD_NOT_FOUND => Err(Mistake::NotImplemented(method)),
        answer => Ok(answer),
    }
}

fn call_of(tool: &str, tool_id: &str, arguments: Json) -> Call {
    let id = uuid::Uuid::now_v7().to_string();
    Call {
        tool: tool.to_owned(),
        tool_id: tool_id.to_owned(),
        arguments,
        invocation_id: id.clone(),
        call_id: id,
        request_id: None,
        context: Arc::default(),
    }
}

fn execute_params(call: &Call) -> Value {
    json!(ExecuteParams {
        call,
        progress: true,
        settled: Default::default(),
        idempotency_key: None,
        traceparent: None,
        pickle: None,
        attachment: None,
    })
}

fn value_of(result: &Value) -> Result<&Value, Mistake> {
    let value = result.get("value").ok_or_else(|| Mistake::NoValue(result.clone()))?;
    let mut keys = result.as_object().into_iter().flat_map(|members| members.keys());
    match keys.find(|key| !["value", "content", "attachment"].contains(&key.as_str())) {
        Some(key) => {
            Err(Mistake::BadResult(format!("its result has '{key}', which a sidecar drops")))
        }
        None => Ok(value),
    }
}
