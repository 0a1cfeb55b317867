//! `sidecall init`: writing the three files of a first project.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use super::error::{CliError, CliResult};
use super::options::JsonFlag;
use super::output::{self, BOLD, GREEN, OutputFormat};
use super::terminal::visible;

const FILES: [(&str, &str); 3] = [
    ("agents.yaml", include_str!("init/agents.yaml")),
    ("tools.py", include_str!("init/tools.py")),
    ("sidecall.toml", include_str!("init/sidecall.toml")),
];

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sidecall init\n  sidecall init my-team")]
pub struct Args {
    /// Where to write the files [default: the working directory]
    folder: Option<PathBuf>,
    #[command(flatten)]
    output: JsonFlag,
}

pub async fn run(args: Args) -> CliResult {
    let folder = args.folder.clone().unwrap_or_default();
    let paths = FILES.map(|(name, _)| folder.join(name));
    let names = paths.each_ref().map(|path| path.display().to_string());

    // The three belong together: beside somebody's own tools.py, the other two would not work.
    let existing = paths.iter().zip(&names).filter(|(path, _)| path.symlink_metadata().is_ok());
    let existing: Vec<_> = existing.map(|(_, name)| name.as_str()).collect();
    if !existing.is_empty() {
        return Err(CliError::usage(format!(
            "Nothing was written, so as not to overwrite {}. Name a new folder: sidecall init FOLDER",
            existing.join(", ")
        )));
    }
    for (path, (_, text)) in paths.iter().zip(FILES) {
        create(path, text).map_err(|error| {
            CliError::usage(format!("{} cannot be written: {error}", path.display()))
        })?;
    }

    if args.output.format() == OutputFormat::Json {
        output::json(&json!({ "created": names }));
        return Ok(ExitCode::SUCCESS);
    }
    for name in &names {
        output::line(format_args!("{GREEN}Created{GREEN:#} {}", visible(name)));
    }
    let there = if args.folder.is_some() { ", in that folder" } else { "" };
    output::line(format_args!(
        "\nNext{there}:\n  \
         {BOLD}sidecall call get_weather '{{\"city\": \"Lisbon\"}}'{BOLD:#}\n  \
         {BOLD}sidecall run{BOLD:#}    # needs AutoGen and OPENAI_API_KEY"
    ));
    Ok(ExitCode::SUCCESS)
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::create_new(path)?.write_all(text.as_bytes())
}
