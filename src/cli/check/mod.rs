//! `sidecall check`: finding the mistakes in a project's files, without calling a tool or a model.

mod against_ledger;
mod summary;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use self::summary::{CheckSummary, listed};
use super::error::{CliError, CliResult};
use super::interrupt::unless_interrupted;
use super::ledger::filter;
use super::options::{JsonFlag, StateFlag, ToolFlags, default_agents_file};
use super::output::counted;
use super::state::existing;
use crate::agents;
use crate::config::{Config, Limits};
use crate::diagnostic::{Diagnostic, Report, Severity, SourceFile};
use crate::protocol::{Error, ErrorKind};
use crate::providers::McpClient;
use crate::sidecar::Sidecar;
use crate::visible::describe_sandbox;

/// A larger file of tools has its error shown without its lines.
const LARGEST_QUOTED: usize = 8 << 20;

const EXAMPLES: &str = "\
Examples:
  sidecall check
  sidecall check agents.yaml --tools tools.py --strict
  sidecall check --against-ledger --since 7d

Tools are imported, which runs their files, but none is called.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_group("filters", |group| group.requires("against_ledger")))]
pub struct Args {
    /// Teams (.yaml), configuration (.toml), lists of MCP servers (.json) and tools (.py) [default:
    /// agents.yaml]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Fail on warnings too, or on recorded calls that cannot be judged
    #[arg(long)]
    strict: bool,
    /// Instead, try today's rules on the recorded calls, and list those whose verdict would change
    #[arg(long)]
    against_ledger: bool,
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    state: StateFlag,
    #[command(flatten)]
    output: JsonFlag,
    #[command(flatten)]
    filter: filter::Args,
}

/// What teams are checked against.
#[derive(Default)]
struct LoadedSetup {
    /// The names that a role may give a tool. `None` unless all the tools are known.
    tool_names: Option<Vec<String>>,
    limits: Limits,
}

pub async fn run(args: Args) -> CliResult {
    if args.against_ledger { check_against_ledger(args).await } else { check_files(args).await }
}

async fn check_against_ledger(args: Args) -> CliResult {
    let names_files = !args.files.is_empty();
    let (teams, setups) = sort_files(args.files, args.tools)?;
    if setups.len() > 1 || (names_files && !teams.is_empty()) {
        return Err(CliError::usage("--against-ledger takes one configuration, and no team."));
    }
    let flags = &setups[0];
    if flags.config.is_none() {
        return Err(CliError::usage("There are no rules to try. Name a sidecall.toml."));
    }
    let (config, store) = (flags.load()?, existing(&args.state.resolve()?).await?);
    let sidecar = flags.start_without_state(config, &args.state, McpClient::absent()).await?;
    let reevaluation = against_ledger::run(&sidecar, &store, args.filter, args.output.format());
    let totals = unless_interrupted(reevaluation).await.flatten();
    sidecar.stop().await;
    let totals = totals?;
    let has_failed = totals.has_changes() || (args.strict && totals.has_gaps());
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn check_files(args: Args) -> CliResult {
    let (teams, setups) = sort_files(args.files, args.tools)?;
    let mut summary = CheckSummary::default();
    summary.checked.extend(teams.iter().map(|team| team.display().to_string()));

    // With several configurations, teams are checked against the first.
    let mut first = None;
    for flags in setups {
        let found = check_setup(flags, &args.state, &mut summary).await?;
        first.get_or_insert(found);
    }
    let setup = first.unwrap_or_default();
    let reports = agents::in_turn(move || check_teams(&teams, &setup));
    summary.reports.extend(unless_interrupted(reports).await?);

    summary.print(args.output.format());
    let has_failed =
        summary.count(Severity::Error) > 0 || (args.strict && summary.count(Severity::Warning) > 0);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn check_teams(teams: &[PathBuf], setup: &LoadedSetup) -> Vec<Report> {
    let options = agents::PlanOptions {
        topic: None,
        tool_timeout: None,
        tools: setup.tool_names.as_deref(),
        allow_code: true,
        max_bytes: setup.limits.agents_file_bytes,
    };
    let check = |team: &PathBuf| match agents::read(team, options.max_bytes) {
        Ok(source) => agents::check(source, &options),
        Err(report) => *report,
    };
    teams.iter().map(check).collect()
}

/// Sorts the named files by their extension. Gives the teams, and the flags for each configuration
/// to load, of which there is at least one.
fn sort_files(
    files: Vec<PathBuf>,
    mut flags: ToolFlags,
) -> Result<(Vec<PathBuf>, Vec<ToolFlags>), CliError> {
    let mut teams = Vec::new();
    if files.is_empty() {
        teams.extend(default_agents_file());
    }
    let mut configs = Vec::from_iter(flags.config.take());
    for file in files {
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            Some("yaml" | "yml") => teams.push(file),
            Some("toml") if configs.contains(&file) => {}
            Some("toml") => configs.push(file),
            Some("json" | "jsonc") => flags.mcp_config.push(file),
            Some("py") => flags.tools.push(file.to_string_lossy().into_owned()),
            _ => {
                let file = file.display();
                return Err(CliError::usage(format!(
                    "{file} is not a .yaml, .toml, .json or .py file."
                )));
            }
        }
    }
    let with = |config| ToolFlags { config: Some(config), ..flags.clone() };
    let mut setups: Vec<_> = configs.into_iter().map(with).collect();
    if setups.is_empty() {
        let flags = flags.or_default_config();
        if teams.is_empty() && !flags.names_a_source() {
            let message = "There is nothing to check here. Name a file, or run `sidecall init`.";
            return Err(CliError::usage(message));
        }
        setups.push(flags);
    }
    Ok((teams, setups))
}

/// Loads a configuration and its tools, and adds what is wrong with them to `summary`.
async fn check_setup(
    flags: ToolFlags,
    state: &StateFlag,
    summary: &mut CheckSummary,
) -> Result<LoadedSetup, CliError> {
    let files = flags.config.iter().chain(&flags.mcp_config);
    summary.checked.extend(files.map(|path| path.display().to_string()));
    let config = flags.read_all();
    let is_config_valid = config.is_ok();
    let config = match config {
        Ok(config) => config,
        Err(report) => {
            summary.reports.push(*report);
            Config::default()
        }
    };
    summary.reports.extend(config.mcp_file_warnings.iter().cloned());
    // A lock is checked against the tools that `sidecall lock` sees.
    let client = if config.lock.is_some() {
        McpClient::with_all_capabilities()
    } else {
        McpClient::absent()
    };
    let sidecar = flags.start_without_state(flags.add_to(config)?, state, client).await?;
    let registry = sidecar.executor.registry();
    let loaded = unless_interrupted(registry.loaded()).await;
    sidecar.stop().await;
    loaded?;

    summary.notes.extend(sidecar.sources.notes());
    summary.notes.extend(sandbox_notes(&sidecar).await);
    let failures = registry.failures();
    summary.reports.extend(failures.iter().map(failure_report));
    let mut problems = registry.problems();
    if sidecar.launcher.telemetry.own_warnings() > 0 {
        let warning = Diagnostic::warning("loading the tools gave a warning");
        problems.push(warning.help("it is printed above, on stderr"));
    }
    let problems = problems.into_iter();
    summary.reports.extend(problems.map(|found| *Report::single(SourceFile::new("", ""), found)));
    let tools = registry.listed();
    if !tools.is_empty() {
        summary.checked.push(counted(tools.len() as u64, "tool"));
    }

    // With no source named, the tools are a host's, which registers them as it runs.
    let has_source = !tools.is_empty() || sidecar.sources.files().next().is_some();
    let knows_all_tools = is_config_valid
        && has_source
        && failures.is_empty()
        && sidecar.sources.mcp_servers().iter().all(|server| server.has_listed_tools());
    let known = knows_all_tools.then(|| sidecar.known_tools());
    summary.reports.extend(sidecar.config().all_warnings(known.as_deref()));
    let tool_names = knows_all_tools
        .then(|| tools.iter().flat_map(|tool| tool.names_in_agents_file()).collect());
    Ok(LoadedSetup { tool_names, limits: sidecar.config().limits })
}

/// What each sandbox grants to which tools, and what this system can enforce.
async fn sandbox_notes(sidecar: &Sidecar) -> Vec<String> {
    let tools = sidecar.executor.registry().listed();
    let config = sidecar.config();
    let named = config.sandboxes.iter();
    let mut sandboxes: Vec<_> =
        named.map(|(name, it)| (format!("The sandbox '{name}'"), it)).collect();
    for sandbox in tools.iter().filter_map(|tool| tool.runner.sandbox()) {
        if !sandboxes.iter().any(|(_, other)| *other == sandbox) {
            sandboxes.push(("A sandbox".to_owned(), sandbox));
        }
    }
    let mut notes = Vec::new();
    for (title, sandbox) in sandboxes {
        let inside = tools.iter().filter(|tool| tool.runner.sandbox() == Some(sandbox));
        let names: Vec<_> = inside.map(|tool| tool.name().to_owned()).collect();
        let grants = describe_sandbox(sandbox);
        notes.push(format!("{title} holds {}: {grants}.", listed(&names, "no tool")));
    }
    if !notes.is_empty() {
        notes.push(sidecar.supervisor.sandboxes.support.describe().await);
    }
    notes
}

/// Why a source of tools did not load, with the line of its file if the error names one.
fn failure_report(error: &Error) -> Report {
    let mut problem = Diagnostic::of_load_failure(error);
    let ErrorKind::InvalidFile { file: Some(file), line, column } = error.kind() else {
        return *Report::single(SourceFile::new("", ""), problem);
    };
    let here = std::env::current_dir().unwrap_or_default();
    let path = Path::new(file).strip_prefix(here).unwrap_or(Path::new(file));
    let source = SourceFile::read(path, LARGEST_QUOTED).unwrap_or_else(|unread| unread.source);
    problem.span = line.and_then(|line| source.rest_of_line(line, *column));
    *Report::single(source, problem)
}
