//! `workspace/executeCommand`: a call for an editor that knows only LSP.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use gen_lsp_types as lsp;
use serde::Deserialize;
use tokio::sync::mpsc;

use super::dialog;
use super::progress::ProgressBar;
use super::state::Editor;
use crate::config::Limits;
use crate::executor::Origin;
use crate::json::{Document, Kind};
use crate::protocol::{CallParams, CallResult, Error, ErrorKind, Json, Request};
use crate::rpc::parse_params;
use crate::server::requests::OpenRequest;

pub const CALL: &str = "sidecall.call";
/// Reports beyond these are dropped until the editor has caught up.
const MOST_REPORTS: usize = 64;
/// More characters than a message shows.
const LONGEST_RESULT: usize = 1000;

/// LSP's `ExecuteCommandParams`, with the arguments as they were written.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandParams {
    command: String,
    arguments: Option<Json>,
    work_done_token: Option<lsp::ProgressToken>,
}

pub struct Command {
    call: CallParams,
    work_done_token: Option<lsp::ProgressToken>,
}

pub fn prepare(editor: &Editor, params: CommandParams) -> Result<Command, Error> {
    let limits = &editor.connection.sidecar.config.limits;
    Ok(Command { call: call_params(&params, limits)?, work_done_token: params.work_done_token })
}

pub async fn execute(
    editor: Arc<Editor>,
    Command { call, work_done_token }: Command,
    request: OpenRequest,
) -> Result<CallResult, Error> {
    let name = call.name.clone().or(call.tool_id.clone()).unwrap_or_default();
    let (reports, mut reported) = mpsc::channel::<Json>(MOST_REPORTS);
    let origin = Origin {
        mcp_meta: None,
        request_id: request.id,
        cancel: request.cancel,
        approver: Arc::new(dialog::DialogApprover(Arc::clone(editor.peer()))),
        progress: Some(Arc::new(move |value| _ = reports.try_send(value))),
    };

    let mut bar = None;
    let show_progress = async {
        bar = ProgressBar::begin(&editor, work_done_token, &name, &origin.cancel).await;
        while let (Some(bar), Some(value)) = (&bar, reported.recv().await) {
            bar.report(value).await;
        }
        pending::<Infallible>().await
    };
    let result = tokio::select! {
        biased;
        never = show_progress => match never {},
        result = editor.connection.executor().call(call, origin.clone()) => result,
    };
    while let (Some(bar), Ok(value)) = (&bar, reported.try_recv()) {
        bar.report(value).await;
    }

    // Editors show a command's error, but not its result.
    let result = result?;
    let text = result.text.as_deref().unwrap_or(result.value.text());
    dialog::tell(
        editor.peer(),
        lsp::MessageType::Info,
        &format!("{name}: {text:.LONGEST_RESULT$}"),
    );
    Ok(result)
}

fn call_params(params: &CommandParams, limits: &Limits) -> Result<CallParams, Error> {
    let refuse = |message: String| Err(ErrorKind::InvalidParams.error(message));
    if params.command != CALL {
        return refuse(format!(
            "There is no command '{:.200}'. The only one is '{CALL}'.",
            params.command
        ));
    }
    let given = Document::parse(params.arguments.as_ref().map_or("[]", Json::text));
    let mut items = given.root().items();
    let (first, second, third) = (items.next(), items.next(), items.next());
    let call = match (first.map(|first| (first.kind(), first.text())), second, third) {
        (Some((Kind::Object, call)), None, _) => call.to_owned(),
        (Some((Kind::String, name)), arguments, None) => {
            let arguments = arguments.map_or("null", |arguments| arguments.text());
            format!(r#"{{"name":{name},"arguments":{arguments}}}"#)
        }
        _ => return refuse(format!("'{CALL}' takes a tool's name, and then its arguments.")),
    };
    parse_params(CallParams::METHOD, &call, limits)
}
