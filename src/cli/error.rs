//! How a command ends: with an exit status, or with a failure to print.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;

use super::output::{DIM, OutputFormat, RED, json, note, visible_lines};
use crate::diagnostic::Report;
use crate::protocol::{Error, ErrorKind};
use crate::store::StoreError;

/// The exit status for wrong usage or configuration. A call or a check that fails has 1.
pub const WRONG_SETUP: u8 = 2;

pub type CliResult = Result<ExitCode, CliError>;

/// Why a command did not do its work. With `--json` it is printed as `{error}`.
#[derive(Debug)]
pub struct CliError {
    error: Error,
    /// What to show people instead of the error's message.
    rendered: Option<String>,
    status: u8,
}

impl CliError {
    /// Wrong usage or configuration: exit status 2.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::setup(ErrorKind::InvalidParams.error(message))
    }

    /// An error that kept the sidecar from starting: exit status 2.
    pub fn setup(error: impl Into<Error>) -> Self {
        Self { error: error.into(), rendered: None, status: WRONG_SETUP }
    }

    /// A file or a program that could not be used, as in "Could not write report.xml": exit status
    /// 2.
    pub fn cannot(verb: &str, path: &Path, error: &io::Error) -> Self {
        Self::usage(format!("Could not {verb} {}: {error}.", path.display()))
    }

    pub fn into_error(self) -> Error {
        self.error
    }

    pub fn print(self, format: OutputFormat) -> ExitCode {
        #[derive(Serialize)]
        struct ErrorJson<'a> {
            error: &'a Error,
        }
        match (format, &self.rendered) {
            (OutputFormat::Json, _) => _ = json(&ErrorJson { error: &self.error }),
            (OutputFormat::Text, Some(rendered)) => note(rendered.trim_end()),
            (OutputFormat::Text, None) => {
                if let ErrorKind::ToolFailed { traceback: Some(traceback), .. } = self.error.kind()
                {
                    note(format_args!("{DIM}{}{DIM:#}", visible_lines(traceback)));
                }
                note(format_args!("{RED}error:{RED:#} {}", visible_lines(&self.error.message)));
            }
        }
        ExitCode::from(self.status)
    }
}

impl From<Error> for CliError {
    fn from(error: Error) -> Self {
        let is_setup =
            matches!(error.kind(), ErrorKind::InvalidFile { .. } | ErrorKind::InvalidParams);
        Self { error, rendered: None, status: if is_setup { WRONG_SETUP } else { 1 } }
    }
}

impl From<Box<Report>> for CliError {
    fn from(report: Box<Report>) -> Self {
        Self { error: report.to_error(), rendered: Some(report.render()), status: WRONG_SETUP }
    }
}

impl From<StoreError> for CliError {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}

impl From<io::Error> for CliError {
    fn from(error: io::Error) -> Self {
        ErrorKind::InternalError.error(error.to_string()).into()
    }
}
