//! `sidecall call`: one call of one tool, for a person or a script.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use super::error::{CliError, CliResult};
use super::options::{
    APPROVAL_MODES, JsonFlag, NOBODY_CAN_ANSWER, ReplayFlag, StateFlag, ToolFlags, seconds,
};
use super::output::{self, DIM, OutputFormat, RED, visible_lines};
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
    #[arg(long, value_name = "MODE", default_value = "wait", value_parser = APPROVAL_MODES)]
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

pub async fn run(args: Args) -> CliResult {
    let approval = match serde_json::from_value(args.approval.into()) {
        Ok(ApprovalMode::Wait) if !prompt::has_terminal() => ApprovalMode::Deny,
        mode => mode.map_err(|error| CliError::usage(error.to_string()))?,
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
        return Err(CliError::usage(NOBODY_CAN_ANSWER));
    }
    let sidecar = Sidecar::start(settings).await.map_err(CliError::setup)?;
    let result = run_at_terminal(|origin| sidecar.executor.call(params, origin)).await;
    sidecar.stop().await;
    let report = sidecar.executor.recording().map(Recording::report);
    let mismatches = report.map(|report| report.mismatches.first).unwrap_or_default();
    print_mismatches(&mismatches, result.as_ref().err());
    print_result(&result?, args.output.format());
    Ok(if mismatches.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prints a replay's mismatches, without repeating the call's `error`, which is printed next.
fn print_mismatches(mismatches: &[String], error: Option<&Error>) {
    if error.is_some_and(|error| *error.kind() == ErrorKind::ReplayMismatch) {
        return;
    }
    let printed_next = error.map_or("", |error| &error.message);
    for text in mismatches {
        let text = text.strip_suffix(printed_next).unwrap_or(text);
        output::note(format_args!("{RED}mismatch:{RED:#} {}", visible_lines(text)));
    }
}

fn read_arguments(given: &str) -> Result<Json, CliError> {
    let text = match given {
        "-" => std::io::read_to_string(std::io::stdin())
            .map_err(|error| CliError::usage(format!("stdin cannot be read: {error}")))?,
        _ => given.to_owned(),
    };
    let parsed = serde_json::from_str::<Box<RawValue>>(text.trim_start_matches('\u{feff}'));
    parsed.map(Json::from).map_err(|error| {
        CliError::usage(format!(
            r#"The arguments are not JSON: {error}. Quote them like this: '{{"name": "value"}}'"#
        ))
    })
}

/// Runs a call for the person at the terminal, who sees its progress, is asked for its approval,
/// and stops it with Ctrl-C.
pub async fn run_at_terminal<T, F>(call: impl FnOnce(Origin) -> F) -> Result<T, Error>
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
    let interrupted = sys::termination(sys::CtrlC::Ends)
        .map_err(|error| ErrorKind::InternalError.error(error.to_string()))?;
    // This never ends, so that a cancelled call can still stop its tool and record its outcome.
    let cancel_on_signal = async {
        interrupted.await;
        origin.cancel.cancel();
        std::future::pending().await
    };
    tokio::select! {
        outcome = call(origin.clone()) => outcome,
        never = cancel_on_signal => never,
    }
}

/// Text is printed as it is, and anything else as JSON. Only a terminal gets control characters
/// spelt out.
pub fn print_result(result: &CallResult, format: OutputFormat) {
    if format == OutputFormat::Json {
        output::json(result);
        return;
    }
    let text = match &result.text {
        Some(text) => text.clone(),
        None => match serde_json::from_str(result.value.text()) {
            Ok(serde_json::Value::String(text)) => text,
            Ok(value) => format!("{value:#}"),
            Err(_) => result.value.text().to_owned(),
        },
    };
    let mut stdout = std::io::stdout();
    let text = if stdout.is_terminal() { visible_lines(&text) } else { text };
    _ = writeln!(stdout, "{}", text.strip_suffix('\n').unwrap_or(&text));
}
