//! The errors of the protocol, with their codes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::Json;

/// A JSON-RPC error. Every error that the sidecar sends has this shape.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The error's code. Each `data.kind` has its own.
    pub code: i32,
    /// A message for the model to read. It names the tool, the cause and the fix, and has no
    /// traceback.
    pub message: String,
    pub data: Box<ErrorData>,
}

/// The details of an error, for programs.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ErrorData {
    #[serde(flatten)]
    pub kind: ErrorKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invocation_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    pub ran: Ran,
    /// The content blocks of an MCP tool that failed. Their text is also in `message`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Json>,
    /// The JSON-RPC error with which an MCP server answered the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_error: Option<Json>,
    // For `sidecall mcp`: the members of the failed tool's result other than `content`.
    #[serde(skip)]
    pub mcp_members: Option<Json>,
    // Whether the store's database cannot be reached, which may be temporary.
    #[serde(skip)]
    pub is_outage: bool,
}

/// Whether the tool was started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ran {
    Yes,
    No,
    Unknown,
}

/// One thing that is wrong with a call's arguments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Issue {
    /// A JSON pointer into the arguments; empty for the arguments as a whole.
    pub path: String,
    pub message: String,
}

/// Why an approval id cannot be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UnknownApprovalCause {
    NeverIssued,
    Answered,
    Cancelled,
    Used,
    /// Since the request was made, its tool has changed, or a budget with `action = "ask"` has run
    /// out.
    Void,
}

/// The kinds of error. Later versions may add more.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum ErrorKind {
    /// 1001: no tool has that name or id. `suggestions` lists similar names.
    UnknownTool { suggestions: Vec<String> },
    /// 1002: the arguments do not fit the tool. `issues` holds every problem.
    InvalidArguments { issues: Vec<Issue> },
    /// 1003: a rule, a hook or the approver refused the call.
    Denied { reason: String },
    /// 1004: the call is stored, and `tools/resume` runs it once it is approved.
    ApprovalPending {
        approval_id: String,
        /// Whether an equal call has already been approved, and only needs to be resumed.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        approved: bool,
    },
    /// 1005: the call ran out of time. `stopped` is false if the tool may still be running.
    Timeout { stopped: bool },
    /// 1006: the tool raised an error.
    ToolFailed {
        r#type: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        traceback: Option<String>,
    },
    /// 1007: the tool's process ended in the middle of the call.
    Crashed {
        /// The signal's name, such as `SIGSEGV`.
        #[serde(skip_serializing_if = "Option::is_none")]
        signal: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        exit_status: Option<i32>,
        /// The end of what the process wrote to stderr.
        stderr: String,
    },
    /// 1008: the sidecar has too much work in flight. The request may be sent again later.
    Overloaded,
    /// 1009: the request exceeds a limit. `limit` is its name, and `max` its value.
    Limit { limit: String, max: u64 },
    /// 1010: the approval id cannot be answered or resumed.
    UnknownApproval { why: UnknownApprovalCause },
    /// 1011: a file could not be loaded. Lines and columns count from 1.
    InvalidFile {
        #[serde(skip_serializing_if = "Option::is_none")]
        file: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        line: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        column: Option<u32>,
    },
    /// 1012: the ledger could not be read or written.
    StoreFailed,
    /// 1013: nobody answered the approval request in time.
    ApprovalExpired,
    /// 1014: the call was started before, but its outcome is not known. It is not run again.
    OutcomeUnknown,
    /// 1015: the store has no conversation with that id.
    UnknownConversation,
    /// 1016: during a replay, no recorded call matches this one.
    ReplayMismatch,
    /// -32800: the call was cancelled. `stopped` is false if the tool may still be running.
    Cancelled { stopped: bool },
    /// -32700: the frame is not JSON.
    ParseError,
    /// -32600: the message is not a JSON-RPC request, or may not be sent now.
    InvalidRequest,
    /// -32601: there is no such method.
    MethodNotFound,
    /// -32602: the params do not fit the method.
    InvalidParams,
    /// -32603: the sidecar has a bug.
    InternalError,
}

impl ErrorKind {
    /// The error's code, and its `kind` as the wire and the ledger spell it.
    pub fn code_and_name(&self) -> (i32, &'static str) {
        match self {
            Self::UnknownTool { .. } => (1001, "unknown_tool"),
            Self::InvalidArguments { .. } => (1002, "invalid_arguments"),
            Self::Denied { .. } => (1003, "denied"),
            Self::ApprovalPending { .. } => (1004, "approval_pending"),
            Self::Timeout { .. } => (1005, "timeout"),
            Self::ToolFailed { .. } => (1006, "tool_failed"),
            Self::Crashed { .. } => (1007, "crashed"),
            Self::Overloaded => (1008, "overloaded"),
            Self::Limit { .. } => (1009, "limit"),
            Self::UnknownApproval { .. } => (1010, "unknown_approval"),
            Self::InvalidFile { .. } => (1011, "invalid_file"),
            Self::StoreFailed => (1012, "store_failed"),
            Self::ApprovalExpired => (1013, "approval_expired"),
            Self::OutcomeUnknown => (1014, "outcome_unknown"),
            Self::UnknownConversation => (1015, "unknown_conversation"),
            Self::ReplayMismatch => (1016, "replay_mismatch"),
            Self::Cancelled { .. } => (-32800, "cancelled"),
            Self::ParseError => (-32700, "parse_error"),
            Self::InvalidRequest => (-32600, "invalid_request"),
            Self::MethodNotFound => (-32601, "method_not_found"),
            Self::InvalidParams => (-32602, "invalid_params"),
            Self::InternalError => (-32603, "internal_error"),
        }
    }

    pub fn limit(name: &str, max: usize) -> Self {
        Self::Limit { limit: name.to_owned(), max: max as u64 }
    }

    /// An error of this kind, for a call that did not run.
    pub fn error(self, message: impl Into<String>) -> Error {
        Error {
            code: self.code_and_name().0,
            message: message.into(),
            data: Box::new(ErrorData {
                kind: self,
                invocation_id: None,
                call_id: None,
                ran: Ran::No,
                content: None,
                server_error: None,
                mcp_members: None,
                is_outage: false,
            }),
        }
    }
}

impl Error {
    pub fn kind(&self) -> &ErrorKind {
        &self.data.kind
    }

    /// The error's `kind`, as the wire and the ledger spell it.
    pub fn kind_name(&self) -> &'static str {
        self.kind().code_and_name().1
    }

    pub fn is_cancel(&self) -> bool {
        matches!(self.kind(), ErrorKind::Cancelled { .. })
    }

    /// Whether it is certain that the tool was not started.
    pub fn did_not_run(&self) -> bool {
        self.data.ran == Ran::No
    }

    /// Says which call the error belongs to.
    pub fn for_call(mut self, invocation_id: String, call_id: String) -> Self {
        self.data.invocation_id = Some(invocation_id);
        self.data.call_id = Some(call_id);
        self
    }

    /// Appends a sentence to the message.
    pub fn adding(mut self, sentence: &str) -> Self {
        self.message = format!("{} {sentence}", self.message);
        self
    }

    /// The error as the ledger stores it. An MCP server's content and error are left out, because
    /// they may take megabytes and the message has their text.
    pub fn without_content(&self) -> Json {
        let mut error = self.clone();
        error.data.content = None;
        error.data.server_error = None;
        Json::of(&error)
    }

    pub fn ran(mut self, ran: Ran) -> Self {
        self.data.ran = ran;
        self
    }
}
