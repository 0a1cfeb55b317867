//! `sidecall ledger`: reading, checking and pruning the record of calls.

mod budgets;
mod export;
pub mod filter;
mod list;
mod maintain;
mod show;
mod stats;
mod table;
pub mod wording;

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::options::{JsonFlag, StateFlag};
use super::outcome::{Failure, Outcome};
use super::output;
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
    command: Option<Command>,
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
enum Command {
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

pub async fn run(args: Args) -> Outcome {
    let (state, json) = (args.state.resolve()?, args.output.json);
    if args.command.is_some() && args.list != list::Args::default() {
        return Err(Failure::usage(
            "Filters go after the subcommand: sidecall ledger list --tool X",
        ));
    }
    let config = args.config;
    match args.command.unwrap_or(Command::List(args.list)) {
        Command::List(args) => list::run(args, &state, json).await,
        Command::Show { id } => show::run(&id, &existing(&state).await?, json).await,
        Command::Stats(filter) => stats::run(filter, &existing_or_empty(&state).await?, json).await,
        Command::Export(args) => export::run(args, &existing_or_empty(&state).await?).await,
        Command::Verify(args) => maintain::verify(args, &existing(&state).await?, json).await,
        Command::Prune(args) => maintain::prune(args, config, &state, json).await,
        Command::Budgets => budgets::run(&existing_or_empty(&state).await?, json).await,
        Command::Copy(args) => maintain::copy(args, &state, json).await,
        Command::Path => {
            if json {
                output::json(&json!({ "path": state.to_string() }));
            } else {
                output::line(&state);
            }
            Ok(ExitCode::SUCCESS)
        }
    }
}
