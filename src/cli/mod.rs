//! The command line, one file a command.

mod approvals;
mod call;
mod check;
mod error;
mod init;
mod interrupt;
mod ledger;
mod list;
mod lock;
mod mcp;
mod options;
mod output;
mod prompt;
mod run;
mod schema;
mod serve;
mod state;
#[cfg(test)]
mod surface;
mod terminal;
mod test;
mod ui;

use std::process::ExitCode;

use clap::builder::styling::{AnsiColor, Styles};
use clap::{ArgMatches, CommandFactory, Parser, Subcommand};

use self::error::CliResult;
use self::output::OutputFormat;
use crate::providers::Tool;
use crate::{logging, sys};

const STYLES: Styles = Styles::styled()
    .header(AnsiColor::Green.on_default().bold())
    .usage(AnsiColor::Green.on_default().bold())
    .literal(AnsiColor::Cyan.on_default().bold())
    .placeholder(AnsiColor::Cyan.on_default());

const EXAMPLES: &str = "\
Examples:
  sidecall init
  sidecall list --tools tools.py
  sidecall call add '{\"a\": 1, \"b\": 2}' --tools tools.py
  sidecall run agents.yaml --tools tools.py

Exit status: 0 fine, 1 the call or check failed, 2 wrong usage or configuration.";

/// Runs an AI agent's tools: validated, approved, recorded, and stopped for real.
#[derive(Parser)]
#[command(name = "sidecall", version, styles = STYLES, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Serve tools by JSON-RPC on stdin and stdout
    Serve(serve::Args),
    /// List the tools
    List(list::Args),
    /// Call one tool
    Call(call::Args),
    /// Run the team of an agents.yaml
    Run(run::Args),
    /// Check agents.yaml, sidecall.toml and tools, without calling a model
    Check(check::Args),
    /// Write a first agents.yaml, tools.py and sidecall.toml
    Init(init::Args),
    /// Serve the same tools to an MCP host
    Mcp(mcp::Args),
    /// Pin the tools of the MCP servers as they are now
    Lock(lock::Args),
    /// Answer approval requests from another terminal
    Approvals(approvals::Args),
    /// Read, check and prune the record of calls
    Ledger(Box<ledger::Args>),
    /// Serve the inbox and the ledger to a browser
    Ui(Box<ui::Args>),
    /// Play JSON-RPC transcripts against a server
    Test(test::Args),
    /// Print the JSON Schema of sidecall.toml, agents.yaml or the protocol
    Schema(schema::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(sidecall completions bash)")]
    Completions { shell: clap_complete::Shell },
}

impl CliCommand {
    async fn run(self) -> CliResult {
        match self {
            Self::Serve(args) => serve::run(args).await,
            Self::List(args) => list::run(args).await,
            Self::Call(args) => call::run(args).await,
            Self::Run(args) => run::run(args).await,
            Self::Check(args) => check::run(args).await,
            Self::Init(args) => init::run(args).await,
            Self::Mcp(args) => mcp::run(args).await,
            Self::Lock(args) => lock::run(args).await,
            Self::Approvals(args) => approvals::run(args).await,
            Self::Ledger(args) => ledger::run(*args).await,
            Self::Ui(args) => ui::run(*args).await,
            Self::Test(args) => test::run(args).await,
            Self::Schema(args) => schema::run(&args),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "sidecall", &mut script);
                output::line(String::from_utf8_lossy(&script).trim_end());
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

pub fn main(functions: Vec<Tool>) -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == sys::confine::WARDEN_COMMAND) {
        return sys::confine::run_warden();
    }
    sys::return_freed_memory();
    _ = options::FUNCTIONS.set(functions);
    let matches = Cli::command().get_matches();

    let cli = <Cli as clap::FromArgMatches>::from_arg_matches(&matches)
        .unwrap_or_else(|error| error.exit());

    let outcome = match sys::runtime() {
        Ok(runtime) => {
            let outcome = runtime.block_on(async {
                sys::survive_file_size_limit()?;
                cli.command.run().await
            });
            // A blocking thread may still be reading a terminal, so the runtime must not wait for
            // it.
            runtime.shutdown_background();
            outcome
        }
        Err(error) => Err(error.into()),
    };
    logging::finish();
    outcome.unwrap_or_else(|failure| failure.print(format_of_errors(&matches)))
}

/// An error is printed as JSON if the command, or any of its subcommands, was given `--json`.
fn format_of_errors(matches: &ArgMatches) -> OutputFormat {
    if matches!(matches.try_get_one("json"), Ok(Some(true))) {
        return OutputFormat::Json;
    }
    matches.subcommand().map_or(OutputFormat::Text, |(_, inner)| format_of_errors(inner))
}
