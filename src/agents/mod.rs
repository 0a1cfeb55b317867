//! Turns an agents.yaml file into a plan, and says where in the file each problem is.

mod cursor;
mod fields;
mod format;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod names;
mod options;
mod outline;
mod placeholders;
mod problems;
mod roles;
mod symbols;
mod syntax;
mod tasks;
#[cfg(test)]
mod tests;
mod yaml;

use std::path::Path;

pub use cursor::{KnownPlaceholder, YamlSubject, subject_at};
use fields::SectionFields;
#[cfg(test)]
pub use format::AgentsFile;
use format::Section;
pub use format::SectionKey;
pub use options::PlanOptions;
use placeholders::Placeholders;
use problems::{Problems, SIZE_LIMIT};
pub use symbols::{Symbol, SymbolRole, symbols};

use crate::diagnostic::{Diagnostic, Report, SourceFile};
use crate::protocol::{Error, ErrorKind, LoadParams, Plan, PlanWarning};
use crate::sys;

/// The values of `framework` that mean AutoGen, and so draw no warning.
pub const OWN_FRAMEWORKS: [&str; 5] = ["autogen", "autogen_v2", "autogen_v4", "ag2", "pyautogen"];

/// Answers `agents/load`. `listed` are the tools to assume if `params` names none. This blocks, so
/// async code calls it through [`in_turn`].
pub fn load(params: LoadParams, listed: &[String], max_bytes: usize) -> Result<Plan, Error> {
    let past_limit = |error: Error| ErrorKind::limit(SIZE_LIMIT, max_bytes).error(error.message);
    let source = match (params.path, params.text) {
        (None, Some(text)) => SourceFile::new("agents.yaml", text.trim_start_matches('\u{feff}')),
        (Some(path), None) => match read(&path, max_bytes) {
            Ok(source) => source,
            Err(report) if is_larger(&path, max_bytes) => {
                return Err(past_limit(report.to_error()));
            }
            Err(report) => return Err(report.to_error()),
        },
        _ => return Err(ErrorKind::InvalidParams.error("Give one of 'path' and 'text'.")),
    };
    let options = PlanOptions {
        topic: params.topic.as_deref(),
        tool_timeout: params.tool_timeout,
        tools: Some(params.tools.as_deref().unwrap_or(listed)),
        allow_code: params.allow_code.unwrap_or(false),
        max_bytes,
    };
    let mut problems = Problems::new(&source.text, max_bytes);
    let plan = plan(&options, &mut problems);
    let too_large = problems.is_too_large();
    let report = Report { diagnostics: problems.into_sorted(), source };
    if too_large {
        return Err(past_limit(report.to_error()));
    }
    match plan {
        Some(plan) if report.errors().next().is_none() => {
            Ok(Plan { warnings: warnings(&report), ..plan })
        }
        _ => Err(report.to_error()),
    }
}

fn is_larger(path: &Path, max_bytes: usize) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() > max_bytes as u64)
}

/// Everything that is wrong with `source`, in the order of its lines.
pub fn check(source: SourceFile, options: &PlanOptions) -> Report {
    let mut problems = Problems::new(&source.text, options.max_bytes);
    plan(options, &mut problems);
    Report { diagnostics: problems.into_sorted(), source }
}

/// Runs a load or a check on a blocking thread. Only one runs at a time, because a large file takes
/// much memory.
pub async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let turn = TURN.lock().await;
    sys::offload(move || {
        // The thread holds the lock, because it goes on even if the caller is cancelled.
        let _turn = turn;
        work()
    })
    .await
}

/// Reads a file, but no pipe or device, which could keep the reader waiting for ever.
pub fn read(path: &Path, max_bytes: usize) -> Result<SourceFile, Box<Report>> {
    if path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
        let problem = Diagnostic::error("this is a pipe or a device, not a file");
        return Err(Report::single(SourceFile::new(path, ""), problem));
    }
    SourceFile::read(path, max_bytes)
}

fn plan(options: &PlanOptions, problems: &mut Problems) -> Option<Plan> {
    let root = yaml::parse(problems)?;
    let file = SectionFields::read(&root, Section::File, problems)?;
    let framework = framework(&file, problems);
    let placeholders = Placeholders::read(&file, options, problems);
    let roles = roles::read(&file, options, &placeholders, problems)?;
    let tasks = tasks::read(&file, &roles, &placeholders, problems);
    Some(Plan {
        framework,
        topic: placeholders.into_topic(),
        agents: roles.into_iter().map(|role| role.agent).collect(),
        tasks,
        warnings: Vec::new(),
    })
}

fn framework(file: &SectionFields, problems: &mut Problems) -> String {
    let Some(given) = file.text("framework", problems) else { return "autogen".to_owned() };
    let name = given.value.to_lowercase();
    if !OWN_FRAMEWORKS.contains(&name.as_str()) {
        let message = format!("the file is for {}, and will run on AutoGen", given.quoted());
        problems.add(Diagnostic::warning(message).at(given.span));
    }
    name
}

fn warnings(report: &Report) -> Vec<PlanWarning> {
    let warning = |diagnostic| {
        let (line, column) = report.position(diagnostic).unwrap_or((1, 1));
        PlanWarning { message: diagnostic.sentence(), line, column }
    };
    report.diagnostics.iter().map(warning).collect()
}
