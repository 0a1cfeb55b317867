//! The command line that `--server` or `--worker` is given.

use std::ffi::OsString;
use std::path::{Path, absolute};

use crate::cli::error::CliError;

/// The program and its arguments. Paths are made absolute, because it may run in another folder.
pub fn split_command(flag: &str, command: &str) -> Result<(OsString, Vec<OsString>), CliError> {
    let words = shlex::split(command).unwrap_or_default();
    let Some((program, arguments)) = words.split_first() else {
        return Err(CliError::usage(format!("{flag} takes a command, with balanced quotes.")));
    };
    let argument = |word: &String| match absolute(word) {
        Ok(path) if word.contains(['.', '/']) && path.is_file() => path.into_os_string(),
        _ => word.into(),
    };
    Ok((absolute_program(Path::new(program))?, arguments.iter().map(argument).collect()))
}

/// Makes a program's path absolute. A bare name is left to be looked up in `PATH`.
pub fn absolute_program(program: &Path) -> std::io::Result<OsString> {
    Ok(if program.components().count() > 1 { absolute(program)?.into() } else { program.into() })
}
