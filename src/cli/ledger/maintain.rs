//! `sidecall ledger verify` and `sidecall ledger prune`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::filter;
use super::wording::count;
use crate::cli::options::ToolFlags;
use crate::cli::outcome::{Failure, Outcome};
use crate::cli::output;
use crate::cli::output::{GREEN, RED};
use crate::cli::state::nothing_recorded;
use crate::cli::terminal::visible;
use crate::protocol::Time;
use crate::store::{KEY_VARIABLE, Pruned, StateDir, Store, Verdict};

#[derive(clap::Args)]
pub struct VerifyArgs {
    /// With SIDECALL_LEDGER_KEY set, also accept what was written without it
    #[arg(long)]
    allow_unsigned: bool,
}

pub async fn verify(args: VerifyArgs, store: &Store, json: bool) -> Outcome {
    let verdict = store.verify(args.allow_unsigned).await?;
    match (json, verdict.ok) {
        (true, _) => _ = output::json(&verdict),
        (false, true) => passed(&verdict),
        (false, false) => failed(&verdict),
    }
    Ok(if verdict.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn passed(verdict: &Verdict) {
    output::line(format!(
        "{GREEN}ok{GREEN:#}: {} in {}, and {}.",
        count(verdict.records, "record"),
        count(verdict.sessions, "session"),
        count(verdict.checkpoints, "checkpoint"),
    ));
    if !verdict.keyed {
        output::line(format!(
            "Without {KEY_VARIABLE}, whoever can write the store could have rehashed it."
        ));
    } else if verdict.unsigned_sessions > 0 {
        let sessions = count(verdict.unsigned_sessions, "session");
        output::line(format!("Unsigned, so that anybody could have written it: {sessions}."));
    }
    if verdict.open_sessions > 0 {
        let sessions = count(verdict.open_sessions, "session");
        output::line(format!("Running or killed, so that its end is not sealed: {sessions}."));
    }
}

fn failed(verdict: &Verdict) {
    for problem in &verdict.problems {
        let call = problem.invocation_id.as_ref().map(|id| format!(" (call {})", visible(id)));
        output::line(format!("{}{}", problem.message, call.unwrap_or_default()));
    }
    let listed = verdict.problems.len() as u64;
    let rest = (verdict.problem_count > listed).then(|| format!("; the first {listed} are listed"));
    output::line(format!(
        "{RED}failed{RED:#}: {} in {}{}.",
        count(verdict.problem_count, "problem"),
        count(verdict.records, "record"),
        rest.unwrap_or_default(),
    ));
}

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Remove calls that ended before an age (30d), a date or a time [default: `retention`]
    #[arg(long, visible_alias = "older-than", value_name = "WHEN", value_parser = filter::moment)]
    before: Option<Time>,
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
    state: &StateDir,
    json: bool,
) -> Outcome {
    let mut config = ToolFlags { config, ..ToolFlags::default() }.or_default_config().load()?;
    // Taken out, or opening the store would apply it, even in a dry run.
    let retention = config.retention.take().map(filter::ago);
    let before = args.before.or(retention).ok_or_else(|| {
        Failure::usage(
            "Say what to remove, as in --before 90d, or set `retention` in sidecall.toml.",
        )
    })?;
    let mut pruned = Pruned::default();
    if state.has_store()? {
        let store = Store::open(state, &config)?;
        let done = async {
            pruned = store.prune(before, args.dry_run).await?;
            if args.compact { store.compact().await } else { Ok(()) }
        };
        let done = done.await;
        store.close().await;
        done?;
    } else {
        output::note(nothing_recorded(state));
    }
    if json {
        output::json(&pruned);
        return Ok(ExitCode::SUCCESS);
    }
    let verb = if args.dry_run { "Would remove" } else { "Removed" };
    output::line(format!("{verb} {}.", count(pruned.removed, "call")));
    if pruned.kept > 0 {
        let kept = count(pruned.kept, "older call");
        output::line(format!("Kept {kept}: under way, or ended since then."));
    }
    Ok(ExitCode::SUCCESS)
}
