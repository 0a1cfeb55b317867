//! `sidecall call`.

use std::io::{IsTerminal, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use super::options::{JsonFlag, ReplayFlag, StateFlag, ToolFlags};
use super::outcome::{Failure, Outcome};
use super::output::{self, DIM, RED, visible_lines};
use super::prompt;
use super::terminal::visible;
use crate::executor::{Origin, Recording};
use crate::protocol::{
    ApprovalMode, CallParams, CallResult, Context, Error, ErrorKind, Json, Seconds,
};
use crate::sidecar::Sidecar;
use crate::sys;

const EXAMPLES: &str = r#"Examples:
  sidecall call add '{"a": 1, "b": 2}' --tools tools.py
  sidecall call refund - --approval defer < refund.json"#;

pub const NOBODY_CAN_ANSWER: &str =
    "No other process can answer a request that is kept in :memory:. Name a folder.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The tool's name
    name: String,
    /// The arguments as a JSON object, or - to read them from stdin
    #[arg(value_name = "JSON")]
    arguments: Option<String>,
    /// Stop the tool after this long, if its own timeout is not shorter
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Seconds>,
    /// Who is calling, as a JSON object, such as {"userId": "u1"}
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Context>(text))]
    context: Option<Context>,
    /// How to ask if the call needs approval. With wait, it is asked on the terminal, and denied
    /// without one
    #[arg(long, value_name = "MODE", default_value = "wait", value_parser = ["wait", "external", "defer", "deny"])]
    approval: String,
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    state: StateFlag,
    #[command(flatten)]
    replay: ReplayFlag,
    #[command(flatten)]
    output: JsonFlag,
}

pub fn seconds(text: &str) -> Result<Seconds, &'static str> {
    text.parse().ok().and_then(Seconds::new).ok_or("expected a number of seconds, such as 2.5")
}

pub async fn run(args: Args) -> Outcome {
    let approval = match serde_json::from_value(args.approval.into()) {
        Ok(ApprovalMode::Wait) if !prompt::has_terminal() => ApprovalMode::Deny,
        mode => mode.map_err(|error| Failure::usage(error.to_string()))?,
    };
    let params = CallParams {
        name: Some(args.name),
        arguments: args.arguments.as_deref().map(read_arguments).transpose()?,
        timeout: args.timeout,
        context: args.context,
        approval: Some(approval),
        ..CallParams::default()
    };
    let settings = args.tools.or_default_config().settings_for_calls(&args.state, &args.replay)?;
    let is_for_others = matches!(approval, ApprovalMode::External | ApprovalMode::Defer);
    if is_for_others && !settings.state.is_shared() && args.replay.replay.is_none() {
        return Err(Failure::usage(NOBODY_CAN_ANSWER));
    }
    let sidecar = Sidecar::start(settings).await.map_err(Failure::setup)?;
    let result = attended(|origin| sidecar.executor.call(params, origin)).await;
    sidecar.stop().await;
    let report = sidecar.executor.recording().map(Recording::report);
    let mismatches = report.map(|report| report.mismatches.first).unwrap_or_default();
    if !result.as_ref().is_err_and(|error| *error.kind() == ErrorKind::ReplayMismatch) {
        let printed_next = result.as_ref().err().map_or("", |error| &error.message);
        for text in &mismatches {
            let text = text.strip_suffix(printed_next).unwrap_or(text);
            output::note(format_args!("{RED}mismatch:{RED:#} {}", visible_lines(text)));
        }
    }
    print_result(&result?, args.output.json);
    Ok(ExitCode::from(u8::from(!mismatches.is_empty())))
}

fn read_arguments(given: &str) -> Result<Json, Failure> {
    let mut text = given.to_owned();
    if given == "-" {
        text.clear();
        std::io::stdin()
            .read_to_string(&mut text)
            .map_err(|error| Failure::usage(format!("stdin cannot be read: {error}")))?;
    }
    let parsed = serde_json::from_str::<Box<RawValue>>(text.trim_start_matches('\u{feff}'));
    parsed.map(Json::from).map_err(|error| {
        Failure::usage(format!(
            r#"The arguments are not JSON: {error}. Quote them like this: '{{"name": "value"}}'"#
        ))
    })
}

/// Runs a call for the person at the terminal, who sees its progress, is asked for its approval,
/// and stops it with Ctrl-C.
pub async fn attended<T, F>(call: impl FnOnce(Origin) -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let origin = Origin {
        request_id: None,
        mcp_meta: None,
        cancel: CancellationToken::new(),
        approver: Arc::new(prompt::TerminalApprover),
        progress: Some(Arc::new(|value| {
            output::note(format_args!("{DIM}{}{DIM:#}", visible(value.text())))
        })),
    };
    let interrupted = sys::termination(true)
        .map_err(|error| ErrorKind::InternalError.error(error.to_string()))?;
    let attend = async {
        interrupted.await;
        origin.cancel.cancel();
        std::future::pending().await
    };
    tokio::select! {
        outcome = call(origin.clone()) => outcome,
        never = attend => never,
    }
}

/// Text is printed as it is, and anything else as JSON. Only a terminal gets control characters
/// spelt out.
pub fn print_result(result: &CallResult, as_json: bool) {
    if as_json {
        output::json(result);
        return;
    }
    let text =
        result.text.clone().unwrap_or_else(|| match serde_json::from_str(result.value.text()) {
            Ok(serde_json::Value::String(text)) => text,
            Ok(value) => format!("{value:#}"),
            Err(_) => result.value.text().to_owned(),
        });
    let mut stdout = std::io::stdout();
    let text = if stdout.is_terminal() { visible_lines(&text) } else { text };
    _ = writeln!(stdout, "{}", text.strip_suffix('\n').unwrap_or(&text));
}
