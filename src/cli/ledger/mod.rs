//! `sidecall ledger`: reading, checking and pruning the record of calls.

mod budgets;
mod export;
pub mod filter;
mod list;
mod maintain;
mod show;
mod stats;
mod style;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::error::{CliError, CliResult};
use super::options::{JsonFlag, StateFlag};
use super::output::{self, OutputFormat};
use super::state::{existing, existing_or_empty};

const EXAMPLES: &str = "\
Examples:
  sidecall ledger list --tool refund --since 2h
  sidecall ledger list --user-id ann --since 1d
  sidecall ledger show 5c1e09ab
  sidecall ledger export --format csv > calls.csv
  sidecall ledger prune --before 90d";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("state", |flag| flag.global(true)), mut_arg("json", |flag| flag.global(true)))]
pub struct Args {
    #[command(subcommand)]
    command: Option<LedgerCommand>,
    #[command(flatten)]
    state: StateFlag,
    #[command(flatten)]
    output: JsonFlag,
    /// A configuration file, for the `retention` and `durability` that prune goes by
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    #[command(flatten)]
    list: list::Args,
}

#[derive(clap::Subcommand)]
enum LedgerCommand {
    /// List the latest calls (the default)
    List(list::Args),
    /// Tell one call's story
    Show {
        /// An invocation's id or its start or end, an approval's id, or a call's id
        id: String,
    },
    /// Count calls, errors and cache hits, and time each tool
    Stats(filter::Args),
    /// Write the calls to stdout, oldest first
    Export(export::Args),
    /// Check that no record was changed, removed or moved
    Verify(maintain::VerifyArgs),
    /// Remove old calls, and leave checkpoints in their place
    Prune(maintain::PruneArgs),
    /// Show what each budget has been charged
    Budgets,
    /// Move the state from its folder to PostgreSQL, and close the folder
    Copy(maintain::CopyArgs),
    /// Print where the state is
    Path,
}

pub async fn run(args: Args) -> CliResult {
    let (state, format) = (args.state.resolve()?, args.output.format());
    if args.command.is_some() && args.list != list::Args::default() {
        return Err(CliError::usage(
            "Filters go after the subcommand: sidecall ledger list --tool X",
        ));
    }
    let config = args.config;
    match args.command.unwrap_or(LedgerCommand::List(args.list)) {
        LedgerCommand::List(args) => list::run(args, &state, format).await,
        LedgerCommand::Show { id } => show::run(&id, &existing(&state).await?, format).await,
        LedgerCommand::Stats(filter) => {
            stats::run(filter, &existing_or_empty(&state).await?, format).await
        }
        LedgerCommand::Export(args) => export::run(args, &existing_or_empty(&state).await?).await,
        LedgerCommand::Verify(args) => {
            maintain::verify(args, &existing(&state).await?, format).await
        }
        LedgerCommand::Prune(args) => maintain::prune(args, config, &state, format).await,
        LedgerCommand::Budgets => budgets::run(&existing_or_empty(&state).await?, format).await,
        LedgerCommand::Copy(args) => maintain::copy(args, &state, format).await,
        LedgerCommand::Path => {
            match format {
                OutputFormat::Json => output::json(&json!({ "path": state.to_string() })),
                OutputFormat::Text => output::line(&state),
            };
            Ok(ExitCode::SUCCESS)
        }
    }
}
