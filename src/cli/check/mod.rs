//! `sidecall check`.

mod against_ledger;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

use self::against_ledger::Format;
use super::ledger::filter;
use super::options::{JsonFlag, StateFlag, ToolFlags};
use super::outcome::{Failure, Outcome};
use super::output;
use super::state::existing;
use super::terminal::visible;
use crate::agents;
use crate::config::{Config, Limits};
use crate::diagnostic::{Diagnostic, Report, Severity, SourceFile};
use crate::protocol::{Error, ErrorKind};
use crate::providers::McpClient;
use crate::sidecar::Sidecar;
use crate::sys;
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
    /// Teams (.yaml), configuration (.toml), lists of MCP servers (.json) and tools (.py) [default: agents.yaml]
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

#[derive(Default)]
struct Findings {
    /// What was looked at, for the last line.
    checked: Vec<String>,
    reports: Vec<Report>,
    /// What is no problem, but worth knowing.
    notes: Vec<String>,
}

pub async fn run(args: Args) -> Outcome {
    if args.against_ledger { check_against_ledger(args).await } else { check_files(args).await }
}

async fn check_against_ledger(args: Args) -> Outcome {
    let names_files = !args.files.is_empty();
    let (teams, setups) = sort_files(args.files, args.tools)?;
    let ([flags], false) = (setups.as_slice(), names_files && !teams.is_empty()) else {
        return Err(Failure::usage("--against-ledger takes one configuration, and no team."));
    };
    if flags.config.is_none() {
        return Err(Failure::usage("There are no rules to try. Name a sidecall.toml."));
    }
    let (config, store) = (flags.load()?, existing(&args.state.resolve()?).await?);
    let sidecar = flags.start_without_state(config, &args.state, McpClient::absent()).await?;
    let format = if args.output.json { Format::Json } else { Format::Text };
    let totals =
        unless_interrupted(against_ledger::run(&sidecar, &store, args.filter, format)).await;
    sidecar.stop().await;
    let totals = totals??;
    Ok(ExitCode::from(u8::from(totals.has_changes() || (args.strict && totals.has_gaps()))))
}

async fn check_files(args: Args) -> Outcome {
    let (teams, setups) = sort_files(args.files, args.tools)?;
    let mut findings = Findings::default();
    findings.checked.extend(teams.iter().map(|team| team.display().to_string()));

    // With several configurations, teams are checked against the first.
    let mut first = None;
    for flags in setups {
        let found = check_setup(flags, &args.state, &mut findings).await?;
        first.get_or_insert(found);
    }
    let (tools, limits) = first.unwrap_or_default();
    let max_bytes = limits.agents_file_bytes;
    let checked = agents::in_turn(move || {
        let tools = tools.as_deref();
        let options =
            agents::Options { topic: None, tool_timeout: None, tools, allow_code: true, max_bytes };
        let read = teams.iter().map(|team| agents::read(team, max_bytes));
        let check = |source| agents::check(source, &options);
        read.map(|source| source.map_or_else(|unread| *unread, check)).collect::<Vec<_>>()
    });
    findings.reports.extend(unless_interrupted(checked).await?);

    if args.output.json {
        let mut found = json!({ "diagnostics": findings.rows().collect::<Vec<_>>() });
        if !findings.notes.is_empty() {
            found["notes"] = json!(findings.notes);
        }
        output::json(&found);
    } else {
        findings.print();
    }
    let warned = args.strict && findings.count(Severity::Warning) > 0;
    Ok(ExitCode::from(u8::from(warned || findings.count(Severity::Error) > 0)))
}

/// The teams, and the flags for each configuration to load, of which there is at least one.
fn sort_files(
    files: Vec<PathBuf>,
    mut flags: ToolFlags,
) -> Result<(Vec<PathBuf>, Vec<ToolFlags>), Failure> {
    let mut teams = Vec::from_iter(files.is_empty().then(super::run::default_file).flatten());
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
                return Err(Failure::usage(format!(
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
            return Err(Failure::usage(message));
        }
        setups.push(flags);
    }
    Ok((teams, setups))
}

/// Checks a configuration and its tools. Gives their names, if all of them are known.
async fn check_setup(
    flags: ToolFlags,
    state: &StateFlag,
    findings: &mut Findings,
) -> Result<(Option<Vec<String>>, Limits), Failure> {
    let mut complete = true;
    let files = flags.config.iter().chain(&flags.mcp_config);
    findings.checked.extend(files.map(|path| path.display().to_string()));
    let config = flags.read_all().unwrap_or_else(|report| {
        findings.reports.push(*report);
        complete = false;
        Config::default()
    });
    findings.reports.extend(config.mcp_file_warnings.iter().cloned());
    // A lock is checked against the tools that `sidecall lock` sees.
    let client = if config.lock.is_some() { McpClient::imagined() } else { McpClient::absent() };
    let sidecar = flags.start_without_state(flags.add_to(config)?, state, client).await?;
    let registry = sidecar.executor.registry();
    let loaded = unless_interrupted(registry.loaded()).await;
    sidecar.stop().await;
    loaded?;

    findings.notes.extend(sidecar.sources.notes());
    findings.notes.extend(sandbox_notes(&sidecar).await);
    let failures = registry.failures();
    complete &= failures.is_empty();
    findings.reports.extend(failures.iter().map(failure_report));
    complete &= sidecar.sources.mcp_servers().iter().all(|server| server.has_listed_tools());
    let problems = registry.problems().into_iter();
    findings.reports.extend(problems.map(|found| *Report::single(SourceFile::new("", ""), found)));
    let tools = registry.listed();
    let names: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
    if !names.is_empty() {
        findings.checked.push(counted(names.len(), "tool"));
    }
    // With no source named, the tools are a host's, which registers them as it runs.
    complete &= !names.is_empty() || sidecar.sources.files().next().is_some();
    let known = complete.then(|| sidecar.known_tools());
    findings.reports.extend(sidecar.config().all_warnings(known.as_deref()));
    let names = complete.then(|| tools.iter().flat_map(|tool| tool.names_for_roles()).collect());
    Ok((names, sidecar.config().limits))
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

/// Once signals are caught, so that workers can be stopped, all long work has to heed them.
pub async fn unless_interrupted<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    let interrupted = sys::termination(true)?;
    tokio::select! {
        done = work => Ok(done),
        () = interrupted => Err(ErrorKind::Cancelled { stopped: true }.error("Interrupted.").into()),
    }
}

/// Why a source did not load, under its line if it has one.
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

#[derive(Serialize)]
struct Row<'a> {
    severity: &'static str,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<&'a str>,
    #[serde(skip_serializing_if = "String::is_empty")]
    file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<u32>,
}

impl Findings {
    fn all(&self) -> impl Iterator<Item = (&Report, &Diagnostic)> {
        let reports = self.reports.iter();
        reports.flat_map(|report| report.diagnostics.iter().map(move |found| (report, found)))
    }

    fn count(&self, severity: Severity) -> usize {
        self.all().filter(|(_, found)| found.severity == severity).count()
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.all().map(|(report, found)| {
            let (line, column) = report.position(found).unzip();
            let (severity, file) = (noun(found.severity), report.source.path.display().to_string());
            Row {
                severity,
                message: &found.message,
                help: found.help.as_deref(),
                file,
                line,
                column,
            }
        })
    }

    fn print(&self) {
        for report in self.reports.iter().filter(|report| !report.diagnostics.is_empty()) {
            output::line(format_args!("{}\n", report.render()));
        }
        for note in &self.notes {
            output::line(format_args!("note: {}\n", visible(note)));
        }
        let totals = [Severity::Error, Severity::Warning].into_iter().filter_map(|severity| {
            Some(counted(Some(self.count(severity)).filter(|&n| n > 0)?, noun(severity)))
        });
        let totals = listed(&totals.collect::<Vec<_>>(), "no problems");
        output::line(visible(&format!(
            "Checked {}: {totals}.",
            listed(&self.checked, "the tools")
        )));
    }
}

fn noun(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn listed(items: &[String], if_none: &str) -> String {
    match items {
        [] => if_none.to_owned(),
        [only] => only.clone(),
        [rest @ .., last] => format!("{} and {last}", rest.join(", ")),
    }
}
