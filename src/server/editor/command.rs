//! `workspace/executeCommand`: the commands, and their arguments.

use std::sync::Arc;

use gen_lsp_types as lsp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::state::Editor;
use super::{call, inbox};
use crate::config::Limits;
use crate::json::{Document, Kind};
use crate::protocol::{
    CallParams, CallResult, Empty, Error, ErrorKind, Json, Request, RespondParams,
};
use crate::rpc::parse_params;
use crate::server::requests::OpenRequest;

const CALL: &str = "sidecall.call";
const SKELETON: &str = "sidecall.skeleton";
const APPROVAL_ARGUMENTS: &str = "sidecall.approvalArguments";
const APPROVE: &str = "sidecall.approve";
pub const NAMES: [&str; 4] = [CALL, SKELETON, APPROVAL_ARGUMENTS, APPROVE];

/// LSP's `ExecuteCommandParams`, with the arguments as they were written.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandParams {
    command: String,
    arguments: Option<Json>,
    work_done_token: Option<lsp::ProgressToken>,
}

pub enum EditorCommand {
    Call(Box<CallParams>, Option<lsp::ProgressToken>),
    Skeleton { tool: String },
    ApprovalArguments { approval_id: String },
    Approve(RespondParams),
}

#[derive(Clone, serde::Serialize)]
#[serde(untagged)]
pub enum CommandResult {
    Called(Box<CallResult>),
    Text(String),
    Done(Empty),
}

/// An approval's id, the edited arguments, and who approves.
#[derive(Deserialize)]
struct ApproveArguments(String, String, #[serde(default)] Option<String>);

pub fn prepare(editor: &Editor, params: CommandParams) -> Result<EditorCommand, Error> {
    match params.command.as_str() {
        CALL => {
            let call = params.call(&editor.connection.sidecar.config().limits)?;
            Ok(EditorCommand::Call(Box::new(call), params.work_done_token))
        }
        SKELETON => params.read("a tool's name").map(|(tool,)| EditorCommand::Skeleton { tool }),
        APPROVAL_ARGUMENTS => {
            let (approval_id,) = params.read("a request's approvalId")?;
            Ok(EditorCommand::ApprovalArguments { approval_id })
        }
        APPROVE => {
            let ApproveArguments(approval_id, text, by) = params
                .read("a request's approvalId, and then its arguments as a string of JSON")?;
            inbox::approval_with_edit(approval_id, &text, by).map(EditorCommand::Approve)
        }
        other => Err(ErrorKind::InvalidParams.error(format!(
            "There is no command '{other:.200}'. The commands are {}.",
            NAMES.join(", ")
        ))),
    }
}

pub async fn execute(
    editor: Arc<Editor>,
    command: EditorCommand,
    request: OpenRequest,
) -> Result<CommandResult, Error> {
    Ok(match command {
        EditorCommand::Call(params, token) => {
            CommandResult::Called(Box::new(call::call(editor, *params, token, request).await?))
        }
        EditorCommand::Skeleton { tool } => {
            request.unless_cancelled(editor.registry().loaded()).await?;
            CommandResult::Text(skeleton(&editor, &tool)?)
        }
        EditorCommand::ApprovalArguments { approval_id } => {
            CommandResult::Text(inbox::arguments(&editor, approval_id).await?)
        }
        EditorCommand::Approve(answer) => {
            CommandResult::Done(inbox::approve(&editor, answer, request).await?)
        }
    })
}

fn skeleton(editor: &Editor, name: &str) -> Result<String, Error> {
    let spec = &editor.registry().named(name)?.spec;
    let skeleton = spec.schema.skeleton(&|value| spec.own_secrets().mask_value(&mut value.clone()));
    Ok(inbox::indented(&skeleton.to_string()))
}

impl CommandParams {
    fn arguments(&self) -> &str {
        self.arguments.as_ref().map_or("[]", Json::text)
    }

    fn read<T: DeserializeOwned>(&self, wanted: &str) -> Result<T, Error> {
        serde_json::from_str(self.arguments()).map_err(|_| self.refusal(wanted))
    }

    fn refusal(&self, wanted: &str) -> Error {
        ErrorKind::InvalidParams.error(format!("'{}' takes {wanted}.", self.command))
    }

    fn call(&self, limits: &Limits) -> Result<CallParams, Error> {
        let given = Document::parse(self.arguments());
        let mut items = given.root().items();
        let first = items.next();
        let second = items.next();
        let third = items.next();
        let call = match (first.map(|first| (first.kind(), first.text())), second, third) {
            (Some((Kind::Object, call)), None, _) => call.to_owned(),
            (Some((Kind::String, name)), arguments, None) => {
                let arguments = arguments.map_or("null", |arguments| arguments.text());
                format!(r#"{{"name":{name},"arguments":{arguments}}}"#)
            }
            _ => return Err(self.refusal("a tool's name, and then its arguments")),
        };
        parse_params(CallParams::METHOD, &call, limits)
    }
}
