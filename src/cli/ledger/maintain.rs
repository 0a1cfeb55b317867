//! `sidecall ledger verify`, `prune` and `copy`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use crate::cli::error::{CliError, CliResult};
use crate::cli::options::ToolFlags;
use crate::cli::output::{self, GREEN, OutputFormat, RED, counted};
use crate::cli::state::nothing_recorded;
use crate::cli::terminal::visible;
use crate::protocol::Moment;
use crate::store::{self, AuditReport, KEY_VARIABLE, Pruned, StateLocation, Store};

#[derive(clap::Args)]
pub struct VerifyArgs {
    /// With SIDECALL_LEDGER_KEY set, also accept what was written without it
    #[arg(long)]
    allow_unsigned: bool,
}

pub async fn verify(args: VerifyArgs, store: &Store, format: OutputFormat) -> CliResult {
    let report = if args.allow_unsigned {
        store.verify_allowing_unsigned().await?
    } else {
        store.verify().await?
    };
    match format {
        OutputFormat::Json => _ = output::json(&report),
        OutputFormat::Text if report.ok => print_passed(&report),
        OutputFormat::Text => print_failed(&report),
    }
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_passed(report: &AuditReport) {
    output::line(format!(
        "{GREEN}ok{GREEN:#}: {} in {}, and {}.",
        counted(report.records, "record"),
        counted(report.sessions, "session"),
        counted(report.checkpoints, "checkpoint"),
    ));
    if !report.keyed {
        output::line(format!(
            "Without {KEY_VARIABLE}, whoever can write the store could have rehashed it."
        ));
    } else if report.unsigned_sessions > 0 {
        let sessions = counted(report.unsigned_sessions, "session");
        output::line(format!("Unsigned, so that anybody could have written it: {sessions}."));
    }
    if report.open_sessions > 0 {
        let sessions = counted(report.open_sessions, "session");
        output::line(format!("Running or killed, so that its end is not sealed: {sessions}."));
    }
}

fn print_failed(report: &AuditReport) {
    for problem in &report.problems {
        let call = problem.invocation_id.as_ref().map(|id| format!(" (call {})", visible(id)));
        output::line(format!("{}{}", problem.message, call.unwrap_or_default()));
    }
    let listed = report.problems.len() as u64;
    let rest = (report.problem_count > listed).then(|| format!("; the first {listed} are listed"));
    output::line(format!(
        "{RED}failed{RED:#}: {} in {}{}.",
        counted(report.problem_count, "problem"),
        counted(report.records, "record"),
        rest.unwrap_or_default(),
    ));
}

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Remove calls that ended before an age (30d), a date or a time [default: `retention`]
    #[arg(long, visible_alias = "older-than", value_name = "WHEN")]
    before: Option<Moment>,
    /// Only count them
    #[arg(long)]
    dry_run: bool,
    /// Then shrink the file. Calls wait meanwhile, and fail after 10 s
    #[arg(long, conflicts_with = "dry_run")]
    compact: bool,
}

pub async fn prune(
    args: PruneArgs,
    config: Option<PathBuf>,
    state: &StateLocation,
    format: OutputFormat,
) -> CliResult {
    let config = ToolFlags { config, ..ToolFlags::default() }.or_default_config().read_config()?;
    let before = args.before.or(config.retention.map(Moment::Ago)).ok_or_else(|| {
        CliError::usage(
            "Say what to remove, as in --before 90d, or set `retention` in sidecall.toml.",
        )
    })?;
    let mut pruned = Pruned::default();
    if state.has_store().await? {
        let store = Store::open(state, &config).await?;
        let result = prune_store(&store, before, &args).await;
        store.close().await;
        pruned = result?;
    } else {
        output::note(nothing_recorded(state));
    }
    if format == OutputFormat::Json {
        output::json(&pruned);
        return Ok(ExitCode::SUCCESS);
    }
    let verb = if args.dry_run { "Would remove" } else { "Removed" };
    output::line(format!("{verb} {}.", counted(pruned.removed, "call")));
    if pruned.kept > 0 {
        let kept = counted(pruned.kept, "older call");
        output::line(format!("Kept {kept}: under way, or ended since then."));
    }
    Ok(ExitCode::SUCCESS)
}

async fn prune_store(store: &Store, before: Moment, args: &PruneArgs) -> Result<Pruned, CliError> {
    let before = before.as_of(store.now());
    if args.dry_run {
        return Ok(store.count_prunable(before).await?);
    }
    let pruned = store.prune(before).await?;
    if args.compact {
        store.compact().await?;
    }
    Ok(pruned)
}

#[derive(clap::Args)]
pub struct CopyArgs {
    /// A postgresql:// URL. No call may have been made there yet
    #[arg(long, value_name = "URL")]
    to: String,
}

pub async fn copy(args: CopyArgs, state: &StateLocation, format: OutputFormat) -> CliResult {
    let to = StateLocation::resolve(Some(&args.to)).map_err(CliError::setup)?;
    let (StateLocation::Folder(folder), StateLocation::Postgres(address)) = (state, &to) else {
        return Err(CliError::usage(
            "A state is copied from a folder (--state) to a postgresql:// URL (--to).",
        ));
    };
    if !state.has_store().await? {
        return Err(CliError::usage(nothing_recorded(state)));
    }
    let records = store::copy(folder, address).await?;
    if format == OutputFormat::Json {
        output::json(&json!({ "records": records.unwrap_or(0), "to": to.to_string() }));
        return Ok(ExitCode::SUCCESS);
    }
    output::line(match records {
        Some(records) => format!("Copied {} to {to}.", counted(records, "record")),
        None => format!("The state has been copied to {to} already."),
    });
    output::line(format!("{state} can still be read, but no sidecar will use it again."));
    Ok(ExitCode::SUCCESS)
}
